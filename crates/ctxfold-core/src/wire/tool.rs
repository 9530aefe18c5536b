//! Tool calls and their results, apart from any wire format.

use std::borrow::Cow;

use crate::json::Node;
use crate::text::estimate_tokens;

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

    /// The failure of a call that was never answered.
    pub fn interrupted(call_id: impl Into<String>) -> Self {
        Self::error(call_id, "this call was interrupted and has no result")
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

/// The estimated size of tool definitions, and the name of the recall tool among them.
pub(crate) fn read_definitions(json: &str) -> (usize, Option<String>) {
    let Ok(tools) = Node::parse(json) else { return (estimate_tokens(json), None) };
    if tools.items().is_empty() {
        return (0, None);
    }
    (estimate_tokens(&tools.compact()), find_recall(tools, 2))
}

/// The recall tool among those that a Responses item defines.
pub(crate) fn recall_in_item(json: &str) -> Option<String> {
    memchr::memmem::find(json.as_bytes(), b"\"additional_tools\"")?;
    find_recall(Node::parse(json).ok()?.object()?.get("tools")?, 2)
}

pub(crate) fn is_recall(name: &str) -> bool {
    name == "recall" || (name.contains("ctxfold") && name.ends_with("recall"))
}

/// MCP clients prefix a tool's name with its server's, and some group tools in namespaces.
fn find_recall(tools: Node, depth: usize) -> Option<String> {
    memchr::memmem::find(tools.raw().as_bytes(), b"recall")?;
    tools.items().into_iter().filter_map(Node::object).find_map(|tool| {
        if let Some(group) = tool.get("tools") {
            return find_recall(group, depth.checked_sub(1)?);
        }
        let name = tool.object("function").unwrap_or(tool).string("name")?;
        let is_plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b));
        (is_recall(&name) && is_plain).then(|| name.into_owned())
    })
}

#[cfg(test)]
mod tests {
    use crate::conversation::History;
    use crate::wire::{Format, Message};

    #[test]
    fn recall_is_found_among_tools_that_an_item_defines() {
        let item = r#"{"type": "additional_tools", "role": "developer", "tools": [
            {"type": "namespace", "name": "mcp__ctxfold", "tools": [{"name": "recall"}]}]}"#;
        let history = History::from_messages([Message::built(Format::Responses, item.into())]);
        assert_eq!(history.unwrap().recall_tool().as_deref(), Some("recall"));
    }
}
