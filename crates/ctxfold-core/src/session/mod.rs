//! The one state machine that decides when to fold, when to summarise, and how to recover.
//!
//! A step is one call to the model, with the folds and retries that it needs. The driver begins a
//! step, and then does what [`Session::poll`] says until the step is over:
//!
//! ```text
//!                        refused as too long, or for its signed reasoning
//!                          ┌─────────────────────────┐
//!                          ▼                         │
//! begin ── at trigger ──► Fold ──► Excerpt ───────► Send ── accepted ──► Done, perhaps with a summary to start
//!   └───── under the trigger ─────────▲
//! ```
//!
//! A session does not hold the history. A front end that gets a whole conversation at each step
//! makes a session for each, and passes on only what is [`Carried`].

mod actions;
mod cache_timing;
mod excerpts;
mod recovery;
mod summary_backoff;
mod window;

use std::time::SystemTime;

pub use actions::{
    Action, Call, Carried, ExcerptOrder, FoldEnd, FoldOrder, ModelFacts, Settings, SharedModel,
    Summaries, TooSmall,
};
pub use cache_timing::USUAL_SUMMARY_TOKENS;
pub use summary_backoff::SummaryBackoff;
pub use window::{Evidence, LEARNT_WINDOW_LIFETIME, LEAST_WINDOW, LearntWindow, WindowSearch};

use self::recovery::Recovery;
use self::window::DOUBT_MARGIN;
use crate::conversation::{History, ViewSize};
use crate::count::budget::NO_LIMIT;
use crate::count::{Budget, LoopControl, Measurement};
use crate::fold::{Reason, SummaryOrder, summary_to_start};
use crate::text::share;
use crate::wire::{OutputCap, total_tokens};

/// From this share of the trigger on, a count decides at which step the fold comes.
const NEAR_TRIGGER: f64 = 0.8;
/// From this share on, a count is worth asking for: no tokenizer is three times less dense than ours.
const WORTH_COUNTING: f64 = 0.33;

/// The decisions of one conversation.
#[derive(Clone, Debug)]
pub struct Session {
    settings: Settings,
    model: SharedModel,
    carried: Carried,
    step: Step,
}

/// What lasts for one step.
#[derive(Clone, Debug)]
struct Step {
    next: Next,
    now: SystemTime,
    /// The window that the user or the provider's listing states.
    stated_window: Option<usize>,
    /// The window that the view is made to fit. Each overflow lowers it.
    window: Option<usize>,
    /// The size before which the agent would compact by itself.
    fold_before: Option<usize>,
    /// What takes the place of the user's `fold_at`, if a fold would not pay yet.
    size_that_pays: Option<usize>,
    /// Whether a later step needs to know when this one was sent.
    is_time_needed: bool,
    cap: OutputCap,
    /// Whether the view and the cap must be those of the step before.
    repeats: bool,
    /// The position of the message that this step has added excerpts to.
    excerpted: Option<usize>,
    last_call: Option<Call>,
    recovery: Recovery,
}

#[derive(Clone, Copy, Debug)]
enum Next {
    CheckTrigger,
    Fold(Reason),
    CheckExcerpts,
    Excerpt(ExcerptOrder),
    Send,
    CheckSummary,
    End(Action),
}

impl Session {
    /// A session for a conversation that is new to this model.
    pub fn new(settings: Settings, model: SharedModel) -> Self {
        let meter = model.facts().meter.for_other_conversation();
        let step = Step::new(SystemTime::UNIX_EPOCH, None, OutputCap::default());
        Self { settings, model, carried: Carried { meter, ..Carried::default() }, step }
    }

    /// A session whose step has begun, for a caller that has worked out a budget of its own.
    pub fn within(budget: &Budget, mut settings: Settings) -> Self {
        settings.control.reserved_context_size = Some(budget.reserve());
        let mut session = Self::new(settings, SharedModel::default());
        session.carried.meter = budget.meter;
        session.begin_step(SystemTime::UNIX_EPOCH, budget.window(), OutputCap::default());
        session
    }

    /// What the next step needs of this one.
    pub fn carried(&mut self) -> &mut Carried {
        &mut self.carried
    }

    /// Starts a step. A window that was learnt counts only if it is below the `stated` one.
    pub fn begin_step(&mut self, now: SystemTime, stated: Option<usize>, cap: OutputCap) {
        self.step = Step::new(now, stated, cap);
        self.step.window = self.known_window();
    }

    /// Has this step fold, whatever the size of the view.
    pub fn request_fold(&mut self) {
        self.step.next = Next::Fold(Reason::Requested);
    }

    /// Has this step fold from `tokens` on, if its window would allow more.
    pub fn fold_before(&mut self, tokens: usize) {
        self.step.fold_before = Some(tokens);
    }

    /// Has this step send the view as it is, with the last step's cap, whatever the provider says.
    /// That is for a request which must repeat the one before it, or which only counts tokens.
    pub fn repeat_view(&mut self) {
        (self.step.next, self.step.repeats) = (Next::Send, true);
    }

