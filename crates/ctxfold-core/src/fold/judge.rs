//! Whether a model's reply can be a summary. A good summary must never give way to a worthless one.

use std::fmt;

use rustc_hash::FxHashSet;

use super::SummaryOrder;
use super::in_force::Parts;
use crate::conversation::{History, Summary, passages};
use crate::text::sentences::terms;
use crate::text::{estimate_tokens, head};
use crate::wire::{Reply, Stop};

/// A new summary must share a quarter as many telling words with what it covers as the one before it has.
/// It never needs more than this many, nor than one for this many tokens of its room.
const EARLIER_TERMS_FOR_ONE: usize = 4;
const MAX_SHARED_TERMS: usize = 25;
const TOKENS_FOR_ONE: usize = 20;
/// The headings that the request names, and what models write under one that they leave empty.
const TEMPLATE: &str = "Goal Decisions Done Next none n/a";
/// How models write a call when their server does not parse it.
const CALL_MARKS: [&str; 5] = ["<tool_call", "<function", "<invoke", "<|tool_call", "[TOOL_CALLS]"];

/// Why a reply cannot be a summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rejection {
    /// It has no text.
    Blank,
    /// It stopped before its end.
    CutOff,
    /// The model declined.
    Refused,
    /// The model called a tool.
    ToolCall,
    /// It is longer than the room for it.
    Oversized,
    /// It shares too little with what it covers to take the place of the summary before it.
    Unrelated,
    /// The summariser's window is too small to ask at all.
    WindowTooSmall,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Blank => "the summary was blank",
            Self::CutOff => "the summary was cut off",
            Self::Refused => "the model declined to summarise",
            Self::ToolCall => "the model called a tool instead of summarising",
            Self::Oversized => "the summary was too long",
            Self::Unrelated => "the summary said too little of the conversation",
            Self::WindowTooSmall => "the summary model's window is too small",
        })
    }
}

impl std::error::Error for Rejection {}

/// The summary in a `reply` to `order`, if it is a good one. `late` is a summary that came after the fold in
/// force was made.
pub fn accept_summary(
    reply: &Reply,
    history: &History,
    order: SummaryOrder,
    late: Option<&Summary>,
) -> Result<String, Rejection> {
    let text = reply.text();
    // Some servers leave the model's reasoning in its text, with or without the opening tag.
    let text = match text.split_once("</think>") {
        Some((before, answer)) if !before.ends_with('`') => answer.trim(),
        None if text.trim_start().starts_with("<think>") => "",
        _ => text.trim(),
    };
    let mut parts = Parts::of(text);
    let account = parts.account.as_str();
    let earlier = late.or_else(|| history.fold()?.summary());
    let earlier_parts = earlier.map(|summary| Parts::of(&summary.text)).unwrap_or_default();
    let template = FxHashSet::from_iter(terms(TEMPLATE).map(|term| term.key));
    let calls = |line: &str| CALL_MARKS.iter().any(|mark| line.trim_start().starts_with(mark));
    let covered = earlier.map_or(0, |summary| summary.through)..order.through;
    match reply.stop {
        Stop::Refused => Err(Rejection::Refused),
        Stop::Length | Stop::Other => Err(Rejection::CutOff),
        _ if !reply.tool_calls().is_empty() || account.lines().any(calls) => {
            Err(Rejection::ToolCall)
        }
        _ if terms(account).all(|term| template.contains(&term.key)) => Err(Rejection::Blank),
        _ if is_apology(account) => Err(Rejection::Refused),
        _ if estimate_tokens(account) > order.tokens => Err(Rejection::Oversized),
        _ if !shares_enough(account, &earlier_parts.account, history, covered, order.tokens) => {
            Err(Rejection::Unrelated)
        }
        _ => {
            parts.carry_on(earlier_parts);
            Ok(parts.text())
        }
    }
}

/// Whether `account` shares enough with the `earlier` one and the `covered` messages to replace it.
fn shares_enough(
    account: &str,
    earlier: &str,
    history: &History,
    covered: std::ops::Range<usize>,
    room: usize,
) -> bool {
    let telling = |text| {
        FxHashSet::from_iter(terms(text).filter(|term| term.is_telling).map(|term| term.key))
    };
    let (mut unshared, earlier) = (telling(account), telling(earlier));
    let needed =
        (earlier.len() / EARLIER_TERMS_FOR_ONE).min(MAX_SHARED_TERMS).min(room / TOKENS_FOR_ONE);
    let Some(spare) = unshared.len().checked_sub(needed) else { return false };
    unshared.retain(|term| !earlier.contains(term));
    let messages = history.since(covered.start).iter().take(covered.len());
    unshared.len() <= spare
        || messages.flat_map(passages::passages).any(|passage| {
            terms(&passage.text).for_each(|term| _ = unshared.remove(&term.key));
            unshared.len() <= spare
        })
}

/// A first summary has none to be measured against. This catches the commonest refusals there too.
fn is_apology(text: &str) -> bool {
    const OPENERS: [&str; 7] =
        ["i'm sorry", "i am sorry", "sorry,", "i can't", "i cannot", "i'm unable", "i am unable"];
    let start = head(text, 24).to_lowercase().replace('’', "'");
    text.len() < 300 && OPENERS.iter().any(|opener| start.starts_with(opener))
}
