//! What a session is given, and what it asks its driver to do.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use super::{SummaryBackoff, WindowSearch};
use crate::conversation::ViewSize;
use crate::count::{Budget, LoopControl, Meter, Prices};
use crate::fold::{Reason, SummaryOrder};

/// The choices that stay the same from step to step.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The thresholds.
    pub control: LoopControl,
    /// If false, it folds only on request, and gives up at the first refusal.
    pub auto: bool,
    /// What the model's tokens cost, which decides when a fold pays.
    pub prices: Prices,
    /// When summaries are written.
    pub summaries: Summaries,
    /// Whether folded passages are shown beside the user's messages.
    pub excerpts: bool,
    /// The size to assume for the reply to a request that has no output cap.
    pub uncapped_reply: Option<usize>,
    /// Whether the front end sends the view itself. If so, a message that may be too large is tried whole.
    pub hears_refusals: bool,
    /// Whether the stated window is the user's, which errors that give no reason do not override.
    pub is_window_chosen: bool,
}

/// When summaries are written. The step at which the trigger comes near decides what a summary
/// covers, so waiting for one and not waiting give the same folds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Summaries {
    /// At that step, in the background. No step waits, and a fold takes one only if it is ready.
    InBackground,
    /// When the fold is made, which waits for it.
    AtTheFold,
    /// The session orders none.
    Never,
}

/// What one step of a conversation leaves for the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Carried {
    /// How the provider counts this conversation.
    pub meter: Meter,
    /// The summary that was decided on since the last fold.
    pub summary: Option<SummaryOrder>,
    /// The size of the view that was sent last.
    pub sent: Option<ViewSize>,
    /// The output cap that it was sent with.
    pub cap: Option<usize>,
    /// When the last request was sent.
    pub sent_at: Option<SystemTime>,
}

/// What is known of one model. Clones share it, so its conversations learn from one another.
#[derive(Clone, Debug, Default)]
pub struct SharedModel(Arc<Mutex<ModelFacts>>);

/// The contents of a [`SharedModel`].
#[derive(Debug, Default)]
pub struct ModelFacts {
    /// What has been learnt of its window.
    pub window: WindowSearch,
    /// How often its summaries are worth asking for.
    pub summary_backoff: SummaryBackoff,
    /// The calibration that new conversations start from.
    pub(super) meter: Meter,
    /// Whether a request was accepted once its thinking budget was lowered.
    pub(super) counts_cap: bool,
}

impl SharedModel {
    /// The facts, locked.
    pub fn facts(&self) -> MutexGuard<'_, ModelFacts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What the driver must do next.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Make a fold, save it and put it in force. Then call `folded`.
    Fold(FoldOrder),
    /// Search the folded messages, and show what is found. Then call `excerpted`.
    Excerpt(ExcerptOrder),
    /// Send the view. Then call `accepted` or `refused`.
    Send(Call),
    /// The step is over. If there is an order, start that summary in the background.
    Done(Option<SummaryOrder>),
    /// Give up, with the error of the last fold.
    FailWithFold,
    /// Give up, with the provider's last error.
    FailWithRefusal,
}

/// A fold to make.
#[derive(Clone, Copy, Debug)]
pub struct FoldOrder {
    /// Why.
    pub reason: Reason,
    /// The room that its view has.
    pub budget: Budget,
    /// The summary to write for it, if one was decided on at an earlier step.
    pub summary: Option<SummaryOrder>,
    /// Whether it answers an error that may not be about size at all. Such a fold is worth keeping
    /// only if the provider accepts it.
    pub is_guess: bool,
}

/// Excerpts to show, in place of any that their message has.
#[derive(Clone, Copy, Debug)]
pub struct ExcerptOrder {
    /// How many messages come before the one to search with.
    pub position: usize,
    /// What they may take. With 0 the message gets none.
    pub tokens: usize,
}

/// How a fold ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FoldEnd {
    /// A new fold is in force.
    Made,
    /// There was nothing to gain.
    Unchanged,
    /// It ended in an error.
    Failed,
}

/// A request to make.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The view's size, as the provider counts.
    pub tokens: usize,
    /// The output cap to send, which may be lower than the one that was asked for.
    pub cap: Option<usize>,
    pub(super) size: ViewSize,
}

impl Call {
    /// Our estimate of the view's size.
    pub fn estimate(&self) -> usize {
        self.size.estimate
    }
}

/// A window that leaves too little room beside the system prompt and the tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the system prompt and tools take about {fixed} tokens, which leaves too little for the \
     conversation in a window of {window}. Use a window of {enough} or more, or fewer tools"
)]
pub struct TooSmall {
    /// What they take.
    pub fixed: usize,
    /// The window.
    pub window: usize,
    /// A window that would do.
    pub enough: usize,
}
