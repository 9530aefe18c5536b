//! Codex reads no variable for its base URL, only `config.toml` and `-c KEY=VALUE`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use serde_json::Value;

use super::{OPENAI, folder, parse, read, values, variable};
use crate::failure::Failure;

const BUILT_IN: &str = "openai_base_url";
const CHATGPT: &str = "https://chatgpt.com/backend-api/codex";
const OVERRIDE: [&str; 2] = ["-c", "--config"];

/// Every provider's URL by its key, since the provider in use can change while Codex runs.
pub(super) fn base_urls(arguments: &[OsString]) -> Result<Vec<(String, String)>, Failure> {
    let home = folder("CODEX_HOME", ".codex");
    let mut layers = vec![read(&home.join("config.toml"))?];
    for (_, profile) in values(arguments, &["-p", "--profile"]) {
        layers.push(read(&home.join(format!("{profile}.config.toml")))?);
    }
    layers.extend(values(arguments, &OVERRIDE).into_iter().filter_map(|(_, pair)| {
        // A value that is not TOML is a string.
        let (key, value) = pair.split_once('=')?;
        parse(pair).or_else(|| parse(&format!("{key}={}", Value::from(value.trim()))))
    }));

    let mut urls = BTreeMap::from([(BUILT_IN.to_owned(), built_in_url(&home).to_owned())]);
    for layer in &layers {
        let providers = layer["model_providers"].as_object().into_iter().flatten();
        // `-c` splits its key at every dot, and knows no quotes.
        let providers = providers.filter(|(id, _)| !id.contains(['.', '=']));
        let keys =
            providers.map(|(id, own)| (format!("model_providers.{id}.base_url"), &own["base_url"]));
        let keys = keys.chain([(BUILT_IN.into(), &layer[BUILT_IN])]);
        urls.extend(keys.filter_map(|(key, url)| Some((key, url.as_str()?.to_owned()))));
    }
    Ok(urls.into_iter().collect())
}

fn built_in_url(home: &Path) -> &'static str {
    let login = read(&home.join("auth.json")).unwrap_or_default();
    let has_key = login["OPENAI_API_KEY"].is_string() && login["auth_mode"] != "chatgpt";
    if has_key || variable("CODEX_API_KEY").is_some() { OPENAI } else { CHATGPT }
}

/// Ours go right after the user's last `-c`: the later one wins, and any after a subcommand
/// discard all those before it.
pub(super) fn arguments(own: &[OsString], settings: &[(&str, String)]) -> Vec<OsString> {
    let end = |at: usize| at + if OVERRIDE.iter().any(|flag| own[at] == *flag) { 2 } else { 1 };
    let (before, after) = own.split_at(values(own, &OVERRIDE).last().map_or(0, |(at, _)| end(*at)));
    let ours = settings.iter().flat_map(|(key, url)| ["-c".into(), format!("{key}={url}").into()]);
    before.iter().cloned().chain(ours).chain(after.iter().cloned()).collect()
}
