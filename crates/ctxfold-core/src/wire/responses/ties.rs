//! The items of Responses that carry state: programs, found tools, settings and compactions.

use crate::json::Object;
use crate::text::fingerprint;
use crate::wire::Message;
use crate::wire::ties::{Standing, Ties};

pub(super) fn read(item: &Object) -> Ties {
    let id = |key| Vec::from_iter(item.string(key).map(|id| fingerprint(&id)));
    let mut ties = Ties::default();
    match item.string("type").as_deref().unwrap_or_default() {
        "program" => ties.opens = id("call_id"),
        "program_output" => ties.closes = id("call_id"),
        "mcp_approval_request" => ties.opens = id("id"),
        "mcp_approval_response" => ties.closes = id("approval_request_id"),
        "compaction" | "context_compaction" => ties.standing = Some(Standing::Compaction),
        "additional_tools" | "configuration_update" => ties.standing = Some(Standing::Setting),
        "tool_search_output" if !item.items("tools").is_empty() => {
            ties.standing = Some(Standing::FoundTools);
        }
        "agent_message" => {
            let mut parts = item.items("content").into_iter().filter_map(|part| part.object());
            let is_sealed = parts.any(|part| part.get("encrypted_content").is_some());
            (ties.is_from_agent, ties.standing) =
                (true, is_sealed.then_some(Standing::SealedMessage));
        }
        "compaction_trigger" => ties.is_passing = true,
        "item_reference" => ties.is_reference = true,
        _ => {}
    }
    ties
}

/// `item`, after the call among the `earlier` items of its turn that it answers.
pub(super) fn essence(item: &Message, kind: Standing, earlier: &[Message]) -> Vec<String> {
    if kind != Standing::FoundTools {
        return vec![item.json().into()];
    }
    let call_id = item.fields().string("call_id");
    let is_call = |other: &&Message| {
        let fields = other.fields();
        fields.string("type").is_some_and(|kind| kind == "tool_search_call")
            && fields.string("call_id") == call_id
    };
    // An item with a server id is refused without the reasoning that came before it.
    let without_id = |item: &Message| item.fields().with("id", None);
    earlier.iter().rfind(is_call).map_or_else(Vec::new, |call| [call, item].map(without_id).into())
}
