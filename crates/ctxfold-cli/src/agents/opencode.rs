//! opencode's providers read the usual variables only if they are configured with no `baseURL`.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;

use super::{Api, Configured, Place, parse, values, variable};

/// JSON that opencode lays over its configuration files.
pub(super) const OVERLAY: &str = "OPENCODE_CONFIG_CONTENT";
const DEADLINE: Duration = Duration::from_secs(60);

/// Each provider's `baseURL`. opencode merges many files, so it is asked for the result.
pub(super) async fn configured(program: &[OsString], arguments: &[OsString]) -> Configured {
    let mut ask = Command::new(&program[0]);
    ask.args(&program[1..]).args(["debug", "config"]).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(DEADLINE, ask.output()).await.ok().and_then(Result::ok);
    let config = output.and_then(|output| serde_json::from_slice::<Value>(&output.stdout).ok());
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
    Configured { urls: urls.collect(), in_use, ..Configured::default() }
}

/// The built-in provider that reads this API's variables.
pub(super) fn provider_of(api: Api) -> Option<Place> {
    match api {
        Api::OpenAi => Some(Place::Setting("openai".into())),
        Api::Anthropic => Some(Place::Setting("anthropic".into())),
        Api::Kimi => None,
    }
}

pub(super) fn overlay(settings: &[(&str, String)]) -> String {
    let mut overlay = own_overlay().unwrap_or_default();
    for (id, url) in settings {
        let place =
            ["provider", id, "options", "baseURL"].iter().fold(&mut overlay, |table, key| {
                if !table.is_object() {
                    *table = json!({});
                }
                &mut table[*key]
            });
        *place = json!(url);
    }
    overlay.to_string()
}

/// `None` if the user has one that ours cannot be merged with.
fn own_overlay() -> Option<Value> {
    variable(OVERLAY).map_or(Some(json!({})), |text| parse(&text))
}
