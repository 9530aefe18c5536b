//! A folder as the source of `recall`.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::claude_code::{compacted, user};
use crate::codex::said;
use crate::support::*;
use crate::workplace::Workplace;

/// A workplace whose folder `logs` has a log of each agent.
pub(crate) fn with_logs() -> Workplace {
    let place = Workplace::new();
    let logs = place.folder.path().join("logs");
    fs::create_dir_all(logs.join("may")).unwrap();
    fs::write(logs.join("a.jsonl"), to_lines(&compacted())).unwrap();
    let rollout = [said("user", "Go."), said("assistant", "The gate code changed to 9001.")];
    fs::write(logs.join("may/b.jsonl"), to_lines(&rollout)).unwrap();
    place
}

#[test]
fn matches_are_ranked_across_files_and_name_them() {
    let place = with_logs();
    let found = place.run(&["recall", "logs", "code changed", "--json"]).success().json();
    assert_eq!(found["total"], 2);
    let best = &found["matches"][0];
    let file = best["file"].as_str().unwrap();
    assert_eq!((Path::new(file), &best["number"]), (Path::new("logs/may/b.jsonl"), &json!(2)));
    assert_eq!(best["text"], place.run(&["recall", file, "--message", "2"]).out());
    let text = place.run(&["recall", "logs", "4417"]).success().out();
    assert!(text.contains("Message 1 of logs") && text.contains("a.jsonl (user)"), "{text}");
    place.run(&["recall", "logs", "--message", "1"]).code(2).says("not a folder");
}

#[test]
fn unreadable_files_are_skipped_and_the_output_is_bounded() {
    let place = with_logs();
    let logs = place.folder.path().join("logs");
    for n in 0..30 {
        fs::write(logs.join(format!("bad{n}.jsonl")), "not JSON").unwrap();
        let log = to_lines(&[user(">1", "A parcel. ".repeat(2000))]);
        fs::write(logs.join(format!("good{n}.jsonl")), log).unwrap();
    }
    let run = place.run(&["recall", "logs", "parcel"]).success();
    assert_eq!(run.says("bad0.jsonl: line 1").says("skipped 25 more").err().lines().count(), 6);
    assert!(
        run.out().contains("30 messages match") && ctxfold::estimate_tokens(&run.out()) <= 4000
    );
    let last = place.run(&["recall", "logs", "parcel", "--page", "2", "--json"]).json();
    assert_eq!(last["matches"].as_array().unwrap().len(), 10);
}

#[test]
fn a_folder_with_no_transcript_is_an_error() {
    Workplace::new().run(&["recall", ".", "gate"]).code(1).says("no .jsonl or .json file");
}
