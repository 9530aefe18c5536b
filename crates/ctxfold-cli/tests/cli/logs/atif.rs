use serde_json::{Value, json};

use super::*;

fn trajectory(more: &[Value]) -> Value {
    let start = [
        json!({"source": "system", "message": "Garden."}),
        json!({"source": "user", "message": "Dig."}),
    ];
    json!({"schema_version": "ATIF-v1.8", "agent": {"model_name": "m"}, "steps": ([&start, more].concat())})
}

fn step(ids: &[&str], results: Value) -> Value {
    let calls =
        ids.iter().map(|id| json!({"tool_call_id": id, "function_name": "sh", "arguments": {}}));
    json!({"source": "agent", "message": "", "tool_calls": Vec::from_iter(calls), "observation": {"results": results}})
}

#[test]
fn output_is_paired_with_a_call_only_if_the_file_shows_which() {
    let file = trajectory(&[
        step(&["a", "b"], json!([{"source_call_id": "b", "content": "two"}, {"content": "one"}])),
        step(&["c", "d"], json!([{"content": "both"}])),
        step(&[], json!([{"content": "screen"}])),
    ]);
    let shared = "[The log has one output for this step's calls, which follows.]";
    let expected = format!(
        "U Dig. | sh(a), sh(b) | b=two, a=one | sh(c), sh(d) | c={shared}, d={shared} | N both | N screen"
    );
    assert_eq!(live(&file), expected);
    assert_eq!(request_for(&file)["system"], "Garden.");
}

#[test]
fn a_step_that_replaces_the_context_starts_it_again() {
    let extra = json!({"context_management": {"type": "compaction", "boundary": "replace"}});
    let summary = json!({"source": "system", "message": "", "extra": extra, "observation": {"results": [{"content": "Dug."}]}});
    let picture =
        json!([{"type": "image", "source": {"media_type": "image/png", "path": "bed.png"}}]);
    let file = trajectory(&[summary, json!({"source": "user", "message": picture})]);
    assert_eq!(live(&file), "N Dug. | N A file (image/png) that the log lacks: bed.png");
    assert_eq!(parse(&file).session().unwrap().compactions, [1]);
}
