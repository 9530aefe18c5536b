//! Lines put together into messages: the pieces of a reply in one, and its results in the next.

use std::collections::{HashMap, HashSet};

use super::line::{Block, Line};
use crate::error::Error;
use crate::json::{array, object, quote};
use crate::transcript::unreadable;
use crate::wire::{Format, Message};

const CLEARED: &str = "[The agent cleared this result.]";

/// The blocks of one message, each with the position of its line.
type Pieces<'a> = Vec<(usize, &'a Block<'a>)>;

#[derive(Default)]
struct SplitMessage<'a> {
    said: Pieces<'a>,
    results: Pieces<'a>,
}

/// The messages in the lines at `order`, each with the position of its last line.
pub(super) fn assemble(
    source: &str,
    lines: &[Line],
    order: &[usize],
    cleared: &HashSet<&str>,
) -> Result<Vec<(usize, Message)>, Error> {
    let mut messages = Vec::new();
    for mut pieces in turns(lines, order).into_iter().flat_map(|turn| [turn.said, turn.results]) {
        pieces.sort_by_key(|(at, _)| *at);
        let Some((last, _)) = pieces.last() else { continue };
        let role = if lines[*last].reply().is_some() { "assistant" } else { "user" };
        let content = match &pieces[..] {
            [(_, only)] if only.json.is_string() => only.json.raw().into(),
            _ => {
                array(&pieces.iter().map(|(_, block)| written(block, cleared)).collect::<Vec<_>>())
            }
        };
        let json = object(&[("role", &quote(role)), ("content", &content)]);
        let message = Message::from_string(Format::Anthropic, json)
            .map_err(|why| unreadable(source, lines[*last].record, why.to_string()))?;
        messages.push((*last, message));
    }
    Ok(messages)
}

fn turns<'a>(lines: &'a [Line], order: &[usize]) -> Vec<SplitMessage<'a>> {
    let mut turns: Vec<SplitMessage> = Vec::new();
    let (mut of_reply, mut of_call) = (HashMap::new(), HashMap::new());
    // A result whose call comes later in `order` waits for it.
    let mut early = Vec::new();
    for (at, line) in order.iter().map(|at| (*at, &lines[*at])) {
        let id = line.reply().and_then(|reply| reply.id.as_deref());
        let own = id.map_or(turns.len(), |id| *of_reply.entry(id).or_insert(turns.len()));
        turns.extend((own == turns.len()).then(SplitMessage::default));
        for block in &line.blocks {
            of_call.extend(block.call.as_deref().map(|call| (call, own)));
            match block.answers.as_deref().map(|call| (call, of_call.get(call))) {
                Some((_, Some(caller))) => turns[*caller].results.push((at, block)),
                Some((call, None)) => early.push((call, own, (at, block))),
                None => turns[own].said.push((at, block)),
            }
        }
    }
    for (call, own, piece) in early {
        turns[of_call.get(call).copied().unwrap_or(own)].results.push(piece);
    }
    turns
}

fn written(block: &Block, cleared: &HashSet<&str>) -> String {
    if let Some(text) = block.json.string() {
        return Format::Anthropic.wire().text_block(&text);
    }
    match block.answers.as_deref().filter(|call| cleared.contains(call)) {
        Some(_) => block.json.object().unwrap_or_default().with("content", Some(&quote(CLEARED))),
        None => block.json.raw().into(),
    }
}
