use serde_json::{Value, json};

use super::*;

pub(super) fn header(folder: &str) -> Value {
    json!({"type": "session", "version": 3, "id": "s", "cwd": folder})
}

/// `link` is the parent's id, `>`, and the entry's own.
pub(super) fn entry(link: &str, mut fields: Value) -> Value {
    let (parent, id) = link.split_once('>').unwrap();
    if fields.get("role").is_some() {
        fields = json!({"type": "message", "message": fields});
    }
    (fields["id"], fields["parentId"]) = (id.into(), json!(Some(parent).filter(|p| !p.is_empty())));
    fields
}

pub(super) fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

pub(super) fn call(id: &str, tokens: usize) -> Value {
    let call = json!({"type": "toolCall", "id": id, "name": "read", "arguments": {"path": "a"}});
    json!({"role": "assistant", "content": [call], "model": "m", "usage": {"input": 1, "cacheRead": tokens - 1}})
}

pub(super) fn result(id: &str, text: &str) -> Value {
    json!({"role": "toolResult", "toolCallId": id, "content": [{"type": "text", "text": text}]})
}

fn opening() -> Vec<Value> {
    let first = [(">1", user("Dig.")), ("1>2", call("a", 900)), ("2>3", result("a", "clay"))];
    [header("/")].into_iter().chain(first.map(|(link, message)| entry(link, message))).collect()
}

#[test]
fn only_the_last_branch_is_live() {
    let mut log = opening();
    log.extend([
        entry("3>4", user("Plant.")),
        entry("3>5", json!({"type": "branch_summary", "summary": "Planting failed."})),
        entry("5>6", user("Rake.")),
    ]);
    let file = parse(to_lines(&log));
    assert_eq!(outline(file.history()), "U Dig. | read(a) | a=clay | N Planting failed. | U Rake.");
    assert_eq!(file.full_history().len(), 6);
    assert_eq!(file.recorded_prompt().unwrap().tokens, 900);
}

#[test]
fn a_compaction_stands_for_all_before_what_it_kept_and_edits_apply() {
    let mut log = opening();
    log.extend([
        entry("3>4", json!({"type": "compaction", "summary": "Dug.", "firstKeptEntryId": "2"})),
        entry("4>5", user("Oops.")),
        entry("5>6", json!({"type": "context_edit", "targetId": "5", "replacement": null})),
        entry(
            "6>7",
            json!({"type": "context_edit", "targetId": "3", "replacement": {"content": "cut"}}),
        ),
    ]);
    let file = parse(to_lines(&log));
    assert_eq!(outline(file.history()), "N Dug. | read(a) | a=cut");
    assert_eq!(file.session().unwrap().compactions, [3]);
    assert_eq!(file.recorded_prompt(), None);
}

#[test]
fn version_1_is_a_chain_whose_compactions_count_lines() {
    let messages = [user("Dig."), user("Rake.")].map(|m| json!({"type": "message", "message": m}));
    let compaction = json!({"type": "compaction", "summary": "Dug.", "firstKeptEntryIndex": 2});
    let log = [&[header("/")], &messages[..], &[compaction]].concat();
    assert_eq!(live(to_lines(&log)), "N Dug. | U Rake.");
}

#[test]
fn the_request_has_the_latest_prompt_and_ids_that_the_api_takes() {
    let tool = |name| json!({"name": name, "description": "d", "parameters": {}});
    let first = json!({"role": "system", "sections": {"a": "One.", "b": "Two."}, "toolsAdded": [tool("read"), tool("dig")]});
    let second =
        json!({"role": "system", "sections": {"a": null}, "toolsRemoved": [{"name": "dig"}]});
    let messages =
        [first, user("Dig."), call("c|1", 9), result("c|1", "x"), second, call("c|1", 9)];
    let linked = messages.into_iter().enumerate().map(|(n, m)| entry(&format!("{n}>{}", n + 1), m));
    let request = request_for(to_lines(&Vec::from_iter([header("/")].into_iter().chain(linked))));
    assert_eq!([&request["system"], &request["model"]], ["Two.", "m"]);
    assert_eq!(
        request["tools"],
        json!([{"name": "read", "description": "d", "input_schema": {"type": "object"}}])
    );
    let ids = [1, 3].map(|at| &request["messages"][at]["content"][0]["id"]);
    assert_eq!(ids, ["c_1", "c_1_1"]);
}

#[test]
fn a_block_that_is_not_known_is_an_error_with_its_line() {
    let mut log = opening();
    log.push(entry("3>4", json!({"role": "assistant", "content": [{"type": "spell"}]})));
    assert!(refusal(to_lines(&log)).starts_with("line 5: pi has no block \"spell\""));
    log[4] = entry("3>4", json!({"type": "speech", "message": user("Rake.")}));
    assert!(refusal(to_lines(&log)).starts_with("line 5: pi has no entry \"speech\""));
}
