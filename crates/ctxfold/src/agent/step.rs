//! One model call: compacting before it, and recovering when it fails.

use std::sync::Arc;
use std::time::Duration;

use ctxfold_core::{Budget, Format, Measurement, Message, Reply, Role, Stop, Threshold};

use super::{Agent, Event};
use crate::{CompactOptions, CompactionResult, Error, ModelError, Prompt, Reason};

const MAX_OVERFLOWS: usize = 5;
/// What is kept free for a reply when no cap is set.
const DEFAULT_OUTPUT_TOKENS: usize = 8192;
const FIRST_PAUSE: Duration = Duration::from_millis(300);

impl Agent {
    /// Gets the model's next reply and adds it to the context.
    pub(super) async fn step(&mut self) -> Result<Reply, Error> {
        self.compact_if_due().await?;
        let known = self.window;
        // A lowered window that did not get a reply is no better a guess, and would starve later turns.
        self.ask().await.inspect_err(|_| self.window = known)
    }

    async fn ask(&mut self) -> Result<Reply, Error> {
        let (mut retries, mut overflows, mut resigned) = (0, 0, false);
        let max_retries = self.compactor.control().max_retries_per_step;
        loop {
            let (prompt, mut has_spoken) = (self.prompt(max_retries - retries)?, false);
            let mut on_text = |text: &str| {
                has_spoken = true;
                (self.on_event)(Event::Text(text));
            };
            let (error, is_repeatable) = match self.model.complete(&prompt, &mut on_text).await {
                Ok(reply) if !is_blank(&reply) || reply.stop == Stop::Refused => {
                    return self.keep(reply).await;
                }
                Ok(reply) if reply.stop == Stop::Length => (
                    ModelError::Other(
                        "the model reached its output cap before it said anything".into(),
                    ),
                    false,
                ),
                Ok(_) => (ModelError::Other("the model's reply was empty".into()), true),
                // A model that retries stops doing so once it has given text.
                Err(error) => {
                    let is_repeatable = may_pass(&error) && (has_spoken || !self.model.retries());
                    (error, is_repeatable)
                }
            };
            let is_auto = self.compactor.is_auto();
            let goes_on = match &error {
                ModelError::Overflow { window, .. } if is_auto && overflows < MAX_OVERFLOWS => {
                    overflows += 1;
                    let sent = self.context.token_count_with_pending();
                    let cap = prompt.max_output_tokens.unwrap_or(0);
                    self.lower_window(ctxfold_core::window_after_overflow(
                        self.window,
                        *window,
                        sent,
                        cap,
                    ));
                    match self.compact(Reason::Overflow, None).await {
                        Ok(result) => {
                            result.fold.is_some()
                                || self.prompt(0)?.max_output_tokens < prompt.max_output_tokens
                        }
                        // Its numbers would be those of a window that was only guessed.
                        Err(Error::Engine(_)) if *window != self.window => false,
                        Err(error) => return Err(error),
                    }
                }
                ModelError::Signature(_) if is_auto && !std::mem::replace(&mut resigned, true) => {
                    self.compact(Reason::Signature, None).await?.fold.is_some()
                }
                _ if is_repeatable && retries < max_retries => {
                    tokio::time::sleep(FIRST_PAUSE * (1 << retries.min(5))).await;
                    retries += 1;
                    true
                }
                _ => false,
            };
            let error = Error::from(error);
            if !goes_on {
                return Err(error);
            }
            (self.on_event)(Event::Retrying(&error));
        }
    }

    pub(super) async fn compact(
        &mut self,
        reason: Reason,
        focus: Option<&str>,
    ) -> Result<CompactionResult, Error> {
        let mut compactor = self.compactor.clone();
        if self.summarises && !compactor.has_summariser() {
            compactor = compactor.summariser(Arc::clone(&self.model));
        }
        let options =
            CompactOptions::new(self.budget()?).focus(focus.unwrap_or_default()).because(reason);
        (self.on_event)(Event::CompactionBegun(reason));
        let outcome = self.context.compact(&compactor, &options).await;
        match &outcome {
            Ok(result) => {
                self.usage += result.usage.unwrap_or_default();
                (self.on_event)(Event::CompactionEnded(&result.receipt));
            }
            Err(error) => (self.on_event)(Event::CompactionFailed(error)),
        }
        outcome
    }

    /// A failed compaction stops the turn only if the request would not fit without it.
    async fn compact_if_due(&mut self) -> Result<(), Error> {
        let budget = self.budget()?;
        if !self.context.is_due(&self.compactor, &budget) {
            return Ok(());
        }
        let reason = Reason::Reached(budget.first_threshold().unwrap_or(Threshold::Ratio));
        let needed = self.context.token_count_with_pending() + budget.reserve();
        match self.compact(reason, None).await {
            Err(error) if Some(needed) > budget.window() => Err(error),
            _ => Ok(()),
        }
    }

    fn budget(&self) -> Result<Budget, Error> {
        let cap = self.max_output_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        self.window.map_or(Ok(Budget::default()), |window| self.compactor.budget(window, Some(cap)))
    }

    fn prompt(&self, max_retries: usize) -> Result<Prompt, Error> {
        let mut messages = self.context.view();
        let fixed = messages.drain(..self.context.fixed_len());
        let system: Vec<String> = fixed.map(|message| message.text()).collect();
        let needs_cap = self.context.format() == Format::Anthropic;
        let cap = self.max_output_tokens.or(needs_cap.then_some(DEFAULT_OUTPUT_TOKENS));
        let (budget, tokens) = (self.budget()?, self.context.token_count_with_pending());
        Ok(Prompt {
            system: (!system.is_empty()).then(|| system.join("\n\n")),
            messages,
            tools: self.specs(),
            max_output_tokens: cap.map(|cap| budget.lowered_cap(cap, tokens).unwrap_or(cap)),
            cache: true,
            max_retries: Some(max_retries),
        })
    }

    async fn keep(&mut self, reply: Reply) -> Result<Reply, Error> {
        self.usage += reply.usage.unwrap_or_default();
        let reported = reply.usage.map(|usage| usage.input);
        let messages = if is_blank(&reply) { Vec::new() } else { reply.messages.clone() };
        let measurement = self.context.record(reported, messages).await?;
        if measurement == Measurement::Truncated
            && let Some(window) = reported.and_then(ctxfold_core::window_after_truncation)
        {
            self.lower_window(window);
        }
        Ok(reply)
    }

    fn lower_window(&mut self, window: usize) {
        if self.window.is_none_or(|known| window < known) {
            self.window = Some(window);
            (self.on_event)(Event::WindowLowered(window));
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
        ModelError::Overflow { .. } | ModelError::Signature(_) => false,
    }
}
