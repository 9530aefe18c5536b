//! How much room a view has.

use crate::conversation::History;
use crate::count::{LoopControl, Meter, should_auto_compact};
use crate::error::Error;
use crate::text::share;
use crate::wire::OutputCap;

/// A fold ends at or below this share of the room, so that the next is many steps away.
pub(crate) const FOLD_CEILING: f64 = 0.75;
/// With no window, a fold ends at this share of the input: half, less the estimator's error.
const BLIND_SHARE: f64 = 0.44;
/// A lowered cap leaves this much for the count of the prompt to be wrong.
const PROMPT_MARGIN: f64 = 1.1;
/// Stands for the room in a window that is not known.
pub(crate) const NO_LIMIT: usize = usize::MAX / 8;

/// A window with its thresholds. The default has no window: compaction then halves its input.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    limits: Option<Limits>,
    pub(crate) meter: Meter,
    /// Whether the provider refuses the view as it is, whatever its size.
    pub(crate) is_refused: bool,
    /// A size at which to fold whatever the window. It is no limit, so nothing is clipped for it.
    pub(crate) fold_at: Option<usize>,
    /// Whether the view is about to be sent, so that a reply at its end is a prefill.
    pub(crate) is_request: bool,
    /// The size up to which a view that may be too large is tried, since a refusal would be heard and
    /// cured. It is 0 if none would.
    pub(crate) tries_up_to: usize,
    /// Whether the provider is known to count the output cap against the window.
    pub(crate) counts_cap: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Limits {
    window: usize,
    reserve: usize,
    ratio: f64,
}

/// A rule that makes a fold due. The first two are those of [`should_auto_compact`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Threshold {
    /// The context reaches a share of the window.
    Ratio,
    /// The context leaves no more than the reserve.
    Reserve,
    /// The context reaches a size that was chosen apart from the window.
    Size,
}

/// A budget as it applies to one view, in estimated tokens beside the fixed part.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    /// What the view takes now.
    pub(crate) used: usize,
    /// What may be taken before the trigger.
    pub(crate) trigger: usize,
    /// What may be taken before the request stops fitting.
    pub(crate) limit: usize,
    /// What the firmly counted parts may take before the provider is sure to refuse the request.
    /// It is 0 if no such request can be tried.
    pub(crate) doubtful_limit: usize,
    /// Whether the view fits as it is.
    pub(crate) fits: bool,
    /// Whether the fixed part alone comes close to the trigger.
    pub(crate) squeezed: bool,
}

impl Budget {
    /// The budget for a window, given the request's output cap if it has one.
    pub fn new(
        window: usize,
        control: &LoopControl,
        output_cap: Option<usize>,
    ) -> Result<Self, Error> {
        control.validate(Some(window))?;
        let by_cap = output_cap.unwrap_or(0).min(window / 4);
        let reserve = control.reserved_context_size.unwrap_or(by_cap);
        let limits = Limits { window, reserve, ratio: control.compaction_trigger_ratio };
        Ok(Self { limits: Some(limits), ..Self::without_window(control) })
    }

    /// The budget for a window that is not known.
    #[doc(hidden)]
    pub fn without_window(control: &LoopControl) -> Self {
        Self { fold_at: control.fold_at, ..Self::default() }
    }

    /// This budget, counting as the provider has been seen to count.
    #[must_use]
    pub fn calibrated(self, meter: &Meter) -> Self {
        Self { meter: *meter, ..self }
    }

    /// This budget, for a view that must be rewritten even if it is small.
    #[doc(hidden)]
    #[must_use]
    pub fn refused(self) -> Self {
        Self { is_refused: true, ..self }
    }

    /// A lower output cap, if the one that is asked for is above the reserve and would overflow the
    /// window beside a prompt of `tokens`.
    pub(crate) fn lowered_cap(&self, cap: OutputCap, tokens: usize) -> Option<usize> {
        let (window, asked) = (self.window()?, cap.asked?);
        let least = self.reserve().max(cap.least());
        let lowered =
            match (window.saturating_sub(share(tokens, PROMPT_MARGIN)).max(least), cap.thinking) {
                // A change to the thinking budget empties the prompt cache, so it has only one lower value.
                (lowered, Some(thinking)) if lowered <= thinking && self.counts_cap => least,
                (lowered, thinking) => lowered.max(thinking.map_or(0, |thinking| thinking + 1)),
            };
        // If not even that makes it fit by our count, the provider may as well judge what was asked.
        let helps = tokens.saturating_add(lowered) <= window || self.tries_up_to == 0;
        (tokens.saturating_add(asked) > window && lowered < asked && helps).then_some(lowered)
    }

    /// The model's window.
    pub fn window(&self) -> Option<usize> {
        self.limits.map(|limits| limits.window)
    }

