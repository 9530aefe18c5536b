//! Tool calls and their results, apart from any wire format.

use std::borrow::Cow;

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// What its result must name.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// As the model wrote them: JSON, or free text for some tools.
    pub arguments: String,
}

/// What a tool answered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call that this answers.
    pub call_id: String,
    /// The tool's output, or why it failed.
    pub output: String,
    /// Whether the tool failed.
    pub failed: bool,
}

impl ToolResult {
    /// A tool's output.
    pub fn ok(call_id: impl Into<String>, output: impl Into<String>) -> Self {
        Self { call_id: call_id.into(), output: output.into(), failed: false }
    }

    /// A tool's failure.
    pub fn error(call_id: impl Into<String>, why: impl Into<String>) -> Self {
        Self { failed: true, ..Self::ok(call_id, why) }
    }

    /// Never blank, since some providers refuse that.
    pub(crate) fn text(&self) -> &str {
        if self.output.trim().is_empty() { "(no output)" } else { &self.output }
    }

    /// For formats with no field that marks a failure.
    pub(crate) fn flagged_text(&self) -> Cow<'_, str> {
        if self.failed { format!("Error: {}", self.text()).into() } else { self.text().into() }
    }
}
