//! The texts of a message that may be quoted, who each is from, and its passages.

use std::borrow::Cow;
use std::ops::Range;

use crate::conversation::{fold_text, without_excerpts};
use crate::json::Node;
use crate::ledger::may_be_output;
use crate::recall::MARK;
use crate::text::sentences::split_sentences;
use crate::text::tags::{is_agents_text, split_notes, without_tagged};
use crate::text::{head, narrowed, secrets};
use crate::wire::part::{Part, plain_text};
use crate::wire::tool::is_recall;
use crate::wire::{Message, Role};

/// A passage ends at the first line or sentence that takes it past this, or at a blank line past half of it.
const PASSAGE_BYTES: usize = 280;
/// A longer line is split into sentences, and a longer sentence at its spaces.
const UNIT_BYTES: usize = 600;
/// Shorter arguments are quoted as they were written. Of longer ones, each long string is quoted apart.
const ARGUMENTS_BYTES: usize = 500;
const ARGUMENT_BYTES: usize = 24;
const MAX_PIECE_BYTES: usize = 8 << 20;
/// A higher number at the start of a line is more likely an id.
const MAX_LINE_NUMBER: u16 = 10_000;
/// How agents start a file of instructions or a notice that they send in the user's role.
const PASSED_ON: [&str; 2] = ["# AGENTS.md instructions", "<task-notification>"];

/// Who a text is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    User,
    Assistant,
    Call,
    Output,
    /// It came in the user's role, but a tool may have printed it.
    Unsure,
    Attached,
    OtherAgent,
}

pub(super) struct Piece<'a> {
    pub(super) source: Source,
    pub(super) text: Cow<'a, str>,
    pub(super) call: Call,
}

/// The tool call that a piece belongs to.
pub(super) enum Call {
    None,
    /// The piece is the argument under `key`, or all of them if that is empty.
    Made {
        tool: String,
        key: String,
    },
    /// The result that is the message's `nth`, from 0.
    Answered {
        nth: usize,
    },
}

/// Reasoning, system messages, an agent's notes and what ctxfold itself wrote are left out. `before` is
/// the assistant's message that it follows, which changes only who a piece is from.
pub(super) fn pieces<'a>(message: &'a Message, before: Option<&Message>) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    let mut add = |source, text: Cow<'a, str>, call| {
        let text = narrowed(text, |text| head(text, MAX_PIECE_BYTES));
        pieces.extend((!text.trim().is_empty()).then_some(Piece { source, text, call }));
    };
    let mut nth = 0;
    for part in message.parts().into_iter().filter(|_| message.role() != Role::System) {
        match &part {
            Part::Text(text) if message.role() == Role::Assistant => {
                add(Source::Assistant, text.text(), Call::None);
            }
            Part::Text(text) => {
                let whole = text.text();
                let is_passed_on = PASSED_ON.iter().any(|start| whole.starts_with(start));
                let text = narrowed(whole, own_words);
                let source = match () {
                    () if message.ties().is_from_agent => Source::OtherAgent,
                    () if is_passed_on || is_agents_text(&text) => Source::Attached,
                    () if may_be_output(&text, before) => Source::Unsure,
                    () => Source::User,
                };
                let Range { start, end } = between_blocks(&text);
                let around = if source == Source::User { Source::Attached } else { source };
                for (source, range) in
                    [(around, 0..start), (source, start..end), (around, end..text.len())]
                {
                    let part = match &text {
                        Cow::Borrowed(text) => text[range].into(),
                        Cow::Owned(text) => text[range].to_owned().into(),
                    };
                    add(source, part, Call::None);
                }
            }
            Part::Call(call) if !is_recall(&call.name) => {
                for (key, text) in arguments(call.arguments_text()) {
                    add(Source::Call, text, Call::Made { tool: call.name.to_string(), key });
                }
            }
            Part::Result(result) => {
                let text = result.text();
                if !head(&text, 200).contains(MARK) {
                    add(Source::Output, text, Call::Answered { nth });
                }
                nth += 1;
            }
            Part::Document(parts) => add(Source::Attached, plain_text(parts), Call::None),
            _ => {}
        }
    }
    pieces
}

/// Where `text` is outside the tagged blocks at its ends, such as a chat app's search results. A passage
/// from inside one would lose its tags, and so pass for the user's words. A short text is quoted whole.
fn between_blocks(text: &str) -> Range<usize> {
    let own = if text.len() <= UNIT_BYTES { text } else { without_tagged(text) };
    let start = own.as_ptr().addr() - text.as_ptr().addr();
    match own.is_empty() {
        // Where all is tagged, the request comes last.
        true => {
            let name = text.trim_end().strip_suffix('>').and_then(|rest| rest.rsplit_once("</"));
            name.and_then(|(_, name)| text.rfind(&format!("<{name}"))).unwrap_or(0)..text.len()
        }
        false => start..start + own.len(),
    }
}

