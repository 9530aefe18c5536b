//! The sizes that providers reported, where a file keeps them.

use super::{Transcript, kimi};
use crate::conversation::fold_text;
use crate::json::Object;
use crate::wire::{Message, Role, total_tokens};

/// The last prompt whose size a file records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordedPrompt {
    /// Its size as the provider counted, with whatever the file lacks, such as tools.
    pub tokens: usize,
    /// Our estimate for what the file has of it.
    pub estimate: usize,
}

/// A provider's count for the first `messages` of a history, system messages included.
#[derive(Clone, Copy, Debug)]
pub(super) struct Measured {
    pub(super) tokens: usize,
    pub(super) messages: usize,
}

impl Transcript {
    /// The provider's last count for the live context, if the file has one: logs, Kimi CLI's
    /// context and mini-swe-agent's trajectories do.
    #[doc(hidden)]
    pub fn recorded_prompt(&self) -> Option<RecordedPrompt> {
        let Measured { tokens, messages } = self.measured?;
        let prompt = self.history.fixed().iter().chain(self.history.since(0)).take(messages);
        let estimate = self.history.tokens_of(&[]) + total_tokens(prompt);
        Some(RecordedPrompt { tokens, estimate })
    }

    /// For a file that is not a log.
    pub(super) fn last_measured(&self) -> Option<Measured> {
        let by_kimi = self.records.iter().rfind(|record| record.role == kimi::USAGE);
        let by_kimi = by_kimi.and_then(|record| {
            let tokens = Object::parse(&record.json).ok()?.get("token_count")?.number()?;
            Some(Measured { tokens, messages: record.after })
        });
        by_kimi.or_else(|| self.last_in_replies()).filter(|measured| measured.tokens > 0)
    }

    fn last_in_replies(&self) -> Option<Measured> {
        let messages = self.history.since(0);
        // The replies that a fold kept still carry their sizes from before it.
        if messages.first().is_some_and(fold_text::opens) {
            return None;
        }
        let at = messages.iter().rposition(|message| message.role() == Role::Assistant)?;
        let tokens = prompt_size(&messages[at])?;
        Some(Measured { tokens, messages: self.history.fixed().len() + at })
    }
}

/// mini-swe-agent keeps the provider's whole response beside each reply.
fn prompt_size(reply: &Message) -> Option<usize> {
    let usage = reply.fields().object("extra")?.object("response")?.object("usage")?;
    usage.get("prompt_tokens")?.number()
}
