//! Which call each result answers. Ids get reused, and Gemini's calls may have none, so that only
//! their order tells them apart.

use crate::wire::part::results;
use crate::wire::{Format, Message, ToolCall};

/// The place among `open` of the call that a result with this id answers: the first with that very
/// id, or else the first that it may answer.
pub(crate) fn answered<'a>(
    format: Format,
    id: &str,
    mut open: impl Iterator<Item = &'a str> + Clone,
) -> Option<usize> {
    let key = |id| format.wire().pairing_key(id);
    open.clone().position(|call| call == id).or_else(|| open.position(|call| key(call) == key(id)))
}

/// Those of `calls` that none of `messages` answers.
pub(crate) fn unanswered(mut calls: Vec<ToolCall>, messages: &[Message]) -> Vec<ToolCall> {
    for message in messages {
        result_ids(message).iter().for_each(|id| _ = take(&mut calls, message.format(), id));
    }
    calls
}

/// For each result in `message`, its call and how far back that is. `earlier` starts with the nearest.
pub(crate) fn calls_of<'a>(
    message: &Message,
    earlier: impl Iterator<Item = &'a Message> + Clone,
) -> Vec<Option<(usize, ToolCall)>> {
    let mut open: Vec<(usize, Vec<ToolCall>)> = Vec::new();
    let call_of = |(id, key): (String, &u64)| {
        let mut callers = earlier.clone().enumerate();
        let (back, caller) = callers.find(|(_, caller)| caller.shape.calls.contains(key))?;
        let at = open.iter().position(|(known, _)| *known == back).unwrap_or_else(|| {
            open.push((back, caller.tool_calls()));
            open.len() - 1
        });
        Some((back, take(&mut open[at].1, message.format(), &id)?))
    };
    result_ids(message).into_iter().zip(&message.shape.results).map(call_of).collect()
}

fn take(calls: &mut Vec<ToolCall>, format: Format, id: &str) -> Option<ToolCall> {
    answered(format, id, calls.iter().map(|call| call.id.as_str())).map(|at| calls.remove(at))
}

fn result_ids(message: &Message) -> Vec<String> {
    if message.shape.results.is_empty() {
        return Vec::new();
    }
    results(&message.parts()).map(|result| result.id.to_string()).collect()
}
