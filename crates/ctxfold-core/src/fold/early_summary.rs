//! A summary written ahead of the trigger, so that no step waits for it.
//!
//! The cheapest way to ask is the agent's own request with an instruction added at its end, since
//! the provider has all the rest in its prompt cache.

use super::ledger_plan::summary_tokens_at;
use super::tail_as_text::TailAsText;
use crate::conversation::fold_text::Pointer;
use crate::conversation::{Fold, History, Request, Summary, cuts};
use crate::count::Budget;
use crate::fold::SummaryOrder;
use crate::fold::summary::{EARLIER, REASONING_TOKENS, instruction};
use crate::json::{Node, Object};
use crate::text::{estimate_tokens, fenced, share};
use crate::wire::{Message, Role};

const INLINE: &str = include_str!("../../prompts/summary-inline.md");
const GAP: &str = include_str!("../../prompts/summary-gap.md");

/// A summary starts this share of the room before the trigger, or earlier if steps are large, but
/// not before the last share is used.
const LEAD_SHARE: f64 = 0.12;
const MAX_LEAD_SHARE: f64 = 0.35;
/// A fold leaves this much of the room used only if it kept a large message.
const FULL_SHARE: f64 = 0.75;
/// The steps whose sizes say how large the next may be.
pub const RECENT_MESSAGES: usize = 60;
/// Messages that the view no longer has are not in the cache, so they are clipped to this share.
const GAP_SHARE: f64 = 0.04;

/// The summary to start now, if the trigger is near enough.
pub(crate) fn summary_to_start(
    history: &History,
    budget: &Budget,
    tokens: usize,
) -> Option<SummaryOrder> {
    let room =
        budget.room(history.fixed_tokens() + history.pinned_tokens(), budget.estimate_for(tokens));
    let recent = history.since(history.len().saturating_sub(RECENT_MESSAGES));
    let steps = recent.chunk_by(|before, next| {
        next.role() != Role::Assistant || before.role() == Role::Assistant
    });
    let largest = steps.map(crate::wire::total_tokens).max().unwrap_or(0);
    let lead = largest.clamp(share(room.trigger, LEAD_SHARE), share(room.trigger, MAX_LEAD_SHARE));
    if budget.trigger().is_none() || room.used + lead < room.trigger {
        return None;
    }
    let (made_at, through) = (history.fold().map_or(0, Fold::made_at), history.to_summarise());
    let is_reply = |number| history.message(number).is_some_and(|m| m.role() == Role::Assistant);
    // A fold that kept a large message whole is followed by another at once, which needs a summary too.
    let is_still_full = room.used >= share(room.trigger, FULL_SHARE)
        && history.fold().is_some_and(|fold| fold.clipped.is_empty() && through > fold.cut);
    let is_ready =
        ((made_at + 1..=through).any(is_reply) || is_still_full) && !cuts::is_unfinished(recent);
    // Beside such a message there may be no room to ask from the cache, and the next step folds it anyway.
    let has_room = |summary: &usize| {
        let needed = share(tokens, 1.05) + 2 * summary;
        room.used < room.trigger || budget.window().is_none_or(|window| needed <= window)
    };
    let tokens = summary_tokens_at(room.trigger).filter(has_room).filter(|_| is_ready)?;
    Some(SummaryOrder { through, tokens })
}

/// What asking for this summary adds to the view.
pub fn summary_request_tokens(history: &History, order: SummaryOrder, budget: &Budget) -> usize {
    let room = known_room(budget).unwrap_or(0);
    ask(history, order, None, None, room, budget).map_or(0, |ask| estimate_tokens(&ask))
}

/// What asks for this summary after the view, for a caller that adds it to a request itself.
pub fn summary_instruction(
    history: &History,
    order: SummaryOrder,
    focus: Option<&str>,
    budget: &Budget,
) -> Option<String> {
    ask(history, order, None, focus, share(known_room(budget)?, LEAD_SHARE), budget)
}

/// The window, or the least that it can be for an agent that would compact somewhat above the trigger.
fn known_room(budget: &Budget) -> Option<usize> {
    budget.window().or(budget.trigger().map(|trigger| share(trigger, 1.15)))
}

