//! The policies that agents commonly use, to compare with. All keep the opening and whole steps.

use std::ops::Range;

use super::{MessageList, Sent};
use crate::wire::Role;
use crate::wire::part::MESSAGE_TOKENS;

/// Masking leaves this many of the newest tool results.
const UNMASKED: usize = 10;
const MASK_TOKENS: usize = MESSAGE_TOKENS + 8;

/// A common way to stay inside the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// On every step, drop the oldest steps that do not fit.
    Sliding,
    /// On every step, hide all but the ten newest tool results, and then slide.
    Masking,
    /// At the trigger, drop the oldest steps down to half of it.
    Halving,
}

/// A policy at work on one growing conversation.
pub struct Baseline {
    policy: Policy,
    trigger: usize,
    fixed: usize,
    /// How many messages come before the first reply.
    opening: usize,
    /// The first message kept after the opening. No policy ever brings one back.
    start: usize,
    /// The tool results before this position are hidden.
    masked: usize,
    /// How long the history was at the last request.
    len: usize,
}

impl Baseline {
    /// `policy`, for requests that hold `fixed` tokens beside their messages.
    pub fn new(policy: Policy, trigger: usize, fixed: usize) -> Self {
        Self { policy, trigger, fixed, opening: 0, start: 0, masked: 0, len: 0 }
    }

    /// Its request for `history`, which must extend the last one given.
    pub fn advance(&mut self, history: &MessageList) -> Sent {
        let len = history.len();
        self.opening =
            (self.opening..len).find(|at| history.role(*at) == Role::Assistant).unwrap_or(len);
        self.start = self.start.max(self.opening);
        let (old_start, old_masked) = (self.start, self.masked);
        if self.policy == Policy::Masking {
            self.masked = history.start_of_last_results(UNMASKED);
        }
        let opening = history.tokens(0..self.opening);
        let total = |own: &Self| own.fixed + opening + own.tokens(history, own.start..len);
        let is_halved = self.policy == Policy::Halving && total(self) > self.trigger;
        let goal = if is_halved { self.trigger / 2 } else { self.trigger };
        let starts_step = |at: &usize| {
            history.role(*at) == Role::Assistant && history.role(at - 1) != Role::Assistant
        };
        while total(self) > goal {
            let Some(next) = (self.start + 1..len).find(starts_step) else { break };
            self.start = next;
        }

        let newly_masked =
            (old_masked.max(self.start)..self.masked).find(|at| history.role(*at) == Role::Tool);
        let same_end = match self.start == old_start {
            true => newly_masked.unwrap_or(len).min(self.len).max(self.start),
            false => self.start,
        };
        let same_tokens = history.tokens(0..self.opening.min(self.len))
            + self.tokens(history, self.start..same_end);
        self.len = len;
        Sent { tokens: total(self) - self.fixed, same_tokens }
    }

    /// The texts that its last request showed, the newest first.
    pub fn texts<'a>(
        &self,
        history: &'a MessageList,
    ) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let masked = self.masked;
        let rest = (self.start..self.len)
            .filter(move |at| *at >= masked || history.role(*at) != Role::Tool);
        (0..self.opening).chain(rest).rev().map(|at| history.text(at))
    }

    fn tokens(&self, history: &MessageList, range: Range<usize>) -> usize {
        let masked = self.masked.clamp(range.start, range.end);
        history.tokens_with_results_at(range.start..masked, MASK_TOKENS)
            + history.tokens(masked..range.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of a policy's requests, as steps of 100 tokens follow an opening of 50.
    fn sizes(policy: Policy, trigger: usize, steps: usize) -> Vec<usize> {
        let (mut baseline, mut history) =
            (Baseline::new(policy, trigger, 0), MessageList::default());
        history.add(Role::User, 50, String::new());
        let step = |_| {
            history.add(Role::Assistant, 8, String::new());
            history.add(Role::Tool, 92, String::new());
            baseline.advance(&history).tokens
        };
        (0..steps).map(step).collect()
    }

    #[test]
    fn each_policy_trims_in_its_own_way() {
        assert_eq!(sizes(Policy::Sliding, 500, 6), [150, 250, 350, 450, 450, 450]);
        assert_eq!(sizes(Policy::Halving, 500, 6), [150, 250, 350, 450, 250, 350]);
        assert_eq!(sizes(Policy::Masking, 5000, 12)[9..], [1050, 1070, 1090]);
        assert_eq!(sizes(Policy::Sliding, 10, 2), [150, 150]);
    }
}
