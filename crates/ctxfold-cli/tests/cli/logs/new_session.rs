//! `compact --to session`. `e2e/agents/run tests` has the real agents resume what it writes.

use std::path::PathBuf;

use serde_json::json;

use super::finding::Home;
use super::*;

fn output(step: usize) -> String {
    (0..60).map(|row| format!("Bed {step} row {row} needs water.\n")).collect()
}

fn pi_log(folder: &str) -> String {
    let mut entries = vec![json!({"type": "model_change", "modelId": "m"}), pi::user(OPENING)];
    for step in 0..12 {
        let id = format!("c{step}");
        entries.extend([pi::call(&id, 500 + 500 * step), pi::result(&id, &output(step))]);
    }
    let linked =
        entries.into_iter().enumerate().map(|(n, e)| pi::entry(&format!("{n}>{}", n + 1), e));
    to_lines(&Vec::from_iter([pi::header(folder)].into_iter().chain(linked)))
}

fn claude_log(folder: &str) -> String {
    let mut messages = vec![("user", json!(OPENING))];
    for step in 0..12 {
        let id = format!("c{step}");
        messages.push((
            "assistant",
            json!([{"type": "tool_use", "id": id, "name": "Read", "input": {}}]),
        ));
        messages.push((
            "user",
            json!([{"type": "tool_result", "tool_use_id": id, "content": output(step)}]),
        ));
    }
    let line = |(n, (role, content)): (usize, (&str, Value))| json!({"type": role, "uuid": n.to_string(), "cwd": folder, "message": {"role": role, "content": content}});
    to_lines(&Vec::from_iter(messages.into_iter().enumerate().map(line)))
}

/// The command that was printed, and the new log, which must now be the folder's last session.
fn compacted(home: &Home, log: &str) -> (String, PathBuf) {
    let file = home.write("old.jsonl", log);
    let done = home.run(&["compact", file.to_str().unwrap(), "--to", "session"]).success();
    assert_eq!(fs::read_to_string(file).unwrap(), log);
    let told = home.run(&["inspect"]).success().err();
    let new = PathBuf::from(told.trim().strip_prefix("Reading the last session, ").unwrap());

    let fold = parse(fs::read_to_string(&new).unwrap()).history().message(1).unwrap().text();
    assert!(fold.contains(OPENING) && !fold.contains("Bed 0 row 30"), "{fold}");
    let handle = fold.split_once("(handle ").unwrap().1.split_once(')').unwrap().0;
    assert!(
        home.run(&["recall", handle, "--message", "3"]).success().out().contains(output(0).trim())
    );
    (done.out(), new)
}

#[test]
fn claude_code_gets_a_log_in_its_project_and_recall_has_the_folded_messages() {
    let home = Home::new();
    let (command, new) = compacted(&home, &claude_log(&home.work));
    let id = new.file_stem().unwrap().to_str().unwrap();
    assert_eq!(command, format!("claude --resume {id}\n"));
    assert!(
        from_lines(&fs::read_to_string(&new).unwrap()).iter().all(|line| line["sessionId"] == id)
    );
}

#[test]
fn pi_keeps_its_model_and_its_tail_but_not_the_old_sizes() {
    let home = Home::new();
    let (command, new) = compacted(&home, &pi_log("/on/another/machine"));
    assert_eq!(command, format!("pi --session '{}'\n", new.display()));
    let text = fs::read_to_string(new).unwrap();
    assert_eq!([&from_lines(&text)[0]["cwd"], &from_lines(&text)[1]["modelId"]], [&home.work, "m"]);
    assert!(live(&text).ends_with(&format!("read(c11) | c11={}", output(11))));
    assert_eq!(parse(&text).recorded_prompt(), None);
}

#[test]
fn the_command_goes_to_the_sessions_folder_first() {
    let home = Home::new();
    let file = home.write("old.jsonl", claude_log(&home.work));
    let done = home.run_in("/", &["compact", file.to_str().unwrap(), "--to", "session"]).success();
    assert!(done.out().starts_with(&format!("cd '{}' && claude --resume ", home.work)));
}

#[test]
fn nothing_is_written_for_another_format_or_when_no_fold_is_due() {
    let home = Home::new();
    home.run(&["compact", EXAMPLE, "--to", "session"]).code(2).says("Claude Code or pi");
    let file = home.write("old.jsonl", pi_log(&home.work));
    let compact = ["compact", file.to_str().unwrap(), "--to", "session"];
    home.run(&[&compact[..], &["-o", "new.jsonl"]].concat()).code(2).says("leave out -o");
    let done = home.run(&[&compact[..], &["--if-needed", "--window", "200k"]].concat()).success();
    assert_eq!(done.says("No session was written").out(), "");
    home.run(&["inspect"]).code(2).says("no session");
}
