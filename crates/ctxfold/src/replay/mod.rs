//! What compaction would have done to a recorded conversation, step by step and with no model.

mod comparison;

pub use comparison::Comparison;
use ctxfold_core::replay::{Baseline, Policy, Prices, Score, Shown, Views, steps};
use ctxfold_core::{estimate_tokens, summary_ahead, summary_request_tokens};

use crate::{Budget, CompactOptions, CompactionResult, Compactor, Error, History, Summary};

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
    /// The compaction that came just before it.
    pub compaction: Option<&'a CompactionResult>,
    /// The scores so far.
    pub scores: &'a Replayed,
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
        let (mut history, mut all) = (whole.without_messages(), Vec::new());
        let (mut views, mut summary) = (Views::default(), None);

        for step in steps(whole) {
            for message in (history.len() + 1..=step.len).filter_map(|at| whole.message(at)) {
                all.push(Shown::of(message));
                history.push(message.clone())?;
            }
            let compaction = self.fold_if_due(&mut history, &mut summary).await?;
            // Until the history outgrows the window, any policy could show all of it.
            let is_outgrown = Some(scores.endless.request(&all)) > self.budget.window();
            let send = |score: &mut Score, view: &[Shown]| {
                if is_outgrown {
                    score.check(&step, view);
                }
                score.request(view)
            };
            for (baseline, (_, score)) in baselines.iter_mut().zip(&mut scores.baselines) {
                send(score, &baseline.view(&all));
            }
            let tokens = send(&mut scores.ctxfold, views.next(&history));
            summary = summary.or_else(|| self.summarise(&history, tokens, &mut scores.ctxfold));
            scores.steps += 1;
            observe(Moment { history: &history, compaction: compaction.as_ref(), scores: &scores });
        }
        Ok(scores)
    }

    async fn fold_if_due(
        &self,
        history: &mut History,
        summary: &mut Option<Summary>,
    ) -> Result<Option<CompactionResult>, Error> {
        if !self.compactor.is_due(history, &self.budget) {
            return Ok(None);
        }
        let options = CompactOptions::new(self.budget);
        let options = summary.clone().into_iter().fold(options, CompactOptions::summary);
        history.update_index();
        let result = self.compactor.compact(history, &options).await?;
        summary.take_if(|_| result.fold.is_some());
        Ok(result.fold.is_some().then_some(result))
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
