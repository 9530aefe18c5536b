//! The validators refuse what providers refuse, and generated histories pass them.

use ctxfold_testkit::*;
use proptest::prelude::*;
use serde_json::{Value, json};

#[track_caller]
fn refused(api: Api, body: &Value, expected: &str) {
    let message = validate(api, body).expect_err(expected);
    assert!(message.contains(expected), "{message}");
}

#[test]
fn misshapen_conversations_are_refused() {
    for (api, letters, expected) in [
        (Api::Chat, "U A T(c1)", "must be a response to"),
        (Api::Chat, "U A(c1,c2) T(c1) U", "response messages: c2"),
        (Api::Chat, "U U", "must alternate"),
        (Api::Chat, "S A U", "first message"),
        (Api::Chat, "S A(c1) T(c1)", "No user query"),
        (Api::Anthropic, "U A(c1) T(c1) T(c1)", "unexpected `tool_use_id`"),
        (Api::Anthropic, "U A(c1) U T(c1)", "immediately after: c1"),
        (Api::Anthropic, "S(cache) U(cache) A(cache) U(cache) A U(cache)", "Found 5"),
        (Api::Gemini, "U A(c1,c2) T(c1)", "number of function response parts"),
        (Api::Gemini, "U T(c1)", "immediately after a function call turn"),
        (Api::Gemini, "A(c1) T(c1)", "immediately after a user turn"),
        (Api::Responses, "U T(c1)", "No tool call found"),
        (Api::Responses, "U A(c1) T(c1) A(c1)", "No tool output found"),
    ] {
        refused(api, &Script::parse(letters).body(api), expected);
    }
    for api in Api::ALL {
        let blank = if api == Api::Gemini { "" } else { " " };
        refused(api, &Script::parse("U A U").text(2, blank).body(api), "empty");
    }
}

#[test]
fn long_lived_cache_markers_come_first() {
    let mut script = Script::parse("S(cache) U");
    script.turns[1].cache_ttl = Some("1h");
    refused(Api::Anthropic, &script.body(Api::Anthropic), "ttl='1h'");
}

#[test]
fn tool_arguments_must_be_json() {
    let mut body = Script::parse("U A(c1) T(c1)").body(Api::Chat);
    body["messages"][1]["tool_calls"][0]["function"]["arguments"] = json!("{\"command\": \"ec");
    refused(Api::Chat, &body, "not valid JSON");
}

#[test]
fn dialects_add_their_own_rules() {
    let body = Script::parse("U A(c1) T(c1) U S").body(Api::Chat);
    assert_eq!(validate(Api::Chat, &body), Ok(()));
    for (rules, expected) in [
        (Rules::QWEN, "at the beginning"),
        (Rules::MISTRAL, "after role 'tool'"),
        (Rules::DEEPSEEK, "reasoning_content"),
    ] {
        assert!(rules.validate(Api::Chat, &body).unwrap_err().contains(expected));
    }
}

#[test]
fn thinking_is_bound_to_its_prefix_but_not_to_its_spelling() {
    let api = Api::Anthropic;
    let body = Script::parse("S U A(th) U A(th) U A(th) U").body(api);
    let edited = |pointer: &str, value: Value| {
        let mut body = body.clone();
        *body.pointer_mut(pointer).unwrap() = value;
        body
    };
    let without_thinking = |at: usize| {
        let text = body["messages"][at]["content"][1].clone();
        edited(&format!("/messages/{at}/content"), json!([text]))
    };
    let marked = json!([{"type": "text", "text": body["system"], "cache_control": {}}]);
    assert_eq!(validate(api, &edited("/system", marked)), Ok(()));
    assert_eq!(validate(api, &without_thinking(1)), Ok(()));
    refused(api, &without_thinking(3), "different conversation");
    refused(api, &edited("/messages/0/content", json!("a summary")), "different conversation");
    refused(api, &edited("/messages/1/content/0/thinking", json!("x")), "cannot be modified");

    let signature = sign(&Script::parse("S U A(th) U A(th) U").body(api));
    assert_eq!(validate(api, &edited("/messages/5/content/0/signature", json!(signature))), Ok(()));
}

#[test]
fn an_open_tool_loop_starts_with_thinking_when_that_is_enabled() {
    let body = |letters| {
        Script { thinking: Thinking::Enabled, ..Script::parse(letters) }.body(Api::Anthropic)
    };
    assert_eq!(validate(Api::Anthropic, &body("U A U A(th,c1) T(c1) A(c2) T(c2)")), Ok(()));
    refused(Api::Anthropic, &body("U A(th) U A(c1) T(c1)"), "Expected `thinking`");
}

#[test]
fn reasoning_items_and_their_followers_need_each_other() {
    for (removed, expected) in [(1, "required 'reasoning' item"), (2, "required following item")] {
        let mut body = Script::parse("U A(th) U").body(Api::Responses);
        body["input"].as_array_mut().unwrap().remove(removed);
        refused(Api::Responses, &body, expected);
    }
}

#[test]
fn counts_are_a_little_above_o200k() {
    let oracle = tiktoken_rs::o200k_base().unwrap();
    let shape = Shape { steps: 150, huge_tokens: 0, ..Shape::default() };
    let history = texts(Api::Chat, &Script::generate(1, shape).body(Api::Chat)).join("\n");
    let samples =
        [&history, include_str!("../src/rules/anthropic.rs"), include_str!("../../../LICENSE-MIT")];
    let ratios =
        samples.map(|text| count_text(text) as f64 / oracle.encode_ordinary(text).len() as f64);
    println!("{ratios:?}");
    assert!(ratios.iter().all(|ratio| (0.95..1.2).contains(ratio)), "{ratios:?}");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn generated_histories_and_their_prefixes_are_valid(script in scripts(Shape::default()), steps in 0..30usize) {
        for api in Api::ALL {
            let (whole, prefix) = (script.body(api), script.prefix(steps).body(api));
            prop_assert_eq!(validate(api, &whole), Ok(()));
            prop_assert_eq!(validate(api, &prefix), Ok(()));
            prop_assert!(api.messages(&whole).starts_with(api.messages(&prefix)));
            let seen = texts(api, &whole).join("\n");
            for turn in script.turns.iter().filter(|t| t.role != Role::Tool || !t.text.is_empty()) {
                prop_assert!(seen.contains(&turn.marker), "{:?} lacks {}", api, turn.marker);
            }
        }
    }
}
