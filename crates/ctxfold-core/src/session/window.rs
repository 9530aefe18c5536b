//! Learning a model's window from what its provider refuses and accepts.

use std::time::{Duration, SystemTime};

use crate::text::share;

/// No model's window is smaller, so an error that suggests one is about something else.
pub const LEAST_WINDOW: usize = 1000;
/// Providers raise their limits, and finding one again costs a single refused request.
pub const LEARNT_WINDOW_LIFETIME: Duration = Duration::from_secs(6 * 3600);

/// What a provider's answers have shown of one model's window.
#[derive(Debug, Default)]
pub struct WindowSearch {
    learnt: Option<LearntWindow>,
    /// Whether `learnt` has changed since [`WindowSearch::take_news`].
    has_news: bool,
    /// The largest prompt that the provider has read whole.
    largest_accepted: usize,
}

/// A window that an error showed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LearntWindow {
    /// Its size.
    pub tokens: usize,
    /// When it stops being believed.
    pub expires: SystemTime,
}

/// A request that the provider refused as too long.
#[derive(Clone, Copy)]
pub(super) struct Overflow {
    /// The window that it was made to fit.
    pub(super) assumed: Option<usize>,
    /// The window that the error names. Its other sizes can be made up, and are never read.
    pub(super) named: Option<usize>,
    pub(super) prompt: usize,
    pub(super) cap: usize,
}

impl WindowSearch {
    /// The window that was learnt since the last call, for a caller that stores it.
    pub fn take_news(&mut self) -> Option<LearntWindow> {
        self.learnt.filter(|_| std::mem::take(&mut self.has_news))
    }

    /// Takes a window from the store, if it was learnt later than ours.
    pub fn adopt(&mut self, stored: LearntWindow) {
        if stored.tokens > 0 && self.learnt.is_none_or(|own| stored.expires > own.expires) {
            self.learnt = Some(stored);
        }
    }

    pub(super) fn learnt(&self, now: SystemTime) -> Option<usize> {
        self.learnt.filter(|learnt| learnt.expires > now).map(|learnt| learnt.tokens)
    }

    pub(super) fn learn(&mut self, tokens: usize, now: SystemTime) {
        self.learnt = Some(LearntWindow { tokens, expires: now + LEARNT_WINDOW_LIFETIME });
        (self.has_news, self.largest_accepted) = (true, self.largest_accepted.min(tokens));
    }

    /// Notes a prompt that the provider read whole. One above a learnt window raises that.
    pub(super) fn accepted(&mut self, tokens: usize, now: SystemTime) {
        if self.learnt(now).is_some_and(|window| tokens > window) {
            self.learn(tokens, now);
        }
        self.largest_accepted = self.largest_accepted.max(tokens);
    }

    /// Notes a prompt of which the provider read only `read` tokens. A server cuts to its window or
    /// to half of it, give or take a few tokens. One that gives any other count, or has read far
    /// more before, may only be counting oddly.
    pub(super) fn truncated(&mut self, read: usize, now: SystemTime) {
        let is_round = [500, 512].iter().any(|unit| read.saturating_add(8) % unit <= 16);
        if read > 1010 && is_round && self.largest_accepted <= read.saturating_mul(2) + 32 {
            self.learn(read, now);
        }
    }

    pub(super) fn largest_accepted(&self) -> usize {
        self.largest_accepted
    }
}

impl Overflow {
    /// If no window is named, a cap that outweighs the prompt is the first suspect.
    pub(super) fn blames_cap(&self) -> bool {
        self.named.is_none() && self.cap > self.prompt.max(LEAST_WINDOW)
    }

    /// The window to assume for the next try.
    pub(super) fn next_window(&self) -> usize {
        let Self { prompt, cap, .. } = *self;
        let (assumed, asked) = (self.assumed.unwrap_or(usize::MAX), prompt.saturating_add(cap));
        let lowered = match self.named {
            Some(window) if window < assumed && asked > window => window,
            // By our count it should have fitted, so our count is low.
            Some(window) => share(window.min(assumed).min(asked), 0.92),
            None => share(assumed.min(prompt + cap.min(prompt / 4)), 0.85),
        };
        lowered.max(1)
    }

    /// The window to remember for other requests, after this one had to fit `needed`. A tokenizer
    /// can put our count off by a quarter; beyond that it was something in this request.
    pub(super) fn window_for_others(&self, needed: usize) -> usize {
        self.named.filter(|named| needed < named / 4 * 3).unwrap_or(needed)
    }
}
