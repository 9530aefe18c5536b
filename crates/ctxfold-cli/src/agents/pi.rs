//! pi reads no variable for its base URLs, and has no flag for an MCP server. An extension sets both.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::variables::OPENAI;
use super::{
    Configured, Place, PrivateFiles, RecallServer, ask, folder, read, starts_with_one_of, tokens,
    values,
};
use crate::failure::Failure;
use crate::settings::parse_tokens;

const EXTENSION: &str = include_str!("pi.js");
const BUILT_IN: [(&str, &str); 2] =
    [("anthropic", "https://api.anthropic.com"), ("openai", OPENAI)];
/// They must come first, and call no model.
const SUBCOMMANDS: [&str; 8] =
    ["auth", "config", "install", "list", "mcp", "remove", "uninstall", "update"];
/// What version 1.11.0 keeps free by default.
const RESERVED: usize = 16_384;

pub(super) async fn configured(program: &[OsString], arguments: &[OsString]) -> Configured {
    let mut configured = Configured::default();
    let Some(urls) = urls(arguments).filter(|_| !starts_with_one_of(arguments, &SUBCOMMANDS))
    else {
        let why = "pi's models.json cannot be read, or the command calls no model".into();
        configured.left_alone.push((Place::Setting("each provider".into()), why));
        return configured;
    };
    let settings = read(&home(arguments).join("settings.json")).unwrap_or_default();
    let last = |flag| values(arguments, &[flag]).pop().map(|(_, value)| value);
    let of_model = last("--model").and_then(|model| Some(model.split_once('/')?.0));
    let provider = last("--provider").or(of_model).or(settings["defaultProvider"].as_str());
    configured
        .in_use
        .extend(provider.filter(|id| urls.contains_key(*id)).map(|id| Place::Setting(id.into())));
    configured.urls.extend(urls.into_iter().map(|(id, url)| (Place::Setting(id), url)));
    // These flags turn off its MCP client too.
    configured.takes_recall =
        !arguments.iter().any(|word| word == "-ne" || word == "--no-extensions");
    match ask(program, &["--list-models"])
        .await
        .map(|listing| compaction_sizes(&listing, &settings))
    {
        Some(sizes) => {
            configured.running.compacts_at =
                Some(Box::new(move |model, _| sizes.get(model).copied()))
        }
        None => {
            configured.running.caveat =
                Some("`pi --list-models` failed, so its windows are unknown".into())
        }
    }
    configured
}

pub(super) fn arguments(
    own: &[OsString],
    settings: &[(&str, String)],
    recall: Option<&RecallServer>,
    files: &mut PrivateFiles,
) -> Result<Vec<OsString>, Failure> {
    let urls = urls(own).unwrap_or_default();
    let route = |(id, url): &(&str, String)| json!({"provider": id, "expected": urls.get(*id), "baseUrl": url});
    let recall = recall.map(RecallServer::entry).map(|mut entry| {
        // By default the model would have to search for the tool, and folds could not name it.
        entry["exposure"] = "direct".into();
        entry
    });
    let given = json!({"routes": Value::from_iter(settings.iter().map(route)), "recall": recall});
    let file = files.add(".js", &format!("const settings = {given};\n{EXTENSION}"))?;
    Ok(["--extension".into(), file].into_iter().chain(own.iter().cloned()).collect())
}

fn home(arguments: &[OsString]) -> PathBuf {
    let given = values(arguments, &["--agent-dir"]).pop();
    given.map_or_else(|| folder("PI_CODING_AGENT_DIR", ".pi/agent"), |(_, path)| path.into())
}

/// Each provider's base URL, by its name.
fn urls(arguments: &[OsString]) -> Option<BTreeMap<String, String>> {
    let models = read(&home(arguments).join("models.json")).ok()?;
    let providers = models["providers"].as_object().into_iter().flatten();
    let own =
        providers.filter_map(|(id, provider)| Some((id.as_str(), provider["baseUrl"].as_str()?)));
    Some(BUILT_IN.into_iter().chain(own).map(|(id, url)| (id.into(), url.into())).collect())
}

/// The size at which pi compacts each model of a listing, whose columns start with the provider, the model
/// and its window. A request does not name its provider, so the smallest for a model counts.
fn compaction_sizes(listing: &str, settings: &Value) -> BTreeMap<String, usize> {
    let (compaction, mut sizes) = (&settings["compaction"], BTreeMap::new());
    for line in listing.lines().filter(|_| compaction["enabled"] != false) {
        let [provider, model, window, ..] = Vec::from_iter(line.split_whitespace())[..] else {
            continue;
        };
        let Ok(window) = parse_tokens(window) else { continue };
        let own = &compaction["modelOverrides"][format!("{provider}/{model}")];
        let reserved =
            [own, compaction].into_iter().find_map(|table| tokens(&table["reserveTokens"]));
        let size = window.saturating_sub(reserved.unwrap_or(RESERVED));
        sizes.entry(model.into()).and_modify(|known| *known = size.min(*known)).or_insert(size);
    }
    sizes
}
