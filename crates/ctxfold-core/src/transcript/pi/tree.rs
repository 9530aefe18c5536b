//! Which entries are in the context at the end of a session, and the messages that they stand for.

use std::collections::HashMap;

use crate::json::{Node, Object, object, quote};
use crate::transcript::file::{keyword, says};
use crate::transcript::requests::count_of;

/// The entries from the root to the last one. Version 1 has no ids, and is one chain.
pub(super) fn branch(entries: &[Object]) -> Vec<usize> {
    let mut places = HashMap::new();
    // A parent is looked for only before its child, so a damaged file cannot make a loop.
    let mut parents = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        parents.push(match entry.string("id") {
            Some(id) => {
                let parent = entry.string("parentId").and_then(|id| places.get(&id).copied());
                places.insert(id, at);
                parent
            }
            None => at.checked_sub(1),
        });
    }
    let last = entries.iter().rposition(|entry| !says(entry, "type", "session"));
    let mut branch = Vec::from_iter(std::iter::successors(last, |at| parents[*at]));
    branch.reverse();
    branch
}

/// The messages that pi would send, each with the position of its entry.
pub(super) fn context(entries: &[Object], branch: &[usize]) -> Vec<(usize, String)> {
    let order = since_compaction(entries, branch);
    let edits = order.iter().map(|at| &entries[*at]).filter(|e| says(e, "type", "context_edit"));
    let edits: HashMap<_, _> = edits
        .filter_map(|edit| Some((edit.string("targetId")?, edit.get("replacement"))))
        .collect();
    let sent = |at: usize| {
        let message = message_of(&entries[at])?;
        let Some(edit) = entries[at].string("id").and_then(|id| edits.get(&id)) else {
            return Some((at, message));
        };
        Some((at, with_content(&message, (*edit)?.object()?.get("content")?)))
    };
    order.into_iter().filter_map(sent).collect()
}

/// The last compaction, the entries that it kept, and all that came after it.
fn since_compaction(entries: &[Object], branch: &[usize]) -> Vec<usize> {
    let is_compaction = |at: &usize| says(&entries[*at], "type", "compaction");
    let Some(last) = branch.iter().rposition(is_compaction) else { return branch.into() };
    let compaction = &entries[branch[last]];
    let is_first_kept = |at: usize| match compaction.string("firstKeptEntryId") {
        Some(id) => says(&entries[at], "id", &id),
        None => count_of(compaction, "firstKeptEntryIndex") == Some(at),
    };
    let kept = branch[..last].iter().skip_while(|at| !is_first_kept(**at));
    let kept = kept.filter(|at| !is_compaction(at));
    [&branch[last]].into_iter().chain(kept).chain(&branch[last + 1..]).copied().collect()
}

/// The message that an entry puts in the context, as JSON.
pub(super) fn message_of(entry: &Object) -> Option<String> {
    let with_role = |role| {
        let keys = ["summary", "fromId", "tokensBefore", "customType", "content", "display"];
        let own = keys.into_iter().filter_map(|key| Some((key, entry.get(key)?.raw())));
        object(&Vec::from_iter([("role", &*quote(role))].into_iter().chain(own)))
    };
    match &*keyword(entry, "type") {
        "message" => Some(entry.get("message")?.raw().into()),
        "compaction" => Some(with_role("compactionSummary")),
        "branch_summary" => Some(with_role("branchSummary")),
        "custom_message" => Some(with_role("custom")),
        _ => None,
    }
}

/// Every role takes a list of blocks, and only some take a string.
fn with_content(message: &str, content: Node) -> String {
    let blocks = match content.is_string() {
        true => format!("[{}]", object(&[("type", "\"text\""), ("text", content.raw())])),
        false => content.raw().into(),
    };
    Node::trusted(message).object().unwrap_or_default().with("content", Some(&blocks))
}
