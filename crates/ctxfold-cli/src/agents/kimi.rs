//! Kimi CLI lets one variable override the URL of every provider of a type, whoever runs it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use serde_json::Value;

use super::{Configured, Place, folder, parse, read, values, variable};
use crate::failure::Failure;

/// Each variable, with the types of provider that it overrides.
const OVERRIDES: [(&str, &[&str]); 2] =
    [("KIMI_BASE_URL", &["kimi"]), ("OPENAI_BASE_URL", &["openai_legacy", "openai_responses"])];
/// Kimi Code, which has the same command, takes a model from variables that start like this one.
const KIMI_CODE: &str = "KIMI_MODEL_BASE_URL";

pub(super) fn configured(arguments: &[OsString]) -> Result<Configured, Failure> {
    let last = |flags| values(arguments, flags).pop().map(|(_, value)| value);
    let config = match (last(&["--config"]), last(&["--config-file"])) {
        (Some(text), _) => parse(text).unwrap_or_default(),
        (None, Some(file)) => read(Path::new(file))?,
        (None, None) => read(&folder("KIMI_SHARE_DIR", ".kimi").join("config.toml"))?,
    };
    let mut configured = Configured::default();
    for (name, types) in OVERRIDES.into_iter().filter(|(name, _)| variable(name).is_none()) {
        let url = only_url(&config, name, types)?;
        configured.urls.extend(url.map(|url| (Place::Variable(name), url)));
    }

    let model = last(&["-m", "--model"]).or(config["default_model"].as_str()).unwrap_or("");
    let provider = &config["providers"][config["models"][model]["provider"].as_str().unwrap_or("")];
    let overriding = OVERRIDES.iter().find(|(_, types)| is_among(provider, types));
    let is_kimi_code =
        [KIMI_CODE, "KIMI_MODEL_API_KEY"].into_iter().any(|name| variable(name).is_some());
    let in_use = if is_kimi_code { Some(KIMI_CODE) } else { overriding.map(|(name, _)| *name) };
    configured.in_use.extend(in_use.map(Place::Variable));
    Ok(configured)
}

/// The configured URL that setting `variable` would replace.
fn only_url(config: &Value, variable: &str, types: &[&str]) -> Result<Option<String>, Failure> {
    let providers = config["providers"].as_object().into_iter().flat_map(|all| all.values());
    let mut urls: BTreeSet<&str> = providers
        .filter(|provider| is_among(provider, types))
        .filter_map(|provider| Some(provider["base_url"].as_str()?.trim_end_matches('/')))
        .filter(|url| !url.is_empty())
        .collect();
    if urls.len() > 1 {
        return Err(Failure::Usage(format!(
            "{variable} would send the keys of {} of Kimi CLI's providers to one address, with or \
             without --upstream: point one provider's base_url at `ctxfold serve` instead",
            urls.len()
        )));
    }
    Ok(urls.pop_first().map(Into::into))
}

fn is_among(provider: &Value, types: &[&str]) -> bool {
    types.iter().any(|kind| provider["type"] == *kind)
}
