//! Running the binary, and conversations to run it on.

use std::process::Command;

use assert_cmd::assert::Assert;
use ctxfold_testkit::{Api, Script};
use serde_json::Value;

pub(crate) const EXAMPLE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/session.json");
pub(crate) const OPENING: &str = "Fix the café's till, 谢谢 🎉";

/// The binary, out of reach of the developer's settings and proxy.
pub(crate) fn process(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ctxfold"));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("CTXFOLD_") {
            command.env_remove(name);
        }
    }
    for name in ["COLUMNS", "NO_COLOR", "CLICOLOR_FORCE"] {
        command.env_remove(name);
    }
    command.env("NO_PROXY", "127.0.0.1").args(args);
    command
}

pub(crate) fn ctxfold(args: &[&str]) -> assert_cmd::Command {
    process(args).into()
}

/// Runs a command on `input` as standard input.
pub(crate) fn piped(command: &str, flags: &[&str], input: impl Into<Vec<u8>>) -> Assert {
    ctxfold(&[command, "-"]).args(flags).write_stdin(input).assert()
}

pub(crate) fn inspected(input: impl Into<Vec<u8>>) -> Value {
    piped("inspect", &["--json"], input).success().json()
}

pub(crate) trait Outcome {
    fn out(&self) -> String;
    fn err(&self) -> String;
    fn json(&self) -> Value {
        serde_json::from_str(&self.out()).unwrap()
    }
    #[track_caller]
    fn says(&self, text: &str) -> &Self {
        assert!(self.err().contains(text), "expected {text:?} in {:?}", self.err());
        self
    }
}

impl Outcome for Assert {
    fn out(&self) -> String {
        String::from_utf8(self.get_output().stdout.clone()).unwrap()
    }

    fn err(&self) -> String {
        String::from_utf8(self.get_output().stderr.clone()).unwrap()
    }
}

/// Eight tool calls with about 400 tokens of output each, an answer and a new request.
pub(crate) fn script() -> Script {
    let steps: String = (1..=8).map(|n| format!("A(c{n}) T(c{n}) ")).collect();
    let script = Script::parse(&format!("S U {steps}A U")).text(1, OPENING);
    (1..=8).fold(script, |script, step| script.pad(1 + 2 * step, 400))
}

pub(crate) fn chat_messages() -> Vec<Value> {
    Api::Chat.messages(&script().body(Api::Chat)).to_vec()
}

pub(crate) fn to_lines(messages: &[Value]) -> String {
    messages.iter().map(|message| format!("{message}\n")).collect()
}

pub(crate) fn from_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
