//! The one state machine that decides when to fold, when to summarise, and how to recover.
//!
//! A step is one call to the model, with the folds and retries that it needs. The driver begins a
//! step, and then does what [`Session::poll`] says until the step is over:
//!
//! ```text
//!                        refused as too long, or for its signed reasoning
//!                          ┌─────────────────────────────┐
//!                          ▼                             │
//! begin ── at trigger ──► Fold ─────────────────────►  Send ── accepted ──► Done, perhaps with a summary to start
//!   └───── under the trigger ────────────────────────────▲
//! ```
//!
//! A session does not hold the history. A front end that gets a whole conversation at each step
//! makes a session for each, and passes on only what is [`Carried`].

mod actions;
mod recovery;
mod summary_backoff;
mod window;

use std::time::SystemTime;

pub use actions::{
    Action, Call, Carried, FoldEnd, FoldOrder, ModelFacts, Settings, SharedModel, Summaries,
};
pub use summary_backoff::SummaryBackoff;
pub use window::{LEARNT_WINDOW_LIFETIME, LEAST_WINDOW, LearntWindow, WindowSearch};

use self::recovery::Recovery;
use crate::conversation::{History, ViewSize};
use crate::count::{Budget, LoopControl, Measurement};
use crate::fold::{Reason, SummaryOrder, summary_to_start};
use crate::wire::{OutputCap, total_tokens};

/// From this share of the trigger on, a count decides at which step the fold comes.
const NEAR_TRIGGER: f64 = 0.8;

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
    cap: OutputCap,
    last_call: Option<Call>,
    recovery: Recovery,
}

#[derive(Clone, Copy, Debug)]
enum Next {
    CheckTrigger,
    Fold(Reason),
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

    /// What to do next. `size` is that of the view of `history`.
    pub fn poll(&mut self, history: &History, size: ViewSize) -> Action {
        let budget = self.budget();
        match self.step.next {
            Next::CheckTrigger => {
                let is_due = self.settings.auto && budget.is_due_at(history, size.estimate);
                let reached = budget.first_threshold().filter(|_| is_due);
                self.step.next = reached.map_or(Next::Send, |at| Next::Fold(Reason::Reached(at)));
                self.poll(history, size)
            }
            Next::Fold(reason) => Action::Fold(self.fold_order(reason, history)),
            Next::Send => Action::Send(*self.step.last_call.insert(self.call(size))),
            Next::CheckSummary => {
                self.step.next = Next::End(Action::Done(None));
                let when = self.settings.summaries;
                if self.carried.summary.is_some() || when == Summaries::Never {
                    return Action::Done(None);
                }
                self.carried.summary = summary_to_start(history, &budget, self.call(size).tokens);
                Action::Done(self.carried.summary.filter(|_| when == Summaries::InBackground))
            }
            Next::End(action) => action,
        }
    }

    /// The order for a fold that is made now.
    pub fn fold_order(&self, reason: Reason, history: &History) -> FoldOrder {
        let budget = self.budget();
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
        let fits = Some(self.call(size).tokens + budget.reserve()) <= budget.window();
        self.step.next = match (self.step.next, end) {
            (_, FoldEnd::Made) => Next::Send,
            (Next::Fold(Reason::Overflow), _) => self.after_no_fold_for_overflow(end),
            (Next::Fold(Reason::Signature), FoldEnd::Unchanged) => {
                Next::End(Action::FailWithRefusal)
            }
            (Next::Fold(Reason::Reached(_)), FoldEnd::Failed) if fits => Next::Send,
            (_, FoldEnd::Unchanged) => Next::Send,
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
        if let Some(window) = self.step.recovery.window_for_others {
            self.model.facts().window.learn(window, self.step.now);
        }
        self.carried.sent = self.step.last_call.map(|call| call.size);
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
            Measurement::Truncated => facts.window.truncated(tokens, self.step.now),
            Measurement::Missing => {}
        }
        measurement
    }

    /// The window that other steps start from: the stated one, or a lower one that was learnt.
    pub fn known_window(&self) -> Option<usize> {
        let learnt = self.model.facts().window.learnt(self.step.now);
        self.step.stated_window.into_iter().chain(learnt).min()
    }

    /// The room that the view has at this moment.
    pub fn budget(&self) -> Budget {
        let cap = self.step.cap.asked.or(self.settings.uncapped_reply);
        let for_window = |window| {
            // A reserve that was set for a larger model must not stop this one's requests.
            let budget = Budget::new(window, &self.settings.control, cap);
            budget.or_else(|_| Budget::new(window, &LoopControl::default(), cap)).ok()
        };
        self.step.window.and_then(for_window).unwrap_or_default().calibrated(&self.carried.meter)
    }

    /// Whether the last request was near the trigger, by the provider's count or by the estimate
    /// that a process with no count would go by.
    pub fn is_near_trigger(&self) -> bool {
        self.step.last_call.zip(self.budget().trigger()).is_some_and(|(call, trigger)| {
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
        Call { tokens, cap: budget.lowered_cap(cap, tokens).or(cap.asked), size }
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
            cap,
            last_call: None,
            recovery,
        }
    }
}
