//! opencode's providers read the usual variables only if they are configured with no `baseURL`.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;

use super::{parse, variable};

/// JSON that opencode lays over its configuration files.
pub(super) const OVERLAY: &str = "OPENCODE_CONFIG_CONTENT";
const DEADLINE: Duration = Duration::from_secs(60);

/// Each provider's `baseURL`. opencode merges many files, so it is asked for the result.
pub(super) async fn base_urls(program: &[OsString]) -> Vec<(String, String)> {
    let mut ask = Command::new(&program[0]);
    ask.args(&program[1..]).args(["debug", "config"]).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(DEADLINE, ask.output()).await.ok().and_then(Result::ok);
    let config = output.and_then(|output| serde_json::from_slice::<Value>(&output.stdout).ok());
    let Some(config) = config.filter(|_| own_overlay().is_some()) else {
        crate::terminal::tell(format_args!(
            "warning: opencode's configuration cannot be read, so providers with a baseURL bypass the proxy"
        ));
        return Vec::new();
    };
    let providers = config["provider"].as_object().into_iter().flatten();
    providers
        .filter_map(|(id, own)| Some((id.clone(), own["options"]["baseURL"].as_str()?.into())))
        .collect()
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
