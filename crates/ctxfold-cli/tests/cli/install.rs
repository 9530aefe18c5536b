//! `ctxfold install` and `uninstall`. `e2e/agents/run tests` tries the plugins in the real agents.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::assert::Assert;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::support::*;

/// Each agent, the variable for its folder, and the file in there that it finds the plugin by.
const AGENTS: [(&str, &str, &str); 3] = [
    ("claude", "CLAUDE_CONFIG_DIR", "skills/ctxfold/.claude-plugin/plugin.json"),
    ("opencode", "XDG_CONFIG_HOME", "opencode/plugins/ctxfold.ts"),
    ("pi", "PI_CODING_AGENT_DIR", "extensions/ctxfold/index.ts"),
];

fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|e| e.file_type().is_file());
    files.map(|file| (file.path().into(), fs::read_to_string(file.path()).unwrap())).collect()
}

fn run(command: &str, agent: &str, variable: &str, home: &TempDir) -> Assert {
    ctxfold(&[command, agent]).env(variable, home.path()).assert()
}

#[test]
fn it_names_each_file_that_it_writes_and_leaves_the_others_as_they_were() {
    for (agent, variable, entry) in AGENTS {
        let home = TempDir::with_prefix("the user's é").unwrap();
        fs::write(home.path().join("settings.json"), "{ // mine\n}").unwrap();
        let before = files(home.path());

        let said = run("install", agent, variable, &home).success().out();
        let installed = files(home.path());
        assert!(installed.contains_key(&home.path().join(entry)), "{agent}");
        for (file, text) in &installed {
            assert!(before.get(file) == Some(text) || said.contains(file.to_str().unwrap()));
        }
        let program = serde_json::json!(env!("CARGO_BIN_EXE_ctxfold")).to_string();
        assert!(installed.values().any(|text| text.contains(&program)));

        assert!(run("install", agent, variable, &home).success().out().starts_with("Updated"));
        assert_eq!(files(home.path()), installed);
        assert!(run("uninstall", agent, variable, &home).success().out().contains(entry));
        assert_eq!(files(home.path()), before);
        let again = run("uninstall", agent, variable, &home).success().out();
        assert!(again.contains("nothing was changed"));
    }
}

#[test]
fn a_file_of_the_users_is_neither_overwritten_nor_removed() {
    for (agent, variable, entry) in AGENTS {
        let home = TempDir::new().unwrap();
        let own = home.path().join(entry);
        fs::create_dir_all(own.parent().unwrap()).unwrap();
        fs::write(&own, "mine").unwrap();
        run("install", agent, variable, &home).failure().says("ctxfold did not put it there");
        run("uninstall", agent, variable, &home).success();
        assert_eq!(files(home.path()), [(own, "mine".into())].into());
    }
}

#[test]
fn an_agent_with_no_plugin_is_refused_with_those_that_have_one() {
    ctxfold(&["install", "codex"]).assert().code(2).says("claude, opencode, pi");
}
