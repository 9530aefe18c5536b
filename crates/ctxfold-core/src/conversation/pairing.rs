//! Every call has its result and every result its call. Interrupted agents leave histories where
//! that is not so, and a provider refuses them on every later request.

use std::ops::Range;

use super::answers::unanswered;
use crate::text::fenced;
use crate::wire::part::Part;
use crate::wire::{Message, Role, ToolCall, ToolResult};

/// `messages` with abandoned calls closed and stray results turned into text. Calls at the very
/// end are pending, not abandoned, and stay open.
pub(crate) fn repair(messages: &[Message]) -> Vec<Message> {
    let mut repaired: Vec<Message> = Vec::with_capacity(messages.len());
    let mut open: Vec<u64> = Vec::new();
    // Calls that have had a result, and are to get another.
    let mut running: Vec<u64> = Vec::new();
    let mut turn = 0..0;
    // As text, stray results would part the real ones from their calls, so they wait.
    let mut strays = Vec::new();
    for (at, original) in messages.iter().enumerate() {
        open.extend(running.extract_if(.., |id| original.shape.results.contains(id)));
        let message = answer(original, &mut open);
        running.extend(
            message.shape.results.iter().filter(|id| message.ties().still_running.contains(id)),
        );
        if message.role() != original.role() && !message.format().wire().results_share_a_message() {
            strays.push(message);
            continue;
        }
        let wire = message.format().wire();
        let same_turn = message.role() == Role::Assistant
            && turn.end == repaired.len()
            && strays.is_empty()
            && (open.is_empty() || !wire.turn_is_one_message());
        if message.role() != Role::Tool && !same_turn {
            let comes_later = |id: &u64| {
                let mut later = messages[at..].iter().take_while(|m| !m.shape.calls.contains(id));
                wire.allows_late_results() && later.any(|m| m.shape.results.contains(id))
            };
            let abandoned;
            (open, abandoned) = open.into_iter().partition(comes_later);
            close(&mut repaired, turn, abandoned);
            repaired.append(&mut strays);
            turn = repaired.len()..repaired.len();
        }
        open.extend(&message.shape.calls);
        turn.end += usize::from(message.role() == Role::Assistant);
        repaired.push(message);
    }
    if !open.is_empty() && (!strays.is_empty() || repaired.last().is_some_and(has_user_text)) {
        close(&mut repaired, turn, open);
    }
    repaired.append(&mut strays);
    repaired
}

/// Anthropic's results can share their message with the user's next words.
fn has_user_text(message: &Message) -> bool {
    message.role() == Role::Tool && message.parts().iter().any(|part| matches!(part, Part::Text(_)))
}

/// Whether the last turn still waits for results.
pub(crate) fn is_pending(messages: &[Message]) -> bool {
    !pending_calls(messages).is_empty()
}

pub(crate) fn pending_calls(messages: &[Message]) -> Vec<ToolCall> {
    let turn = last_turn(messages);
    let calls = messages[turn.clone()].iter().flat_map(Message::tool_calls);
    unanswered(calls.collect(), &messages[turn.end..])
}

/// Answers the calls that the last turn still waits for with an error.
pub(crate) fn close_pending(messages: &mut Vec<Message>) {
    let key = |call: ToolCall| messages[0].format().call_key(&call.id);
    let (turn, open) =
        (last_turn(messages), pending_calls(messages).into_iter().map(key).collect());
    close(messages, turn, open);
}

/// The assistant's messages that only results follow.
fn last_turn(messages: &[Message]) -> Range<usize> {
    let start_of = |role, end: usize| {
        messages[..end].iter().rposition(|m| m.role() != role).map_or(0, |at| at + 1)
    };
    let end = start_of(Role::Tool, messages.len());
    start_of(Role::Assistant, end)..end
}

/// Takes the calls that `message` answers out of `open`; its other results become text.
fn answer(message: &Message, open: &mut Vec<u64>) -> Message {
    let mut take = |id: &u64| open.iter().position(|o| o == id).map(|at| open.remove(at)).is_some();
    let paired: Vec<bool> = message.shape.results.iter().map(&mut take).collect();
    if paired.iter().all(|paired| *paired) {
        return message.clone();
    }
    let as_text = |part: &Part| match part {
        Part::Result(result) => {
            let output = fenced(&result.text());
            Some(format!("A tool's result that came without its call:\n{output}"))
        }
        _ => None,
    };
    let (format, parts) = (message.format(), message.parts());
    if !format.wire().results_share_a_message() {
        // All of it becomes text, so it answers no call after all.
        let results = message.shape.results.iter().zip(paired);
        open.extend(results.filter_map(|(id, paired)| paired.then_some(id)));
        return Message::user(format, &parts.iter().filter_map(as_text).collect::<String>());
    }
    let mut paired = paired.into_iter();
    let (mut kept, mut strays) = (Vec::new(), Vec::new());
    for (block, part) in message.blocks().into_iter().zip(&parts) {
        match as_text(part) {
            Some(text) if paired.next() == Some(false) => {
                strays.push(format.wire().text_block(&text))
            }
            _ => kept.push(block),
        }
    }
    message.with_blocks(&[kept, strays].concat())
}

/// Answers the `open` calls of the assistant messages at `turn` with an error.
fn close(messages: &mut Vec<Message>, turn: Range<usize>, mut open: Vec<u64>) {
    if open.is_empty() {
        return;
    }
    let format = messages[0].format();
    let (mut plain, mut closers) = (Vec::new(), Vec::new());
    for message in &messages[turn.clone()] {
        for call in unanswered(message.tool_calls(), &messages[turn.end..]) {
            let Some(at) = open.iter().position(|id| *id == format.call_key(&call.id)) else {
                continue;
            };
            if message.ties().still_running.contains(&open.remove(at)) {
                continue;
            }
            let result = ToolResult::interrupted(call.id);
            match format.wire().special_result(&message.fields(), &result) {
                Some(json) => closers.push(Message::built(format, json)),
                None => plain.push(result),
            }
        }
    }
    closers.extend(Message::tool_results(format, &plain));
    match (messages.get_mut(turn.end), closers.first()) {
        (Some(results), Some(closer)) if format.wire().results_share_a_message() => {
            *results = results.with_results(closer);
        }
        _ => messages.extend(closers),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Format;

    #[test]
    fn a_call_is_closed_if_its_result_becomes_text_along_with_a_stray_one() {
        let result =
            |id| format!(r#"{{"type":"tool_result","tool_use_id":"{id}","content":"ok"}}"#);
        let messages = [
            r#"{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"n","input":{}}]}"#.into(),
            format!(r#"{{"role":"user","content":[{},{}]}}"#, result("a"), result("stray")),
        ];
        let repaired = repair(&messages.map(|json| Message::parse(Format::Chat, &json).unwrap()));
        let roles = Vec::from_iter(repaired.iter().map(Message::role));
        assert_eq!(roles, [Role::Assistant, Role::Tool, Role::User]);
    }
}
