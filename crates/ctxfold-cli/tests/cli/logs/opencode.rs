use serde_json::{Value, json};

use super::*;

fn text(id: &str, text: &str) -> Value {
    json!({"id": id, "type": "text", "text": text})
}

fn message(id: &str, role: &str, parts: Value) -> Value {
    json!({"info": {"id": id, "role": role}, "parts": parts})
}

pub(super) fn export() -> Value {
    let state = json!({"status": "completed", "input": {}, "output": "clay"});
    let call = json!({"id": "p3", "type": "tool", "callID": "a", "tool": "read", "state": state});
    json!({"info": {"id": "ses_1"}, "messages": [
        message("m1", "user", json!([text("p1", "Dig.")])),
        message("m2", "assistant", json!([text("p2", "Digging."), call])),
        message("m3", "user", json!([text("p4", "Rake.")])),
    ]})
}

#[test]
fn a_finished_compaction_comes_before_the_tail_that_it_kept() {
    let mut file = export();
    let asked = message("m4", "user", json!([{"type": "compaction", "tail_start_id": "m3"}]));
    let mut summary = message("m5", "assistant", json!([text("p5", "Dug.")]));
    (summary["info"]["summary"], summary["info"]["parentID"]) = (true.into(), "m4".into());
    file["messages"].as_array_mut().unwrap().extend([asked, summary]);
    assert!(live(&file).starts_with("U Dig. | A Digging., read(a) | a=clay | U Rake."));
    file["messages"][4]["info"]["finish"] = "stop".into();
    assert_eq!(live(&file), "N opencode compacted the conversation here. | A Dug. | U Rake.");
    request_for(&file);
}

#[test]
fn what_the_user_undid_is_not_live() {
    let mut file = export();
    file["info"]["revert"] = json!({"messageID": "m3"});
    assert_eq!(live(&file), "U Dig. | A Digging., read(a) | a=clay");
    file["info"]["revert"] = json!({"messageID": "m2", "partID": "p3"});
    assert_eq!(live(&file), "U Dig. | A Digging.");
    assert_eq!(parse(&file).full_history().len(), 4);
}