    /// What to do next. `size` is that of the view of `history`.
    pub fn poll(&mut self, history: &History, size: ViewSize) -> Action {
        match self.step.next {
            Next::CheckTrigger => {
                self.step.next =
                    self.reason_to_fold(history, size).map_or(Next::CheckExcerpts, Next::Fold);
                self.poll(history, size)
            }
            Next::Fold(reason) => Action::Fold(self.fold_order(reason, history)),
            Next::CheckExcerpts => {
                let order = self.excerpt_order(history);
                self.step.excerpted = order.map(|order| order.position);
                self.step.next = order.map_or(Next::Send, Next::Excerpt);
                self.poll(history, size)
            }
            Next::Excerpt(order) => Action::Excerpt(order),
            Next::Send => Action::Send(*self.step.last_call.insert(self.call(size))),
            Next::CheckSummary => {
                self.step.next = Next::End(Action::Done(None));
                let when = self.settings.summaries;
                if self.carried.summary.is_some() || self.step.repeats || when == Summaries::Never {
                    return Action::Done(None);
                }
                self.carried.summary =
                    summary_to_start(history, &self.budget(), self.call(size).tokens);
                Action::Done(self.carried.summary.filter(|_| when == Summaries::InBackground))
            }
            Next::End(action) => action,
        }
    }

    fn reason_to_fold(&mut self, history: &History, size: ViewSize) -> Option<Reason> {
        self.step.is_time_needed = self.is_time_needed(history, size);
        let is_free = self.step.is_time_needed && self.has_cache_expired(history);
        self.step.size_that_pays = self.size_that_pays(history).filter(|_| !is_free);
        let (budget, counted) =
            (self.budget(), self.call(size).tokens.saturating_sub(self.uncounted_tokens(history)));
        let is_due = budget.should_compact(counted) && budget.is_due_at(history, size.estimate);
        let reached = budget.first_threshold().filter(|_| is_due).map(Reason::Reached);
        reached.or(is_free.then_some(Reason::CacheExpired)).filter(|_| self.settings.auto)
    }

    /// The order for a fold that is made now.
    pub fn fold_order(&self, reason: Reason, history: &History) -> FoldOrder {
        let mut budget = self.budget();
        budget.is_request = reason != Reason::Requested;
        budget.tries_up_to *= usize::from(budget.is_request);
        let is_recent = |summary: &SummaryOrder| {
            let since = total_tokens(history.since(summary.through));
            summary.through <= history.len() && Some(2 * since) <= budget.trigger()
        };
        // With no order, the fold's summary covers all that it folds. That is better after a leap in
        // the history, and it is what whoever asks for a fold expects.
        let summary =
            self.carried.summary.filter(is_recent).filter(|_| reason != Reason::Requested);
        FoldOrder { reason, budget, summary, is_guess: self.step.recovery.is_guess }
    }

    /// Takes the end of an [`Action::Fold`], and the size that the view has now.
    pub fn folded(&mut self, end: FoldEnd, size: ViewSize) {
        if end == FoldEnd::Made {
            self.view_rewritten();
        }
        let budget = self.budget();
        let fits = budget
            .window()
            .is_none_or(|window| self.call(size).tokens + budget.reserve() <= window);
        self.step.next = match (self.step.next, end) {
            (_, FoldEnd::Made) => Next::CheckExcerpts,
            (Next::Fold(Reason::Overflow), _) => self.after_no_fold_for_overflow(end),
            (Next::Fold(Reason::Signature), FoldEnd::Unchanged) => {
                Next::End(Action::FailWithRefusal)
            }
            (Next::Fold(Reason::Reached(_) | Reason::CacheExpired), FoldEnd::Failed) if fits => {
                Next::Send
            }
            (_, FoldEnd::Unchanged) => Next::CheckExcerpts,
            (_, FoldEnd::Failed) => Next::End(Action::FailWithFold),
        };
    }

    /// Notes that the view no longer extends the one that was sent last.
    pub fn view_rewritten(&mut self) {
        self.carried.meter.rewritten();
        (self.carried.summary, self.carried.sent) = (None, None);
    }

    /// Notes that the provider took the request, which confirms a window that was only suspected.
    pub fn accepted(&mut self) {
        let (call, mut facts) = (self.step.last_call, self.model.facts());
        if let Some((window, evidence)) = self.step.recovery.window_for_others {
            facts.window.learn(window, evidence, self.step.now);
        }
        (self.carried.sent, self.carried.cap) =
            (call.map(|call| call.size), call.and_then(|call| call.cap));
        self.carried.sent_at = Some(self.step.now);
        facts.counts_cap |= self.carried.cap.is_some_and(|cap| Some(cap) <= self.step.cap.thinking)
            && self.step.recovery.may_count_cap;
        self.step.next = Next::CheckSummary;
    }

