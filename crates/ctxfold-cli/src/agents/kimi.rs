//! Kimi CLI lets one variable override the URL of every provider of a type, whoever runs it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::{folder, parse, read, values};
use crate::failure::Failure;

/// The configured URL that setting `variable` would replace.
pub(super) fn url_overridden_by(
    variable: &str,
    arguments: &[OsString],
) -> Result<Option<String>, Failure> {
    let types: &[&str] = match variable {
        "KIMI_BASE_URL" => &["kimi"],
        "OPENAI_BASE_URL" => &["openai_legacy", "openai_responses"],
        _ => return Ok(None),
    };
    let last = |flag| values(arguments, &[flag]).pop().map(|(_, value)| value);
    let config = match (last("--config"), last("--config-file")) {
        (Some(text), _) => parse(text).unwrap_or_default(),
        (None, Some(file)) => read(Path::new(file))?,
        (None, None) => read(&folder("KIMI_SHARE_DIR", ".kimi").join("config.toml"))?,
    };
    let providers = config["providers"].as_object().into_iter().flat_map(|all| all.values());
    let mut urls: BTreeSet<&str> = providers
        .filter(|provider| types.iter().any(|kind| provider["type"] == *kind))
        .filter_map(|provider| Some(provider["base_url"].as_str()?.trim_end_matches('/')))
        .filter(|url| !url.is_empty())
        .collect();
    if urls.len() > 1 {
        return Err(Failure::Usage(format!(
            "{variable} would send {} of Kimi CLI's providers to one address: choose it with \
             --upstream, or point one provider's base_url at `ctxfold serve`",
            urls.len()
        )));
    }
    Ok(urls.pop_first().map(Into::into))
}
