//! The policies that agents commonly use, to compare with. All keep the opening and whole steps.

use super::Shown;
use crate::Role;
use crate::part::MESSAGE_TOKENS;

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
    /// The first message kept after the opening. No policy ever brings one back.
    start: usize,
}

impl Baseline {
    /// `policy`, for requests that hold `fixed` tokens beside their messages.
    pub fn new(policy: Policy, trigger: usize, fixed: usize) -> Self {
        Self { policy, trigger, fixed, start: 0 }
    }

    /// What it shows of `history`, which must extend the last one given.
    pub fn view(&mut self, history: &[Shown]) -> Vec<Shown> {
        let opening = history.iter().take_while(|shown| shown.role != Role::Assistant).count();
        self.start = self.start.max(opening);
        let mut rest = history[self.start..].to_vec();
        if self.policy == Policy::Masking {
            let results = rest.iter_mut().rev().filter(|shown| shown.role == Role::Tool);
            results.skip(UNMASKED).for_each(|result| {
                (result.key, result.tokens, result.text) = (!result.key, MASK_TOKENS, "".into());
            });
        }
        let size = |part: &[Shown]| part.iter().map(|shown| shown.tokens).sum::<usize>();
        let mut total = self.fixed + size(&history[..opening]) + size(&rest);
        let is_halved = self.policy == Policy::Halving && total > self.trigger;
        let goal = if is_halved { self.trigger / 2 } else { self.trigger };

        let mut steps = rest.chunk_by(|a, b| a.role == b.role || b.role != Role::Assistant);
        steps.next_back();
        let mut dropped = 0;
        while let Some(step) = steps.next().filter(|_| total > goal) {
            (total, dropped) = (total - size(step), dropped + step.len());
        }
        self.start += dropped;
        [&history[..opening], &rest[dropped..]].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of a policy's requests, as steps of 100 tokens follow an opening of 50.
    fn sizes(policy: Policy, trigger: usize, steps: usize) -> Vec<usize> {
        let shown = |role, tokens| Shown { key: 0, role, tokens, text: "".into() };
        let mut baseline = Baseline::new(policy, trigger, 0);
        let mut history = vec![shown(Role::User, 50)];
        let step = |_| {
            history.extend([shown(Role::Assistant, 8), shown(Role::Tool, 92)]);
            baseline.view(&history).iter().map(|shown| shown.tokens).sum()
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
