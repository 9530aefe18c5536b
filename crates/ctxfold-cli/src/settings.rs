//! The flags that commands share. Flags beat `CTXFOLD_*` variables, which beat the file.

use std::path::PathBuf;

use ctxfold::{Config, Format, HttpModel, Model, ModelChoice, Strategy};

use crate::failure::Failure;
use crate::terminal::tell;

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub(crate) struct Settings {
    /// A TOML configuration; Kimi CLI's config.toml works too
    #[arg(long, value_name = "FILE", env = "CTXFOLD_CONFIG")]
    config: Option<PathBuf>,

    /// The model's context window in tokens, such as 32000 or 32k
    #[arg(long, value_name = "N", env = "CTXFOLD_WINDOW", value_parser = parse_tokens)]
    pub(crate) window: Option<usize>,

    /// Fold at this many tokens whatever the window, such as 150k, to save money. It is no limit. While
    /// an agent runs, folds come sooner or later than that as the prompt cache makes them pay
    #[arg(long, value_name = "N", env = "CTXFOLD_FOLD_AT", value_parser = parse_tokens)]
    fold_at: Option<usize>,

    /// How to compact: ledger (the default; needs no model) or simple
    #[arg(long, value_name = "NAME", env = "CTXFOLD_STRATEGY")]
    strategy: Option<Strategy>,

    /// Show no folded passages beside the user's messages
    #[arg(long, env = "CTXFOLD_NO_EXCERPTS", value_parser = parse_switch)]
    no_excerpts: bool,

    /// The model: a name in the configuration or, with --base-url, the provider's
    #[arg(long, value_name = "NAME", env = "CTXFOLD_MODEL")]
    model: Option<String>,

    /// The model's provider. Its key is read from CTXFOLD_API_KEY
    #[arg(long, value_name = "URL", env = "CTXFOLD_BASE_URL", hide_env_values = true)]
    base_url: Option<String>,

    /// The provider's API: chat (the default), anthropic, responses or gemini
    #[arg(long, value_name = "API", env = "CTXFOLD_API")]
    api: Option<Format>,
}

impl Settings {
    pub(crate) fn config(&self) -> Result<Config, Failure> {
        let mut config =
            self.config.as_ref().map_or_else(|| Ok(Config::default()), Config::load)?;
        config.warnings().iter().for_each(|warning| tell(format_args!("warning: {warning}")));
        config.compaction.strategy = self.strategy.unwrap_or(config.compaction.strategy);
        if self.no_excerpts {
            config.compaction.excerpts = Some(false);
        }
        config.loop_control.fold_at = self.fold_at.or(config.loop_control.fold_at);
        config.loop_control.validate(None).map_err(|why| Failure::Usage(why.to_string()))?;
        Ok(config)
    }

    /// The model that the user named, if any.
    pub(crate) fn model(&self, config: &Config) -> Result<Option<HttpModel>, Failure> {
        self.named_model(config, self.model.clone())
    }

    /// The proxy's own summary model. `default_model` is not one: it is some agent's model.
    pub(crate) fn summary_model(&self, config: &Config) -> Result<Option<HttpModel>, Failure> {
        match self.model.clone().or(config.proxy.summary_model.clone()) {
            None if self.base_url.is_some() => Err(Failure::Usage(
                "--base-url is for a separate summary model, which needs --model; the provider is --upstream".into(),
            )),
            None => Ok(None),
            name => self.named_model(config, name),
        }
    }

    fn named_model(
        &self,
        config: &Config,
        name: Option<String>,
    ) -> Result<Option<HttpModel>, Failure> {
        let mut choice = ModelChoice::default();
        (choice.name, choice.base_url, choice.api) = (name, self.base_url.clone(), self.api);
        choice.api_key = std::env::var("CTXFOLD_API_KEY").ok().filter(|key| !key.is_empty());
        config.model(&choice).map_err(|why| Failure::Usage(why.to_string()))
    }

    /// The window from the flag or the configuration.
    pub(crate) fn given_window(&self, config: &Config) -> Option<usize> {
        self.window.or_else(|| config.window(self.model.as_deref()))
    }

    /// The window from the flag or the configuration, or else from the model's provider.
    pub(crate) async fn find_window(&self, config: &Config) -> Result<Option<usize>, Failure> {
        if let Some(window) = self.given_window(config) {
            return Ok(Some(window));
        }
        let Some(model) = self.model(config)? else { return Ok(None) };
        Ok(model.window().await)
    }
}

/// Treats a variable that is set to nothing as unset, as scripts and containers expect.
pub(crate) fn without_empty_variables(command: clap::Command) -> clap::Command {
    let unset_if_empty = |arg: clap::Arg| match arg.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => arg.env(None),
        _ => arg,
    };
    command.mut_args(unset_if_empty).mut_subcommands(without_empty_variables)
}

/// `32000`, `32,000`, `32k` or `1.5m`.
pub(crate) fn parse_tokens(text: &str) -> Result<usize, String> {
    let plain = text.trim().to_ascii_lowercase().replace([',', '_'], "");
    let scaled = |suffix, unit: f64| {
        let number = plain
            .strip_suffix(suffix)
            .filter(|n| n.bytes().all(|b| b.is_ascii_digit() || b == b'.'))?;
        Some((number.parse::<f64>().ok()? * unit).round() as usize)
    };
    let tokens = plain.parse().ok().or_else(|| scaled('k', 1e3)).or_else(|| scaled('m', 1e6));
    let in_range = tokens.filter(|tokens| (1..=1_000_000_000).contains(tokens));
    in_range
        .ok_or_else(|| "expected a number of tokens from 1 to 1000m, such as 32000 or 32k".into())
}

/// A misspelt "false" must not share every caller's folds.
pub(crate) fn parse_switch(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" | "" => Ok(false),
        _ => Err("it must be true or false"),
    }
}
