//! The ledger may leave things out, but what it states must be so.

use serde_json::{Value, json};

use crate::folds::*;

const LINE: &str = "RETRY_LIMIT = read_setting('retry_limit', 3)";

fn read() -> Vec<Value> {
    call("read", json!({"path": "/r/src/net.py"}), &format!("1\t{LINE}"), false)
}

fn edit(new: &str, output: &str) -> Vec<Value> {
    call("edit", json!({"path": "/r/src/net.py", "old": "3", "new": new}), output, false)
}

#[test]
fn an_edit_that_says_it_failed_changes_nothing() {
    let failed = edit("4", "patch check failed: no such lines");
    assert_fold(
        &[read(), failed],
        &["| patch check failed: no such lines"],
        &["changed /r", "→ done"],
    );
    assert_fold(
        &[read(), edit("4", "Zeichenkette fehlt")],
        &["may have changed /r/src/net.py #4"],
        &["→ done"],
    );
    for output in ["Updated src/error.rs", "The edit was applied."] {
        assert_fold(&[read(), edit("4", output)], &["\nchanged /r/src/net.py #4"], &["may have"]);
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
    let later_failure = call(
        "shell",
        json!({"command": "rm /r/src/net.py && make"}),
        "Exit code 2\nmake: no rule",
        true,
    );
    assert_fold(&[read(), later_failure], &["deleted /r/src/net.py"], &[]);
}

#[test]
fn a_command_that_has_not_ended_is_not_ok() {
    for output in ["Process running with session ID 7\nOutput:\n", "Job started in the background"]
    {
        let steps = [shell("make", "Exit code 2\nKeyError: 'x'"), shell("make", output)];
        assert_fold(&steps, &["#4 $ make → was left running"], &["→ done"]);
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
        "for f in a b; do sed -i s/3/1/ src/net.py; done",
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
        assert_fold(&[read(), shell(command, "")], &[LINE], &["the file may have changed"]);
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
    assert_fold(&steps, &["#4 $ make all | Observation: built"], &[]);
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
    assert_fold(&steps("cd /r/b"), &["changed /r/b/src/app.ts"], &["read src/app.ts"]);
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
    assert_fold(&[notes("Das wurde nicht erlaubt.")], &["| Das wurde"], &["\nread notes.md"]);
    let missing = shell("cat ci.log", "cat: ci.log: No such file or directory\nExit code 1");
    assert_fold(
        &[notes("Error: no access"), missing],
        &["| Error: no access", "| Exit code 1"],
        &["\nread ci.log", "\nread notes.md"],
    );
}

#[test]
fn text_beside_a_path_is_not_always_its_content() {
    let step = |name| call(name, json!({"file": "/r/q3.pdf", "text": "The draft"}), "Done", false);
    for name in ["upload_attachment", "create_comment", "notify"] {
        assert_fold(&[step(name)], &[], &["changed /r", "read /r"]);
    }
    assert_fold(&[step("save_file")], &["changed /r/q3.pdf"], &[]);
}

#[test]
fn values_and_numbers_are_quoted_as_they_were() {
    let bill = json!({"sum": "2,400.50", "link": "https://bills.test/b?id=7"}).to_string();
    assert_fold(
        &[call("get_bill", json!({}), &bill, false)],
        &["2,400.50", "https://bills.test/b?id=7"],
        &[],
    );
    let log = "2025-03-01 the importer started its nightly run\n2026-03-02 the importer stopped for want of disk";
    let read =
        call("read", json!({"path": "a.log"}), &format!("{log}\n{}", ".\n".repeat(150)), false);
    for step in [shell("cat a.log", log), read] {
        assert_fold(&[step], &["2026-03-02 the importer"], &["[2026]"]);
    }
}

#[test]
fn a_secret_is_masked_until_the_work_uses_it() {
    let env =
        || shell("cat .env", "MAIL_PASSWORD=plum7pie_and_custard_at_six\nMAIL_HOST=mail.test");
    assert_fold(&[env()], &["MAIL_PASSWORD=[secret]"], &["plum7pie"]);
    let used = shell("login --password plum7pie_and_custard_at_six", "welcome");
    assert_fold(&[env(), used], &["plum7pie_and_custard_at_six"], &["[secret]"]);
}

#[test]
fn a_file_that_may_be_back_is_not_listed_as_deleted() {
    assert_fold(&[shell("rm a.py", "")], &["deleted a.py #2"], &[]);
    assert_fold(
        &[shell("rm a.py", ""), shell("git restore a.py", "")],
        &["may have changed a.py #2 #4"],
        &["deleted"],
    );
}

#[test]
fn a_forced_removal_deletes_only_a_file_that_was_there() {
    let remove = || shell("rm -f /r/src/net.py", "");
    assert_fold(&[remove()], &[], &["deleted"]);
    assert_fold(&[read(), remove()], &["deleted /r/src/net.py #4"], &[]);
}
