//! opencode's providers read the usual variables only if they are configured with no `baseURL`.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{Api, Configured, Place, RecallServer, Running, ask, recall, tokens, values, variable};

/// JSON that opencode lays over its configuration files.
pub(super) const OVERLAY: &str = "OPENCODE_CONFIG_CONTENT";
const MARKS: &[(&str, &str)] = &[("x-opencode-session-id", ""), ("user-agent", "opencode/")];

/// Each provider's `baseURL`. opencode merges many files, so it is asked for the result.
pub(super) async fn configured(program: &[OsString], arguments: &[OsString]) -> Configured {
    let (config, models) =
        (ask(program, &["debug", "config"]).await, ask(program, &["models", "--verbose"]).await);
    let config = config.and_then(|json| serde_json::from_str::<Value>(&json).ok());
    let Some(config) = config.filter(|_| own_overlay().is_some()) else {
        let why = "opencode's configuration cannot be read".into();
        let left_alone = vec![(Place::Setting("each provider".into()), why)];
        return Configured { left_alone, ..Configured::default() };
    };
    let providers = config["provider"].as_object().into_iter().flatten();
    let urls = providers.filter_map(|(id, own)| {
        Some((Place::Setting(id.clone()), own["options"]["baseURL"].as_str()?.into()))
    });
    let model = values(arguments, &["-m", "--model"]).pop().map(|(_, model)| model);
    let provider = model.or(config["model"].as_str()).and_then(|model| model.split_once('/'));
    let in_use = Vec::from_iter(provider.map(|(id, _)| Place::Setting(id.into())));
    let mut running = Running::marked_by(MARKS);
    match models.map(|listing| compaction_sizes(&listing, &config)) {
        Some(sizes) => {
            running.compacts_at = Some(Box::new(move |model, _| sizes.get(model).copied()))
        }
        None => {
            running.caveat =
                Some("`opencode models --verbose` failed, so its windows are unknown".into())
        }
    }
    let rules = config["permission"].as_object().into_iter().flatten();
    let is_ruled_out = rules
        .into_iter()
        .any(|(tool, rule)| rule == "deny" && tool == "*" || tool.starts_with(recall::NAME));
    let takes_recall = config["mcp"].get(recall::NAME).is_none() && !is_ruled_out;
    Configured { urls: urls.collect(), in_use, running, takes_recall, ..Configured::default() }
}

/// The size at which version 1.19.5 compacts each model of a listing, in which a line with a model's name
/// comes before its JSON. A request does not name its provider, so the smallest for a model counts.
fn compaction_sizes(listing: &str, config: &Value) -> BTreeMap<String, usize> {
    let mut sizes = BTreeMap::new();
    let is_on = config["compaction"]["auto"] != false;
    let starts = listing.match_indices("\n{").filter(|_| is_on);
    let models = starts.filter_map(|(at, _)| {
        serde_json::Deserializer::from_str(&listing[at..]).into_iter::<Value>().next()?.ok()
    });
    for model in models {
        let limit = |key| tokens(&model["limit"][key]).filter(|size| *size > 0);
        let (Some(id), Some(window)) = (model["api"]["id"].as_str(), limit("context")) else {
            continue;
        };
        let output = limit("output").unwrap_or(usize::MAX).min(32_000);
        let size = match limit("input") {
            Some(input) => input.saturating_sub(
                tokens(&config["compaction"]["reserved"]).unwrap_or(output.min(20_000)),
            ),
            None => window.saturating_sub(output),
        };
        sizes.entry(id.into()).and_modify(|known| *known = size.min(*known)).or_insert(size);
    }
    sizes
}

/// The built-in provider that reads this API's variables.
pub(super) fn provider_of(api: Api) -> Option<Place> {
    match api {
        Api::OpenAi => Some(Place::Setting("openai".into())),
        Api::Anthropic => Some(Place::Setting("anthropic".into())),
        Api::Kimi | Api::Gemini | Api::Vertex | Api::CodeAssist => None,
    }
}

pub(super) fn overlay(settings: &[(&str, String)], recall: Option<&RecallServer>) -> String {
    let mut overlay = own_overlay().unwrap_or_default();
    for (id, url) in settings {
        set(&mut overlay, &["provider", id, "options", "baseURL"], &json!(url));
    }
    if let Some(RecallServer { program, variables }) = recall {
        let server =
            json!({"type": "local", "command": [program, "mcp"], "environment": variables});
        set(&mut overlay, &["mcp", recall::NAME], &server);
        // The order of the user's rules decides which wins, so theirs are not added to.
        if !overlay.contains_key("permission") {
            set(
                &mut overlay,
                &["permission", &format!("{}_recall", recall::NAME)],
                &json!("allow"),
            );
        }
    }
    serde_json::to_string(&overlay).unwrap_or_default()
}

/// A JSON object whose values stay as the user wrote them, with their keys in their order.
type Table = BTreeMap<String, Box<RawValue>>;

fn set(table: &mut Table, path: &[&str], value: &Value) {
    let Some((key, rest)) = path.split_first() else { return };
    let new = if rest.is_empty() {
        to_raw_value(value)
    } else {
        let mut inner = table
            .get(*key)
            .and_then(|own| serde_json::from_str(own.get()).ok())
            .unwrap_or_default();
        set(&mut inner, rest, value);
        to_raw_value(&inner)
    };
    table.extend(new.map(|new| (key.to_string(), new)));
}

/// `None` if the user has one that ours cannot be merged with.
fn own_overlay() -> Option<Table> {
    variable(OVERLAY).map_or(Some(Table::new()), |text| serde_json::from_str(&text).ok())
}
