//! Which records make up the context once all of the operations are applied.

use crate::json::Object;
use crate::transcript::file::{keyword, says};
use crate::transcript::requests::count_of;

/// Their positions, in the order in which the model is sent them.
pub(super) fn at_end(records: &[Object]) -> Vec<usize> {
    let mut live = Vec::new();
    for (at, record) in records.iter().enumerate() {
        match record.string("type").as_deref() {
            Some("context.append_message" | "context.append_loop_event") => live.push(at),
            Some("context.clear") => live.clear(),
            Some("context.undo") => {
                undo(records, &mut live, count_of(record, "count").unwrap_or(0))
            }
            Some("context.apply_compaction") => live = compacted(records, &live, at),
            _ => {}
        }
    }
    live
}

pub(super) fn is_compaction(record: &Object) -> bool {
    says(record, "type", "context.apply_compaction")
}

/// Drops the last `turns` turns, unless a compaction is among them or there are fewer.
fn undo(records: &[Object], live: &mut Vec<usize>, turns: usize) {
    let starts_turn =
        |at: usize| prompt_origin(&records[at]).is_some_and(|origin| !origin.is_true("inTurn"));
    let since = live.iter().enumerate().rev().take_while(|(_, at)| !is_compaction(&records[**at]));
    let mut starts = since.filter(|(_, at)| starts_turn(**at));
    if let Some((len, _)) = turns.checked_sub(1).and_then(|skipped| starts.nth(skipped)) {
        live.truncate(len);
    }
}

/// A compaction keeps the user's messages ahead of its summary. Older versions kept the newest
/// messages after it.
fn compacted(records: &[Object], live: &[usize], at: usize) -> Vec<usize> {
    let compaction = &records[at];
    match count_of(compaction, "keptUserMessageCount").filter(|_| !compaction.is_true("legacyTail"))
    {
        Some(kept) => {
            let is_prompt = |at: &usize| prompt_origin(&records[*at]).is_some();
            let mut prompts = Vec::from_iter(live.iter().copied().filter(is_prompt));
            let oldest = count_of(compaction, "keptHeadUserMessageCount").unwrap_or(0);
            if oldest <= kept && kept < prompts.len() {
                prompts.drain(oldest..prompts.len() - (kept - oldest));
            }
            [prompts, vec![at]].concat()
        }
        None => {
            let dropped = count_of(compaction, "compactedCount").or(count_of(compaction, "count"));
            [&[at], after_messages(records, live, dropped.unwrap_or(usize::MAX))].concat()
        }
    }
}

/// `live` without its first `dropped` messages, where each result is a message too.
fn after_messages<'a>(records: &[Object], live: &'a [usize], dropped: usize) -> &'a [usize] {
    let (mut seen, mut is_empty_step) = (0, false);
    for (index, record) in live.iter().map(|at| &records[*at]).enumerate() {
        let kind = record.object("event").and_then(|event| event.string("type"));
        match kind.as_deref() {
            None | Some("step.begin") if seen >= dropped => return &live[index..],
            None => seen += 1,
            Some("step.begin") => is_empty_step = true,
            Some(kind @ ("content.part" | "tool.call")) => {
                seen += usize::from(std::mem::take(&mut is_empty_step));
                seen += usize::from(kind == "tool.call");
            }
            Some(_) => {}
        }
    }
    &[]
}

/// The `origin` of a message that the user typed, or set off with a slash command.
fn prompt_origin<'a>(record: &Object<'a>) -> Option<Object<'a>> {
    let message = record.object("message").filter(|message| keyword(message, "role") == "user")?;
    let origin = message.object("origin").unwrap_or_default();
    let is_users = origin.string("kind").is_none_or(|kind| kind == "user");
    (is_users || says(&origin, "trigger", "user-slash")).then_some(origin)
}
