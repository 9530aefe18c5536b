//! Finding a session: in the store, and in the agents' own logs.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use assert_cmd::assert::Assert;
use assert_cmd::prelude::*;
use ctxfold_testkit::Api;
use serde_json::{Value, json};

use crate::run::{SHOW, run, shown};
use crate::serving::*;
use crate::support::*;
use crate::workplace::Workplace;

/// A conversation with three folds, which `run` held in the place's folder. Gives the last handle.
fn held(place: &Workplace) -> String {
    let (running, [url]) = shown(&mut run(place, &[], SHOW), ["OPENAI_BASE_URL"]);
    let letters: String = (1..=20).map(|n| format!("A(c{n}) T(c{n}) ")).collect();
    let script = ctxfold_testkit::Script::parse(&format!("S U {letters}")).text(1, OPENING);
    let script = (1..=20).fold(script, |script, step| script.pad(1 + 2 * step, 300));
    let replies =
        script.prefixes().map(|step| post(&format!("{url}/chat/completions"), Api::Chat, &step));
    let last = Vec::from_iter(replies).pop().unwrap();
    running.end();
    handle_in(&last).into()
}

fn at_home(place: &Workplace, args: &[&str]) -> Assert {
    let mut command = process(args);
    command.env_clear().env("HOME", place.folder.path().join("home"));
    command.env("CTXFOLD_STORE", place.store()).current_dir(&place.folder).assert()
}

fn write_log(file: &Path, records: &[Value], age: Duration) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, to_lines(records)).unwrap();
    File::options().write(true).open(file).unwrap().set_modified(SystemTime::now() - age).unwrap();
}

/// A Claude Code log of `steps` replies to about 3,000 tokens each, with 10,000 tokens that it leaves out.
fn claude_log(steps: usize) -> Vec<Value> {
    let text =
        |step| String::from_iter((0..300).map(|row| format!("Bed {step} row {row} needs water. ")));
    let (mut records, mut tokens) = (Vec::new(), 10_000);
    for step in 0..steps {
        tokens += ctxfold::estimate_tokens(&text(step)) + 10;
        let usage = json!({"input_tokens": tokens, "output_tokens": 2});
        let reply = json!({"role": "assistant", "id": format!("m{step}"), "content": [{"type": "text", "text": "Noted."}], "usage": usage});
        for message in [json!({"role": "user", "content": text(step)}), reply] {
            let (at, time) = (records.len(), format!("2026-01-01T10:{:02}:00Z", step));
            let parent = at.checked_sub(1).map(|parent| format!("u{parent}"));
            records.push(json!({"type": message["role"], "uuid": format!("u{at}"), "parentUuid": parent, "sessionId": "s", "timestamp": time, "message": message}));
        }
    }
    records
}

#[test]
fn a_conversation_is_one_row_however_often_it_was_folded() {
    let place = Workplace::new();
    let handle = held(&place);
    let [row] = &place.listed()[..] else { panic!("{:?}", place.listed()) };
    let folder = place.folder.path().canonicalize().unwrap();
    assert_eq!([&row["name"], &row["title"], &row["agent"]], [&*handle, OPENING, "sh"]);
    assert_eq!(row["folder"], folder.to_str().unwrap());
    let shown = place.run(&["store", "show", &handle]).success().out();
    assert!(shown.matches("\nFold ").count() > 1 && shown.contains("compacted context"), "{shown}");
    place.run(&["store", "show", "nobody"]).code(1).says("\"nobody\"");
}

#[test]
fn search_covers_every_conversation_and_prints_text_as_text() {
    let place = Workplace::new();
    let handle = held(&place);
    place.chat("garden", "\u{1b}[2JThe tills are counted\n").success();
    let found = place.run(&["store", "search", "till", "--json"]).success().json();
    let mut names = Vec::from_iter(
        found["matches"].as_array().unwrap().iter().map(|hit| hit["name"].as_str().unwrap()),
    );
    names.sort_by_key(|name| *name == "garden");
    assert_eq!(names, [&*handle, "garden"]);
    for command in
        [&["store", "search", "till"][..], &["store", "list"], &["store", "show", "garden"]]
    {
        let shown = place.run(command).success().out();
        assert!(shown.contains("tills") && !shown.contains('\u{1b}'), "{shown}");
    }
}

#[test]
fn with_no_argument_the_last_session_of_this_folder_is_taken() {
    let place = Workplace::new();
    at_home(&place, &["inspect"]).code(2).says("no session");
    let (home, here) =
        (place.folder.path().join("home"), place.folder.path().canonicalize().unwrap());
    let format = |args: &[&str]| {
        at_home(&place, &[&["inspect", "--json"], args].concat()).success().json()["format"].clone()
    };

    let codex = |folder: &Path| {
        let item = json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]});
        [
            json!({"type": "session_meta", "payload": {"id": "a", "cwd": folder}}),
            json!({"type": "response_item", "payload": item}),
        ]
    };
    let hours = |count: u64| Duration::from_secs(3600 * count);
    write_log(&home.join(".codex/sessions/2026/01/01/a.jsonl"), &codex(&here), hours(3));
    write_log(&home.join(".codex/sessions/2026/01/02/b.jsonl"), &codex(&home), hours(1));
    assert_eq!(format(&[]), "codex");
    let project = here.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    write_log(&home.join(format!(".claude/projects/{project}/s.jsonl")), &claude_log(1), hours(2));
    assert_eq!(format(&[]), "claude-code");
    assert_eq!(format(&["home"]), "codex");

    let handle = held(&place);
    assert_eq!([format(&[]), format(&[&handle])], ["chat", "chat"]);
    for command in [&["replay"][..], &["report", "-o", "-"], &["compact", "--window", "3k"]] {
        at_home(&place, command).success().says(&handle);
    }
    at_home(&place, &["compact"]).says("only up to that fold");
}

#[test]
fn replay_counts_what_a_log_leaves_out_and_suggests_a_size_only_if_one_pays() {
    let replayed =
        |steps, json: &[&str]| piped("replay", json, to_lines(&claude_log(steps))).success();
    let payoff = replayed(45, &["--json"]).json()["payoff"].clone();
    let (log, size) = (&payoff["logs"][0], &payoff["suggested_fold_at"]);
    assert!(log["unlogged_tokens"].as_u64().unwrap().abs_diff(10_000) < 300, "{log}");
    let ways = log["ways"].as_array().unwrap();
    let suggested = ways.iter().find(|way| size.is_number() && way["fold_at"] == *size).unwrap();
    assert!(
        ways[0]["way"] == "as it really ran"
            && suggested["cost"].as_f64() < ways[0]["cost"].as_f64()
    );
    assert!(replayed(3, &[]).out().contains("leave it unset"));

    for (command, flags) in
        [("replay", &["--window", "8k"][..]), ("report", &["--window", "8k", "-o", "-"])]
    {
        piped(command, flags, to_lines(&claude_log(9)))
            .success()
            .says("no room in a window of 8,000, so it gets 22,000");
    }

    let mut proxied = claude_log(9);
    proxied[17]["message"]["usage"]["input_tokens"] = 12_000.into();
    assert!(piped("replay", &[], to_lines(&proxied)).success().out().contains("ctxfold's doing"));

    let mut bare = claude_log(3);
    bare.iter_mut()
        .for_each(|record| _ = record["message"].as_object_mut().unwrap().remove("usage"));
    assert!(piped("replay", &[], to_lines(&bare)).success().out().contains("cannot be counted: 1"));
}
