//! The ledger may leave things out, but what it states must be so.

use ctxfold_testkit::Api;
use serde_json::{Value, json};

use crate::scene::*;
use crate::support::{Request, budget};

const LINE: &str = "RETRY_LIMIT = read_setting('retry_limit', 3)";

fn say(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

fn call(name: &str, input: Value, output: &str, is_error: bool) -> Vec<Value> {
    let result =
        json!({"type": "tool_result", "tool_use_id": "t", "content": output, "is_error": is_error});
    vec![
        say("assistant", json!([{"type": "tool_use", "id": "t", "name": name, "input": input}])),
        say("user", json!([result])),
    ]
}

fn shell(command: &str, output: &str) -> Vec<Value> {
    call("shell", json!({"command": command}), output, false)
}

fn read() -> Vec<Value> {
    call("read", json!({"path": "/r/src/net.py"}), &format!("1\t{LINE}"), false)
}

fn edit(new: &str, output: &str) -> Vec<Value> {
    call("edit", json!({"path": "/r/src/net.py", "old": "3", "new": new}), output, false)
}

/// An opening, `steps` from message 2 on, and enough work after them that they are folded.
fn compacted(steps: &[Vec<Value>]) -> Request {
    let mut messages = [vec![say("user", "Fix the retries.")], steps.concat()].concat();
    messages.extend((0..8).flat_map(|_| shell("date", &"it is late in the day\n".repeat(300))));
    let body = json!({"model": "m", "max_tokens": 100, "system": "s", "messages": messages});
    let mut request = Request::of_body(Api::Anthropic, body, budget(16_000, 2_000));
    request.compact_now(&ledger()).unwrap();
    request
}

#[track_caller]
fn assert_fold(steps: &[Vec<Value>], present: &[&str], absent: &[&str]) {
    let request = compacted(steps);
    let text = request.history().fold().unwrap().text();
    present.iter().for_each(|piece| assert!(text.contains(piece), "no {piece:?}:\n{text}"));
    absent.iter().for_each(|piece| assert!(!text.contains(piece), "{piece:?}:\n{text}"));
}

#[test]
fn an_edit_that_says_it_failed_changes_nothing() {
    let failed = edit("4", "patch check failed: no such lines");
    assert_fold(&[read(), failed], &["→ failed"], &["changed /r"]);
    for output in ["Updated src/error.rs", "Applied with no error"] {
        assert_fold(&[read(), edit("4", output)], &["changed /r/src/net.py #4"], &["→ failed"]);
    }
}

#[test]
fn a_refused_or_failed_command_changes_nothing() {
    for (command, output) in [
        ("rm /r/src/net.py", "The user said no."),
        ("make && rm /r/src/net.py", "The user said no."),
        ("cd /r && rm src/net.py", "Exit code 1\nrm: Permission denied"),
        ("cat > /r/src/net.py <<E\nx\nE", "Exit code 1\nsh: Permission denied"),
    ] {
        let failed = call("shell", json!({"command": command}), output, true);
        assert_fold(
            &[read(), failed],
            &["read /r/src/net.py", LINE],
            &["deleted /r", "changed /r"],
        );
    }
    let later_failure = shell("rm /r/src/net.py && make", "Exit code 2\nmake: no rule");
    assert_fold(&[read(), later_failure], &["deleted /r/src/net.py"], &[]);
}

#[test]
fn a_command_that_has_not_ended_is_not_ok() {
    for output in ["Process running with session ID 7\nOutput:\n", "Job started in the background"]
    {
        let steps = [shell("make", "Exit code 2\nKeyError: 'x'"), shell("make", output)];
        assert_fold(&steps, &["#4 $ make → still running"], &["no error when"]);
    }
}

#[test]
fn lines_that_a_command_could_reach_are_marked() {
    for command in [
        "git stash",
        "git -C /r reset --hard",
        "git checkout -- .",
        "git switch main",
        "git pull",
        "git apply fix.diff",
        "rm -rf /r/src",
        "mv src/net.py old/",
        "patch -p1 < fix.diff",
        "sed -i 's/3/1/' /r/src/*.py",
        "black /r/src/net.py",
        "cargo fmt",
        "tidy --write src/net.py",
    ] {
        let marked = ["read at #3; the file may have changed at #4", LINE];
        assert_fold(&[read(), shell(command, "")], &marked, &[]);
    }
    for command in [
        "git stash list",
        "git checkout -b fix",
        "rm -rf /r/build",
        "sed -i 's/3/1/' /r/src/*.rs",
        "black --check .",
        "grep -i x /r/src/net.py",
    ] {
        assert_fold(&[read(), shell(command, "")], &[LINE], &["may have changed"]);
    }
    assert_fold(&[shell("git stash", ""), read()], &[LINE], &["may have changed"]);
    let write = format!("cat > a.py <<E\n{LINE}\nE");
    assert_fold(&[shell(&format!("git stash; {write}"), "")], &[LINE], &["may have changed"]);
    assert_fold(&[shell(&format!("{write}\nblack a.py"), "")], &["may have changed"], &[]);
}

#[test]
fn the_current_requests_image_is_carried_and_others_are_named() {
    let image = |data| json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}});
    let text = json!({"type": "text", "text": "Make it look like this."});
    let turn = |content| vec![say("assistant", "Done."), say("user", content)];
    for current in [json!([image("TkVX"), text]), json!([image("TkVX")])] {
        let request = compacted(&[turn(json!([text, image("T0xE")])), turn(current)]);
        let sent = request.sent().to_string();
        assert!(sent.contains("TkVX") && !sent.contains("T0xE"), "{sent}");
        assert!(sent.contains("(Left out: image in #3.)"), "{sent}");
    }
}

