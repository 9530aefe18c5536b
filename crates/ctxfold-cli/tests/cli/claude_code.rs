//! Claude Code's logs.

use ctxfold::internal::readable;
use ctxfold::{History, Transcript};
use ctxfold_testkit::{Api, count_tokens, validate};
use serde_json::{Value, json};

use crate::support::*;

/// `link` is `parent>uuid`, with no parent for a root.
fn line(link: &str, kind: &str, fields: Value) -> Value {
    let (parent, uuid) = link.split_once('>').unwrap();
    let parent = Some(parent).filter(|parent| !parent.is_empty());
    with(json!({"type": kind, "uuid": uuid, "parentUuid": parent}), fields)
}

fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

pub(crate) fn user(link: &str, content: impl Into<Value>) -> Value {
    line(link, "user", json!({"message": {"role": "user", "content": content.into()}}))
}

fn piece(link: &str, id: &str, block: Value) -> Value {
    let message = json!({"id": id, "role": "assistant", "model": "claude-x", "content": [block]});
    line(link, "assistant", json!({"message": message}))
}

fn says(link: &str, text: &str) -> Value {
    piece(link, link, json!({"type": "text", "text": text}))
}

fn calls(link: &str, id: &str, call: &str) -> Value {
    piece(link, id, json!({"type": "tool_use", "id": call, "name": call, "input": {}}))
}

fn result(link: &str, call: &str, content: impl Into<Value>) -> Value {
    user(link, json!([{"type": "tool_result", "tool_use_id": call, "content": content.into()}]))
}

fn boundary(link: &str, metadata: Value) -> Value {
    let fields = json!({"subtype": "compact_boundary", "logicalParentUuid": "never-logged"});
    with(line(link, "system", fields), json!({"compactMetadata": metadata}))
}

fn measured(mut reply: Value, cached: usize) -> Value {
    reply["message"]["usage"] = json!({
        "input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": cached,
    });
    reply
}

fn parse(records: &[Value]) -> Transcript {
    Transcript::parse(to_lines(records)).unwrap()
}

pub(crate) fn texts(history: &History) -> Vec<String> {
    (1..=history.len()).map(|number| readable(history.message(number).unwrap())).collect()
}

fn live(records: &[Value]) -> Vec<String> {
    texts(parse(records).history())
}

fn request(records: &[Value], flags: &[&str]) -> Value {
    let body = piped("compact", flags, to_lines(records)).success().json();
    assert_eq!(validate(Api::Anthropic, &body), Ok(()), "{body}");
    body
}

pub(crate) fn compacted() -> Vec<Value> {
    vec![
        user(">1", "The gate code is 4417."),
        measured(says("1>2", "Noted."), 9000),
        boundary(">3", json!({"trigger": "auto"})),
        with(user("3>4", "We spoke of a gate."), json!({"isCompactSummary": true})),
        user("4>5", "Open it."),
    ]
}

#[test]
fn a_split_reply_is_one_message_with_its_last_usage() {
    let log = parse(&[
        user(">1", "Go."),
        measured(piece("1>2", "m", json!({"type": "text", "text": "One."})), 100),
        measured(piece("2>3", "m", json!({"type": "text", "text": "Two."})), 300),
    ]);
    assert_eq!(log.kind(), "claude-code");
    assert_eq!(texts(log.history()), ["Go.", "One.\nTwo."]);
    let prompt = log.recorded_prompt().unwrap();
    assert_eq!((prompt.tokens, prompt.estimate), (321, log.history().message(1).unwrap().tokens()));
}

#[test]
fn parallel_results_are_found_off_the_chain() {
    let log = [
        user(">1", "Go."),
        calls("1>2", "m", "a"),
        calls("2>3", "m", "b"),
        result("3>4", "b", "B"),
        result("2>5", "a", "A"),
        says("5>6", "Done."),
    ];
    assert_eq!(live(&log), ["Go.", "[calls a] {}\n[calls b] {}", "B\nA", "Done."]);
    request(&log, &[]);
}

#[test]
fn a_rewound_branch_is_not_live_but_is_kept() {
    let log = parse(&[
        user(">1", "Pick."),
        says("1>2", "Which?"),
        user("2>3", "Red."),
        says("3>4", "Red it is."),
        user("2>5", "Blue."),
    ]);
    assert_eq!(texts(log.history()), ["Pick.", "Which?", "Blue."]);
    assert_eq!(texts(log.full_history()), ["Pick.", "Which?", "Red.", "Red it is.", "Blue."]);
}

#[test]
fn the_chain_runs_through_other_records_lost_parents_and_copies() {
    let log = [
        json!({"type": "summary", "summary": "A title", "leafUuid": "9"}),
        user(">1", "Go."),
        line("1>2", "progress", json!({"data": {"message": user(">x", "An echo.")}})),
        with(says("2>3", "Overloaded."), json!({"isApiErrorMessage": true})),
        says("3>4", "Gone."),
        line("lost>5", "kind-from-the-future", json!({})),
        with(user("5>6", "More."), json!({"toolUseResult": "Not sent."})),
        user(">1", "Go."),
    ];
    assert_eq!(live(&log), ["Go.", "Gone.", "More."]);
    assert_eq!(live(&[user("2>1", "Round."), says("1>2", "And round.")]), ["Round.", "And round."]);
}

#[test]
fn a_sub_agent_counts_only_in_its_own_file() {
    let aside = |record| with(record, json!({"isSidechain": true}));
    let own = [aside(user(">7", "Search.")), aside(says("7>8", "Found."))];
    assert_eq!(live(&own), ["Search.", "Found."]);
    let shared = parse(&[&[user(">1", "Go."), says("1>2", "Asking.")], &own[..]].concat());
    assert_eq!(texts(shared.history()), ["Go.", "Asking."]);
    assert_eq!(shared.full_history().len(), 2);
}

