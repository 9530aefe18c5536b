//! Tool calls and their results, apart from any wire format.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::gist::output_of;
use super::part::{Outcome, Part};
use crate::json::{Node, array};
use crate::text::estimate_tokens;
use crate::text::notable_lines::pattern;

/// A client's word that a result is as before takes a sentence or two.
const MAX_STUB_BYTES: usize = 700;

/// Clients write these themselves, in English, whatever the user's language.
static STUB: LazyLock<Regex> = LazyLock::new(|| {
    let same = r"(?:\bunchanged\b|(?:not|n't) (?:been )?(?:changed|modified)|no changes|identical to|same as)";
    let earlier = r"\b(?:last|previous(?:ly)?|earlier|prior|above|since)\b";
    pattern(&format!(
        r"(?is){same}.*{earlier}|already (?:been )?(?:read|shown)|^.{{0,60}}\bunchanged\b.{{0,20}}$"
    ))
});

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
    // The model sees a deferred tool only once it has searched for it, and that is seldom many.
    let is_shown = |tool: &Node| {
        let deferred = tool.object().and_then(|tool| tool.get("defer_loading"));
        deferred.is_none_or(|flag| flag.raw() != "true")
    };
    let shown = Vec::from_iter(tools.items().into_iter().filter(is_shown).map(Node::compact));
    (estimate_tokens(&array(&shown)), find_recall(tools, 2))
}

/// Whether a result says only that an earlier one still holds, as "file unchanged" does.
pub(crate) fn is_stub(result: &Outcome) -> bool {
    let [Part::Text(text)] = &result.content[..] else { return false };
    if result.failed || !text.is_string() || text.raw().len() > 8 * MAX_STUB_BYTES {
        return false;
    }
    let text = text.text();
    Some(output_of(&text))
        .is_some_and(|text| text.len() <= MAX_STUB_BYTES && STUB.is_match(text.as_bytes()))
}

/// The recall tool among those that a Responses item defines.
pub(crate) fn recall_in_item(json: &str) -> Option<String> {
    memchr::memmem::find(json.as_bytes(), b"\"additional_tools\"")?;
    find_recall(Node::parse(json).ok()?.object()?.get("tools")?, 2)
}

pub(crate) fn is_recall(name: &str) -> bool {
    name == "recall" || (name.contains("ctxfold") && name.ends_with("recall"))
}

/// A fold names the tool in its own words, so the name must be a plain one.
pub(crate) fn is_nameable_recall(name: &str) -> bool {
    is_recall(name) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
}

/// MCP clients prefix a tool's name with its server's, and some group tools in namespaces.
fn find_recall(tools: Node, depth: usize) -> Option<String> {
    memchr::memmem::find(tools.raw().as_bytes(), b"recall")?;
    tools.items().into_iter().filter_map(Node::object).find_map(|tool| {
        if let Some(group) = tool.get("tools").or_else(|| super::gemini::declarations(&tool)) {
            return find_recall(group, depth.checked_sub(1)?);
        }
        let function = tool.object("function").unwrap_or(tool);
        let name = function.string("name")?;
        // Other tools have this name too, but they do not take a message's number beside a query.
        let takes = |key: &str| function.fields().any(|(_, value)| value.raw().contains(key));
        let is_ours = name != "recall"
            || function.get("description").is_none()
            || takes("\"query\"") && takes("\"message\"");
        (is_nameable_recall(&name) && is_ours).then(|| name.into_owned())
    })
}

#[cfg(test)]
mod tests {
    use crate::conversation::History;
    use crate::wire::{Format, Message};

    #[test]
    fn another_tool_named_recall_is_not_ours() {
        let find = |keys: &str| {
            let tools = format!(
                r#"[{{"name":"recall","description":"d","input_schema":{{"properties":{{{keys}}}}}}}]"#
            );
            super::find_recall(super::Node::parse(&tools).unwrap(), 1)
        };
        assert_eq!(find(r#""query":{}"#), None);
        assert_eq!(find(r#""query":{},"message":{}"#).as_deref(), Some("recall"));
    }

    #[test]
    fn recall_is_found_among_tools_that_an_item_defines() {
        let item = r#"{"type": "additional_tools", "role": "developer", "tools": [
            {"type": "namespace", "name": "mcp__ctxfold", "tools": [{"name": "recall"}]}]}"#;
        let history = History::from_messages([Message::built(Format::Responses, item.into())]);
        assert_eq!(history.unwrap().recall_tool().as_deref(), Some("recall"));
    }
}
