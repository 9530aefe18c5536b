//! A conversation as a caller in another language holds it: no request body, only its pieces.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{History, ReadCache};
use crate::error::Error;
use crate::json::Node;
use crate::wire::envelope::prompt_tokens;
use crate::wire::{Format, Message};

/// A whole conversation, given anew at every step. Each piece must be valid JSON.
#[derive(Clone, Debug, Default)]
pub struct HistoryParts {
    /// Its format, if that is not to be detected.
    pub format: Option<Format>,
    /// Every message.
    pub messages: Vec<Arc<String>>,
    /// A system prompt that is sent apart from them: text, or a list of blocks.
    pub system: Option<String>,
    /// The list of tool definitions.
    pub tools: Option<String>,
}

impl HistoryParts {
    /// Reads what `cache` has not seen. An error names a message by its index, from 0.
    pub fn history(&self, cache: &ReadCache) -> Result<History, Error> {
        let format = self.format.unwrap_or_else(|| self.detect());
        let mut history = History::new(format);
        history.system_tokens = self.system.as_deref().map(Node::trusted).map_or(0, prompt_tokens);
        (history.tool_tokens, history.recall_tool) =
            cache.tools(self.tools.as_deref().unwrap_or_default());
        for (index, json) in self.messages.iter().enumerate() {
            let refused = |why| Error::Message(format!("messages[{index}]: {why}"));
            history.push(cache.message(format, json, 0..json.len()).map_err(refused)?)?;
        }
        Ok(history)
    }

    /// For each message of a view, its index here, unless it is new or changed.
    pub fn indexes(&self, view: &[Message]) -> Vec<Option<usize>> {
        let by_address: FxHashMap<_, _> =
            self.messages.iter().map(|json| json.as_ptr()).zip(0..).collect();
        view.iter().map(|message| by_address.get(&message.json().as_ptr()).copied()).collect()
    }

    /// Plain text is taken for Chat even beside a system prompt, since only what Chat makes of it
    /// is valid in every format.
    fn detect(&self) -> Format {
        let messages: Vec<Node> = self.messages.iter().map(|json| Node::trusted(json)).collect();
        let of_tools = || Format::of_tools(Node::trusted(self.tools.as_deref()?));
        Format::of_messages(&messages).or_else(of_tools).unwrap_or(Format::Chat)
    }
}
