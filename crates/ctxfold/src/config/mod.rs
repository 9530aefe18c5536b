//! The configuration file. It has Kimi CLI's shape, so that tool's own file works as it is.

pub(crate) mod age;
mod keys;
mod models;

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use ctxfold_core::{LoopControl, SummaryRole};
use serde::Deserialize;

pub use models::ModelChoice;

use crate::Error;
use crate::prices::OwnPrices;

/// All settings. Read them with [`Config::load`], or start from the default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Config {
    /// The thresholds and the limits of the agent loop.
    pub loop_control: LoopControl,
    /// How to compact.
    pub compaction: CompactionConfig,
    /// The proxy.
    #[doc(hidden)]
    pub proxy: ProxyConfig,
    /// The user's own prices.
    #[doc(hidden)]
    pub prices: OwnPrices,
    default_model: String,
    providers: BTreeMap<String, models::Provider>,
    models: BTreeMap<String, models::Model>,
    #[serde(skip)]
    warnings: Vec<String>,
}

/// The `[compaction]` table.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CompactionConfig {
    /// The strategy.
    pub strategy: Strategy,
    /// Whether to compact at the trigger. If not, only when asked.
    pub auto: bool,
    /// Whether folded passages are shown beside the user's messages. By default they are under `ledger`.
    pub excerpts: Option<bool>,
    /// How many of the last user or assistant messages to keep.
    pub max_preserved_messages: Option<usize>,
    /// The role of the simple strategy's summary.
    pub summary_role: SummaryRole,
    /// Texts that every fold carries word for word.
    pub pinned: Vec<String>,
}

/// The `[proxy]` table.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ProxyConfig {
    /// Whether models write summaries. If not, the ledger alone makes each fold.
    pub summaries: bool,
    /// A model under `[models]` that writes them in place of the upstream's.
    pub summary_model: Option<String>,
    /// Whether all callers share their folds, as one user whose login rotates does.
    pub shared: bool,
    /// Headers that tell callers apart, beside the usual ones for keys.
    pub credential_headers: Vec<String>,
    /// The origins of web pages that may use the proxy.
    pub allowed_origins: Vec<String>,
    /// The names that it may be reached by, beside `localhost`.
    pub allowed_hosts: Vec<String>,
    /// How long a conversation is kept after its last use, if the user has chosen.
    pub retention: Option<age::Retention>,
    /// Whether the messages that a fold stands for are stored with it, for recall.
    pub keep_messages: bool,
    /// Whether requests are forwarded as they came, and what would have been done is only counted.
    #[serde(skip)]
    pub shadow: bool,
}

impl Default for ProxyConfig {
    fn default() -> Self {
        Self {
            summaries: true,
            summary_model: None,
            shared: false,
            credential_headers: Vec::new(),
            allowed_origins: Vec::new(),
            allowed_hosts: Vec::new(),
            retention: None,
            keep_messages: true,
            shadow: false,
        }
    }
}

/// The strategies that a configuration can name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Strategy {
    /// [`LedgerCompaction`](crate::LedgerCompaction).
    #[default]
    Ledger,
    /// [`SimpleCompaction`](crate::SimpleCompaction).
    Simple,
}

impl Config {
    /// Reads a TOML file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let read = || {
            let bytes = std::fs::read(path).map_err(|why| Error::Config(why.to_string()))?;
            Self::from_toml(&ctxfold_core::decode_text(bytes)?)
        };
        read().map_err(|why| Error::Config(format!("{}: {why}", path.display())))
    }

    /// Reads TOML text. A misspelt key or a value out of range is an error.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        let table: toml::Table = toml::from_str(text).map_err(|why| unreadable(text, &why))?;
        let warnings = keys::check(&table).map_err(Error::Config)?;
        let config: Self = toml::from_str(text).map_err(|why| unreadable(text, &why))?;
        config.loop_control.validate(None)?;
        if let Some((model, _)) = config.prices.iter().find(|(_, price)| !price.is_valid()) {
            return Err(Error::Config(format!("the prices of {model:?} must be 0 or more")));
        }
        Ok(Self { warnings, ..config })
    }

    /// All that a stored fold depends on beside its caller, its model and its messages. Folds are
    /// found by this text, so its form must not change.
    #[doc(hidden)]
    pub fn fold_settings(&self, upstream: &str, window: Option<usize>) -> String {
        let control = &self.loop_control;
        let thresholds = (window, control.compaction_trigger_ratio, control.reserved_context_size);
        serde_json::json!([upstream, thresholds, self.strategy_settings()]).to_string()
    }

    /// The part of [`Config::fold_settings`] that decides what a fold says. A conversation keeps its
    /// fold when any other part changes.
    #[doc(hidden)]
    pub fn strategy_settings(&self) -> serde_json::Value {
        let compaction = &self.compaction;
        let is_simple = compaction.strategy == Strategy::Simple;
        let in_system_role = compaction.summary_role == SummaryRole::System;
        serde_json::json!([
            is_simple,
            in_system_role,
            compaction.max_preserved_messages,
            compaction.pinned
        ])
    }

    /// The keys that were ignored because they mean nothing here.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Default for CompactionConfig {
    fn default() -> Self {
        Self {
            strategy: Strategy::default(),
            auto: true,
            excerpts: None,
            max_preserved_messages: None,
            summary_role: SummaryRole::default(),
            pinned: Vec::new(),
        }
    }
}

impl FromStr for Strategy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.to_ascii_lowercase().as_str() {
            "ledger" => Ok(Self::Ledger),
            "simple" => Ok(Self::Simple),
            _ => Err(Error::Config(format!("unknown strategy {name:?}: use ledger or simple"))),
        }
    }
}

/// The parser's own message quotes the line, which may hold a key.
fn unreadable(text: &str, error: &toml::de::Error) -> Error {
    let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or("");
    let start = before.rsplit('\n').next().unwrap_or("");
    let key = start.split_once('=').map(|(key, _)| key.trim()).filter(|key| keys::is_known(key));
    let is_numeric = key.is_some_and(|key| {
        key.starts_with("max_") || key.ends_with("_size") || key.ends_with("_ratio")
    });
    let cause = match error.message().rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid") && !is_numeric => {
            format!("expected {expected}")
        }
        _ => error
            .message()
            .replace("expected usize", "expected a whole number, 0 or more")
            .replace("f64", "a number"),
    };
    let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
    Error::Config(format!("line {}: {key}{cause}", before.matches('\n').count() + 1))
}
