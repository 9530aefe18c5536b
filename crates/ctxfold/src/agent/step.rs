//! The agent as a front end: one model call, with its folds saved in the context.

use std::sync::Arc;
use std::time::SystemTime;

use backon::ExponentialBackoff;
use ctxfold_core::session::{
    Call, ExcerptOrder, FoldOrder, Session, Settings, SharedModel, Summaries,
};
use ctxfold_core::wire::client_for;
use ctxfold_core::{History, Message, Reply, Role, Stop};

use super::{Agent, Event};
use crate::driver::{FrontEnd, StepEnd, run_step};
use crate::model::retry_pauses;
use crate::{CompactOptions, CompactionResult, Compactor, Error, ModelError, Prompt};

/// What is kept free for a reply when no cap is set.
const UNCAPPED_REPLY_TOKENS: usize = 8192;

struct Step<'a> {
    agent: &'a mut Agent,
    retries_left: usize,
    pauses: ExponentialBackoff,
    /// The window that the listener last heard of.
    window: Option<usize>,
    /// The model's last answer.
    answer: Option<Result<Reply, ModelError>>,
    /// Whether the listener has heard any of it, and whether the provider had cut its prompt.
    has_spoken: bool,
    is_cut: bool,
}

pub(super) fn new_session(compactor: &Compactor) -> Session {
    let settings = compactor.session_settings(Summaries::AtTheFold);
    let uncapped_reply = Some(UNCAPPED_REPLY_TOKENS);
    Session::new(
        Settings { uncapped_reply, hears_refusals: true, ..settings },
        SharedModel::default(),
    )
}

impl Agent {
    /// Gets the model's next reply and adds it to the context.
    pub(super) async fn step(&mut self) -> Result<Reply, Error> {
        self.begin_step();
        let retries_left = self.compactor.control().max_retries_per_step;
        let (pauses, window) = (retry_pauses(retries_left), self.session.known_window());
        let mut step = Step {
            agent: self,
            retries_left,
            pauses,
            window,
            answer: None,
            has_spoken: false,
            is_cut: false,
        };
        match run_step(&mut step).await {
            // A reply to a prompt that was cut is better than none.
            _ if matches!(step.answer, Some(Ok(_))) && step.is_cut => {}
            Ok(StepEnd::Accepted(_)) => {}
            Ok(StepEnd::Refused(error)) => return Err(error.into()),
            Err(error) => return Err(error),
        }
        let reply = step.answer.take().expect("a request was accepted")?;
        step.agent.session.counted(reply.usage.map_or(0, |usage| usage.prompt_size()));
        step.tell_of_window(step.agent.session.known_window());

        self.usage += reply.usage.unwrap_or_default();
        let messages = if is_blank(&reply) { Vec::new() } else { reply.messages.clone() };
        self.context.record(Some(self.session.carried().meter), messages).await?;
        Ok(reply)
    }

    pub(super) fn begin_step(&mut self) {
        let cap =
            self.max_output_tokens.or(client_for(self.context.format()).required_output_cap());
        self.session.begin_step(SystemTime::now(), self.stated_window, cap.into());
        // The context has the last word, since it can be changed between steps.
        self.session.carried().meter = *self.context.meter();
    }

    pub(super) async fn compact(
        &mut self,
        order: FoldOrder,
        focus: Option<&str>,
    ) -> Result<CompactionResult, Error> {
        let mut compactor = self.compactor.clone();
        if self.summarises && !compactor.has_summariser() {
            compactor = compactor.summariser(Arc::clone(&self.model));
        }
        let options = CompactOptions::ordered(order, None).focus(focus.unwrap_or_default());
        (self.on_event)(Event::CompactionBegun(order.reason));
        let outcome = self.context.compact(&compactor, &options).await;
        match &outcome {
            Ok(result) => {
                self.usage += result.usage.unwrap_or_default();
                result.fold.iter().for_each(|_| self.session.view_rewritten());
                (self.on_event)(Event::CompactionEnded(&result.receipt));
            }
            Err(error) => (self.on_event)(Event::CompactionFailed(error)),
        }
        outcome
    }
}

