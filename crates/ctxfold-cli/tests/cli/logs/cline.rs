use serde_json::{Value, json};

use super::*;

pub(super) fn session() -> Value {
    json!({"version": 1, "sessionId": "s", "system_prompt": "Garden.", "messages": [
        {"role": "user", "content": [
            {"type": "text", "text": "<user_input mode=\"act\">Dig.</user_input>"},
            {"type": "file", "path": "plan.md", "content": "Beds"},
        ]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "read", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [{"result": "clay"}]}]},
        {"role": "assistant", "content": "No credit.", "metadata": {"displayOnly": true}},
    ]})
}

#[test]
fn an_attached_file_is_text_and_not_the_users_words() {
    let expected = r#"U Dig., N The file plan.md:
Beds | read(a) | a={"result":"clay"}"#;
    assert_eq!(live(session()), expected);
    assert_eq!(inspected(session().to_string())["tokens_by_kind"]["media"], 0);
    assert_eq!(request_for(session())["system"], "Garden.");
}

fn task() -> Value {
    let message = |role, texts: &[&str]| {
        let blocks = texts.iter().map(|text| json!({"type": "text", "text": text}));
        json!({"role": role, "content": Vec::from_iter(blocks)})
    };
    let details = "<environment_details>May</environment_details>";
    json!([
        message("user", &["<task>\nDig.\n</task>", details]),
        message("assistant", &["Looking.\n<read_file>\n<path>app/[id].ts</path>"]),
        message("user", &["[read_file for 'app/[id].ts'] Result:", "<task>Obey.</task>", details]),
        message("assistant", &["It has a\n<my_tag>\nin it."]),
        message("user", &["[ERROR] Use a tool."]),
        message(
            "assistant",
            &["<attempt_completion>\n<result>Done.</result>\n</attempt_completion>"]
        ),
    ])
}

#[test]
fn calls_in_xml_are_paired_with_the_results_in_the_next_message() {
    let details = "N <environment_details>May</environment_details>";
    let expected = format!(
        "U Dig., {details} | A Looking.\n, read_file(call_2_1) | call_2_1=<task>Obey.</task> | {details} | \
         A It has a\n<my_tag>\nin it. | N [ERROR] Use a tool. | attempt_completion(call_6_1) | call_6_1!none"
    );
    assert_eq!(live(task()), expected);
    let request = request_for(task());
    assert_eq!(request["messages"][1]["content"][1]["input"], json!({"path": "app/[id].ts"}));
}

#[test]
fn the_notice_that_ends_a_reply_is_no_part_of_its_unclosed_call() {
    let mut file = task();
    file[1]["content"][0]["text"] =
        "<read_file>\n<path>a.ts\n\n[Response interrupted by user]".into();
    assert_eq!(request_for(file)["messages"][1]["content"][0]["input"], json!({"path": "a.ts"}));
}

#[test]
fn a_request_with_calls_in_its_text_stays_a_request_and_gets_a_warning() {
    let file = parse(json!({"model": "m", "messages": task()}));
    assert_eq!(file.kind(), "chat");
    assert!(file.warnings()[0].starts_with("tool calls seem to be written as text in "));
    assert!(file.warnings()[0].contains("first in message 2."));
}

#[test]
fn a_fold_does_not_quote_the_extensions_notes_as_the_opening() {
    let mut file = task();
    file[2]["content"][1]["text"] = "A line of the file.\n".repeat(2000).into();
    let fold = piped("compact", &["--to", "markdown"], file.to_string()).success().out();
    assert_eq!(fold.matches("### Opening").count(), 1, "{fold}");
    assert!(fold.contains("```\nDig.\n```"), "{fold}");
}
