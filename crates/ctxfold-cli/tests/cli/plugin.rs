//! `ctxfold plugin`, asked as the plugins ask it.

use serde_json::{Value, json};

use crate::support::*;
use crate::workplace::Workplace;

const RULE: &str = "Survey the beds. Never touch the seed vault.";
const SUMMARY: &str = "Goal: survey the beds. Done: the first ones. Next: the rest of them.";

fn output(step: usize) -> String {
    (0..40).map(|row| format!("bed_{step} row {row} has grown well this week\n")).collect()
}

fn user(agent: &str, text: &str) -> Value {
    let content = json!([{"type": "text", "text": text}]);
    match agent {
        "opencode" => json!({"info": {"role": "user"}, "parts": content}),
        _ => json!({"role": "user", "content": content}),
    }
}

/// One call with its result, in the agent's own shape.
fn step(agent: &str, number: usize, output: &str) -> Vec<Value> {
    let (id, input) = (format!("c{number}"), json!({"command": format!("survey {number}")}));
    match agent {
        "claude" => vec![
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "Bash", "input": input}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": output}]}),
        ],
        "pi" => vec![
            json!({"role": "assistant", "content": [{"type": "toolCall", "id": id, "name": "bash", "arguments": input}]}),
            json!({"role": "toolResult", "toolCallId": id, "content": [{"type": "text", "text": output}]}),
        ],
        _ => vec![json!({"info": {"role": "assistant"}, "parts": [{"type": "step-start"}, {
            "type": "tool", "callID": id, "tool": "bash",
            "state": {"status": "completed", "input": input, "output": output},
        }]})],
    }
}

fn steps(agent: &str, numbers: std::ops::Range<usize>) -> Vec<Value> {
    numbers.flat_map(|number| step(agent, number, &output(number))).collect()
}

fn opening(agent: &str, count: usize) -> Vec<Value> {
    [vec![user(agent, RULE)], steps(agent, 0..count)].concat()
}

fn request(agent: &str, action: &str, messages: &[Value], more: Value) -> String {
    let mut request = json!({"version": 1, "agent": agent, "action": action, "messages": messages, "window": 12_000});
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request.to_string()
}

fn ask(place: &Workplace, agent: &str, action: &str, messages: &[Value], more: Value) -> Value {
    let mut command = place.process(&["plugin"]);
    command.env_remove("CTXFOLD_MODEL").env_remove("CTXFOLD_BASE_URL");
    let input = request(agent, action, messages, more);
    assert_cmd::Command::from(command).write_stdin(input).assert().success().json()
}

/// What Claude Code or pi holds after it has compacted.
fn compacted(place: &Workplace, agent: &str, messages: &[Value]) -> (String, Vec<Value>) {
    let fold = &ask(place, agent, "compact", messages, json!({}))["fold"];
    let text = fold["text"].as_str().unwrap();
    let first = match agent {
        "pi" => json!({"role": "compactionSummary", "summary": text}),
        _ => user(agent, &format!("{text}\n")),
    };
    (text.into(), [&[first], &messages[fold["keep_from"].as_u64().unwrap() as usize..]].concat())
}

fn handle(fold: &str) -> &str {
    fold.split_once("(handle ").unwrap().1.split_once(')').unwrap().0
}

#[test]
fn the_third_fold_is_made_from_the_first_messages_and_recalls_them() {
    for agent in ["claude", "pi"] {
        let place = Workplace::new();
        let (mut fold, mut held) = (String::new(), vec![user(agent, RULE)]);
        for round in 0..3 {
            held.extend(steps(agent, round * 20..round * 20 + 20));
            (fold, held) = compacted(&place, agent, &held);
        }
        assert!(fold.contains(&format!("### Opening #1\n```\n{RULE}\n")), "{fold}");
        assert!(fold.contains("#118 $ survey 58"), "{fold}");
        for number in [0, 19, 20, 59] {
            let message = (2 * number + 3).to_string();
            let recalled = place.run(&["recall", handle(&fold), "--message", &message]).success();
            assert!(recalled.out().contains(&output(number)), "{agent} {number}");
        }
        let [listed] = &place.listed()[..] else { panic!("{:?}", place.listed()) };
        assert_eq!((&listed["agent"], &listed["expires"]), (&json!(agent), &Value::Null));
    }
}