impl FrontEnd for Step<'_> {
    type Error = Error;

    fn parts(&mut self) -> (&mut Session, &History) {
        (&mut self.agent.session, self.agent.context.history())
    }

    async fn fold(&mut self, order: FoldOrder) -> Result<bool, Error> {
        self.tell_of_window(order.budget.window());
        Ok(self.agent.compact(order, None).await?.fold.is_some())
    }

    /// A store that fails here fails again when the reply is saved, and is reported then.
    async fn excerpt(&mut self, order: ExcerptOrder) {
        let _ = self.agent.context.excerpt(order).await;
    }

    async fn send(&mut self, call: Call) -> Result<Option<ModelError>, Error> {
        self.tell_of_window(self.agent.session.budget().window());
        loop {
            if let Some(Err(error)) = self.answer.take() {
                (self.agent.on_event)(Event::Retrying(&error.into()));
            }
            let (answer, is_repeatable) = self.ask(call.cap).await;
            let usage =
                answer.as_ref().ok().and_then(|reply| reply.usage).filter(|_| !self.has_spoken);
            let cut = usage.and_then(|usage| self.agent.session.check_count(usage.prompt_size()));
            self.is_cut = cut.is_some();
            let error = self.answer.insert(answer).as_ref().err().or(cut.as_ref());
            if !is_repeatable || self.retries_left == 0 {
                return Ok(error.cloned());
            }
            self.retries_left -= 1;
            tokio::time::sleep(self.pauses.next().unwrap_or_default()).await;
        }
    }
}

impl Step<'_> {
    /// The model's answer, and whether it is a failure that may pass.
    async fn ask(&mut self, cap: Option<usize>) -> (Result<Reply, ModelError>, bool) {
        let agent = &mut *self.agent;
        let mut prompt = Prompt::new(agent.context.view());
        let fixed = prompt.messages.drain(..agent.context.history().fixed().len());
        let system: Vec<String> = fixed.map(|message| message.text()).collect();
        prompt.system = (!system.is_empty()).then(|| system.join("\n\n"));
        (prompt.tools, prompt.cache) = (agent.specs(), true);
        (prompt.max_output_tokens, prompt.max_retries) = (cap, Some(self.retries_left));

        let has_spoken = &mut self.has_spoken;
        *has_spoken = false;
        let mut on_text = |text: &str| {
            *has_spoken = true;
            (agent.on_event)(Event::Text(text));
        };
        let failure = |why: &str| Err(ModelError::Other(why.into()));
        match agent.model.complete(&prompt, &mut on_text).await {
            Ok(reply) if !is_blank(&reply) || reply.stop == Stop::Refused => (Ok(reply), false),
            Ok(reply) if reply.stop == Stop::Length => {
                (failure("the model reached its output cap before it said anything"), false)
            }
            Ok(_) => (failure("the model's reply was empty"), true),
            // A model that retries stops doing so once it has given text.
            Err(error) => {
                let is_repeatable = may_pass(&error) && (self.has_spoken || !agent.model.retries());
                (Err(error), is_repeatable)
            }
        }
    }

    fn tell_of_window(&mut self, now: Option<usize>) {
        if let Some(window) = now.filter(|now| self.window.is_none_or(|told| *now < told)) {
            self.window = now;
            (self.agent.on_event)(Event::WindowLowered(window));
        }
    }
}

/// Providers refuse a history that has an empty assistant turn.
fn is_blank(reply: &Reply) -> bool {
    let says =
        |message: &Message| message.role() == Role::Assistant && !message.text().trim().is_empty();
    !reply.messages.iter().any(says) && reply.tool_calls().is_empty()
}

fn may_pass(error: &ModelError) -> bool {
    match error {
        ModelError::Provider { status, .. } => matches!(status, 200 | 408 | 409 | 429 | 500..),
        ModelError::Timeout(_) | ModelError::Other(_) => true,
        _ => false,
    }
}
