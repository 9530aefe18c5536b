//! Every format is detected, and written back as it came.

use ctxfold_testkit::{Api, count_tokens, validate};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_request_stays_valid_and_keeps_its_other_fields() {
    for (api, name) in Api::ALL.into_iter().zip(["chat", "anthropic", "responses", "gemini"]) {
        let mut body = script().field("vendor_field", json!({"a": [1]})).body(api);
        let report = inspected(body.to_string());
        assert_eq!((&report["format"], &report["tool_calls"]), (&json!(name), &json!(8)));

        let mut compacted = piped("compact", &[], body.to_string()).success().json();
        assert_eq!(validate(api, &compacted), Ok(()));
        assert!(compacted.to_string().contains(OPENING));
        assert!(count_tokens(api, &compacted) * 2 <= count_tokens(api, &body), "{name}");
        body[api.messages_key()].take();
        compacted[api.messages_key()].take();
        assert_eq!(compacted, body);
    }
}

#[test]
fn an_item_with_no_role_outweighs_another_formats_block() {
    let foreign = json!({"role": "user", "content": [{"type": "image"}]});
    let call = json!({"type": "function_call", "call_id": "a", "name": "n", "arguments": "{}"});
    for file in [json!([foreign, call]), json!({"input": [foreign, {"type": "unheard_of"}]})] {
        assert_eq!(inspected(file.to_string())["format"], "responses");
    }
}

#[test]
fn a_list_and_json_lines_give_the_same_messages() {
    for api in Api::ALL {
        let messages = api.messages(&script().body(api)).to_vec();
        let list = piped("compact", &[], json!(messages).to_string()).success().json();
        let lines = from_lines(&piped("compact", &[], to_lines(&messages)).success().out());
        assert!(lines.len() < messages.len());
        assert_eq!(list, json!(lines));
    }
}

#[test]
fn messages_are_found_under_each_key() {
    let messages = json!(chat_messages());
    let expected = piped("compact", &[], messages.to_string()).success().json();
    for key in ["messages", "traj", "history"] {
        let file = |messages: &Value| {
            let mut file = json!({"type": "run", "messages": [], "input": "a task"});
            file[key] = messages.clone();
            file
        };
        let compacted = piped("compact", &[], file(&messages).to_string()).success().json();
        assert_eq!(compacted, file(&expected));
    }
}

#[test]
fn a_kimi_context_gets_a_new_checkpoint_and_size() {
    let mut records = chat_messages();
    records[0] = json!({"role": "_system_prompt", "content": "Be brief."});
    records.insert(4, json!({"role": "_checkpoint", "id": 7}));
    records.push(json!({"role": "_usage", "token_count": 9999}));
    assert_eq!(inspected(to_lines(&records))["format"], "kimi");

    let text = piped("compact", &[], to_lines(&records)).success().out();
    let compacted = from_lines(&text);
    assert_eq!(compacted[..2], [records[0].clone(), json!({"role": "_checkpoint", "id": 0})]);
    let usage = json!({"role": "_usage", "token_count": inspected(text)["tokens"]});
    assert_eq!(compacted.last(), Some(&usage));
}

#[test]
fn a_conversation_held_by_the_provider_is_a_warning() {
    let body = r#"{"input": "Go on.", "previous_response_id": "resp_1"}"#;
    piped("inspect", &[], body).success().says("neither counted nor compacted");
}

#[test]
fn recorded_sizes_are_read_with_the_messages_that_they_measured() {
    let user = json!({"role": "user", "content": "Go."});
    let mut reply = json!({"role": "assistant", "content": "Gone."});
    let kimi = [user.clone(), json!({"role": "_usage", "token_count": 77}), reply.clone()];
    reply["extra"] = json!({"response": {"usage": {"prompt_tokens": 77}}});
    for records in [&kimi[..], &[user.clone(), reply, user]] {
        let transcript = ctxfold::Transcript::parse(to_lines(records)).unwrap();
        let prompt = transcript.recorded_prompt().unwrap();
        let first = transcript.full_history().message(1).unwrap();
        assert_eq!((prompt.tokens, prompt.estimate), (77, first.tokens()));
    }
}