#[test]
fn recall_finds_what_a_compaction_dropped() {
    assert_eq!(live(&compacted()), ["We spoke of a gate.", "Open it."]);
    assert_eq!(parse(&compacted()).recorded_prompt(), None);
    assert!(piped("recall", &["gate", "code"], to_lines(&compacted())).out().contains("4417"));
    let first = |flags: &[&str]| piped("recall", flags, to_lines(&compacted())).success().out();
    assert_eq!(first(&["--message", "1"]), "The gate code is 4417.");
    assert_eq!(first(&["--message", "1", "--live"]), "We spoke of a gate.");
}

#[test]
fn messages_that_a_compaction_preserved_follow_its_summary() {
    let listed = json!({"preservedMessages": {"anchorUuid": "6", "uuids": ["3", "4"]}});
    let ends = json!({"preservedSegment": {"anchorUuid": "6", "headUuid": "3", "tailUuid": "4"}});
    for metadata in [listed, ends] {
        let mut log = vec![
            user(">1", "Old."),
            says("1>2", "Older."),
            user("2>3", "Kept."),
            measured(says("3>4", "Kept too."), 9000),
            boundary(">5", metadata),
            user("5>6", "Summary."),
        ];
        assert_eq!(live(&log), ["Summary.", "Kept.", "Kept too."]);
        log.push(user("6>7", "Next."));
        assert_eq!(live(&log), ["Summary.", "Kept.", "Kept too.", "Next."]);
        assert_eq!(parse(&log).recorded_prompt(), None);
    }
}

#[test]
fn a_cleared_result_is_gone_only_from_the_live_context() {
    let clearing = json!({
        "subtype": "microcompact_boundary", "microcompactMetadata": {"compactedToolIds": ["a"]},
    });
    let log = parse(&[
        user(">1", "Go."),
        calls("1>2", "m", "a"),
        result("2>3", "a", "A"),
        line("3>4", "system", clearing),
        says("4>5", "Done."),
    ]);
    assert_eq!(texts(log.history())[2..], ["[The agent cleared this result.]", "Done."]);
    assert_eq!(texts(log.full_history())[2], "A");
}

#[test]
fn words_typed_while_a_tool_ran_come_after_its_result() {
    let queued = json!({"attachment": {"type": "queued_command", "prompt": "Do not push."}});
    let log = [
        user(">1", "Go."),
        calls("1>2", "m", "a"),
        line("2>3", "attachment", queued),
        result("3>4", "a", "A"),
    ];
    assert_eq!(live(&log)[2..], ["A", "Do not push."]);
}

#[test]
fn the_request_is_valid_however_the_log_starts_and_ends() {
    let thought = json!({"type": "thinking", "thinking": "", "signature": "c2lnbmVk"});
    let log = [
        piece("lost>1", "m", thought),
        piece("1>2", "m", json!({"type": "text", "text": "\n\n"})),
        calls("2>3", "m", "abandoned"),
        user("3>4", "Stop."),
        calls("4>5", "n", "finder"),
        calls("5>6", "n", "unanswered"),
        result("5>7", "finder", json!([{"type": "tool_reference", "tool_name": "Fetch"}])),
    ];
    let body = request(&log, &["--if-needed", "--window", "100k"]);
    assert_eq!((&body["model"], &body["max_tokens"]), (&json!("claude-x"), &json!(8192)));
    let last = body["messages"].as_array().unwrap().last().unwrap();
    assert_eq!(last["content"][1]["tool_use_id"], "unanswered");
    assert_eq!(last["content"][0]["content"][0]["type"], "text");
}

#[test]
fn a_long_log_that_ends_on_a_signed_call_is_compacted() {
    let mut log = vec![user(">0", OPENING)];
    for step in 0..20 {
        let (id, link) = (format!("s{step}"), |n| format!("{}>{}", 3 * step + n, 3 * step + n + 1));
        let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"});
        log.extend([piece(&link(0), &id, thought), calls(&link(1), &id, &id)]);
        log.push(result(&link(2), &id, format!("Row {step} is fine. ").repeat(100)));
    }
    log.pop();
    let body = request(&log, &["--window", "4k"]);
    let cap = body["max_tokens"].as_u64().unwrap() as usize;
    assert!(cap > 1000 && count_tokens(Api::Anthropic, &body) + cap <= 4000);
    assert!(body.to_string().contains(OPENING));
}

#[test]
fn a_log_is_never_written() {
    let folder = tempfile::tempdir().unwrap();
    let (path, text) = (folder.path().join("log.jsonl"), to_lines(&compacted()));
    std::fs::write(&path, &text).unwrap();
    let same = folder.path().join(".").join("log.jsonl");
    ctxfold(&["compact"]).arg(&path).arg("-o").arg(same).assert().code(2).says("never written");
    assert_eq!(std::fs::read_to_string(path).unwrap(), text);
}

#[test]
fn damage_is_named() {
    let torn = to_lines(&compacted()) + r#"{"type":"assistant","mess"#;
    piped("inspect", &[], torn).success().says("line 6 is cut short");
    let wrong = to_lines(&[user(">1", "Go."), user("1>2", 7)]);
    piped("inspect", &[], wrong).code(1).says("line 2: \"content\" must be");
    let title = json!({"type": "summary", "summary": "A title", "leafUuid": "9"});
    piped("inspect", &[], title.to_string()).code(1).says("log has no messages");
}
