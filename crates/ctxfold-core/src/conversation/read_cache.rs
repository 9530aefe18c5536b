//! Agents resend their whole history at every step. What was learnt from each message is cached, so
//! that a step reads only what is new.

use std::ops::Range;
use std::sync::Arc;

use crate::cache::Cache;
use crate::wire::message::Shape;
use crate::wire::{Format, Message, tool};

/// Each takes about 300 bytes, whatever the message's size.
const MESSAGES: usize = 150_000;
const TOOL_LISTS: usize = 10_000;

/// What is known of recent messages and tool definitions, by a hash of their bytes.
pub struct ReadCache {
    messages: Cache<(Format, blake3::Hash), Arc<Shape>>,
    tools: Cache<blake3::Hash, (usize, Option<String>)>,
}

impl Default for ReadCache {
    fn default() -> Self {
        Self { messages: Cache::new(MESSAGES), tools: Cache::new(TOOL_LISTS) }
    }
}

impl ReadCache {
    /// The size of these definitions, and the name of the recall tool among them.
    pub(super) fn tools(&self, json: &str) -> (usize, Option<String>) {
        let key = blake3::hash(json.as_bytes());
        self.tools.get(&key).unwrap_or_else(|| {
            let read = tool::read_definitions(json);
            self.tools.insert(key, read.clone());
            read
        })
    }

    /// The message at `span`. It is an error if only its provider can read what it stands for.
    pub(super) fn message(
        &self,
        format: Format,
        source: &Arc<String>,
        span: Range<usize>,
    ) -> Result<Message, String> {
        let key = (format, blake3::hash(source[span.clone()].as_bytes()));
        if let Some(shape) = self.messages.get(&key) {
            return Ok(Message::known(source, span, shape));
        }
        let message = Message::within(format, source, span)?;
        if message.ties().is_reference {
            return Err("it stands for history that only its provider can read".into());
        }
        self.messages.insert(key, Arc::clone(&message.shape));
        Ok(message)
    }
}
