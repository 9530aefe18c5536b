//! What `ctxfold inspect` reports.

use serde_json::{Value, json};

use crate::codex::{counted, said};
use crate::support::*;

#[test]
fn the_json_report_adds_up() {
    let report = ctxfold(&["inspect", EXAMPLE, "--json", "--window", "8k"]).assert().json();
    for (key, value) in [("messages", 60), ("tool_calls", 31), ("reserve", 1024), ("trigger", 6800)]
    {
        assert_eq!(report[key], value, "{key}");
    }
    assert_eq!(report["should_compact"], true);
    let kinds = report["tokens_by_kind"].as_object().unwrap();
    assert_eq!(report["tokens"], kinds.values().map(|size| size.as_u64().unwrap()).sum::<u64>());
}

#[test]
fn the_table_says_how_far_the_trigger_is() {
    let table = |flags: &[&str]| ctxfold(&["inspect", EXAMPLE]).args(flags).assert().out();
    assert!(table(&[]).contains("Give --window"));
    assert!(table(&["--window", "8k"]).contains("6,800 by the ratio, has been reached"));
    assert!(table(&["--window", "100k"]).contains("tokens away"));
}

#[test]
fn an_empty_conversation_has_no_tokens() {
    assert!(piped("inspect", &[], "[]").success().out().contains("Tokens: about 0."));
}

/// A request, and a step for each tool's name, arguments and number of rows of output.
fn steps(calls: &[(&str, Value, usize)]) -> String {
    let mut messages = vec![json!({"role": "user", "content": "Go."})];
    for (name, arguments, rows) in calls {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        messages.extend([
            json!({"role": "assistant", "tool_calls": [{"id": "again", "function": function}]}),
            json!({"role": "tool", "tool_call_id": "again", "content": "A row.\n".repeat(*rows)}),
        ]);
    }
    to_lines(&messages)
}

#[test]
fn output_is_told_by_tool_message_and_file() {
    let report = inspected(steps(&[
        ("Read", json!({"file_path": "src/a.rs"}), 100),
        ("shell", json!({"cmd": "sed -n '1,9p' ./src/a.rs | head -n 3 && cat b.rs"}), 900),
        ("shell", json!({"cmd": "sed -i s/x/y/ b.rs; cat > b.rs <<EOF\ncat b.rs\nEOF"}), 1),
        ("Edit", json!({"file_path": "b.rs"}), 2),
    ]));
    let tools = report["tool_output"].as_array().unwrap();
    let rows: Vec<_> = tools.iter().map(|tool| json!([tool["name"], tool["results"]])).collect();
    assert_eq!(json!(rows), json!([["shell", 2], ["Read", 1], ["Edit", 1]]));
    let sum: u64 = tools.iter().map(|tool| tool["tokens"].as_u64().unwrap()).sum();
    assert_eq!(report["tokens_by_kind"]["tool_output"], sum);
    assert_eq!(report["largest"][0]["number"], 5);
    assert_eq!(report["largest"][1]["about"], "Read src/a.rs");
    let [file] = &report["reread"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(json!([file["path"], file["reads"]]), json!(["src/a.rs", 2]));
}

#[test]
fn a_log_gives_the_window_and_the_providers_count() {
    let log = to_lines(&[said("user", "Go."), said("assistant", "Gone."), counted(4400, 4400)]);
    let report = inspected(log.clone());
    assert_eq!([&report["window"], &report["recorded"]["tokens"]], [5000, 4400]);
    assert_eq!(report["trigger_rule"], "ratio");
    assert_eq!(report["tokens_to_trigger"], 4250 - report["tokens"].as_u64().unwrap());
    let table = piped("inspect", &[], log).out().replace('\n', " ");
    assert!(table.contains("The provider counted 4,400"), "{table}");
    assert!(table.contains("By the provider's count, the trigger has been reached"), "{table}");
}

#[test]
fn the_table_fits_any_width_and_a_transcript_cannot_steer_the_terminal() {
    let path = format!("\x1b[2J\u{9b}\u{202e}{}/end.rs", "目录/".repeat(40));
    let read = ("read\x1b]0;title\x07\nmore", json!({"path": path}), 50);
    let input = steps(&[read.clone(), read]);
    for width in [24, 37, 50, 100] {
        let mut command = ctxfold(&["inspect", "-", "--window", "1k"]);
        let table = command.env("COLUMNS", width.to_string()).write_stdin(input.clone()).assert();
        let table = table.success().out();
        assert!(table.lines().all(|line| console::measure_text_width(line) <= width), "{table}");
        assert!(!table.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'));
        assert!(table.trim_end().ends_with("end.rs"), "{table}");
    }
}
