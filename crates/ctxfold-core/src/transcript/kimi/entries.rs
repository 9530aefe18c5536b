//! Kimi CLI's `context.jsonl` line by line, for moving a conversation into or out of a store.

use crate::json::{Node, Object, object, quote};
use crate::transcript::{Record, Transcript, kimi};
use crate::wire::Message;

/// One line of the file.
#[derive(Debug)]
pub enum KimiEntry {
    /// The system prompt.
    SystemPrompt(String),
    /// A checkpoint, with its id.
    Checkpoint(usize),
    /// The context's size, as the provider reported it.
    Usage(usize),
    /// A message.
    Message(Message),
}

impl KimiEntry {
    /// The line, with its end.
    pub fn to_line(&self) -> String {
        let json = match self {
            Self::SystemPrompt(text) => {
                object(&[("role", &quote(kimi::SYSTEM_PROMPT)), ("content", &quote(text))])
            }
            Self::Checkpoint(id) => kimi::checkpoint(*id),
            Self::Usage(tokens) => kimi::usage(*tokens),
            Self::Message(message) if message.json().contains('\n') => {
                Node::trusted(message.json()).compact()
            }
            Self::Message(message) => message.json().to_owned(),
        };
        json + "\n"
    }

    fn of(record: &Record) -> Option<Self> {
        let fields = Object::parse(&record.json).ok()?;
        match record.role.as_str() {
            kimi::SYSTEM_PROMPT => Some(Self::SystemPrompt(fields.string("content")?.into())),
            kimi::CHECKPOINT => Some(Self::Checkpoint(fields.get("id")?.number()?)),
            kimi::USAGE => Some(Self::Usage(fields.get("token_count")?.number()?)),
            _ => None,
        }
    }
}

impl Transcript {
    /// Its messages and Kimi CLI's records among them, in file order.
    #[doc(hidden)]
    pub fn kimi_entries(&self) -> Vec<KimiEntry> {
        let messages = self.history.fixed().iter().chain(self.history.since(0)).enumerate();
        let messages =
            messages.map(|(count, message)| ((count, 1), KimiEntry::Message(message.detached())));
        let records = self
            .records
            .iter()
            .filter_map(|record| Some(((record.after, 0), KimiEntry::of(record)?)));
        let mut entries: Vec<_> = messages.chain(records).collect();
        entries.sort_by_key(|(place, _)| *place);
        entries.into_iter().map(|(_, entry)| entry).collect()
    }
}
