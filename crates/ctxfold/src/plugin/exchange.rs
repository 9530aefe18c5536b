//! What a plugin sends, and what it gets back. `docs/plugins.md` describes each field.

use ctxfold_core::{Changes, Host};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{EngineError, Error};

const VERSION: u32 = 1;

/// A plugin's request.
#[derive(Deserialize)]
pub struct PluginRequest {
    pub(super) agent: Host,
    pub(super) action: Action,
    pub(super) messages: Box<RawValue>,
    pub(super) window: Option<usize>,
    pub(super) tokens: Option<usize>,
    pub(super) recall_tool: Option<String>,
    pub(super) folder: Option<String>,
    pub(super) instructions: Option<String>,
    pub(super) prompt: Option<String>,
    pub(super) model: Option<String>,
    #[serde(default)]
    pub(super) can_continue: bool,
    #[serde(default)]
    pub(super) summaries: Vec<Written>,
    pub(super) seconds: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    /// The agent is compacting, and will keep the fold in place of its messages.
    Compact,
    /// The user is sending a prompt to such an agent.
    Excerpts,
    /// The agent keeps all of its messages, and is about to send them.
    View,
}

/// What the agent's model made of one [`SummaryPrompt`].
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Written {
    pub(super) text: String,
    pub(super) cut_off: bool,
    pub(super) error: Option<String>,
}

/// The answer to a [`PluginRequest`].
#[derive(Debug, Default, Serialize)]
pub struct PluginReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) summarise: Option<SummaryPrompt>,
    #[serde(flatten)]
    pub(super) changes: Changes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) notice: Option<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct SummaryPrompt {
    /// With none, the prompt goes after the conversation as it was last sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) system: Option<String>,
    pub(super) text: String,
    pub(super) max_tokens: usize,
}

impl PluginRequest {
    /// Reads one from its JSON.
    pub fn parse(json: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let wrong = |why| Error::from(EngineError::Message(format!("the request is wrong: {why}")));
        match serde_json::from_str(json).map_err(wrong)? {
            Versioned { version: VERSION } => serde_json::from_str(json).map_err(wrong),
            Versioned { version } => Err(Error::Config(format!(
                "the plugin speaks version {version} of the exchange and this ctxfold version \
                 {VERSION}: run `ctxfold install` again"
            ))),
        }
    }
}
