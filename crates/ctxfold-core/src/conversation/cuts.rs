//! Where a history may be cut. Positions count from the start of the slice that is given.
//!
//! ```text
//! |U |A T T |A T |A |U |A T
//! ```

use rustc_hash::FxHashMap;

use super::text_calls;
use crate::wire::{Message, Role};

/// The positions at which a tail may start, in order: where a turn starts, and neither a call
/// and its result nor a reasoning item and what it led to lie on different sides.
pub(crate) fn legal(messages: &[Message]) -> Vec<usize> {
    let mut cuts: Vec<usize> = Vec::new();
    let mut calls: FxHashMap<u64, usize> = FxHashMap::default();
    let mut reasoning_at = None;
    for (at, message) in messages.iter().enumerate() {
        let (role, shape) = (message.role(), &message.shape);
        let follows = at.checked_sub(1).map(|before| messages[before].role());
        if matches!(role, Role::User | Role::Assistant) && follows != Some(role) {
            cuts.push(at);
        }
        if role == Role::User || shape.reasons {
            reasoning_at = shape.reasons.then_some(at);
        }
        let ties = message.ties();
        let answered = shape.results.iter().chain(&ties.closes).filter_map(|id| {
            if ties.still_running.contains(id) { calls.get(id).copied() } else { calls.remove(id) }
        });
        let depends_on = answered.chain(reasoning_at.filter(|_| shape.needs_reasoning)).min();
        if let Some(earlier) = depends_on {
            cuts.truncate(cuts.partition_point(|cut| *cut <= earlier));
        }
        calls.extend(shape.calls.iter().chain(&ties.opens).map(|id| (*id, at)));
    }
    let open = open_server_call(messages).unwrap_or(usize::MAX);
    cuts.retain(|cut| *cut <= open);
    cuts
}

/// Where the provider began a call or a program of its own that it has yet to finish. It has given
/// that up if the user has spoken since, or if the model has gone on to another step.
pub(crate) fn open_server_call(messages: &[Message]) -> Option<usize> {
    let (mut closed, mut open, mut has_gone_on) = (Vec::new(), None, false);
    for (at, message) in messages.iter().enumerate().rev() {
        let ties = message.ties();
        if message.role() == Role::User || has_gone_on && message.role() == Role::Tool {
            break;
        }
        closed.extend(&ties.closes);
        if ties.opens.iter().any(|id| !closed.contains(&id)) {
            open = Some(at);
        }
        has_gone_on |= message.shape.calls.len() > ties.of_program.len();
    }
    open
}

/// Whether the last step must reach the provider as messages, since it is not over.
pub(crate) fn is_unfinished(messages: &[Message]) -> bool {
    super::pairing::is_pending(messages) || open_server_call(messages).is_some()
}

/// How many of `messages` the next request is likely to start with too. What follows the last step
/// may be a passing reminder, a prefill, or a message that the user goes on to edit.
pub(crate) fn settled(messages: &[Message]) -> usize {
    let start_of = |end: usize, is_in: &dyn Fn(&Message) -> bool| {
        messages[..end].iter().rposition(|message| !is_in(message)).map_or(0, |at| at + 1)
    };
    let reply = start_of(messages.len(), &|message| message.role() == Role::Assistant);
    let is_plain = |message: &Message| message.shape.calls.is_empty() && !message.shape.reasons;
    let end = if messages[reply..].iter().all(is_plain) { reply } else { messages.len() };
    start_of(end, &|message| matches!(message.role(), Role::User | Role::System))
}

/// Where the messages start that the model has not yet answered. A reply at the very end is one that
/// it is to go on with.
pub(crate) fn newest(messages: &[Message]) -> usize {
    let is_reply = |message: &Message| message.role() == Role::Assistant;
    let asked = messages.iter().rposition(|message| !is_reply(message)).unwrap_or(0);
    messages[..asked].iter().rposition(is_reply).map_or(0, |at| at + 1)
}

/// How many turns `messages` have, as `max_preserved_messages` counts them.
pub fn count_turns(messages: &[Message]) -> usize {
    legal(messages).len()
}

/// The cut that keeps the last `count` turns of the user or the assistant, or as many as there are.
/// It keeps one more if the first of those answers a call that was made in text.
pub(crate) fn keeping(messages: &[Message], count: usize) -> usize {
    let is_whole = |cut: &usize| !text_calls::parts_a_call(messages, *cut);
    let waits = is_unfinished(messages) || !is_whole(&messages.len());
    match count.max(usize::from(waits)) {
        0 => messages.len(),
        count => legal(messages).into_iter().rev().skip(count - 1).find(is_whole).unwrap_or(0),
    }
}

/// Whether a tail from `cut` on is bound to what came before it. Signed reasoning is, and so is
/// a tool loop whose first step had some.
pub(crate) fn is_bound(messages: &[Message], cut: usize) -> bool {
    let opens_turn = messages.get(cut).is_none_or(|first| first.role() == Role::User);
    let turn = messages[..cut].iter().rev().take_while(|m| !opens_turn && m.role() != Role::User);
    messages[cut..].iter().chain(turn).any(|message| message.shape.signed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Format;

    /// Each letter is a Responses item; a digit after it names a call. `R` is reasoning, and `C`
    /// a call with a server id. The legal cuts come back as bars.
    fn with_cuts(letters: &str) -> String {
        let item = |word: &str| match word.split_at(1) {
            ("U", _) => r#"{"role":"user","content":"u"}"#.to_owned(),
            ("A", _) => r#"{"role":"assistant","content":"a"}"#.to_owned(),
            ("R", _) => r#"{"type":"reasoning","id":"r","summary":[]}"#.to_owned(),
            ("c", id) => format!(r#"{{"type":"function_call","call_id":"{id}"}}"#),
            ("C", id) => format!(r#"{{"type":"function_call","id":"f","call_id":"{id}"}}"#),
            (_, id) => format!(r#"{{"type":"function_call_output","call_id":"{id}","output":""}}"#),
        };
        let words: Vec<&str> = letters.split(' ').collect();
        let parse = |word: &&str| Message::parse(Format::Responses, &item(word)).unwrap();
        let cuts = legal(&words.iter().map(parse).collect::<Vec<_>>());
        let bar = |at| if cuts.contains(&at) { "|" } else { "" };
        let marked = words.iter().enumerate().map(|(at, word)| format!("{}{word}", bar(at)));
        marked.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_step_is_never_split() {
        for expected in [
            "|U U |A c1 c2 T1 T2 |A |U",
            "|U |c1 T1 |c1 T1",
            "|U |c1 c2 T1 A T2 |A",
            "|U |c1 U T1 |A",
            "|U |R C1 T1 C2 T2 |R C3 T3",
            "|U |C1 T1 |C2 T2",
        ] {
            assert_eq!(with_cuts(&expected.replace('|', "")), expected);
        }
    }
}
