//! What compaction would have done to a recorded conversation, step by step and with no model.

mod comparison;
mod recorded;

use std::sync::Arc;

pub use comparison::Comparison;
use ctxfold_core::replay::{Baseline, Policy, Prices, Score, Shown, Views, steps};
use ctxfold_core::{estimate_tokens, summary_ahead, summary_request_tokens};
pub use recorded::Recording;

use crate::receipt::grouped;
use crate::{Budget, CompactOptions, Compactor, Error, Fold, History, Message, Summary};

const FILLER: &str = "A model's summary would stand here. ";

/// How to replay.
#[derive(Clone, Debug)]
pub struct Replay {
    /// Its strategy must need no model.
    pub compactor: Compactor,
    /// The window and its thresholds.
    pub budget: Budget,
    /// What tokens cost.
    pub prices: Prices,
    /// The size of the stand-in for each summary, which takes room and is paid for but holds no
    /// facts. With 0 there are no summaries.
    pub summary_tokens: usize,
}

/// What a conversation came to under each policy.
#[derive(Clone, Debug)]
pub struct Replayed {
    /// Calls to the model.
    pub steps: usize,
    /// ctxfold, as its proxy works.
    pub ctxfold: Score,
    /// A window with no end, which costs are compared with.
    pub endless: Score,
    /// The common policies.
    pub baselines: Vec<(Policy, Score)>,
}

/// One request of a replay.
pub struct Moment<'a> {
    /// The conversation so far, with the fold in force.
    pub history: &'a History,
    pub(crate) all: &'a Shown,
    pub(crate) views: &'a Views,
    /// The folds that were made since the last request.
    pub changes: &'a [Change],
    /// The scores so far.
    pub scores: &'a Replayed,
}

/// A fold at the moment when it was made.
pub struct Change {
    pub(crate) fold: Arc<Fold>,
    pub(crate) tokens_before: usize,
    pub(crate) tokens_after: usize,
    /// The new view, after its fixed part.
    pub(crate) view: Vec<Message>,
}

impl Change {
    fn new(fold: Arc<Fold>, tokens_before: usize, after: &History) -> Self {
        let view = after.view().split_off(after.fixed().len());
        Self { fold, tokens_before, tokens_after: after.tokens(), view }
    }
}

impl Replay {
    /// Sends each step of `whole` as its agent would have, and shows it to `observe`.
    pub async fn run(
        &self,
        whole: &History,
        mut observe: impl FnMut(Moment),
    ) -> Result<Replayed, Error> {
        let (fixed, trigger) = (whole.fixed_tokens(), self.budget.trigger().unwrap_or(usize::MAX));
        let policies = [Policy::Sliding, Policy::Masking, Policy::Halving];
        let mut baselines = policies.map(|policy| Baseline::new(policy, trigger, fixed));
        let score = || Score::new(fixed, self.prices);
        let mut scores = Replayed {
            steps: 0,
            ctxfold: score(),
            endless: score(),
            baselines: policies.map(|policy| (policy, score())).into(),
        };
        let (mut history, mut all) = (whole.without_messages(), Shown::default());
        let (mut views, mut summary) = (Views::default(), None);

        for step in steps(whole) {
            for message in (history.len() + 1..=step.len).filter_map(|at| whole.message(at)) {
                all.push(message);
                history.push(message.clone())?;
            }
            views.advance(&history, false);
            let change = match self.budget.should_compact(fixed + views.tokens()) {
                true => self.fold_if_due(&mut history, &mut summary).await?,
                false => None,
            };
            views.advance(&history, change.is_some());
            let tokens = scores.ctxfold.request(views.sent());
            // Until the history outgrows the window, any policy could show all of it.
            let is_outgrown = Some(scores.endless.extend_to(all.total())) > self.budget.window();
            if is_outgrown {
                scores.ctxfold.check(&step, views.texts());
            }
            for (baseline, (_, score)) in baselines.iter_mut().zip(&mut scores.baselines) {
                score.request(baseline.advance(&all));
                if is_outgrown {
                    score.check(&step, baseline.texts(&all));
                }
            }
            summary = summary.or_else(|| self.summarise(&history, tokens, &mut scores.ctxfold));
            scores.steps += 1;
            let changes = change.as_slice();
            observe(Moment {
                history: &history,
                all: &all,
                views: &views,
                changes,
                scores: &scores,
            });
            views.mark_sent();
        }
        Ok(scores)
    }

    async fn fold_if_due(
        &self,
        history: &mut History,
        summary: &mut Option<Summary>,
    ) -> Result<Option<Change>, Error> {
        if !self.compactor.is_due(history, &self.budget) {
            return Ok(None);
        }
        let options = CompactOptions::new(self.budget);
        let options = summary.clone().into_iter().fold(options, CompactOptions::summary);
        history.update_index();
        let before = history.tokens();
        let result = self.compactor.compact(history, &options).await?;
        summary.take_if(|_| result.fold.is_some());
        Ok(result.fold.map(|fold| Change::new(fold, before, history)))
    }

    /// Pays for a summary where the proxy would start one.
    fn summarise(&self, history: &History, tokens: usize, score: &mut Score) -> Option<Summary> {
        let order = summary_ahead(history, &self.budget, tokens)?;
        let count = self.summary_tokens.min(order.tokens) / estimate_tokens(FILLER);
        let text = Some(FILLER.repeat(count)).filter(|text| !text.is_empty())?;
        score.summary(summary_request_tokens(history, order, &self.budget), estimate_tokens(&text));
        Some(Summary::new(text, order.through))
    }
}

/// The text of a replay's fold, with one line in place of its stand-in summary.
pub(crate) fn without_filler(text: &str, fold: &Fold) -> String {
    let replaced = || {
        // A summary is the first fenced block. It may have been clipped, or left out.
        let (head, rest) = text.split_once("\n```\n")?;
        let (block, tail) = rest.split_once("\n```\n")?;
        let tokens = grouped(estimate_tokens(block));
        let line = format!("[A model's summary of about {tokens} tokens would go here.]");
        let is_filler = fold.summary().is_some() && block.contains(FILLER.trim_end());
        is_filler.then(|| format!("{head}\n```\n{line}\n```\n{tail}"))
    };
    replaced().unwrap_or_else(|| text.into())
}