#[test]
fn a_fold_whose_messages_were_forgotten_is_carried_forward_as_text() {
    let place = Workplace::new();
    let (first, held) = compacted(&place, "pi", &opening("pi", 20));
    place.run(&["store", "forget", handle(&first)]).success();
    let (second, _) = compacted(&place, "pi", &[held, steps("pi", 20..40)].concat());
    assert!(second.contains(RULE) && second.contains("earlier compaction"), "{second}");
}

#[test]
fn a_handle_that_a_user_quotes_brings_in_no_other_conversation() {
    let place = Workplace::new();
    let (other, _) = compacted(&place, "pi", &opening("pi", 20));
    let quoting = user("pi", &format!("What is this? {}", other.lines().next().unwrap()));
    let (fold, _) = compacted(&place, "pi", &[vec![quoting], steps("pi", 50..70)].concat());
    assert!(!fold.contains(RULE), "{fold}");
}

#[test]
fn claude_code_keeps_only_the_unanswered_prompt_as_a_message() {
    let place = Workplace::new();
    let reply = json!({"role": "assistant", "content": "All surveyed."});
    let mut messages = [opening("claude", 20), vec![reply, user("claude", "Now weed.")]].concat();
    let notes = format!("<system-reminder>{}</system-reminder>", "Tool listing here. ".repeat(400));
    messages[0]["content"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"type": "text", "text": notes}));
    let (fold, held) = compacted(&place, "claude", &messages);
    assert_eq!(held[1..], messages[messages.len() - 1..]);
    assert!(fold.contains("All surveyed.") && !fold.contains("Now weed."), "{fold}");
    assert!(!fold.contains("Tool listing"), "it sends these again by itself: {fold}");
}

#[test]
fn what_cannot_stay_whole_is_clipped_inside_the_fold() {
    for (agent, action) in [("claude", "compact"), ("pi", "compact"), ("opencode", "view")] {
        let place = Workplace::new();
        let large: String = (100..200).map(output).collect();
        let messages = [opening(agent, 3), step(agent, 3, &large)].concat();
        let fold = &ask(&place, agent, action, &messages, json!({}))["fold"];
        assert_eq!(fold["keep_from"], messages.len(), "{agent}");
        let text = fold["text"].as_str().unwrap();
        assert!(text.contains("bed_100 row 0") && text.contains("bed_199 row 39"), "{text}");
        assert!(ctxfold::estimate_tokens(text) < 10_000);
    }
}

#[test]
fn the_agents_model_is_asked_from_the_cache_first_and_nothing_is_stored_meanwhile() {
    let (place, messages) = (Workplace::new(), opening("claude", 20));
    let with = |summaries: Value| {
        let more = json!({"model": "m", "can_continue": true, "instructions": "the soil", "summaries": summaries});
        ask(&place, "claude", "compact", &messages, more)
    };
    let first = &with(json!([]))["summarise"];
    let text = first["text"].as_str().unwrap();
    assert!(first["system"].is_null() && text.contains("the soil") && !text.contains("bed_1"));
    let second = &with(json!([{"error": "too long"}]))["summarise"];
    assert!(second["system"].is_string() && second["text"].as_str().unwrap().contains("bed_1 "));
    assert_eq!(place.listed(), [] as [Value; 0]);

    let done = with(json!([{"text": SUMMARY}]));
    assert!(done["fold"]["text"].as_str().unwrap().contains(SUMMARY));
    let cut = json!({"text": SUMMARY, "cut_off": true});
    let without = with(json!([cut, cut, cut]));
    assert!(!without["fold"]["text"].as_str().unwrap().contains(SUMMARY));
    assert!(without["notice"].as_str().unwrap().contains("no new summary"));
}

