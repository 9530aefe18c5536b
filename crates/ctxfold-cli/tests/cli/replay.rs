use ctxfold_testkit::{Api, Script};
use serde_json::{Value, json};

use crate::support::{EXAMPLE, Outcome, ctxfold, piped};

/// An id that only the second of forty long results has, and that the last call uses.
fn late_reuse() -> String {
    let mut messages = vec![json!({"role": "user", "content": "Refund the late order."})];
    for step in 1..=40 {
        let arguments =
            if step == 40 { json!({"order": "ord_77f3"}) } else { json!({"page": step}) };
        let function = json!({"name": "orders", "arguments": arguments.to_string()});
        let calls = json!([{"id": format!("c{step}"), "type": "function", "function": function}]);
        let found = if step == 2 { "late: ord_77f3\n" } else { "" };
        let output = format!("{found}{}", "nothing of note on this page. ".repeat(60));
        messages.push(json!({"role": "assistant", "content": null, "tool_calls": calls}));
        messages
            .push(json!({"role": "tool", "tool_call_id": format!("c{step}"), "content": output}));
    }
    json!(messages).to_string()
}

fn policies(flags: &[&str], input: String) -> Vec<Value> {
    let flags = [&["--json", "--window", "8k"], flags].concat();
    piped("replay", &flags, input).success().json()["policies"].as_array().unwrap().clone()
}

#[test]
fn an_id_from_long_ago_is_kept_by_ctxfold_alone() {
    let rows = policies(&[], late_reuse());
    let names: Vec<_> = rows.iter().map(|row| row["names"].as_f64().unwrap()).collect();
    assert_eq!((&rows[0]["policy"], &names[..]), (&json!("ctxfold"), &[1.0, 0.0, 0.0, 0.0][..]));
    assert!(rows.iter().all(|row| row["peak_tokens"].as_u64().unwrap() <= 6800), "{rows:?}");
    assert!(rows[0]["folds"].as_u64() < rows[1]["folds"].as_u64());
    assert!(rows[0]["cost"].as_f64() < rows[1]["cost"].as_f64());
}

#[test]
fn prices_and_summaries_change_the_cost() {
    let cost = |flags: &[&str], row: usize| policies(flags, late_reuse())[row]["cost"].as_f64();
    assert!(cost(&["--summary-tokens", "0"], 0) < cost(&[], 0));
    assert!(cost(&["--output-price", "50"], 0) > cost(&[], 0));
    // With no cache to lose, sliding is cheaper than an endless window.
    assert!(cost(&["--cache-read-price", "1", "--cache-write-price", "1"], 1) < Some(1.0));
    assert!(cost(&[], 1) > Some(1.0));
    piped("replay", &["--output-price", "nan"], late_reuse()).code(2).says("such as 0.1");
}

#[test]
fn a_step_is_one_call_to_the_model_in_every_format() {
    let steps: String = (1..=30).map(|n| format!("A(a{n},b{n}) T(a{n}) T(b{n}) ")).collect();
    let script = (1..=30).fold(Script::parse(&format!("S U {steps}A")), |s, n| s.pad(3 * n, 500));
    for api in Api::ALL {
        let flags = ["--json", "--window", "8k"];
        let replayed = piped("replay", &flags, script.body(api).to_string()).success().json();
        assert_eq!(replayed["steps"], 31, "{api:?}");
        assert!(replayed["policies"][0]["folds"].as_u64() > Some(0), "{api:?}");
    }
}

#[test]
fn files_that_fit_are_left_out_and_said_to_be() {
    let fits = ctxfold(&["replay", EXAMPLE, "--window", "200k"]).assert().success().out();
    assert!(fits.starts_with("Nothing outgrows a window of 200,000 tokens"), "{fits}");

    let short = r#"[{"role":"user","content":"Hi"},{"role":"assistant","content":"Hello"}]"#;
    let both = piped("replay", &[EXAMPLE, "--window", "8k"], short).success().out();
    assert!(both.starts_with("1 conversation,") && both.contains("never outgrow it: 1"), "{both}");
    assert!(both.contains("cannot tell whether the agent would have solved"), "{both}");
}

#[test]
fn what_cannot_be_replayed_is_named() {
    ctxfold(&["replay", EXAMPLE, "missing.json"]).assert().code(1).says("missing.json");
    ctxfold(&["replay", EXAMPLE, "--strategy", "simple"]).assert().code(2).says("needs a model");
}