    /// Takes the prompt size that the provider reported for the view that it accepted last.
    pub fn counted(&mut self, tokens: usize) -> Measurement {
        let Some(size) = self.carried.sent else { return Measurement::Missing };
        let measurement = self.carried.meter.measure_size(size, tokens);
        let mut facts = self.model.facts();
        match measurement {
            Measurement::Accepted => {
                facts.window.accepted(tokens, self.step.now);
                facts.meter = self.carried.meter;
            }
            Measurement::Truncated => {
                _ = facts.window.truncated(
                    tokens,
                    self.carried.meter.has_stalled(size, tokens),
                    self.step.now,
                )
            }
            Measurement::Missing => {}
        }
        measurement
    }

    /// The window that other steps start from: the stated one, or a lower one that was learnt.
    pub fn known_window(&self) -> Option<usize> {
        let counts = |learnt: &LearntWindow| {
            learnt.evidence != Evidence::Unexplained || !self.settings.is_window_chosen
        };
        let learnt = self.model.facts().window.learnt(self.step.now).filter(counts);
        self.step.stated_window.into_iter().chain(learnt.map(|learnt| learnt.tokens)).min()
    }

    /// What to tell the user, if the fixed part of `history` leaves too little of the window. A window
    /// that this step only guessed does not count.
    pub fn too_small(&self, history: &History) -> Option<TooSmall> {
        let window = self.step.recovery.named_window.or(self.known_window())?;
        let fixed = self.count_unseen(history.fixed_tokens() + history.pinned_tokens());
        let budget = Budget::new(window, &LoopControl::default(), self.step.cap.asked).ok()?;
        let enough = crate::error::roomy_window(fixed);
        budget.room(fixed, fixed).squeezed.then_some(TooSmall { fixed, window, enough })
    }

    /// The room that the view has at this moment.
    pub fn budget(&self) -> Budget {
        let cap = self.step.cap.asked.or(self.settings.uncapped_reply);
        let for_window = |window| {
            // A reserve that was set for a larger model must not stop this one's requests.
            let budget = Budget::new(window, &self.settings.control, cap);
            budget.or_else(|_| Budget::new(window, &LoopControl::default(), cap)).ok()
        };
        let mut budget = self.step.window.and_then(for_window).unwrap_or_default();
        let (facts, recovery) = (self.model.facts(), &self.step.recovery);
        let learnt = facts.window.learnt(self.step.now);
        let chosen = self.step.size_that_pays.or(self.settings.control.fold_at);
        budget.fold_at = chosen.into_iter().chain(self.step.fold_before).min();
        if self.settings.hears_refusals && recovery.overflows == 0 {
            let stated = self.step.stated_window.map(|window| share(window, DOUBT_MARGIN));
            let sure =
                stated.into_iter().chain(learnt.and_then(LearntWindow::surely_too_long)).min();
            budget.tries_up_to = sure.unwrap_or(NO_LIMIT);
        }
        budget.counts_cap = facts.counts_cap || recovery.may_count_cap;
        budget.calibrated(&self.carried.meter)
    }

    /// Whether the provider's count of this request could change when a fold is made, or show that
    /// it truncates.
    pub fn needs_count(&self, call: &Call) -> bool {
        let of_trigger =
            self.budget().trigger().map_or(usize::MAX, |size| share(size, WORTH_COUNTING));
        call.tokens >= of_trigger.min(2 * LEAST_WINDOW)
    }

    /// Whether another process needs what this step carries: its time, or its count if it was near the
    /// trigger by that or by the estimate that a process with no count would go by.
    pub fn is_worth_storing(&self) -> bool {
        self.step.is_time_needed
            || self.step.last_call.zip(self.budget().trigger()).is_some_and(|(call, trigger)| {
                call.tokens.max(call.size.estimate) as f64 >= trigger as f64 * NEAR_TRIGGER
            })
    }

    /// The provider's count for a view of this estimate that it has not seen.
    pub fn count_unseen(&self, estimate: usize) -> usize {
        self.carried.meter.scaled(estimate)
    }

    fn call(&self, size: ViewSize) -> Call {
        let (budget, cap) = (self.budget(), self.step.cap);
        let tokens = budget.count_estimate(size.estimate);
        let lowered = match self.step.repeats {
            true => self.carried.cap.min(cap.asked),
            false => budget.lowered_cap(cap, tokens),
        };
        Call { tokens, cap: lowered.or(cap.asked), size }
    }
}

impl Step {
    fn new(now: SystemTime, stated_window: Option<usize>, cap: OutputCap) -> Self {
        let recovery = Recovery::default();
        Self {
            next: Next::CheckTrigger,
            now,
            stated_window,
            window: None,
            fold_before: None,
            size_that_pays: None,
            is_time_needed: false,
            repeats: false,
            cap,
            excerpted: None,
            last_call: None,
            recovery,
        }
    }
}
