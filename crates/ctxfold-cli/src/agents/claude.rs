//! Claude Code reads `ANTHROPIC_BASE_URL`, but the `env` of its settings files wins over it.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::{folder, read, values};

const KEY: &str = "ANTHROPIC_BASE_URL";
const PROJECT_FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

/// The URL in the user's settings, unless others outrank those. A project's URL is never taken:
/// it is for Claude Code to ask whether the project is trusted.
pub(super) fn base_urls(arguments: &[OsString]) -> Vec<(String, String)> {
    let url_in = |file: &Path| Some(read(file).ok()?["env"][KEY].as_str()?.to_owned());
    let own = url_in(&folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"));
    let mut projects = PROJECT_FILES.iter().filter_map(|file| url_in(Path::new(file)));
    let is_outranked = projects.any(|url| Some(url) != own)
        || !values(arguments, &["--settings", "--setting-sources"]).is_empty();
    own.filter(|_| !is_outranked).map(|url| (KEY.into(), url)).into_iter().collect()
}

pub(super) fn flags(settings: &[(&str, String)]) -> [String; 2] {
    let env: Map<String, Value> =
        settings.iter().map(|(key, url)| (key.to_string(), json!(url))).collect();
    ["--settings".into(), json!({"env": env}).to_string()]
}
