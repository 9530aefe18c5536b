//! What to change when the provider refuses a request as too long, or refuses its signed reasoning.

use super::window::{LEAST_WINDOW, Overflow};
use super::{Action, Call, FoldEnd, Next, Session};
use crate::conversation::History;
use crate::fold::Reason;
use crate::wire::ModelError;

/// Each try after an overflow takes about half, so this reaches any window from any request.
const MAX_OVERFLOWS: usize = 8;
/// Text takes 3 to 6 bytes a token, and encrypted reasoning a few more. Beyond this it is media.
const MEDIA_BYTES_PER_TOKEN: usize = 16;

/// What the refusals of one step have shown.
#[derive(Clone, Debug, Default)]
pub(super) struct Recovery {
    overflows: usize,
    had_signature_refused: bool,
    /// Whether the step's window is the very one that the provider named.
    is_window_named: bool,
    /// The window to learn if the next try is accepted.
    pub(super) window_for_others: Option<usize>,
    /// Whether an overflow named no window, and so may have been some other error.
    pub(super) is_guess: bool,
}

impl Session {
    /// Takes the provider's answer to an [`Action::Send`] that failed.
    pub fn refused(&mut self, error: &ModelError, history: &History) {
        let recovery = &mut self.step.recovery;
        let cure = match (error, self.step.last_call.filter(|_| self.settings.auto)) {
            (ModelError::Overflow { window, .. }, Some(call))
                if recovery.overflows < MAX_OVERFLOWS =>
            {
                recovery.overflows += 1;
                self.after_overflow(call, *window, history)
            }
            (ModelError::Signature(_), Some(_)) if !recovery.had_signature_refused => {
                recovery.had_signature_refused = true;
                Some(Next::Fold(Reason::Signature))
            }
            _ => None,
        };
        self.step.next = cure.unwrap_or(Next::End(Action::FailWithRefusal));
    }

    /// Takes an overflow that came after the reply had begun. Only later steps can gain from it.
    pub fn overflowed_late(&mut self, named: Option<usize>) {
        let Some(call) = self.step.last_call else { return };
        let overflow = self.overflow(call, named);
        let window = overflow.window_for_others(overflow.next_window().max(LEAST_WINDOW));
        self.model.facts().window.learn(window, self.step.now);
    }

    fn after_overflow(
        &mut self,
        call: Call,
        named: Option<usize>,
        history: &History,
    ) -> Option<Next> {
        let overflow = self.overflow(call, named);
        let is_first = self.step.recovery.overflows == 1;
        let mut window = if overflow.blames_cap() {
            call.tokens.midpoint(overflow.cap).min(overflow.assumed.unwrap_or(usize::MAX))
        } else if is_first {
            overflow.next_window()
        } else {
            // A lower cap alone has had its try, so now it is the prompt that must shrink.
            Overflow { cap: overflow.cap.min(self.budget().reserve()), ..overflow }.next_window()
        };
        let largest = self.model.facts().window.largest_accepted();
        if named.is_none() && is_first && largest < call.tokens {
            window = window.max(largest);
        }
        if named.is_none() && window < LEAST_WINDOW {
            return None;
        }
        // Media can outweigh our count many times over, which says nothing of other requests.
        let bytes: usize = history.view().iter().map(|message| message.json().len()).sum();
        let blames_media = bytes / MEDIA_BYTES_PER_TOKEN > call.tokens
            || window < largest && history.breakdown().media > 0;
        let recovery = &mut self.step.recovery;
        recovery.window_for_others =
            (named.is_some() || !blames_media).then(|| overflow.window_for_others(window));
        (self.step.window, recovery.is_window_named) = (Some(window), named == Some(window));
        recovery.is_guess |= named.is_none();

        let may_be_the_cap = (is_first || overflow.blames_cap()) && self.has_lower_cap();
        let needs_fold = !may_be_the_cap || self.budget().should_compact(call.tokens);
        Some(if needs_fold { Next::Fold(Reason::Overflow) } else { Next::Send })
    }

    pub(super) fn after_no_fold_for_overflow(&self, end: FoldEnd) -> Next {
        match end {
            _ if self.has_lower_cap() => Next::Send,
            // Otherwise the fold's error would give the numbers of a window that was only guessed.
            FoldEnd::Failed if self.step.recovery.is_window_named => {
                Next::End(Action::FailWithFold)
            }
            _ => Next::End(Action::FailWithRefusal),
        }
    }

    /// Whether the last view would now be sent with a lower output cap than it was.
    fn has_lower_cap(&self) -> bool {
        self.step.last_call.is_some_and(|last| self.call(last.size).cap < last.cap)
    }

    fn overflow(&self, call: Call, named: Option<usize>) -> Overflow {
        Overflow {
            assumed: self.step.window,
            named,
            prompt: call.tokens,
            cap: call.cap.unwrap_or(0),
        }
    }
}
