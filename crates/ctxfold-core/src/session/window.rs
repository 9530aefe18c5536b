//! Learning a model's window from what its provider refuses and accepts.
//!
//! As in path MTU discovery, a limit that was only inferred is soon forgotten, so that larger requests
//! are tried again. Each time that it is found anew, it is believed for twice as long.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::text::share;

/// No model's window is smaller, so an error that suggests one is about something else.
pub const LEAST_WINDOW: usize = 1000;
/// Providers raise their limits, and finding one again costs a single refused request.
pub const LEARNT_WINDOW_LIFETIME: Duration = Duration::from_secs(6 * 3600);
/// A tokenizer can put our count off by a quarter, so only beyond that is it sure to be too much.
pub(super) const DOUBT_MARGIN: f64 = 1.25;
const FIRST_DOUBTFUL_LIFETIME: Duration = Duration::from_secs(600);

/// What a provider's answers have shown of one model's window.
#[derive(Debug, Default)]
pub struct WindowSearch {
    learnt: Option<LearntWindow>,
    /// Whether `learnt` has changed since [`WindowSearch::take_news`].
    has_news: bool,
    /// The largest prompt that the provider has read whole.
    largest_accepted: usize,
}

/// A window that the provider's answers showed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearntWindow {
    /// Its size.
    pub tokens: usize,
    /// What showed it.
    pub evidence: Evidence,
    /// When it was learnt.
    pub since: SystemTime,
    /// When it stops being believed.
    pub expires: SystemTime,
}

/// What a window was learnt from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// A refusal named it.
    Named,
    /// The provider read only this much of a longer prompt.
    Truncated,
    /// A request was refused as too long, and a smaller one was accepted.
    Retried,
    /// A request was refused twice with no reason, and a smaller one was accepted.
    Unexplained,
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

impl LearntWindow {
    /// The size from which it is not worth trying a request, if this window proves that there is one.
    pub(super) fn surely_too_long(self) -> Option<usize> {
        match self.evidence {
            Evidence::Named => Some(share(self.tokens, DOUBT_MARGIN)),
            // Some servers cut to half of their window.
            Evidence::Truncated => Some(self.tokens.saturating_mul(2)),
            Evidence::Retried | Evidence::Unexplained => None,
        }
    }
}

impl WindowSearch {
    /// The window that was learnt since the last call, for a caller that stores it.
    pub fn take_news(&mut self) -> Option<LearntWindow> {
        self.learnt.filter(|_| std::mem::take(&mut self.has_news))
    }

    /// Takes a window from the store, if it was learnt later than ours. One that has expired undoes ours.
    pub fn adopt(&mut self, stored: LearntWindow) {
        if stored.tokens > 0 && self.learnt.is_none_or(|own| stored.since > own.since) {
            self.learnt = Some(stored);
        }
    }

    pub(super) fn learnt(&self, now: SystemTime) -> Option<LearntWindow> {
        self.learnt.filter(|learnt| learnt.expires > now)
    }

    pub(super) fn learn(&mut self, tokens: usize, evidence: Evidence, now: SystemTime) {
        let earlier = self.learnt.filter(|earlier| earlier.evidence == evidence).map(|earlier| {
            let lifetime = earlier.expires.duration_since(earlier.since).unwrap_or_default();
            if earlier.expires <= now { lifetime * 2 } else { lifetime }
        });
        let lifetime = match evidence {
            // A server that truncates would spoil a reply each time that it was probed.
            Evidence::Named | Evidence::Truncated => LEARNT_WINDOW_LIFETIME,
            _ => earlier.unwrap_or_default().clamp(FIRST_DOUBTFUL_LIFETIME, LEARNT_WINDOW_LIFETIME),
        };
        self.learnt = Some(LearntWindow { tokens, evidence, since: now, expires: now + lifetime });
        (self.has_news, self.largest_accepted) = (true, self.largest_accepted.min(tokens));
    }

    /// Notes a prompt that the provider read whole. One above a learnt window raises that.
    pub(super) fn accepted(&mut self, tokens: usize, now: SystemTime) {
        if let Some(learnt) = self.learnt(now).filter(|learnt| tokens > learnt.tokens) {
            (self.learnt, self.has_news) =
                (Some(LearntWindow { tokens, since: now, ..learnt }), true);
        }
        self.largest_accepted = self.largest_accepted.max(tokens);
    }

    /// Notes a prompt of which the provider read only `read` tokens, and says whether that is its
    /// limit. A server cuts to its window or to half of it, give or take a few tokens, or drops whole
    /// messages and so stays near the most that it has read. One that gives any other count, or has read
    /// far more before, may only be counting oddly.
    pub(super) fn truncated(&mut self, read: usize, has_stalled: bool, now: SystemTime) -> bool {
        let is_round = read.saturating_add(8) % 1024 <= 16 || read.saturating_add(2) % 1000 <= 4;
        let is_at_most = (share(self.largest_accepted, 0.85)..=share(self.largest_accepted, 1.15))
            .contains(&read);
        let is_limit = read > 1010
            && (is_at_most && has_stalled
                || is_round && self.largest_accepted <= read.saturating_mul(2) + 32);
        if is_limit {
            self.learn(read, Evidence::Truncated, now);
        }
        is_limit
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
            Some(window) if window <= assumed && asked > window => window,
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
