//! Codex reads no variable for its base URL, only `config.toml` and `-c KEY=VALUE`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use super::running::CompactsAt;
use super::variables::OPENAI;
use super::{
    Configured, Place, RecallServer, Running, ask, folder, parse, read, recall, tokens, values,
    variable,
};
use crate::failure::Failure;

const BUILT_IN: &str = "openai_base_url";
const CHATGPT: &str = "https://chatgpt.com/backend-api/codex";
const SYSTEM_CONFIG: &str = "/etc/codex/config.toml";
const OVERRIDE: [&str; 2] = ["-c", "--config"];
const MARKS: &[(&str, &str)] = &[("x-codex-window-id", ""), ("originator", "codex")];
/// What version 0.177.3 assumes of a model that it does not list, whatever larger window it is told.
const UNLISTED_WINDOW: usize = 272_000;

/// Every provider's URL by its key, since the provider in use can change while Codex runs. Codex
/// lets no project's file choose a provider or a URL.
pub(super) async fn configured(
    program: &[OsString],
    arguments: &[OsString],
) -> Result<Configured, Failure> {
    let home = folder("CODEX_HOME", ".codex");
    let mut layers = vec![read(Path::new(SYSTEM_CONFIG))?, read(&home.join("config.toml"))?];
    for (_, profile) in values(arguments, &["-p", "--profile"]) {
        layers.push(read(&home.join(format!("{profile}.config.toml")))?);
    }
    layers.extend(values(arguments, &OVERRIDE).into_iter().filter_map(|(_, pair)| {
        // A value that is not TOML is a string.
        let (key, value) = pair.split_once('=')?;
        parse(pair).or_else(|| parse(&format!("{key}={}", Value::from(value.trim()))))
    }));

    let mut configured = Configured::default();
    let built_in = Place::Setting(BUILT_IN.into());
    configured.urls.extend(built_in_url(&home).map(|url| (built_in.clone(), url.into())));
    for layer in &layers {
        let providers = layer["model_providers"].as_object().into_iter().flatten();
        // `-c` splits its key at every dot, and knows no quotes.
        let providers = providers.filter(|(id, _)| !id.contains(['.', '=']));
        let places = providers.map(|(id, own)| (place_of(id), &own["base_url"]));
        let places = places.chain([(built_in.clone(), &layer[BUILT_IN])]);
        configured
            .urls
            .extend(places.filter_map(|(place, url)| Some((place, url.as_str()?.into()))));
    }
    let chosen = layers.iter().rev().find_map(|layer| layer["model_provider"].as_str());
    match chosen.filter(|id| *id != "openai") {
        Some(id) => configured.in_use.push(place_of(id)),
        None if configured.urls.contains_key(&built_in) => configured.in_use.push(built_in),
        None => {
            let why = "it depends on the login, and Codex's auth.json has none";
            configured.left_alone.push((built_in.clone(), why.into()));
            configured.in_use.push(built_in);
        }
    }
    let catalogue =
        ask(program, &["debug", "models", "--bundled"]).await.and_then(|json| parse(&json));
    configured.running = Running::marked_by(MARKS);
    configured.running.compacts_at = Some(compacts_at(&layers, &catalogue.unwrap_or_default()));
    configured.takes_recall =
        layers.iter().all(|layer| layer["mcp_servers"].get(recall::NAME).is_none());
    Ok(configured)
}

/// Codex compacts at nine tenths of a model's window, unless it is told to do so earlier.
fn compacts_at(layers: &[Value], catalogue: &Value) -> CompactsAt {
    let setting = |key| layers.iter().rev().find_map(|layer| tokens(&layer[key]));
    let (chosen, limit) =
        (setting("model_context_window"), setting("model_auto_compact_token_limit"));
    let size = move |model: &Value| {
        let usual = tokens(&model["context_window"]).unwrap_or(UNLISTED_WINDOW);
        let window =
            chosen.unwrap_or(usual).min(tokens(&model["max_context_window"]).unwrap_or(usual));
        limit
            .or(tokens(&model["auto_compact_token_limit"]))
            .unwrap_or(usize::MAX)
            .min(window / 10 * 9)
    };
    let models = catalogue["models"].as_array().into_iter().flatten();
    let sizes = BTreeMap::from_iter(
        models.filter_map(|model| Some((model["slug"].as_str()?.to_owned(), size(model)))),
    );
    Box::new(move |model, _| Some(sizes.get(model).copied().unwrap_or_else(|| size(&Value::Null))))
}

fn place_of(provider: &str) -> Place {
    Place::Setting(format!("model_providers.{provider}.base_url"))
}

/// A key goes to OpenAI's API, and a subscription's login to ChatGPT.
fn built_in_url(home: &Path) -> Option<&'static str> {
    let login = read(&home.join("auth.json")).unwrap_or_default();
    let has_key = login["OPENAI_API_KEY"].is_string() && login["auth_mode"] != "chatgpt";
    if has_key || variable("CODEX_API_KEY").is_some() {
        return Some(OPENAI);
    }
    login["tokens"].is_object().then_some(CHATGPT)
}

/// Ours go right after the user's last `-c`: the later one wins, and any after a subcommand
/// discard all those before it.
pub(super) fn arguments(
    own: &[OsString],
    settings: &[(&str, String)],
    recall: Option<&RecallServer>,
) -> Vec<OsString> {
    let end = |at: usize| at + if OVERRIDE.iter().any(|flag| own[at] == *flag) { 2 } else { 1 };
    let (before, after) = own.split_at(values(own, &OVERRIDE).last().map_or(0, |(at, _)| end(*at)));
    let pairs = settings
        .iter()
        .map(|(key, url)| format!("{key}={url}"))
        .chain(recall.into_iter().flat_map(registration));
    let ours = pairs.flat_map(|pair| ["-c".into(), pair.into()]);
    before.iter().cloned().chain(ours).chain(after.iter().cloned()).collect()
}

/// These JSON values are TOML too. The variables go by name, since their values would show.
fn registration(server: &RecallServer) -> [String; 5] {
    [
        ("command", json!(server.program)),
        ("args", json!(["mcp"])),
        ("env_vars", Value::from_iter(server.variables.keys().copied())),
        // Otherwise Codex leaves the tool out of its requests, and folds cannot name it.
        ("omit_tools_from", json!(["deferred", "code_mode"])),
        ("default_tools_approval_mode", json!("approve")),
    ]
    .map(|(key, value)| format!("mcp_servers.{}.{key}={value}", recall::NAME))
}
