//! Small sessions, and what their folds must and must not say.

use ctxfold_testkit::Api;
use serde_json::{Value, json};

use crate::scene::*;
use crate::support::{Request, budget};

pub(crate) fn say(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

pub(crate) fn call(name: &str, input: Value, output: &str, is_error: bool) -> Vec<Value> {
    let result =
        json!({"type": "tool_result", "tool_use_id": "t", "content": output, "is_error": is_error});
    vec![
        say("assistant", json!([{"type": "tool_use", "id": "t", "name": name, "input": input}])),
        say("user", json!([result])),
    ]
}

pub(crate) fn shell(command: &str, output: &str) -> Vec<Value> {
    call("shell", json!({"command": command}), output, false)
}

/// An opening, `steps` from message 2 on, and enough work after them that they are folded.
pub(crate) fn compacted(steps: &[Vec<Value>]) -> Request {
    let mut messages = [vec![say("user", "Fix the retries.")], steps.concat()].concat();
    messages.extend((0..8).flat_map(|_| shell("date", &"it is late in the day\n".repeat(300))));
    let body = json!({"model": "m", "max_tokens": 100, "system": "s", "messages": messages});
    let mut request = Request::of_body(Api::Anthropic, body, budget(16_000, 2_000));
    request.compact_now(&ledger()).unwrap();
    request
}

#[track_caller]
pub(crate) fn assert_fold(steps: &[Vec<Value>], present: &[&str], absent: &[&str]) {
    let request = compacted(steps);
    let text = request.history().fold().unwrap().text();
    present.iter().for_each(|piece| assert!(text.contains(piece), "no {piece:?}:\n{text}"));
    absent.iter().for_each(|piece| assert!(!text.contains(piece), "{piece:?}:\n{text}"));
}
