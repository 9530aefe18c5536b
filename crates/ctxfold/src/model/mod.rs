//! The model behind a summary or an agent.

mod error;

use std::sync::Arc;

use async_trait::async_trait;
use ctxfold_core::{Format, Message, Reply};

pub use error::ModelError;

/// Receives a reply's text as it arrives.
pub type OnText<'a> = &'a mut (dyn FnMut(&str) + Send);

/// A language model. Implement it to use one that ctxfold has no client for.
#[async_trait]
pub trait Model: Send + Sync {
    /// Its name, for receipts.
    fn name(&self) -> &str;

    /// The format of the messages that it takes and gives.
    fn format(&self) -> Format {
        Format::Chat
    }

    /// Its context window in tokens, if that can be known.
    async fn window(&self) -> Option<usize> {
        None
    }

    /// Whether it repeats failed calls itself, as often as [`Prompt::max_retries`] says. If not, an
    /// agent repeats them.
    fn retries(&self) -> bool {
        false
    }

    /// Answers a request, passing the reply's text to `on_text` on the way.
    async fn complete(&self, request: &Prompt, on_text: OnText<'_>) -> Result<Reply, ModelError>;
}

/// What a model is asked.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prompt {
    /// The system prompt.
    pub system: Option<String>,
    /// The conversation, in the model's format.
    pub messages: Vec<Message>,
    /// The tools that it may call.
    pub tools: Vec<ToolSpec>,
    /// The most that it may write.
    pub max_output_tokens: Option<usize>,
    /// Whether later prompts will extend this one, so that writing it to a cache pays.
    pub cache: bool,
    /// How often to try again after a passing fault, in place of the model's own setting.
    pub max_retries: Option<usize>,
}

impl Prompt {
    /// A prompt of these messages alone.
    pub fn new(messages: Vec<Message>) -> Self {
        Self { messages, ..Self::default() }
    }
}

/// A tool, as a model is told of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// What the model calls it by.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: serde_json::Value,
}

impl ToolSpec {
    /// A tool whose arguments follow the JSON Schema `parameters`.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: serde_json::Value,
    ) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    fn name(&self) -> &str {
        M::name(self)
    }

    fn format(&self) -> Format {
        M::format(self)
    }

    async fn window(&self) -> Option<usize> {
        M::window(self).await
    }

    fn retries(&self) -> bool {
        M::retries(self)
    }

    async fn complete(&self, request: &Prompt, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        M::complete(self, request, on_text).await
    }
}
