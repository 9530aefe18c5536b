//! What to change when the provider refuses a request as too long, or refuses its signed reasoning.

use super::window::{Evidence, LEAST_WINDOW, Overflow};
use super::{Action, Call, FoldEnd, Next, Session};
use crate::conversation::History;
use crate::count::Measurement;
use crate::fold::Reason;
use crate::wire::{ModelError, OverflowSign};

/// Each try after an overflow takes about half, so this reaches any window from any request.
const MAX_OVERFLOWS: usize = 8;
/// Text takes 3 to 6 bytes a token, and encrypted reasoning a few more. Beyond this it is media.
const MEDIA_BYTES_PER_TOKEN: usize = 16;

/// What the refusals of one step have shown.
#[derive(Clone, Debug, Default)]
pub(super) struct Recovery {
    pub(super) overflows: usize,
    was_repeated: bool,
    /// Whether the last overflow may have been for the output cap.
    pub(super) may_count_cap: bool,
    had_signature_refused: bool,
    /// Whether the step's window is the very one that the provider named.
    is_window_named: bool,
    /// The last window that the provider named.
    pub(super) named_window: Option<usize>,
    /// The window to learn if the next try is accepted.
    pub(super) window_for_others: Option<(usize, Evidence)>,
    /// Whether an overflow named no window, and so may have been some other error.
    pub(super) is_guess: bool,
}

impl Session {
    /// Takes the provider's answer to an [`Action::Send`] that failed.
    pub fn refused(&mut self, error: &ModelError, history: &History) {
        if let ModelError::Overflow { window, .. } = error
            && let Some(order) = self.retraction(history, *window)
        {
            self.step.next = Next::Excerpt(order);
            return;
        }
        let recovery = &mut self.step.recovery;
        let cure =
            match (error, self.step.last_call.filter(|_| self.settings.auto && !self.step.repeats))
            {
                // Gateways fail in this way at random, so only a second refusal says anything of size.
                (ModelError::Overflow { sign: OverflowSign::Status, .. }, Some(_))
                    if !recovery.was_repeated =>
                {
                    recovery.was_repeated = true;
                    Some(Next::Send)
                }
                (ModelError::Overflow { window, sign, .. }, Some(call))
                    if recovery.overflows < MAX_OVERFLOWS =>
                {
                    recovery.overflows += 1;
                    self.after_overflow(call, *window, *sign, history)
                }
                (ModelError::Signature(_), Some(_)) if !recovery.had_signature_refused => {
                    recovery.had_signature_refused = true;
                    Some(Next::Fold(Reason::Signature))
                }
                _ => None,
            };
        self.step.next = cure.unwrap_or(Next::End(Action::FailWithRefusal));
    }

    /// Takes the prompt size of a reply that has not been handed on yet. If it shows that the provider
    /// cut the prompt, gives the error to treat the reply as.
    pub fn check_count(&mut self, tokens: usize) -> Option<ModelError> {
        let (call, mut meter) = (self.step.last_call?, self.carried.meter);
        let is_cut = meter.measure_size(call.size, tokens) == Measurement::Truncated
            && self.model.facts().window.truncated(
                tokens,
                meter.has_stalled(call.size, tokens),
                self.step.now,
            );
        let message = format!("it read only {tokens} of about {} tokens", call.tokens);
        is_cut.then_some(ModelError::Overflow {
            window: Some(tokens),
            message,
            sign: OverflowSign::Truncation,
        })
    }

    /// Takes an error that came after the reply had begun. Only later steps can gain from it.
    pub fn refused_late(&mut self, error: &ModelError) {
        let ModelError::Overflow { window: named, sign: OverflowSign::Words, .. } = *error else {
            return;
        };
        let Some(call) = self.step.last_call else { return };
        let overflow = self.overflow(call, named);
        let window = overflow.window_for_others(overflow.next_window().max(LEAST_WINDOW));
        let evidence = if named.is_some() { Evidence::Named } else { Evidence::Retried };
        self.model.facts().window.learn(window, evidence, self.step.now);
    }

    fn after_overflow(
        &mut self,
        call: Call,
        named: Option<usize>,
        sign: OverflowSign,
        history: &History,
    ) -> Option<Next> {
        let may_count_cap = matches!(sign, OverflowSign::Words | OverflowSign::Status);
        let overflow = self.overflow(call, named);
        let overflow = if may_count_cap { overflow } else { Overflow { cap: 0, ..overflow } };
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
        let evidence = match (sign, named) {
            // The first says nothing of tokens, and the second has been learnt already.
            (OverflowSign::TooMuchMedia | OverflowSign::Truncation, _) => None,
            (_, Some(_)) => Some(Evidence::Named),
            _ if blames_media => None,
            (OverflowSign::Words, None) => Some(Evidence::Retried),
            (OverflowSign::Status, None) => Some(Evidence::Unexplained),
        };
        let recovery = &mut self.step.recovery;
        recovery.window_for_others =
            evidence.map(|evidence| (overflow.window_for_others(window), evidence));
        (recovery.may_count_cap, recovery.named_window) =
            (may_count_cap, named.or(recovery.named_window));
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
        self.step.recovery.may_count_cap
            && self.step.last_call.is_some_and(|last| self.call(last.size).cap < last.cap)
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
