//! What cannot be read is an error that names the file, the line and the cause.

use std::fs::{self, File};

use assert_cmd::assert::OutputAssertExt;

use crate::support::*;

const USER: &str = r#"{"role":"user","content":"Hi"}"#;

#[track_caller]
fn refused(file: impl AsRef<[u8]>, line: usize, cause: &str) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("talk.json"), file).unwrap();
    for command in ["compact", "inspect"] {
        let run = ctxfold(&[command, "talk.json"]).current_dir(&folder).assert().code(1).stdout("");
        run.says(&format!("error: talk.json: line {line}: ")).says(cause);
    }
}

#[test]
fn text_that_is_not_json() {
    refused(" \n", 1, "the file is empty");
    refused(format!("[\n{USER},\n]"), 3, "a trailing comma");
    refused(format!("```json\n[{USER}]\n```"), 1, "a Markdown fence");
    refused(format!("{USER}\n// note\n{USER}"), 2, "a comment");
    refused("{\"messages\": [],\n\"cost\": NaN}", 2, "NaN");
    refused("[{'role': 'user'}]", 1, "double quotes");
    refused(format!("[\n{USER},\n{USER}"), 3, "ends before it is complete");
    refused(format!("{USER}\n{{\"role\":\"assi\n{USER}"), 2, "ends before it is complete");
    refused(b"[\n\"caf\xe9\"]", 2, "neither UTF-8 nor UTF-16");
    refused(b"\x1f\x8b\x08\x00", 1, "compressed");
}

#[test]
fn json_that_is_not_one_conversation() {
    let body = format!("{{\"messages\":[{USER}]}}");
    refused("{}", 1, "found no messages");
    refused(r#"{"messages": "Hi"}"#, 1, "must be a list");
    refused(format!("[\n{USER},\n{{\"role\":\"narrator\"}}]"), 3, "unknown role \"narrator\"");
    refused(format!("{body}\n{body}"), 1, "give one at a time");
    refused(format!("{body}\n{{\"mess"), 2, "more text follows");
    refused("{\"level\":1}\n{\"level\":2}", 1, "expected a request body");
}

#[test]
fn nesting_stops_at_128() {
    let nested = |depth: usize| {
        let (open, close) = ("[".repeat(depth - 1), "]".repeat(depth - 1));
        format!("{{\"messages\":[{USER}],\n\"extra\":{open}{close}}}")
    };
    assert_eq!(inspected(nested(128))["messages"], 1);
    refused(nested(129), 2, "nested more than 128 deep");
    refused("[".repeat(1_000_000), 1, "nested more than 128 deep");
}

#[test]
fn size_stops_at_one_gibibyte() {
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len((1 << 30) + 1).unwrap();
    ctxfold(&["compact"]).arg(sparse.path()).assert().code(1).says("limit of 1 GiB");
    let redirected = File::open(&sparse).unwrap();
    process(&["inspect", "-"]).stdin(redirected).assert().code(1).says("limit of 1 GiB");
}

#[test]
fn a_missing_file() {
    ctxfold(&["compact", "absent.json"]).assert().code(1).says("error: absent.json: ");
}