impl Request {
    /// This request turned into one for a summary of all of it, if it can be without losing the
    /// cache or overflowing. `late` is a summary that came after the fold in force was made.
    pub fn summary_body(
        &self,
        order: SummaryOrder,
        late: Option<&Summary>,
        budget: &Budget,
    ) -> Option<String> {
        let (history, format) = (&self.history, self.history.format());
        let (wire, outer) = (format.wire(), Object::parse(&self.source).ok()?);
        let body = wire.unwrapped(&outer).and_then(Node::object).unwrap_or(outer);
        let body =
            Some(body).filter(|body| is_free_to_answer(body) && wire.is_free_to_answer(body))?;
        let (thinking, window) = (self.output_cap().thinking, known_room(budget)?);
        let free = window.checked_sub(share(budget.count(history), 1.05))?;
        let least_cap = order.tokens + thinking.unwrap_or(0);
        let ask = ask(history, order, late, None, free.checked_sub(least_cap)?, budget)?;
        let most_cap =
            free.checked_sub(share(estimate_tokens(&ask), 1.3)).filter(|cap| *cap >= least_cap)?;
        let cap =
            (order.tokens + thinking.unwrap_or(REASONING_TOKENS.min(window / 16))).min(most_cap);

        let mut view = history.view();
        let unsettled = view.split_off(view.len().checked_sub(history.len() - order.through)?);
        let last = view.pop()?;
        let marked = unsettled.iter().rfind(|message| message.shape.cache_marker.is_some());
        let last = last.marked_like(marked);
        match last.role() {
            Role::Tool if wire.results_share_a_message() => {
                view.push(last.with_blocks(&[last.blocks(), vec![wire.text_block(&ask)]].concat()))
            }
            _ => view.extend([last, Message::user(format, &ask)]),
        }
        let cap = cap.to_string();
        let caps = wire.output_cap_keys().iter().filter(|key| body.get(key).is_some());
        let mut changes: Vec<(&str, &str)> = caps.map(|key| (*key, cap.as_str())).collect();
        changes.extend(wire.stream_endpoint().is_none().then_some(("stream", "true")));
        changes.extend(body.get("store").map(|_| ("store", "false")));
        changes.extend(
            (wire.forbids_tools_in_summaries() && body.get("tools").is_some())
                .then_some(("tool_choice", "\"none\"")),
        );
        let set = |body: String, (key, value): (&str, &str)| {
            Some(Object::parse(&body).ok()?.with(key, Some(value)))
        };
        changes.into_iter().try_fold(self.with_messages(&view), set)
    }
}

/// The instruction, after whatever the summary needs that the view does not show.
fn ask(
    history: &History,
    order: SummaryOrder,
    late: Option<&Summary>,
    focus: Option<&str>,
    room: usize,
    budget: &Budget,
) -> Option<String> {
    let fold = history.fold();
    let covered = late.or(fold.and_then(Fold::summary)).map_or(0, |summary| summary.through);
    let late = late
        .map(|late| EARLIER.replace("{through}", &late.through.to_string()) + &fenced(&late.text));
    let start = format!("{INLINE}\n{}", late.unwrap_or_default());
    let end = instruction(order.tokens, focus.filter(|focus| !focus.trim().is_empty()));

    let missing = fold.map_or(0, Fold::folded).saturating_sub(covered);
    let gap = TailAsText::new(&history.since(covered)[..missing], covered + 1).text_only();
    let room = share(room, 0.75).checked_sub(estimate_tokens(&start) + estimate_tokens(&end))?;
    let allowed = share(known_room(budget)?, GAP_SHARE).max(gap.least_tokens());
    match missing {
        0 => Some(start + &end),
        _ if gap.least_tokens() > room => None,
        _ => Some(format!(
            "{start}{GAP}{}\n{end}",
            gap.write(allowed.min(room), &Pointer::default()).0
        )),
    }
}

/// Whether the model could answer this request with one piece of plain text.
fn is_free_to_answer(body: &Object) -> bool {
    let says = |node: Option<Node>, words: &[&str]| {
        node.is_none_or(|node| words.iter().any(|word| node.raw().contains(word)))
    };
    let nested_format = |key| body.object(key).and_then(|holder| holder.get("format"));
    let formats = [
        body.get("response_format"),
        body.get("output_format"),
        nested_format("text"),
        nested_format("output_config"),
    ];
    says(body.get("tool_choice"), &["\"auto\"", "\"none\""])
        && formats
            .into_iter()
            .all(|format| format.is_none_or(|format| format.compact() == r#"{"type":"text"}"#))
        && body.get("n").is_none_or(|count| count.raw() == "1")
        && says(body.get("background"), &["false"])
        && ["stop", "stop_sequences", "mcp_servers", "grammar"]
            .iter()
            .all(|key| body.get(key).is_none_or(|node| node.raw() == "[]"))
}