#[test]
fn a_configured_summariser_beats_the_agents_model_unless_summaries_are_off() {
    let place = Workplace::new();
    let input = request("pi", "compact", &opening("pi", 20), json!({"model": "m"}));
    let reply = place.feed(&["plugin", "--no-summary"], &input).success().json();
    assert!(reply["fold"].is_object() && place.provider.requests().is_empty());
    let reply = place.feed(&["plugin"], &input).success().json();
    assert!(reply["fold"].is_object() && place.provider.requests()[0].text().contains("bed_1 "));
}

#[test]
fn excerpts_come_from_the_store_and_never_become_history() {
    let place = Workplace::new();
    let mut messages = opening("pi", 20);
    messages.splice(
        5..7,
        step("pi", 2, &format!("{}The quince_tree has blight spots.\n{}", output(90), output(91))),
    );
    let (_, mut held) = compacted(&place, "pi", &messages);
    let prompt = "What was wrong with the quince_tree?";
    let reply = ask(&place, "pi", "excerpts", &held, json!({"prompt": prompt}));
    let shown = reply["excerpts"][0]["text"].as_str().unwrap();
    assert!(shown.contains("has blight spots"), "{shown}");
    assert_eq!(
        ask(&place, "pi", "excerpts", &held, json!({"prompt": "yes"}))["excerpts"],
        json!([])
    );

    held.extend([user("pi", prompt), json!({"role": "custom", "content": shown})]);
    let (fold, _) = compacted(&place, "pi", &[held, steps("pi", 20..40)].concat());
    let found = place.run(&["recall", handle(&fold), "ctxfold: excerpts"]);
    assert!(!found.out().contains("may bear on"), "{}", found.out());
}

#[test]
fn opencodes_view_only_grows_between_folds_though_each_request_is_a_new_process() {
    let (place, mut messages) = (Workplace::new(), opening("opencode", 0));
    let (mut last, mut folds) = (Value::Null, 0);
    for number in 0..45 {
        messages.extend(step("opencode", number, &output(number)));
        let reply = ask(&place, "opencode", "view", &messages, json!({}));
        folds += usize::from(reply["fold"] != last);
        assert_eq!(reply["notice"].is_string(), reply["fold"] != last);
        last = reply["fold"].clone();
    }
    assert!((2..=4).contains(&folds), "{folds}");
}

#[test]
fn opencodes_system_prompt_is_counted_from_the_first_replys_usage() {
    let (place, mut messages) = (Workplace::new(), opening("opencode", 10));
    assert_eq!(ask(&place, "opencode", "view", &messages, json!({}))["fold"], Value::Null);
    messages[1]["info"]["tokens"] = json!({"input": 1000, "cache": {"read": 6000}});
    assert!(ask(&place, "opencode", "view", &messages, json!({}))["fold"].is_object());
}

#[test]
fn a_request_that_cannot_be_served_gets_its_cause_and_no_reply() {
    let (place, messages) = (Workplace::new(), opening("pi", 20));
    let unknown = [json!({"role": "assistant", "content": [{"type": "serverCall"}]})];
    for (flags, input, cause) in [
        ("", "{".into(), "the request is wrong"),
        ("", json!({"version": 2}).to_string(), "run `ctxfold install` again"),
        ("", request("codex", "compact", &[], json!({})), "unknown variant `codex`"),
        (
            "",
            request("pi", "compact", &unknown, json!({})),
            "messages[0]: pi has no block \"serverCall\"",
        ),
        (
            "--no-messages",
            request("pi", "compact", &messages, json!({})),
            "must store what it folds",
        ),
        ("--store .", request("pi", "compact", &messages, json!({})), "error: "),
    ] {
        let words = Vec::from_iter(["plugin"].into_iter().chain(flags.split_whitespace()));
        assert_eq!(place.feed(&words, &input).failure().says(cause).out(), "");
    }
}
