//! What compaction would have done to a recorded conversation, step by step and with no model.

mod comparison;
mod recorded;

use std::sync::Arc;
use std::time::SystemTime;

pub use comparison::Comparison;
use ctxfold_core::analysis::replay::{
    Baseline, GrowingView, MessageList, Policy, Prices, Score, steps,
};
use ctxfold_core::recall::{PassageIndex, add_excerpts};
use ctxfold_core::session::{ExcerptOrder, FoldOrder, Session, Summaries};
use ctxfold_core::{SummaryOrder, ViewSize, estimate_tokens, summary_request_tokens};
pub use recorded::Recording;

use crate::driver::{FrontEnd, StepEnd, run_step};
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
    pub(crate) all: &'a MessageList,
    pub(crate) views: &'a GrowingView,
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
        let (mut all, mut simulated) = (MessageList::default(), Simulated::new(self, whole));

        for step in steps(whole) {
            for message in
                (simulated.history.len() + 1..=step.len).filter_map(|at| whole.message(at))
            {
                all.push(message);
                simulated.history.push(message.clone())?;
            }
            // Recordings have no times, so the clock stands still and nothing that is learnt expires.
            simulated.session.begin_step(SystemTime::UNIX_EPOCH, self.budget.window(), None.into());
            let end = run_step(&mut simulated).await?;
            let Simulated { history, views, change, summary, .. } = &mut simulated;
            scores.ctxfold.request(views.sent());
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
            if let StepEnd::Accepted(Some(order)) = end {
                *summary = self.summarise(history, order, &mut scores.ctxfold);
            }
            scores.steps += 1;
            observe(Moment {
                history,
                all: &all,
                views,
                changes: change.take().as_slice(),
                scores: &scores,
            });
            views.mark_sent();
        }
        Ok(scores)
    }

    /// Pays for a summary, and gives its stand-in.
    fn summarise(
        &self,
        history: &History,
        order: SummaryOrder,
        score: &mut Score,
    ) -> Option<Summary> {
        let count = self.summary_tokens.min(order.tokens) / estimate_tokens(FILLER);
        let text = Some(FILLER.repeat(count)).filter(|text| !text.is_empty())?;
        score.summary(summary_request_tokens(history, order, &self.budget), estimate_tokens(&text));
        Some(Summary::new(text, order.through))
    }
}

/// A front end whose provider accepts every request, and whose summaries are ready by the next step.
struct Simulated<'a> {
    compactor: &'a Compactor,
    session: Session,
    history: History,
    views: GrowingView,
    index: PassageIndex,
    summary: Option<Summary>,
    /// The fold that this step made.
    change: Option<Change>,
}

impl<'a> Simulated<'a> {
    fn new(Replay { compactor, budget, .. }: &'a Replay, whole: &History) -> Self {
        let session = Session::within(budget, compactor.session_settings(Summaries::InBackground));
        let (history, views) = (whole.without_messages(), GrowingView::default());
        let (index, summary, change) = Default::default();
        Self { compactor, session, history, views, index, summary, change }
    }
}

impl FrontEnd for Simulated<'_> {
    type Error = Error;

    fn parts(&mut self) -> (&mut Session, &History) {
        (&mut self.session, &self.history)
    }

    fn view_size(&mut self) -> ViewSize {
        self.views.advance(&self.history, self.change.is_some());
        ViewSize::estimated(self.history.fixed_tokens() + self.views.tokens())
    }

    async fn fold(&mut self, order: FoldOrder) -> Result<bool, Error> {
        let options = CompactOptions::ordered(order, None);
        let options = self.summary.clone().into_iter().fold(options, CompactOptions::summary);
        self.history.update_index();
        let before = self.history.tokens();
        let result = self.compactor.compact(&mut self.history, &options).await?;
        self.summary.take_if(|_| result.fold.is_some());
        self.change = result.fold.map(|fold| Change::new(fold, before, &self.history));
        Ok(self.change.is_some())
    }

    async fn excerpt(&mut self, order: ExcerptOrder) {
        add_excerpts(&mut self.history, &mut self.index, order.position, order.tokens);
        self.views.advance(&self.history, true);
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
