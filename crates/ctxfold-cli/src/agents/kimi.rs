//! Kimi CLI lets one variable override the URL of every provider of a type, whoever runs it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{
    Configured, Place, PrivateFiles, RecallServer, Running, ask, folder, parse, read, recall,
    tokens, values, variable,
};
use crate::failure::Failure;

/// Each variable, with the types of provider that it overrides.
const OVERRIDES: [(&str, &[&str]); 2] =
    [("KIMI_BASE_URL", &["kimi"]), ("OPENAI_BASE_URL", &["openai_legacy", "openai_responses"])];
/// Kimi Code, which has the same command, takes a model from variables that start like this one.
const KIMI_CODE: &str = "KIMI_MODEL_BASE_URL";
const MCP_FILE: &str = "--mcp-config-file";
const MARKS: &[(&str, &str)] = &[("user-agent", "KimiCLI/"), ("user-agent", "kimi-code-cli/")];
/// The defaults of Kimi CLI 1.49.0 and Kimi Code 2.1.0.
const TRIGGER_RATIO: f64 = 0.85;
const RESERVED: usize = 50_000;
const KIMI_CODE_WINDOW: usize = 262_144;

pub(super) async fn configured(
    program: &[OsString],
    arguments: &[OsString],
) -> Result<Configured, Failure> {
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
    configured.running = running(config, is_kimi_code);
    let given =
        values(arguments, &["--mcp-config"]).into_iter().filter_map(|(_, text)| parse(text));
    let in_files = mcp_files(arguments).into_iter().filter_map(|file| read(&file).ok());
    // Kimi Code has the same command and no such flag.
    configured.takes_recall = !is_kimi_code
        && !given.chain(in_files).any(|config| recall::is_in(&config))
        && ask(program, &["--help"]).await.is_some_and(|help| help.contains("--mcp-config"));
    Ok(configured)
}

/// The MCP configurations that it would load.
fn mcp_files(arguments: &[OsString]) -> Vec<PathBuf> {
    let given =
        Vec::from_iter(values(arguments, &[MCP_FILE]).into_iter().map(|(_, file)| file.into()));
    let usual =
        Some(folder("KIMI_SHARE_DIR", ".kimi").join("mcp.json")).filter(|file| file.exists());
    if given.is_empty() { usual.into_iter().collect() } else { given }
}

pub(super) fn arguments(
    own: &[OsString],
    recall: Option<&RecallServer>,
    files: &mut PrivateFiles,
) -> Result<Vec<OsString>, Failure> {
    let Some(recall) = recall else { return Ok(own.into()) };
    // Once the flag is given, the user's usual file is loaded only if it is named too.
    let usual = mcp_files(own).into_iter().filter(|_| values(own, &[MCP_FILE]).is_empty());
    let all = usual.map(OsString::from).chain([files.add(".json", &recall.config())?]);
    Ok(all.flat_map(|file| [MCP_FILE.into(), file]).chain(own.iter().cloned()).collect())
}

fn running(config: Value, is_kimi_code: bool) -> Running {
    // Through any other type of provider, Kimi CLI sends only the headers of that provider's SDK.
    let mut providers = config["providers"].as_object().into_iter().flat_map(|all| all.values());
    let mut running =
        Running::marked_by(if providers.all(|own| own["type"] == "kimi") { MARKS } else { &[] });
    let configs = [
        config,
        read(&folder("KIMI_CODE_HOME", ".kimi-code").join("config.toml")).unwrap_or_default(),
    ];
    let chosen = variable("KIMI_MODEL_MAX_CONTEXT_SIZE").and_then(|size| size.parse().ok());
    let chosen = chosen.or(is_kimi_code.then_some(KIMI_CODE_WINDOW));
    let mut sizes = Vec::from_iter(
        chosen.map(|window| (None, compacts_at(&configs[usize::from(is_kimi_code)], window))),
    );
    for config in &configs {
        for model in config["models"].as_object().into_iter().flat_map(|all| all.values()) {
            let window = tokens(&model["max_input_size"]).or(tokens(&model["max_context_size"]));
            sizes.extend(window.map(|window| {
                (model["model"].as_str().map(String::from), compacts_at(config, window))
            }));
        }
    }
    let default = &configs[0]["models"][configs[0]["default_model"].as_str().unwrap_or("")];
    if chosen.is_none()
        && tokens(&default["max_context_size"])
            .is_some_and(|window| window <= reserved(&configs[0]))
    {
        running.caveat = Some(
            "its reserved_context_size fills its max_context_size, so it compacts at every step"
                .into(),
        );
    }
    running.compacts_at = Some(Box::new(move |model, _| {
        sizes
            .iter()
            .filter(|(name, _)| name.as_ref().is_none_or(|name| name == model))
            .map(|(_, size)| *size)
            .min()
    }));
    running
}

fn compacts_at(config: &Value, window: usize) -> usize {
    let ratio =
        config["loop_control"]["compaction_trigger_ratio"].as_f64().unwrap_or(TRIGGER_RATIO);
    let by_reserve = window.checked_sub(reserved(config)).filter(|size| *size > 0);
    by_reserve.unwrap_or(window).min((window as f64 * ratio) as usize)
}

fn reserved(config: &Value) -> usize {
    tokens(&config["loop_control"]["reserved_context_size"]).unwrap_or(RESERVED)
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
