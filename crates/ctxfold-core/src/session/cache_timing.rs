//! Timing the folds that are made for cost by the prompt cache.
//!
//! ```text
//! 0            a third of fold_at         fold_at                 twice fold_at
//! |   never    |  if the cache has expired  |  ...or if it pays     |  always
//! ```

use std::time::Duration;

use super::Session;
use crate::conversation::{History, ViewSize};
use crate::count::{Prices, Threshold};
use crate::fold::usual_fold_tokens;
use crate::text::share;

/// Once the cache has expired, a fold is made from this share of the room on. Below it there is little to
/// save, and a summary must still be paid for.
const EXPIRED_SHARE: f64 = 0.33;
/// A conversation is taken to go on for as many steps as it has had, and at least this many.
const LEAST_STEPS_LEFT: usize = 12;
/// A fold that does not pay is put off by this share at a time, up to this many times the chosen size.
const DELAY_SHARE: f64 = 0.05;
const MAX_DELAY: usize = 2;
/// What a model usually writes for a summary.
pub const USUAL_SUMMARY_TOKENS: usize = 700;

impl Session {
    /// Whether the provider has dropped the last request from its prompt cache by now.
    pub fn has_cache_expired(&self, history: &History) -> bool {
        let lifetime = self
            .settings
            .control
            .cache_seconds
            .map_or_else(|| history.cache_lifetime(), Duration::from_secs);
        self.carried
            .sent_at
            .and_then(|then| self.step.now.duration_since(then).ok())
            .is_some_and(|idle| idle > lifetime)
    }

    /// Whether the view is so large that the time of this step decides when it is folded.
    pub(super) fn is_time_needed(&self, history: &History, size: ViewSize) -> bool {
        let budget = self.budget();
        let room = budget.room(history.fixed_tokens() + history.pinned_tokens(), size.estimate);
        // A fold for any other threshold may clip.
        self.chosen_size().is_some()
            && budget.first_threshold() == Some(Threshold::Size)
            && room.used >= share(room.trigger, EXPIRED_SHARE)
    }

    /// The size from which a fold pays while the cache is warm, if that is to be waited for.
    pub(super) fn size_that_pays(&self, history: &History) -> Option<usize> {
        let chosen = self.chosen_size().filter(|_| self.carried.sent_at.is_some())?;
        let fixed = self.count_unseen(history.fixed_tokens() + history.pinned_tokens());
        let steps_left = (history.len() / 2).max(LEAST_STEPS_LEFT) as f64;
        let Prices { cache_read, cache_write, output } = self.settings.prices;
        let pays = |size: &usize| {
            let before = size.saturating_sub(fixed);
            let after = usual_fold_tokens(before);
            let summary = cache_read * *size as f64 + output * USUAL_SUMMARY_TOKENS as f64;
            let cost = (cache_write - cache_read) * after as f64 + summary;
            cache_read * before.saturating_sub(after) as f64 * steps_left >= cost
        };
        let mut sizes = (chosen..MAX_DELAY * chosen).step_by(share(chosen, DELAY_SHARE).max(1));
        Some(sizes.find(pays).unwrap_or(MAX_DELAY * chosen))
    }

    fn chosen_size(&self) -> Option<usize> {
        self.settings.control.fold_at.filter(|_| self.settings.control.cache_timing)
    }
}
