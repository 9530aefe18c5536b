//! A request to a model, apart from any API.

use super::Message;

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
