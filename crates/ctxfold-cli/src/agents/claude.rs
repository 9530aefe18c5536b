//! Claude Code reads `ANTHROPIC_BASE_URL`, but the `env` of its settings files wins over it.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use super::{Configured, Place, folder, read, values};
use crate::failure::Failure;

const KEY: &str = "ANTHROPIC_BASE_URL";
const PROJECT_FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

/// The URL in the user's settings, unless others outrank those. A project's URL is never taken:
/// it is for Claude Code to ask whether the project is trusted.
pub(super) fn configured(arguments: &[OsString]) -> Configured {
    let url_in = |file: &Path| Some(read(file).ok()?["env"][KEY].as_str()?.to_owned());
    let own = url_in(&folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"));
    let differs = |file: &&str| url_in(Path::new(file)).is_some_and(|url| Some(url) != own);
    let is_flagged = !values(arguments, &["--settings", "--setting-sources"]).is_empty();
    let mut configured = Configured { in_use: vec![Place::Variable(KEY)], ..Configured::default() };
    let setting = Place::Setting(KEY.into());
    match (PROJECT_FILES.into_iter().find(differs), own) {
        (Some(file), _) => configured.left_alone.push((setting, format!("{file} has its own"))),
        (None, Some(_)) if is_flagged => {
            configured.left_alone.push((setting, "the command chooses its own settings".into()));
        }
        (None, Some(url)) => {
            configured.urls.insert(setting.clone(), url);
            configured.in_use.push(setting);
        }
        (None, None) => {}
    }
    configured
}

/// A private file for `--settings`. That flag takes JSON too, but other accounts could read it.
pub(super) fn settings_file(settings: &[(&str, String)]) -> Result<NamedTempFile, Failure> {
    let env: Map<String, Value> =
        settings.iter().map(|(key, url)| (key.to_string(), json!(url))).collect();
    let write = || {
        let file = NamedTempFile::with_suffix(".json")?;
        std::fs::write(&file, json!({"env": env}).to_string()).map(|()| file)
    };
    write().map_err(|why| Failure::Failed(format!("cannot write Claude Code's settings: {why}")))
}
