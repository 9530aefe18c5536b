//! Each agent's sessions are found from the folder that they were held in.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use assert_cmd::assert::Assert;
use assert_cmd::prelude::*;
use serde_json::json;

use super::*;

/// A scratch home with a working folder in it.
pub(super) struct Home {
    root: tempfile::TempDir,
    pub(super) work: String,
}

impl Home {
    pub(super) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let work = root.path().canonicalize().unwrap().join("my work");
        fs::create_dir(&work).unwrap();
        Self { work: work.to_str().unwrap().into(), root }
    }

    pub(super) fn write(&self, path: &str, text: impl ToString) -> PathBuf {
        let file = self.root.path().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, text.to_string()).unwrap();
        file
    }

    pub(super) fn run_in(&self, folder: impl AsRef<Path>, args: &[&str]) -> Assert {
        let mut command = process(args);
        command.env_clear().env("HOME", self.root.path()).env("PATH", self.root.path().join("bin"));
        command.current_dir(folder).assert()
    }

    pub(super) fn run(&self, args: &[&str]) -> Assert {
        self.run_in(&self.work, args)
    }

    /// The format of the session that is found, here and in no other folder.
    fn found(&self) -> Value {
        self.run_in(self.root.path(), &["inspect"]).code(2).says("no session");
        self.run(&["inspect", "--json"]).success().json()["format"].clone()
    }
}

#[test]
fn pi() {
    let home = Home::new();
    let log = to_lines(&[pi::header(&home.work), pi::entry(">1", pi::user("Dig."))]);
    home.write(&format!(".pi/agent/sessions/-{}--/a.jsonl", home.work.replace('/', "-")), log);
    assert_eq!(home.found(), "pi");
}

#[test]
fn kimi_code() {
    let home = Home::new();
    let hash = ring::digest::digest(&ring::digest::SHA256, home.work.as_bytes());
    let hash = String::from_iter(hash.as_ref()[..6].iter().map(|byte| format!("{byte:02x}")));
    let file = format!(".kimi-code/sessions/wd_my-work_{hash}/s/agents/main/wire.jsonl");
    home.write(&file, kimi_code::log(&[]));
    assert_eq!(home.found(), "kimi-code");
}

#[test]
fn gemini_cli() {
    let home = Home::new();
    let hash = ring::digest::digest(&ring::digest::SHA256, home.work.as_bytes());
    let hash = String::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02x}")));
    home.write(".gemini/tmp/my-work/chats/session-1.jsonl", gemini_cli::log(&hash, &[]));
    assert_eq!(home.found(), "gemini-cli");
}

#[test]
fn copilot() {
    let home = Home::new();
    home.write(".copilot/session-state/s/events.jsonl", copilot::log(&home.work, &[]));
    assert_eq!(home.found(), "copilot-cli");
}

#[test]
fn cline() {
    let home = Home::new();
    home.write(".cline/data/sessions/s/s.json", format!("{:#}", json!({"cwd": home.work})));
    home.write(".cline/data/sessions/s/s.messages.json", cline::session());
    assert_eq!(home.found(), "cline");
}

#[test]
fn opencode_is_asked_only_if_it_has_a_store() {
    let home = Home::new();
    let list = json!([{"id": "ses_1", "updated": 1000, "directory": home.work}]);
    let script = format!(
        "#!/bin/sh\ncase \"$OPENCODE_PURE $2\" in\n'1 list') echo '{list}';;\n'1 ses_1') echo '{}';;\n\
         *) echo 'Session not found' >&2; exit 1;;\nesac\n",
        opencode::export()
    );
    fs::set_permissions(home.write("bin/opencode", script), fs::Permissions::from_mode(0o755))
        .unwrap();
    home.run(&["inspect"]).code(2).says("no session");
    home.write(".local/share/opencode/opencode.db", "");
    assert_eq!(home.found(), "opencode");
    home.run(&["replay", "."]).success();
    home.run(&["inspect", "opencode:ses_2"]).code(1).says("Session not found");
}
