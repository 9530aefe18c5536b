//! Making the model calls that a summary needs.

use ctxfold_core::{History, Message, Summary, SummaryJob, SummaryOrder, Usage};

use super::{CompactOptions, Progress};
use crate::{Error, Model, ModelError, Prompt};

/// What came of asking. After a failure, `summary` covers the pieces before it.
pub struct Summarised {
    /// The summary of all that was covered.
    pub summary: Option<Summary>,
    /// Why it stopped early.
    pub failure: Option<Error>,
    /// What the calls used.
    pub usage: Option<Usage>,
}

/// Has `model` summarise `history`, going on from the summary in `options` or in the fold.
pub async fn summarise(
    history: &History,
    order: SummaryOrder,
    model: &dyn Model,
    options: &CompactOptions,
) -> Summarised {
    let window = model.window().await.or(options.budget.window());
    let mut job = SummaryJob::new(history, order, options.focus.as_deref(), window);
    options.summary.iter().for_each(|earlier| job.resume(earlier));
    let mut usage = None;
    let failure = run(&mut job, order.through, model, options, &mut usage).await.err();
    Summarised { summary: job.finish(), failure, usage }
}

async fn run(
    job: &mut SummaryJob<'_>,
    total: usize,
    model: &dyn Model,
    options: &CompactOptions,
    usage: &mut Option<Usage>,
) -> Result<(), Error> {
    while let Some(request) = job.next_request()? {
        let mut prompt = Prompt::new(vec![Message::user(model.format(), &request.text)]);
        prompt.system = Some(request.system.into());
        prompt.max_output_tokens = Some(request.max_output_tokens);

        let mut progress = Progress { through: request.through, total, written: 0 };
        let mut report = |text: &str| {
            progress.written += text.chars().count();
            options.on_progress.iter().for_each(|report| report(progress));
        };
        report("");
        match model.complete(&prompt, &mut report).await {
            Ok(reply) => {
                reply.usage.into_iter().for_each(|used| *usage.get_or_insert_default() += used);
                job.answered(&reply)?;
            }
            Err(ModelError::Overflow { window, .. }) if job.overflowed(window) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
