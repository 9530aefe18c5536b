//! Messages as a replay needs them: their texts, and the size of any stretch of them at once.

use std::ops::Range;

use super::reuse;
use crate::wire::{Message, Role};

/// A growing list of messages.
#[derive(Default)]
pub struct MessageList(Vec<Entry>);

struct Entry {
    role: Role,
    text: String,
    /// Sums over this message and all before it.
    sums: Sums,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    tokens: usize,
    results: usize,
    result_tokens: usize,
}

impl MessageList {
    /// Adds a message.
    pub fn push(&mut self, message: &Message) {
        self.add(message.role(), message.tokens(), reuse::text(message));
    }

    pub(super) fn add(&mut self, role: Role, tokens: usize, text: String) {
        let (mut sums, is_result) = (self.before(self.len()), usize::from(role == Role::Tool));
        sums.tokens += tokens;
        sums.results += is_result;
        sums.result_tokens += is_result * tokens;
        self.0.push(Entry { role, text, sums });
    }

    /// The size of all of them.
    pub fn total(&self) -> usize {
        self.before(self.len()).tokens
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    pub(super) fn role(&self, at: usize) -> Role {
        self.0[at].role
    }

    pub(super) fn text(&self, at: usize) -> &str {
        &self.0[at].text
    }

    pub(super) fn tokens(&self, range: Range<usize>) -> usize {
        self.before(range.end).tokens - self.before(range.start).tokens
    }

    /// The size of a stretch in which each tool result takes only `each` tokens.
    pub(super) fn tokens_with_results_at(&self, range: Range<usize>, each: usize) -> usize {
        let (start, end) = (self.before(range.start), self.before(range.end));
        self.tokens(range) - (end.result_tokens - start.result_tokens)
            + (end.results - start.results) * each
    }

    /// The position of the oldest of the newest `count` tool results; 0 if there are no more.
    pub(super) fn start_of_last_results(&self, count: usize) -> usize {
        match self.before(self.len()).results.saturating_sub(count) {
            0 => 0,
            older => self.0.partition_point(|entry| entry.sums.results <= older),
        }
    }

    fn before(&self, position: usize) -> Sums {
        self.0[..position].last().map_or_else(Sums::default, |entry| entry.sums)
    }
}