fn suggest(command: &str, reply: &str) -> Vec<Value> {
    vec![say("assistant", format!("Run\n```bash\n{command}\n```")), say("user", reply)]
}

#[test]
fn a_reply_that_starts_like_output_stays_the_users() {
    let list = "Not tried. We need:\n- tabs\n- logs\n- tests\n- docs";
    for reply in ["Observation: that looks risky.", "Exit code: 1. Never suggest that again."] {
        let steps = [suggest("rm /srv/a.db", reply), suggest("make", list)];
        assert_fold(&steps, &["### Message #3", reply, list], &["deleted /srv", "$ make"]);
    }
}

#[test]
fn a_rule_outlives_being_taken_for_output() {
    let steps = [
        suggest("make", "<output>\nyou must wait\n</output>"),
        suggest("make all", "Exit code: 1. Never run that."),
    ];
    assert_fold(&steps, &["### Message or tool output #5", "Never run that."], &["output #3"]);
    let steps = [suggest("make", "Observation: built"), suggest("make all", "Observation: built")];
    assert_fold(&steps, &["#4 $ make all → ok"], &[]);
}

#[test]
fn only_the_same_call_counts_as_run_again() {
    let failed = || edit("4", "Error: no match");
    assert_fold(&[failed(), edit("5", "Done")], &["no match"], &["run again"]);
    assert_fold(&[failed(), edit("4", "Done")], &["run again at #4"], &[]);
}

#[test]
fn files_in_different_directories_stay_apart() {
    let write = || shell("cd /r/b && cat > src/app.ts <<E\nx\nE", "");
    let steps = |cd| [shell(cd, ""), shell("cat src/app.ts", LINE), write()];
    assert_fold(&steps("cd /r/a"), &["read src/app.ts", "changed /r/b/src/app.ts"], &[]);
    assert_fold(&steps("cd /r/b"), &["changed src/app.ts"], &["changed /r/b"]);
}

#[test]
fn any_file_name_can_be_a_redirects_target() {
    for path in ["app/[id]/page.tsx", "my notes.md"] {
        let write = shell(&format!("cat > '{path}' <<E\nx\nE"), "");
        assert_fold(&[write], &[&format!("changed {path} #2")], &[]);
    }
}

#[test]
fn a_files_content_is_not_the_calls_status() {
    let notes = |output| call("read", json!({"path": "notes.md"}), output, false);
    let log = shell("cat ci.log", "step one\nProcess exited with code 1");
    let steps = [notes("Error handling is in net.py\nAsk first"), log];
    assert_fold(&steps, &["read notes.md", "read ci.log"], &["→ failed", "→ exit 1"]);
    let missing = shell("cat ci.log", "cat: ci.log: No such file or directory\nExit code 1");
    assert_fold(&[notes("Error: no access"), missing], &["→ failed", "→ exit 1"], &["read ci.log"]);
}

#[test]
fn text_beside_a_path_is_not_always_its_content() {
    let step = |name| call(name, json!({"file": "/r/q3.pdf", "text": "The draft"}), "Done", false);
    for name in ["upload_attachment", "create_comment", "notify"] {
        assert_fold(&[step(name)], &[], &["changed /r", "read /r"]);
    }
    assert_fold(&[step("save_file")], &["changed /r/q3.pdf"], &[]);
}
