//! Claude Code reads `ANTHROPIC_BASE_URL`, but the `env` of its settings files wins over it.

use std::ffi::OsString;
use std::path::Path;

use ctxfold_proxy::HeaderMap;
use serde_json::{Map, Value, json};

use super::{
    Configured, Place, PrivateFiles, RecallServer, Running, folder, parse, read, recall,
    starts_with_one_of, values, variable,
};
use crate::failure::Failure;

const KEY: &str = "ANTHROPIC_BASE_URL";
const PROJECT_FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
/// Where an organisation's settings are, on each system.
const MANAGED: [&str; 3] =
    ["/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode"];
/// They must come first, and start no conversation of this process.
const SUBCOMMANDS: [&str; 22] = [
    "accept-program",
    "agents",
    "attach",
    "auth",
    "auto-mode",
    "doctor",
    "gateway",
    "import",
    "install",
    "kill",
    "logs",
    "mcp",
    "plugin",
    "plugins",
    "purge",
    "respawn",
    "rm",
    "setup-token",
    "stop",
    "ultrareview",
    "update",
    "upgrade",
];

const MARKS: &[(&str, &str)] = &[("x-claude-code-session-id", ""), ("user-agent", "claude-cli/")];
/// It compacts this far below its window: 20,000 for a reply and 13,000 to spare. This and the sizes in
/// [`compacts_at`] were measured on version 2.1.358.
const HEADROOM: usize = 33_000;

