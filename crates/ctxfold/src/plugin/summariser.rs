//! Who writes a plugin's summaries: the agent's own model, or one that the user has configured.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::exchange::{SummaryPrompt, Written};
use crate::{Format, Message, Model, ModelError, OnText, Prompt, Reply, Stop};

/// The agent's model, which only the plugin can call. A plugin runs us anew with each answer. The same
/// request leads to the same prompts, so the answers so far are given back in their order.
pub(super) struct AgentsModel {
    name: String,
    answers: Mutex<std::vec::IntoIter<Written>>,
    unanswered: mpsc::Sender<SummaryPrompt>,
}

impl AgentsModel {
    /// The first prompt that has no answer goes to `unanswered`, and its call never returns.
    pub(super) fn new(
        name: String,
        answers: Vec<Written>,
        unanswered: mpsc::Sender<SummaryPrompt>,
    ) -> Self {
        Self { name, answers: answers.into_iter().into(), unanswered }
    }
}

#[async_trait]
impl Model for AgentsModel {
    fn name(&self) -> &str {
        &self.name
    }

    async fn complete(&self, request: &Prompt, _: OnText<'_>) -> Result<Reply, ModelError> {
        let answer = self.answers.lock().unwrap_or_else(PoisonError::into_inner).next();
        match answer {
            Some(Written { error: Some(why), .. }) => Err(ModelError::Other(why)),
            Some(Written { text, cut_off, .. }) => {
                let stop = if cut_off { Stop::Length } else { Stop::Finished };
                Ok(Reply::new(vec![Message::assistant(self.format(), &text)], stop))
            }
            None => {
                let _ = self.unanswered.try_send(SummaryPrompt {
                    system: request.system.clone(),
                    text: request.messages.iter().map(Message::text).collect(),
                    max_tokens: request.max_output_tokens.unwrap_or_default(),
                });
                std::future::pending().await
            }
        }
    }
}

/// A model that has only so long for all its calls, so that a fold is made before the plugin gives up.
pub(super) struct WithDeadline<M> {
    model: M,
    allowed: Duration,
    deadline: Instant,
}

impl<M> WithDeadline<M> {
    pub(super) fn new(model: M, allowed: Duration) -> Self {
        Self { model, allowed, deadline: Instant::now() + allowed }
    }
}

#[async_trait]
impl<M: Model> Model for WithDeadline<M> {
    fn name(&self) -> &str {
        self.model.name()
    }

    fn format(&self) -> Format {
        self.model.format()
    }

    async fn window(&self) -> Option<usize> {
        timeout_at(self.deadline, self.model.window()).await.ok()?
    }

    async fn complete(&self, request: &Prompt, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let reply = timeout_at(self.deadline, self.model.complete(request, on_text)).await;
        reply.unwrap_or(Err(ModelError::Timeout(self.allowed)))
    }
}
