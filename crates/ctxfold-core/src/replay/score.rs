//! A policy's running score, and the prompt cache that prices its requests.

use std::sync::Arc;

use super::{Step, reuse};
use crate::text::fingerprint;
use crate::{History, Message, Role};

/// Prices, as multiples of the price of plain input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    /// Input that the prompt cache has.
    pub cache_read: f64,
    /// Input that it has not.
    pub cache_write: f64,
    /// A summary's output.
    pub output: f64,
}

impl Default for Prices {
    /// Anthropic's, with its five-minute cache.
    fn default() -> Self {
        Self { cache_read: 0.1, cache_write: 1.25, output: 5.0 }
    }
}

/// A message as a policy shows it.
#[derive(Clone, Debug)]
pub struct Shown {
    /// Equal for messages that a prompt cache takes for the same.
    pub(super) key: u64,
    pub(super) role: Role,
    pub(super) tokens: usize,
    pub(super) text: Arc<str>,
}

impl Shown {
    /// A message as it is.
    pub fn of(message: &Message) -> Self {
        let (key, text) = (fingerprint(message.json()), reuse::text(message).into());
        Self { key, role: message.role(), tokens: message.tokens(), text }
    }
}

/// The successive views of a history, reading each message once while they only grow.
#[derive(Default)]
pub struct Views {
    messages: Vec<Message>,
    shown: Vec<Shown>,
}

impl Views {
    /// The view of `history` after its fixed part.
    pub fn next(&mut self, history: &History) -> &[Shown] {
        let view = history.view().split_off(history.fixed().len());
        let same = self.messages.iter().zip(&view).take_while(|(old, new)| old == new).count();
        self.shown.truncate(same);
        self.shown.extend(view[same..].iter().map(Shown::of));
        self.messages = view;
        &self.shown
    }
}

/// How many of the pieces that were needed were in view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Those in view.
    pub kept: usize,
    /// All that the agent reused.
    pub needed: usize,
}

impl Tally {
    /// The share in view, if any were needed.
    pub fn share(self) -> Option<f64> {
        (self.needed > 0).then(|| self.kept as f64 / self.needed as f64)
    }

    fn add(&mut self, pieces: &[String], view: &[Shown]) {
        let is_shown = |piece: &&String| {
            // Text that stands inside JSON can be read all the same.
            let escaped = crate::json::quote(piece);
            let forms = [piece.as_str(), &escaped[1..escaped.len() - 1]];
            view.iter().any(|shown| forms.iter().any(|form| shown.text.contains(form)))
        };
        self.needed += pieces.len();
        self.kept += pieces.iter().filter(is_shown).count();
    }
}

/// What one policy came to on one conversation.
#[derive(Clone, Debug, Default)]
pub struct Score {
    /// Requests that did not extend the one before.
    pub rewrites: usize,
    /// The largest request.
    pub peak_tokens: usize,
    /// Identifiers, paths and ids.
    pub names: Tally,
    /// Whole lines.
    pub lines: Tally,
    /// In tokens of plain input.
    pub cost: f64,
    prices: Prices,
    fixed: usize,
    /// The messages of the last request, which the cache has after the fixed part.
    cached: Option<Vec<u64>>,
    last_tokens: usize,
}

impl Score {
    /// No requests yet, for a conversation with a fixed part of this size.
    pub fn new(fixed: usize, prices: Prices) -> Self {
        Self { prices, fixed, ..Self::default() }
    }

    /// Pays for a request with `view`, and gives its size.
    pub fn request(&mut self, view: &[Shown]) -> usize {
        let size = |view: &[Shown]| view.iter().map(|shown| shown.tokens).sum::<usize>();
        let read = self.cached.as_ref().map_or(0, |cached| {
            let same = cached.iter().zip(view).take_while(|(key, new)| **key == new.key).count();
            self.rewrites += usize::from(same < cached.len());
            self.fixed + size(&view[..same])
        });
        let tokens = self.fixed + size(view);
        self.pay(read, tokens - read, 0);
        self.cached = Some(view.iter().map(|shown| shown.key).collect());
        self.peak_tokens = self.peak_tokens.max(tokens);
        self.last_tokens = tokens;
        tokens
    }

    /// Pays for the last request with `added` tokens after it, and for a reply of `output` tokens.
    pub fn summary(&mut self, added: usize, output: usize) {
        self.pay(self.last_tokens, added, output);
    }

    /// Counts what `step` reused that `view` shows.
    pub fn check(&mut self, step: &Step, view: &[Shown]) {
        self.names.add(&step.names, view);
        self.lines.add(&step.lines, view);
    }

    fn pay(&mut self, read: usize, written: usize, output: usize) {
        let Prices { cache_read, cache_write, output: output_price } = self.prices;
        self.cost +=
            cache_read * read as f64 + cache_write * written as f64 + output_price * output as f64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_pays_again_from_the_first_change() {
        let shown = |key| Shown { key, role: Role::User, tokens: 100, text: "".into() };
        let mut score = Score::new(1000, Prices { cache_read: 0.5, cache_write: 2.0, output: 8.0 });
        score.request(&[1, 2].map(shown));
        score.request(&[1, 2, 3].map(shown));
        assert_eq!((score.cost, score.rewrites), (2400.0 + 600.0 + 200.0, 0));
        score.request(&[1, 3].map(shown));
        assert_eq!((score.cost, score.rewrites), (3200.0 + 550.0 + 200.0, 1));
        score.summary(10, 5);
        assert_eq!((score.cost, score.peak_tokens), (3950.0 + 600.0 + 20.0 + 40.0, 1300));
    }
}