/// The URL in the user's settings, unless others outrank those. A project's URL is never taken:
/// it is for Claude Code to ask whether the project is trusted.
pub(super) fn configured(arguments: &[OsString]) -> Configured {
    let url_in = |file: &Path| Some(read(file).ok()?["env"][KEY].as_str()?.to_owned());
    let own = url_in(&folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"));
    let differs = |file: &&str| url_in(Path::new(file)).is_some_and(|url| Some(url) != own);
    let is_flagged = !values(arguments, &["--settings", "--setting-sources"]).is_empty();
    let mut configured = Configured { in_use: vec![Place::Variable(KEY)], ..Configured::default() };
    let files = [folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json")]
        .into_iter()
        .chain(PROJECT_FILES.map(Into::into));
    let layers = Vec::from_iter(files.filter_map(|file| read(&file).ok()));
    configured.running = Running::marked_by(MARKS);
    configured.running.compacts_at =
        Some(Box::new(move |model, headers| Some(compacts_at(&layers, model, headers))));
    configured.takes_recall = takes_recall(arguments);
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

/// `layers` are its settings files, of which the last wins.
fn compacts_at(layers: &[Value], model: &str, headers: &HeaderMap) -> usize {
    let setting =
        |find: &dyn Fn(&Value) -> &Value| layers.iter().rev().find_map(|layer| size(find(layer)));
    let number = |name: &str| {
        setting(&|layer| &layer["env"][name]).or_else(|| size(&variable(name)?.into()))
    };
    let asks_for_1m = headers
        .get_all("anthropic-beta")
        .iter()
        .any(|betas| betas.to_str().is_ok_and(|betas| betas.contains("context-1m")));
    let (window, default) = match has_1m_window(model) {
        None if number("CLAUDE_CODE_MAX_CONTEXT_TOKENS").is_some() => {
            (number("CLAUDE_CODE_MAX_CONTEXT_TOKENS").unwrap_or(0), None)
        }
        _ if number("CLAUDE_CODE_DISABLE_1M_CONTEXT") > Some(0) => (200_000, None),
        Some(true) => (1_000_000, Some(400_000)),
        Some(false) if !asks_for_1m => (200_000, None),
        _ => (1_000_000, None),
    };
    let chosen = number("CLAUDE_CODE_AUTO_COMPACT_WINDOW")
        .or_else(|| setting(&|layer| &layer["modelSettings"][model]["autoCompactWindow"]))
        .or_else(|| setting(&|layer| &layer["autoCompactWindow"]));
    let percent = number("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE");
    let window = chosen
        .map(|size| size.max(100_000))
        .or(default.filter(|_| percent.is_none()))
        .unwrap_or(window)
        .min(window);
    let by_percent = percent.map(|percent| window.saturating_sub(20_000) / 100 * percent.min(100));
    let others = by_percent.into_iter().chain(number("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE"));
    others.fold(window.saturating_sub(HEADROOM), usize::min)
}

/// Whether Claude Code takes this model to have a window of a million. `None` if it is not a Claude.
fn has_1m_window(model: &str) -> Option<bool> {
    let mut words = model.split(['-', '.', '/', '@']).skip_while(|word| *word != "claude").skip(1);
    let family = words.next()?;
    // A date follows the version, and older names have their version first.
    let version = Vec::from_iter(words.map_while(|word| word.parse::<u8>().ok()));
    Some(match family {
        "opus" => version[..] >= [4, 7][..],
        "sonnet" => version[..] >= [5][..],
        "haiku" => version[..] >= [5, 5][..],
        family => family.parse::<u8>().is_err(),
    })
}

/// A number, which may be written as `true`, `"500k"` or `"1m"`.
fn size(value: &Value) -> Option<usize> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_lowercase);
    text.trim().replace("true", "1").replace('k', "000").replace('m', "000000").parse().ok()
}

/// Under some managed settings, Claude Code refuses to start if it is given an MCP server.
fn takes_recall(arguments: &[OsString]) -> bool {
    let (home, managed) = (folder("CLAUDE_CONFIG_DIR", ".claude"), MANAGED.map(Path::new));
    let drop_ins = managed
        .iter()
        .flat_map(|folder| folder.join("managed-settings.d").read_dir())
        .flatten()
        .flatten();
    let mut policies = drop_ins
        .map(|entry| entry.path())
        .chain(managed.map(|folder| folder.join("managed-settings.json")))
        .chain([home.join("remote-settings.json")]);
    let is_forbidden = managed.iter().any(|folder| folder.join("managed-mcp.json").exists())
        || policies
            .any(|file| read(&file).is_ok_and(|policy| policy["disableSideloadFlags"] == true))
        || arguments.iter().any(|word| word == "--strict-mcp-config");

    let state = read(&folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")).unwrap_or_default();
    let here = std::env::current_dir().unwrap_or_default();
    let of_project = |folder: &Path| {
        recall::is_in(&state["projects"][&*folder.to_string_lossy()])
            || read(&folder.join(".mcp.json")).is_ok_and(|config| recall::is_in(&config))
    };
    let given = values(arguments, &["--mcp-config"]);
    let mut given =
        given.iter().filter_map(|(_, text)| parse(text).or_else(|| read(Path::new(text)).ok()));
    // A session that the plugin has folded names the plugin's tool.
    let has_it = home.join("skills/ctxfold/.claude-plugin").exists()
        || recall::is_in(&state)
        || here.ancestors().any(of_project)
        || given.any(|config| recall::is_in(&config));
    !(is_forbidden || has_it || starts_with_one_of(arguments, &SUBCOMMANDS))
}

pub(super) fn arguments(
    own: &[OsString],
    settings: &[(&str, String)],
    recall: Option<&RecallServer>,
    files: &mut PrivateFiles,
) -> Result<Vec<OsString>, Failure> {
    let mut ours = Vec::new();
    if !settings.is_empty() {
        let env = Map::from_iter(settings.iter().map(|(key, url)| (key.to_string(), json!(url))));
        ours.extend(["--settings".into(), files.add(".json", &json!({"env": env}).to_string())?]);
    }
    if let Some(recall) = recall {
        // Both flags take a list, and only with `=` do they leave a prompt that follows them alone.
        ours.push(OsString::from_iter([
            "--mcp-config=".into(),
            files.add(".json", &recall.config())?,
        ]));
        ours.push(format!("--allowedTools=mcp__{}__recall", recall::NAME).into());
    }
    Ok([&ours, own].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_own_compaction_is_foreseen_from_the_model_and_its_settings() {
        for (settings, model, expected) in [
            (json!({}), "claude-opus-5-6", 367_000),
            (json!({}), "us.anthropic.claude-sonnet-4-6-20260101-v1", 167_000),
            (json!({}), "claude-3-5-haiku-latest", 167_000),
            (json!({}), "kimi-k2", 967_000),
            (json!({"env": {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "60000"}}), "kimi-k2", 27_000),
            (json!({"env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}}), "claude-opus-5-6", 490_000),
            (
                json!({"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "500k"}}),
                "claude-opus-4-6",
                167_000,
            ),
            (json!({"autoCompactWindow": 32_000}), "claude-opus-5-6", 67_000),
        ] {
            assert_eq!(compacts_at(&[settings], model, &HeaderMap::new()), expected, "{model}");
        }
    }
}
