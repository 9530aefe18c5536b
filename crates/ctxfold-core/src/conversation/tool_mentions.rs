//! A fold outlives the request that it was made for, and a later one may offer the recall tool under
//! another name or not at all. A change of tools empties the prompt cache, so correcting the fold is free.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use super::Fold;
use super::fold_text::{ORIGINAL_IS, STANDS_FOR, TOOL_HAS, advice};
use crate::json::splice;
use crate::text::head;
use crate::wire::Message;
use crate::wire::tool::is_recall;

/// The header starts within this much of its message.
const HEADER_BYTES: usize = 160;

/// `fold`, naming this recall tool and no other. Our words and a tool's name need no escapes, so JSON is
/// edited as text.
pub(super) fn naming(mut fold: Arc<Fold>, tool: Option<&str>) -> Arc<Fold> {
    let advice = tool.map(advice).unwrap_or_default();
    let mut notes = fold.note.iter().chain(&fold.carried).map(Message::json);
    let is_right = match notes.find_map(|json| Some(&json[advice_in(json)?])) {
        Some(said) => said == advice,
        None => fold.clipped.iter().all(|(_, own)| pointers(own.json(), tool).is_empty()),
    };
    if !is_right {
        let Fold { note, carried, clipped, .. } = Arc::make_mut(&mut fold);
        for own in note.iter_mut().chain(carried) {
            let edit = advice_in(own.json()).map(|said| (said, advice.clone()));
            edit_json(own, Vec::from_iter(edit));
            edit_json(own, pointers(own.json(), tool));
        }
        clipped.iter_mut().for_each(|(_, own)| edit_json(own, pointers(own.json(), tool)));
    }
    fold
}

/// Where the header of a fold's text has its advice on the tool, or would have.
fn advice_in(json: &str) -> Option<Range<usize>> {
    let start = head(json, HEADER_BYTES).find(STANDS_FOR)?;
    let end = start + json[start..].find(".\\n")?;
    Some(json[start..end].find(". ").map_or(end, |at| start + at)..end)
}

/// The edits for those pointers to a whole message that name another tool.
fn pointers(json: &str, tool: Option<&str>) -> Vec<(Range<usize>, String)> {
    let edit = |end: usize| {
        let start = json[..end].rfind('`')?;
        let named = &json[start + 1..end];
        let pointer = tool.map_or(ORIGINAL_IS.into(), |tool| format!("`{tool}{TOOL_HAS}"));
        (is_recall(named) && !named.contains(' ') && Some(named) != tool)
            .then(|| (start..end + TOOL_HAS.len(), pointer))
    };
    memmem::find_iter(json.as_bytes(), TOOL_HAS).filter_map(edit).collect()
}

fn edit_json(message: &mut Message, edits: Vec<(Range<usize>, String)>) {
    if !edits.is_empty()
        && let Ok(edited) = Message::from_string(message.format(), splice(message.json(), edits))
    {
        *message = edited;
    }
}
