//! The one loop that does what a [`Session`] asks. `compact`, `Agent`, the proxy, Python and `replay`
//! all run it. Each says only where its history is, how a fold is saved and how a view is sent.

use ctxfold_core::recall::{PassageIndex, add_excerpts};
use ctxfold_core::session::{Action, Call, ExcerptOrder, FoldEnd, FoldOrder, Session, Summaries};
use ctxfold_core::{History, ModelError, SummaryOrder, ViewSize};

use crate::{CompactOptions, CompactionResult, Compactor, Error};

/// What differs from one way of using ctxfold to the next.
#[allow(async_fn_in_trait, reason = "it is never used as a trait object or behind a bound")]
pub trait FrontEnd {
    /// Why a step can fail, other than by the provider's refusal.
    type Error;

    /// Its session, in which the step has begun, and its history with the fold in force.
    fn parts(&mut self) -> (&mut Session, &History);

    /// The size of the view as it is now.
    fn view_size(&mut self) -> ViewSize {
        self.parts().1.view_size()
    }

    /// Makes a fold, saves it and puts it in force. False if there was nothing to gain.
    async fn fold(&mut self, order: FoldOrder) -> Result<bool, Self::Error>;

    /// Shows excerpts beside a message. It cannot fail, since a step does without them.
    async fn excerpt(&mut self, order: ExcerptOrder);

    /// Sends the view, and gives the provider's error if there is one. The default is for a front
    /// end that hands the view to its own caller to send.
    async fn send(&mut self, _call: Call) -> Result<Option<ModelError>, Self::Error> {
        Ok(None)
    }
}

/// How a step ended.
#[derive(Debug)]
pub enum StepEnd {
    /// The provider took the view. There may be a summary to start in the background.
    Accepted(Option<SummaryOrder>),
    /// The provider's last error, which compaction cannot cure.
    Refused(ModelError),
}

/// Runs one step to its end.
pub async fn run_step<F: FrontEnd>(front: &mut F) -> Result<StepEnd, F::Error> {
    let (mut size, mut fold_error, mut refusal) = (front.view_size(), None, None);
    loop {
        let (session, history) = front.parts();
        match session.poll(history, size) {
            Action::Fold(order) => {
                let end = match front.fold(order).await {
                    Ok(true) => FoldEnd::Made,
                    Ok(false) => FoldEnd::Unchanged,
                    Err(error) => {
                        fold_error = Some(error);
                        FoldEnd::Failed
                    }
                };
                size = front.view_size();
                front.parts().0.folded(end, size);
            }
            Action::Excerpt(order) => {
                front.excerpt(order).await;
                size = front.view_size();
                front.parts().0.excerpted();
            }
            Action::Send(call) => {
                refusal = front.send(call).await?;
                let (session, history) = front.parts();
                match &refusal {
                    Some(error) => session.refused(error, history),
                    None => session.accepted(),
                }
            }
            Action::Done(summary) => return Ok(StepEnd::Accepted(summary)),
            Action::FailWithFold => return Err(fold_error.expect("a fold has failed")),
            Action::FailWithRefusal => return Ok(StepEnd::Refused(refusal.expect("it was sent"))),
        }
    }
}

/// When [`compact_once`] folds.
#[derive(Clone, Copy, PartialEq)]
pub enum When {
    /// Whatever the size.
    Now,
    /// Only at the trigger.
    Due,
}

/// One step of a conversation that is neither stored nor sent. `None` if no fold was due. The budget
/// in `options` gives the window and the reserve.
pub async fn compact_once(
    compactor: &Compactor,
    history: &mut History,
    options: &CompactOptions,
    when: When,
) -> Result<Option<CompactionResult>, Error> {
    let mut session =
        Session::within(&options.budget, compactor.session_settings(Summaries::AtTheFold));
    if when == When::Now {
        session.request_fold();
    }
    let mut once = Once { session, compactor, history, options, result: None };
    run_step(&mut once).await?;
    once.result.transpose()
}

struct Once<'a> {
    session: Session,
    compactor: &'a Compactor,
    history: &'a mut History,
    options: &'a CompactOptions,
    result: Option<Result<CompactionResult, Error>>,
}

impl FrontEnd for Once<'_> {
    type Error = Error;

    fn parts(&mut self) -> (&mut Session, &History) {
        (&mut self.session, self.history)
    }

    async fn fold(&mut self, order: FoldOrder) -> Result<bool, Error> {
        let options = CompactOptions { budget: order.budget, ..self.options.clone() };
        let result = self.result.insert(self.compactor.compact(self.history, &options).await);
        result.as_ref().map(|result| result.fold.is_some()).map_err(Error::clone)
    }

    async fn excerpt(&mut self, order: ExcerptOrder) {
        add_excerpts(self.history, &mut PassageIndex::default(), order.position, order.tokens);
        if let Some(Ok(result)) = &mut self.result {
            result.show(self.history.view(), self.history);
        }
    }
}
