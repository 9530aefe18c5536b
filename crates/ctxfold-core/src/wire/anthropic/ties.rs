//! Anthropic's blocks that carry state: server tools, found tools, citations and compactions.

use crate::json::{Node, Object, array, object};
use crate::text::fingerprint;
use crate::wire::part::Part;
use crate::wire::ties::{Standing, Ties};
use crate::wire::{Message, Role, Wire};

const RELOADED: &str = "[ctxfold: the search above is an earlier one, repeated so that its tools \
                        stay loaded. Go on with the conversation.]";

pub(super) fn read(whole: Node, message: &Object, role: Role, parts: &[Part]) -> Ties {
    let cites = role == Role::Assistant && whole.raw().contains("\"cited_text\"");
    let mut ties = Ties { cites, is_passing: message.get("clear_at").is_some(), ..Ties::default() };
    for part in parts {
        let block = match part {
            Part::Opaque(block) => block.object().unwrap_or_default(),
            Part::Result(result) if result.content.iter().any(is_tool_reference) => {
                ties.standing = Some(Standing::FoundTools);
                continue;
            }
            _ => continue,
        };
        let id = |key| block.string(key).map(|id| fingerprint(&id));
        match kind_of(&block).as_str() {
            // With no content, a compaction has failed and the provider ignores it.
            "compaction" if block.get("content").is_some() => {
                ties.standing = Some(Standing::Compaction);
            }
            "tool_addition" | "tool_removal" => ties.standing = Some(Standing::Setting),
            "tool_search_tool_result" => {
                ties.standing.get_or_insert(Standing::FoundTools);
                ties.closes.extend(id("tool_use_id"));
            }
            kind if kind.ends_with("_tool_use") => ties.opens.extend(id("id")),
            _ => ties.closes.extend(id("tool_use_id")),
        }
    }
    ties
}

/// The least of `message`, and of the `earlier` ones of its turn, that keeps it in force.
pub(super) fn essence(message: &Message, kind: Standing, earlier: &[Message]) -> Vec<String> {
    let blocks = |message: &'_ Message| -> Vec<String> { message.unmarked().blocks() };
    let written = |role, blocks: &[String]| object(&[("role", role), ("content", &array(blocks))]);
    let field = |block: &str, key| Some(Node::trusted(block).object()?.string(key)?.into_owned());
    let is = |block: &str, kind: &str| field(block, "type").is_some_and(|own| own == kind);
    let mut own = blocks(message);
    match kind {
        Standing::Compaction => {
            own.retain(|block| is(block, "compaction"));
            vec![written("\"assistant\"", &own[own.len().saturating_sub(1)..])]
        }
        Standing::FoundTools => {
            let said = Vec::from_iter(earlier.iter().chain([message]).flat_map(blocks));
            own.retain(|block| block.contains("\"tool_reference\""));
            let call_of = |result: &String| {
                let id = field(result, "tool_use_id")?;
                said.iter().rfind(|block| field(block, "id").as_ref() == Some(&id)).cloned()
            };
            let calls: Option<Vec<String>> = own.iter().map(call_of).collect();
            let Some(calls) = calls.filter(|calls| !calls.is_empty()) else { return Vec::new() };
            // The user's text ends the turn, which would otherwise have to start with thinking.
            let end = vec![super::Anthropic.text_block(RELOADED)];
            let (by_model, by_client) = match message.role() {
                Role::Assistant => ([calls, own].concat(), end),
                _ => (calls, [own, end].concat()),
            };
            vec![written("\"assistant\"", &by_model), written("\"user\"", &by_client)]
        }
        Standing::Setting | Standing::SealedMessage => vec![message.unmarked().json().into()],
    }
}

/// `message` without the citations whose sources are not among `kept`. The provider refuses a
/// citation of a search result that is gone, and numbers documents by their place in the request.
pub(super) fn without_lost_citations(message: &Message, kept: &[Message]) -> Message {
    let has_source = |citation: &Node| {
        let url = citation.object().and_then(|citation| citation.get("url"));
        let holds = |url: Node, message: &Message| {
            let is_source = |part: &Part| matches!(part, Part::Opaque(block) if block.raw().contains(url.raw()));
            !message.ties().closes.is_empty() && message.parts().iter().any(is_source)
        };
        url.is_some_and(|url| kept.iter().any(|message| holds(url, message)))
    };
    let mended = |block: &String| {
        let fields = Node::trusted(block).object().unwrap_or_default();
        match fields.items("citations").iter().all(has_source) {
            true => block.clone(),
            false => fields.with("citations", None),
        }
    };
    let blocks = message.blocks();
    let new = Vec::from_iter(blocks.iter().map(mended));
    if new == blocks { message.clone() } else { message.with_blocks(&new) }
}

fn is_tool_reference(part: &Part) -> bool {
    matches!(part, Part::Opaque(block) if block.object().is_some_and(|b| kind_of(&b) == "tool_reference"))
}

fn kind_of(block: &Object) -> String {
    block.string("type").unwrap_or_default().into_owned()
}
