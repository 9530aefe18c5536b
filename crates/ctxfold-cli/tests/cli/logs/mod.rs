//! The logs of agents and libraries, and the files that are refused.

mod atif;
mod cline;
mod copilot;
#[cfg(unix)]
mod finding;
mod gemini_cli;
mod kimi_code;
mod libraries;
#[cfg(unix)]
mod new_session;
mod opencode;
mod pi;
mod unknown;

use std::fs;

use ctxfold::{History, Transcript};
use ctxfold_testkit::{Api, validate};
use serde_json::Value;

use crate::support::*;

/// Each block in a few words, with `|` between messages. The user's words start with `U`, the
/// agent's notes with `N` and replies with `A`. `read(id)` is a call, and `id=` or `id!` its result.
fn outline(history: &History) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let block = |role: &Value, block: &Value| match &*text(&block["type"]) {
        "text" if role == "assistant" => format!("A {}", text(&block["text"])),
        "text" => match text(&block["text"]).strip_prefix("<system-reminder>\n") {
            Some(note) => format!("N {}", note.trim_end_matches("\n</system-reminder>")),
            None => format!("U {}", text(&block["text"])),
        },
        "tool_use" => format!("{}({})", text(&block["name"]), text(&block["id"])),
        "tool_result" => {
            let piece = |piece: &Value| text(piece.get("text").unwrap_or(&piece["type"]));
            let content = match block["content"].as_array() {
                Some(pieces) => Vec::from_iter(pieces.iter().map(piece)).join("+"),
                None => "none".into(),
            };
            let sign = if block["is_error"] == true { '!' } else { '=' };
            format!("{}{sign}{content}", text(&block["tool_use_id"]))
        }
        other => other.into(),
    };
    let message = |number| {
        let message: Value = serde_json::from_str(history.message(number).unwrap().json()).unwrap();
        let blocks = message["content"].as_array().cloned().unwrap_or_default();
        Vec::from_iter(blocks.iter().map(|one| block(&message["role"], one))).join(", ")
    };
    Vec::from_iter((1..=history.len()).map(message)).join(" | ")
}

fn parse(file: impl ToString) -> Transcript {
    Transcript::parse(file.to_string()).unwrap()
}

fn live(file: impl ToString) -> String {
    outline(parse(file).history())
}

fn refusal(file: impl ToString) -> String {
    Transcript::parse(file.to_string()).unwrap_err().to_string()
}

/// The request that `compact` writes, once a strict provider has accepted it.
fn request_for(file: impl ToString) -> Value {
    let done = piped("compact", &[], file.to_string()).success();
    let mut request = done.says("a request body in the anthropic format").json();
    request["model"] = request.get("model").cloned().unwrap_or("any".into());
    let last = request["messages"].as_array().unwrap().last().unwrap();
    if last["role"] == "assistant" {
        let next = serde_json::json!({"role": "user", "content": "Go on."});
        request["messages"].as_array_mut().unwrap().push(next);
    }
    validate(Api::Anthropic, &request).unwrap();
    request
}

#[test]
fn a_file_that_cannot_be_written_back_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (file, text) = (folder.path().join("request.json"), libraries::bedrock().to_string());
    fs::write(&file, &text).unwrap();
    let name = file.to_str().unwrap();
    ctxfold(&["compact", name, "-o", name]).assert().code(2).says("Bedrock Converse");
    assert_eq!(fs::read_to_string(&file).unwrap(), text);
}
