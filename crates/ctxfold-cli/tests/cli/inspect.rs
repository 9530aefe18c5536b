//! What `ctxfold inspect` reports.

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
