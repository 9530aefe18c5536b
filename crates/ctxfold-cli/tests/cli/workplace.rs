//! A store of its own and a provider, for the commands that keep conversations.

use std::path::PathBuf;
use std::process::Command;

use assert_cmd::assert::Assert;
use ctxfold_testkit::Provider;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

pub(crate) struct Workplace {
    pub(crate) folder: TempDir,
    pub(crate) provider: Provider,
}

impl Workplace {
    pub(crate) fn new() -> Self {
        Self::with(Provider::builder().start())
    }

    pub(crate) fn with(provider: Provider) -> Self {
        Self { folder: TempDir::new().unwrap(), provider }
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.folder.path().join("data/store.db")
    }

    pub(crate) fn process(&self, args: &[&str]) -> Command {
        let mut command = process(args);
        command.current_dir(&self.folder).env("CTXFOLD_STORE", self.store());
        command.env("CTXFOLD_MODEL", "small").env("CTXFOLD_BASE_URL", self.provider.base_url());
        command
    }

    pub(crate) fn feed(&self, args: &[&str], input: &str) -> Assert {
        assert_cmd::Command::from(self.process(args)).write_stdin(input).assert()
    }

    pub(crate) fn run(&self, args: &[&str]) -> Assert {
        self.feed(args, "")
    }

    pub(crate) fn chat(&self, name: &str, input: &str) -> Assert {
        self.feed(&["chat", "--conversation", name, "--window", "8k"], input)
    }

    pub(crate) fn listed(&self) -> Vec<Value> {
        self.run(&["store", "list", "--json"]).success().json().as_array().unwrap().clone()
    }

    /// Makes a conversation that starts with `opening` and is folded, and gives the fold's handle.
    pub(crate) fn folded(&self, name: &str, opening: &str) -> String {
        self.chat(name, &format!("{opening}\n{}/compact\n", long_turns(12))).success();
        let entry = self.listed().into_iter().find(|entry| entry["name"] == name).unwrap();
        entry["fold"].as_str().unwrap().into()
    }

    pub(crate) fn last_prompt(&self) -> String {
        self.provider.requests().pop().unwrap().text()
    }
}

/// Lines of about 300 tokens each.
pub(crate) fn long_turns(count: usize) -> String {
    let turn = |n| (0..30).map(|bed| format!("Row {n} of bed {bed} needs water. ")).collect();
    (0..count).map(turn).map(|line: String| line + "\n").collect()
}