    /// The tokens kept free for the reply.
    pub fn reserve(&self) -> usize {
        self.limits.map_or(0, |limits| limits.reserve)
    }

    /// The smallest count for which [`Budget::should_compact`] holds.
    pub fn trigger(&self) -> Option<usize> {
        self.window_trigger().into_iter().chain(self.fold_at).min()
    }

    fn window_trigger(&self) -> Option<usize> {
        let Limits { window, reserve, ratio } = self.limits?;
        Some(((window as f64 * ratio).ceil() as usize).min(window - reserve))
    }

    /// [`should_auto_compact`] for this window; false if there is none.
    pub fn should_compact(&self, token_count: usize) -> bool {
        self.limits.is_some_and(|l| should_auto_compact(token_count, l.window, l.ratio, l.reserve))
            || self.fold_at.is_some_and(|size| token_count >= size)
    }

    /// The threshold that a growing context reaches first.
    #[doc(hidden)]
    pub fn first_threshold(&self) -> Option<Threshold> {
        let trigger = self.trigger()?;
        Some(match self.limits {
            _ if Some(trigger) != self.window_trigger() => Threshold::Size,
            Some(Limits { window, reserve, .. }) if reserve > 0 && trigger == window - reserve => {
                Threshold::Reserve
            }
            _ => Threshold::Ratio,
        })
    }

    /// Whether to compact `history` now: it is at the trigger, and not merely because its system
    /// prompt and tools are.
    #[doc(hidden)]
    pub fn is_due(&self, history: &History) -> bool {
        self.is_due_at(history, history.tokens())
    }

    /// [`Budget::is_due`], for a view whose estimate is known.
    pub(crate) fn is_due_at(&self, history: &History, estimate: usize) -> bool {
        self.should_compact(self.count_estimate(estimate)) && {
            let room = self.room(history.fixed_tokens() + history.pinned_tokens(), estimate);
            !room.squeezed || room.used >= room.trigger || !room.fits
        }
    }

    /// The size of the view of `history`, as the provider counts.
    pub fn count(&self, history: &History) -> usize {
        self.meter.count(history)
    }

    pub(crate) fn count_estimate(&self, estimate: usize) -> usize {
        self.meter.count_estimate(estimate)
    }

    #[doc(hidden)]
    pub fn estimate_for(&self, tokens: usize) -> usize {
        self.meter.estimate_for(tokens)
    }

    /// The provider's count for a view of this estimate that it has not seen yet.
    #[doc(hidden)]
    pub fn scaled(&self, estimate: usize) -> usize {
        self.meter.scaled(estimate)
    }

    /// The room beside `fixed` for a view estimated at `total`.
    pub(crate) fn room(&self, fixed: usize, total: usize) -> Room {
        let used = total.saturating_sub(fixed);
        let Some(trigger) = self.trigger() else {
            let halved = share(total, BLIND_SHARE).saturating_sub(fixed);
            // When the fixed part is itself about half, only the rest can be halved.
            let goal = if halved >= used / 16 { halved } else { share(used, BLIND_SHARE) };
            let trigger =
                if self.is_refused { 3 * used + 1000 } else { share(goal, 1.0 / FOLD_CEILING) };
            return Room {
                used,
                trigger,
                limit: usize::MAX,
                doubtful_limit: 0,
                fits: !self.is_refused,
                squeezed: false,
            };
        };
        let beside_fixed = |tokens| self.meter.estimate_for(tokens).saturating_sub(fixed);
        let most = self.window().map_or(NO_LIMIT, |window| window - self.reserve());
        let limit = beside_fixed(most);
        let doubtful_limit = beside_fixed(self.tries_up_to);
        // A fixed part near the trigger would otherwise force a fold on every step.
        let squeezed = beside_fixed(trigger) < self.meter.estimate_for(trigger) / 4;
        let least = if squeezed { limit.min(self.meter.estimate_for(trigger)) / 2 } else { 0 };
        let trigger = beside_fixed(trigger).max(least);
        let fits = !self.is_refused && self.meter.scaled(total) <= most;
        Room { used, trigger, limit, doubtful_limit, fits, squeezed }
    }

    pub(crate) fn no_room(&self, fixed: usize) -> Error {
        let (window, reserve) = (self.window().unwrap_or(0), self.reserve());
        Error::NoRoom { fixed: self.meter.scaled(fixed), window, reserve }
    }
}

impl Room {
    /// What a fold may take at most.
    pub(crate) fn ceiling(&self) -> usize {
        share(self.trigger, FOLD_CEILING)
    }

    /// The largest view that is worth a rewrite, which empties the prompt cache.
    pub(crate) fn worthwhile(&self) -> usize {
        share(self.used, 0.9)
    }

    /// Whether a view of `after` is worth it, or needed.
    pub(crate) fn gains(&self, after: usize) -> bool {
        after <= self.worthwhile() || !self.fits && after <= self.limit
    }
}