/// Gives `visit` all that a model reads of `message`, spelt as in its pieces.
pub(super) fn each_text(message: &Message, mut visit: impl FnMut(&str)) {
    for part in message.parts() {
        match &part {
            Part::Call(call) => {
                arguments(call.arguments_text()).iter().for_each(|(_, text)| visit(text))
            }
            Part::Result(result) => visit(&result.text()),
            other => visit(&plain_text(std::slice::from_ref(other))),
        }
    }
}

fn own_words(text: &str) -> &str {
    let after_fold = fold_text::read(text).map_or(text, |(_, rest)| rest);
    split_notes(without_excerpts(after_fold)).0
}

/// Each text with its key, in an order that does not depend on how the client spelt them.
fn arguments(json: Cow<str>) -> Vec<(String, Cow<str>)> {
    fn collect(key: &str, node: Node, found: &mut Vec<(String, String)>) {
        match (node.string(), node.object()) {
            // Apart from its name, nothing would show that it is a secret.
            (Some(_), _) if secrets::is_secrets_name(key) => {}
            (Some(text), _) if text.len() >= ARGUMENT_BYTES => {
                found.push((key.into(), text.into()))
            }
            (_, Some(object)) => object.fields().for_each(|(key, own)| collect(key, own, found)),
            _ => node.items().into_iter().for_each(|item| collect(key, item, found)),
        }
    }
    let is_plain = json.len() <= ARGUMENTS_BYTES && !json.contains('\\');
    let mut found = Vec::new();
    Node::if_shallow(&json)
        .filter(|_| !is_plain)
        .into_iter()
        .for_each(|node| collect("", node, &mut found));
    found.sort();
    match found.is_empty() {
        true => vec![(String::new(), json)],
        false => found.into_iter().map(|(key, text)| (key, text.into())).collect(),
    }
}

/// The passages of `text`, which are what a search ranks.
pub(super) fn passages(text: &str) -> Vec<Range<usize>> {
    let mut passages: Vec<Range<usize>> = Vec::new();
    for unit in units(text, UNIT_BYTES) {
        let goes_on = |last: &&mut Range<usize>| {
            let is_parted = text[last.end..unit.start].matches('\n').count() > 1;
            text.len() <= UNIT_BYTES || last.len() < PASSAGE_BYTES / if is_parted { 2 } else { 1 }
        };
        match passages.last_mut().filter(goes_on) {
            Some(last) => last.end = unit.end,
            None => passages.push(unit),
        }
    }
    passages
}

/// The lines of `text` that are not blank, and the sentences of those that are longer than `line_bytes`.
pub(super) fn units(text: &str, line_bytes: usize) -> Vec<Range<usize>> {
    let mut units: Vec<Range<usize>> = Vec::new();
    let start_of = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    for line in text.lines() {
        if line.len() <= line_bytes {
            units.push(start_of(line)..start_of(line) + line.len());
            continue;
        }
        let first = units.len();
        for sentence in split_sentences(line) {
            let is_long = sentence.len() > UNIT_BYTES;
            let may_end = |c: char| is_long && (c.is_whitespace() || ",，、".contains(c));
            for (at, part) in sentence.split_inclusive(may_end).enumerate() {
                let end = start_of(part) + part.len();
                // Unicode ends a sentence at the `?` of a URL.
                let goes_on = |last: &&mut Range<usize>| match at {
                    0 => {
                        last.len() < UNIT_BYTES
                            && text[..last.end].ends_with(|c: char| c.is_ascii_graphic())
                    }
                    _ => last.len() < PASSAGE_BYTES,
                };
                match units[first..].last_mut().filter(goes_on) {
                    Some(last) => last.end = end,
                    None => units.push(start_of(part)..end),
                }
            }
        }
    }
    units.iter_mut().for_each(|unit| unit.end = unit.start + text[unit.clone()].trim_end().len());
    units.retain(|unit| !unit.is_empty());
    units
}

/// The number that a tool has put before a line of a file, and the line itself.
pub(super) fn after_line_number(line: &str) -> Option<(u16, &str)> {
    let (number, rest) = line.split_once(['\t', '→'])?;
    Some((number.trim_start().parse().ok().filter(|number| *number < MAX_LINE_NUMBER)?, rest))
}
