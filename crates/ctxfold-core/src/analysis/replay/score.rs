//! A policy's running score, and the prompt cache that prices its requests.

use memchr::memmem::Finder;

use super::Step;
use crate::count::Prices;

/// The size of a request's messages, and of those at its start that the request before had too.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    /// All of them.
    pub tokens: usize,
    /// Those that the prompt cache has.
    pub same_tokens: usize,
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

    fn add<'a>(&mut self, pieces: &[String], texts: impl Iterator<Item = &'a str> + Clone) {
        let is_shown = |piece: &&String| {
            // Text that stands inside JSON can be read all the same.
            let escaped = crate::json::quote(piece);
            let escaped = Some(&escaped[1..escaped.len() - 1]).filter(|escaped| escaped != piece);
            let forms =
                Vec::from_iter([piece.as_str()].into_iter().chain(escaped).map(Finder::new));
            texts.clone().any(|text| forms.iter().any(|form| form.find(text.as_bytes()).is_some()))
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
    /// The size of the last request, if there was one.
    last_tokens: Option<usize>,
    /// Whether the cache has dropped it since.
    has_expired: bool,
}

impl Score {
    /// No requests yet, for a conversation with a fixed part of this size.
    pub fn new(fixed: usize, prices: Prices) -> Self {
        Self { prices, fixed, ..Self::default() }
    }

    /// Has the next request find nothing in the cache.
    pub fn expire(&mut self) {
        self.has_expired = true;
    }

    /// Pays for a request, and gives its size with the fixed part.
    pub fn request(&mut self, sent: Sent) -> usize {
        let tokens = self.fixed + sent.tokens;
        let read = self.last_tokens.map_or(0, |_| self.fixed + sent.same_tokens);
        self.rewrites += usize::from(self.last_tokens.is_some_and(|last| read < last));
        let read = if std::mem::take(&mut self.has_expired) { 0 } else { read };
        self.pay(read, tokens - read, 0);
        self.peak_tokens = self.peak_tokens.max(tokens);
        self.last_tokens = Some(tokens);
        tokens
    }

    /// Pays for a request that extends the last one to `tokens` beside the fixed part.
    pub fn extend_to(&mut self, tokens: usize) -> usize {
        let same_tokens = self.last_tokens.map_or(0, |last| last - self.fixed);
        self.request(Sent { tokens, same_tokens })
    }

    /// Pays for the last request with `added` tokens after it, and for a reply of `output` tokens.
    pub fn summary(&mut self, added: usize, output: usize) {
        self.pay(self.last_tokens.unwrap_or(0), added, output);
    }

    /// Counts what `step` reused that is in `texts`. It is quickest with the newest first.
    pub fn check<'a>(&mut self, step: &Step, texts: impl Iterator<Item = &'a str> + Clone) {
        self.names.add(&step.names, texts.clone());
        self.lines.add(&step.lines, texts);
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
        let mut score = Score::new(1000, Prices { cache_read: 0.5, cache_write: 2.0, output: 8.0 });
        score.extend_to(200);
        score.extend_to(300);
        assert_eq!((score.cost, score.rewrites), (2400.0 + 600.0 + 200.0, 0));
        score.request(Sent { tokens: 200, same_tokens: 100 });
        assert_eq!((score.cost, score.rewrites), (3200.0 + 550.0 + 200.0, 1));
        score.summary(10, 5);
        assert_eq!((score.cost, score.peak_tokens), (3950.0 + 600.0 + 20.0 + 40.0, 1300));
    }
}
