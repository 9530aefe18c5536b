//! When a step gets excerpts, and how much room they have.

use super::{ExcerptOrder, Next, Session};
use crate::conversation::History;
use crate::recall::users_words;
use crate::text::share;
use crate::wire::Role;

/// One message's excerpts take this share of the trigger at most, and no more than `MAX_TOKENS`.
const SHARE: f64 = 0.05;
const MAX_TOKENS: usize = 2000;
/// In a small window they still get enough for a few passages, if that is within this share.
const SMALL_TOKENS: usize = 800;
const SMALL_SHARE: f64 = 0.08;
/// All excerpts between two folds take this share of the trigger at most. Each message gets no more
/// than a third of what is left, so that the last ones still get some.
const TOTAL_SHARE: f64 = 0.25;
/// Less would hold little but the frame.
const LEAST_TOKENS: usize = 100;
/// Excerpts do not count towards the trigger while they take no more than this share of it and the
/// window has twice that room above it.
const UNCOUNTED_SHARE: f64 = 0.08;
/// Our count of the newest messages may be low, so excerpts fill no more of what the reserve leaves.
const SAFE_SHARE: f64 = 0.98;

impl Session {
    /// The search that the view of `history` waits for, if its newest messages have the user's words.
    pub fn excerpt_order(&self, history: &History) -> Option<ExcerptOrder> {
        let cut = history.fold().filter(|_| self.settings.excerpts)?.cut;
        // Unless we send the view ourselves, a reply at its end is more likely finished than a prefill.
        let is_answered =
            history.since(cut).last()?.role() == Role::Assistant && !self.settings.hears_refusals;
        let mut newest = (history.newest().max(cut)..history.len()).filter(|_| !is_answered);
        let position = newest.rfind(|at| users_words(history, *at).is_some())?;
        let tokens = history.excerpts_at(position).is_none().then(|| self.excerpt_room(history))?;
        Some(ExcerptOrder { position, tokens })
    }

    /// Takes the end of an [`Action::Excerpt`](super::Action::Excerpt).
    pub fn excerpted(&mut self) {
        self.step.next = Next::Send;
    }

    /// The order that takes back this step's excerpts, if a request that was refused as too long may fit
    /// without them.
    pub(super) fn retraction(
        &mut self,
        history: &History,
        window: Option<usize>,
    ) -> Option<ExcerptOrder> {
        let position = self.step.excerpted.take()?;
        let added = history.excerpts_at(position)?.tokens();
        let without = self.step.last_call?.tokens.saturating_sub(added);
        (added > 0 && window.is_none_or(|window| without < window))
            .then_some(ExcerptOrder { position, tokens: 0 })
    }

    /// What the excerpts in the view take, as far as that is not held against the trigger.
    pub(super) fn uncounted_tokens(&self, history: &History) -> usize {
        self.budget().meter.added(history.excerpt_tokens()).min(self.headroom())
    }

    fn headroom(&self) -> usize {
        let budget = self.budget();
        let trigger = budget.trigger().unwrap_or(0);
        let above = budget.window().map(|window| (window - budget.reserve() - trigger) / 2);
        share(trigger, UNCOUNTED_SHARE).min(above.unwrap_or(usize::MAX))
    }

    /// In estimated tokens. The view must stay under the trigger, and keep its output cap.
    fn excerpt_room(&self, history: &History) -> usize {
        let budget = self.budget();
        let (Some(trigger), used) = (budget.trigger(), budget.count(history)) else {
            return 0;
        };
        let shown = budget.meter.added(history.excerpt_tokens());
        let is_due = budget.should_compact(used.saturating_sub(self.uncounted_tokens(history)));
        let beside_cap = || budget.window()?.checked_sub(self.step.cap.asked?)?.checked_sub(used);
        let most = [
            share(trigger, SHARE)
                .max(SMALL_TOKENS.min(share(trigger, SMALL_SHARE)))
                .min(MAX_TOKENS),
            share(trigger, TOTAL_SHARE).saturating_sub(shown) / 3,
            if is_due { 0 } else { (trigger + self.headroom()).saturating_sub(used + 2) },
            budget.window().map_or(usize::MAX, |window| {
                share(window - budget.reserve(), SAFE_SHARE).saturating_sub(used)
            }),
            beside_cap().unwrap_or(usize::MAX),
        ];
        let tokens = budget.meter.estimate_of_added(most.into_iter().min().unwrap_or(0));
        if tokens >= LEAST_TOKENS { tokens } else { 0 }
    }
}
