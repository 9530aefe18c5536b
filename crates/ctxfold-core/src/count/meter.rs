//! Counting as one provider does: its last reported usage, plus an estimate of what came since.

use serde::{Deserialize, Serialize};

use crate::conversation::{History, ViewSize};

/// The estimator starts out trusted as much as this many measured tokens.
const PRIOR: f64 = 1000.0;
/// Older measurements fade once this many tokens are on record, since content changes.
const MEMORY: f64 = 30_000.0;
/// Tokenizers differ by less than this. A ratio outside it shows a change that we cannot see,
/// such as a provider dropping old reasoning.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 0.6..=2.5;
/// A first report also holds the provider's own preamble, so it is believed only this far.
const FIRST_RATIO_MAX: f64 = 1.4;
/// Ollama cuts an overlong prompt to about half its window; no tokenizer is that much denser.
const TRUNCATED_BELOW: f64 = 0.55;
/// Only one count in 200 is a multiple of 1,024 by chance, so for those a smaller gap is enough.
const CUT_TO_WINDOW_BELOW: f64 = 0.8;
/// Our estimate of less than this can be off by any factor.
const STALL_MIN_TOKENS: usize = 300;
const TRUNCATION_MIN_TOKENS: usize = 1000;

/// Turns estimates into one model's token counts, learning from the usage that it reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Meter {
    estimated: f64,
    reported: f64,
    /// What the provider counts beyond all that we see.
    unseen: usize,
    /// The estimate of the view that was measured last, and its reported size.
    anchor: Option<(usize, usize)>,
    /// Whether the provider's counts have been seen to grow with the view.
    has_grown: bool,
}

/// What a reported prompt size turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measurement {
    /// It now anchors the count.
    Accepted,
    /// It is far below what was sent: the provider cut the prompt silently. It was ignored.
    Truncated,
    /// It is zero, which servers report when they do not count. It was ignored.
    Missing,
}

impl Meter {
    /// One whose provider counted `reported` tokens for text that we estimated at `estimated`.
    pub(crate) fn that_saw(estimated: f64, reported: f64) -> Self {
        Self { estimated, reported, ..Self::default() }
    }

    /// Takes the prompt size that the provider reported for the view of `history`.
    pub fn measure(&mut self, history: &History, reported: usize) -> Measurement {
        self.measure_size(history.view_size(), reported)
    }

    /// [`Meter::measure`], for a view that is no longer at hand.
    pub(crate) fn measure_size(&mut self, size: ViewSize, reported: usize) -> Measurement {
        let ViewSize { estimate, firm, .. } = size;
        if reported == 0 {
            return Measurement::Missing;
        }
        let is_window_sized = reported.saturating_add(2) % 1024 <= 4;
        let least = if is_window_sized { CUT_TO_WINDOW_BELOW * self.ratio() } else { 0.0 };
        let is_far_below = firm >= TRUNCATION_MIN_TOKENS
            && (reported as f64) < firm as f64 * least.max(TRUNCATED_BELOW);
        if is_far_below || self.has_stalled(size, reported) {
            return Measurement::Truncated;
        }
        let (estimated, counted) = match self.anchor {
            Some((before, then)) => {
                (estimate as f64 - before as f64, reported as f64 - then as f64)
            }
            None => (estimate as f64, (reported as f64).min(estimate as f64 * FIRST_RATIO_MAX)),
        };
        if estimated > 0.0 && PLAUSIBLE.contains(&(counted / estimated)) {
            self.has_grown |= self.anchor.is_some();
            let kept = (MEMORY / self.estimated.max(1.0)).min(1.0);
            self.estimated = self.estimated * kept + estimated;
            self.reported = self.reported * kept + counted;
        }
        self.unseen = reported.saturating_sub((estimate as f64 * self.ratio()) as usize);
        self.anchor = Some((estimate, reported));
        Measurement::Accepted
    }

    /// Whether the provider's count has stopped growing with the view, with nothing in that to drop.
    pub(crate) fn has_stalled(&self, size: ViewSize, reported: usize) -> bool {
        self.anchor.filter(|_| self.has_grown && size.is_all_firm).is_some_and(|(before, then)| {
            let grown = size.estimate.saturating_sub(before);
            grown >= STALL_MIN_TOKENS && (then / 8 * 7..then + grown / 4).contains(&reported)
        })
    }

    /// Drops the anchor and keeps the calibration. Call it whenever the view stops extending the
    /// one that was measured.
    pub fn rewritten(&mut self) {
        self.anchor = None;
    }

    /// What carries over to another conversation with the same model: the calibration alone.
    pub(crate) fn for_other_conversation(self) -> Self {
        Self { unseen: 0, anchor: None, ..self }
    }

    /// The last reported size, if it still describes the start of the view.
    pub fn reported(&self) -> Option<usize> {
        self.anchor.map(|(_, reported)| reported)
    }

    /// The size of the view of `history`: the last report plus what is pending.
    pub fn count(&self, history: &History) -> usize {
        self.count_estimate(history.tokens())
    }

    pub(crate) fn count_estimate(&self, estimate: usize) -> usize {
        match self.anchor {
            Some((measured, reported)) if estimate >= measured => {
                reported.saturating_add(self.added(estimate - measured))
            }
            _ => self.scaled(estimate),
        }
    }

    /// The count of a view that was never measured.
    pub(crate) fn scaled(&self, estimate: usize) -> usize {
        self.unseen.saturating_add(self.added(estimate))
    }

    /// The largest estimate whose count is within `tokens`.
    pub(crate) fn estimate_for(&self, tokens: usize) -> usize {
        self.estimate_of_added(tokens.saturating_sub(self.unseen))
    }

    /// What text of this estimate adds to the count.
    pub(crate) fn added(&self, estimate: usize) -> usize {
        (estimate as f64 * self.ratio()).ceil() as usize
    }

    /// The largest estimate that adds no more than `tokens`.
    pub(crate) fn estimate_of_added(&self, tokens: usize) -> usize {
        (tokens as f64 / self.ratio()) as usize
    }

    fn ratio(&self) -> f64 {
        (self.reported + PRIOR) / (self.estimated + PRIOR)
    }
}
