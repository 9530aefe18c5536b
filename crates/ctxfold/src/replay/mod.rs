//! What compaction would have done to a recorded conversation, step by step and with no model.

mod comparison;
mod payoff;
mod recorded;
mod subject;

use std::sync::Arc;

pub use comparison::Comparison;
use ctxfold_core::analysis::replay::{Baseline, GrowingView, MessageList, Policy, Score};
use ctxfold_core::recall::{PassageIndex, add_excerpts};
use ctxfold_core::session::{ExcerptOrder, FoldOrder, Session, Settings, Summaries};
use ctxfold_core::{Prices, SummaryOrder, ViewSize, estimate_tokens, summary_request_tokens};
pub use payoff::Payoff;
pub use recorded::Recording;
pub use subject::Subject;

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
    pub(crate) before: Shown,
    /// With the excerpts that the same step added.
    pub(crate) after: Shown,
}

/// A view at one moment.
pub(crate) struct Shown {
    /// Its messages after the fixed part.
    pub(crate) view: Vec<Message>,
    pub(crate) fold: Option<Fold>,
    /// The numbers of its messages that have excerpts.
    pub(crate) with_excerpts: Vec<usize>,
}

impl Shown {
    fn of(history: &History) -> Self {
        let has_excerpts =
            |at: &usize| history.excerpts_at(*at).is_some_and(|shown| shown.tokens() > 0);
        let with_excerpts = (history.fold().map_or(0, Fold::cut)..history.len())
            .filter(has_excerpts)
            .map(|at| at + 1)
            .collect();
        Self { view: after_fixed_part(history), fold: history.fold().cloned(), with_excerpts }
    }
}

impl Change {
    fn new(fold: Arc<Fold>, before: Shown, after: &History) -> Self {
        Self { fold, before, after: Shown::of(after) }
    }
}

fn after_fixed_part(history: &History) -> Vec<Message> {
    history.view().split_off(history.fixed().len())
}

impl Replay {
    /// Sends each step of `subject` as its agent would have, and shows it to `observe`. The last moment that
    /// `observe` sees is the end of the conversation, which is not a request and costs nothing.
    pub async fn run(
        &self,
        subject: &Subject,
        observe: impl FnMut(Moment),
    ) -> Result<Replayed, Error> {
        let policies = [Policy::Sliding, Policy::Masking, Policy::Halving];
        self.play(subject, &policies, self.budget.window().unwrap_or(0), observe).await
    }

    /// The same with no other policy. What is in view is checked once the history has `checked_from` tokens.
    async fn run_alone(&self, subject: &Subject, checked_from: usize) -> Result<Replayed, Error> {
        self.play(subject, &[], checked_from, |_| {}).await
    }

    async fn play(
        &self,
        subject: &Subject,
        policies: &[Policy],
        checked_from: usize,
        mut observe: impl FnMut(Moment),
    ) -> Result<Replayed, Error> {
        let (whole, budget) = (&subject.history, self.budget.calibrated(&subject.meter()));
        let (fixed, trigger) =
            (whole.fixed_tokens(), budget.estimate_for(budget.trigger().unwrap_or(usize::MAX)));
        let mut baselines =
            Vec::from_iter(policies.iter().map(|policy| Baseline::new(*policy, trigger, fixed)));
        let score = || Score::new(fixed, self.prices);
        let mut scores = Replayed {
            steps: 0,
            ctxfold: score(),
            endless: score(),
            baselines: policies.iter().map(|policy| (*policy, score())).collect(),
        };
        let lifetime = subject.cache_lifetime(self.compactor.control().cache_seconds);
        let mut settings = Settings {
            prices: self.prices,
            ..self.compactor.session_settings(Summaries::InBackground)
        };
        settings.control.cache_seconds = Some(lifetime.as_secs());
        let mut simulated =
            Simulated::new(&self.compactor, Session::within(&budget, settings), whole);
        let mut all = MessageList::default();

        for (step, (now, has_expired)) in subject.steps.iter().zip(subject.times(lifetime)) {
            simulated.extend_to(step.len, whole, &mut all)?;
            if has_expired {
                let others = scores.baselines.iter_mut().map(|(_, score)| score);
                others.chain([&mut scores.ctxfold, &mut scores.endless]).for_each(Score::expire);
            }
            simulated.session.begin_step(now, budget.window(), None.into());
            let end = run_step(&mut simulated).await?;
            let Simulated { history, views, change, summary, .. } = &mut simulated;
            scores.ctxfold.request(views.sent());
            // Until the history outgrows the window, any policy could show all of it.
            let is_outgrown = budget.scaled(scores.endless.extend_to(all.total())) > checked_from;
            if is_outgrown {
                scores.ctxfold.check(step, views.texts());
            }
            for (baseline, (_, score)) in baselines.iter_mut().zip(&mut scores.baselines) {
                score.request(baseline.advance(&all));
                if is_outgrown {
                    score.check(step, baseline.texts(&all));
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
        simulated.extend_to(whole.len(), whole, &mut all)?;
        let Simulated { history, views, .. } = &mut simulated;
        views.advance(history, false);
        observe(Moment { history, all: &all, views, changes: &[], scores: &scores });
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
    fn new(compactor: &'a Compactor, session: Session, whole: &History) -> Self {
        let (history, views) = (whole.without_messages(), GrowingView::default());
        let (index, summary, change) = Default::default();
        Self { compactor, session, history, views, index, summary, change }
    }

    /// Adds the messages of `whole` up to this many, to its history and to `all`.
    fn extend_to(
        &mut self,
        len: usize,
        whole: &History,
        all: &mut MessageList,
    ) -> Result<(), Error> {
        for message in (self.history.len() + 1..=len).filter_map(|number| whole.message(number)) {
            all.push(message);
            self.history.push(message.clone())?;
        }
        Ok(())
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
        let before = Shown::of(&self.history);
        let result = self.compactor.compact(&mut self.history, &options).await?;
        self.summary.take_if(|_| result.fold.is_some());
        self.change = result.fold.map(|fold| Change::new(fold, before, &self.history));
        Ok(self.change.is_some())
    }

    async fn excerpt(&mut self, order: ExcerptOrder) {
        add_excerpts(&mut self.history, &mut self.index, order.position, order.tokens);
        self.views.advance(&self.history, true);
        self.change.iter_mut().for_each(|change| change.after = Shown::of(&self.history));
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
