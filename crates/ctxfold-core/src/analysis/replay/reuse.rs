//! What a recorded agent took from older history into each of its tool calls.
//!
//! Names and lines are defined here afresh, so that the ledger is not scored by its own rules.

use std::sync::LazyLock;

use regex::bytes::Regex;
use rustc_hash::FxHashSet;

use crate::conversation::History;
use crate::json::Node;
use crate::ledger;
use crate::text::fingerprint;
use crate::text::notable_lines::pattern;
use crate::wire::part::{Part, plain_text};
use crate::wire::{Message, Role};

/// Messages so new that every policy shows them.
const AT_HAND: usize = 4;
const MIN_LINE_BYTES: usize = 30;

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w[\w./-]{4,}\w"));

/// One call to the model, with what its reply reused.
#[derive(Debug, PartialEq, Eq)]
pub struct Step {
    /// How many messages its request had.
    pub len: usize,
    pub(super) names: Vec<String>,
    pub(super) lines: Vec<String>,
}

/// The calls to the model that `history` records.
pub fn steps(history: &History) -> Vec<Step> {
    let messages = history.since(0);
    let opening = messages.iter().take_while(|message| message.role() != Role::Assistant).count();
    let always: String = history.fixed().iter().chain(&messages[..opening]).map(text).collect();
    let turns = messages.chunk_by(|a, b| a.role() == Role::Assistant && b.role() == a.role());

    let (mut steps, mut len) = (Vec::new(), 0);
    let (mut met, mut recent) = (FxHashSet::default(), Vec::<String>::new());
    for turn in turns {
        if turn[0].role() == Role::Assistant && len > 0 {
            let action: String = turn.iter().map(action).collect();
            let is_reused = |piece: &&str| {
                met.contains(&fingerprint(piece))
                    && !recent.iter().chain([&always]).any(|text| text.contains(piece))
            };
            let names = distinct(names(&action).filter(is_reused));
            steps.push(Step { len, names, lines: distinct(lines(&action).filter(is_reused)) });
        }
        let text: String = turn.iter().map(text).collect();
        met.extend(names(&text).chain(lines(&text)).map(fingerprint));
        recent.insert(0, text);
        recent.truncate(AT_HAND);
        len += turn.len();
    }
    steps
}

/// All that a model reads of a message, but for reasoning.
pub(super) fn text(message: &Message) -> String {
    let piece = |part: &Part| match part {
        Part::Call(call) => strings(&call.arguments_text()),
        Part::Result(result) => format!("{}\n", result.text()),
        other => format!("{}\n", plain_text(std::slice::from_ref(other))),
    };
    message.parts().iter().map(piece).collect()
}

/// A reply's tool calls or, for an agent that calls tools in text, its command.
fn action(reply: &Message) -> String {
    let calls = reply.tool_calls();
    if calls.is_empty() {
        return ledger::call_in_text(&reply.text()).unwrap_or_default().into();
    }
    calls.iter().map(|call| strings(&call.arguments)).collect()
}

/// The values among a call's arguments, a line each.
fn strings(arguments: &str) -> String {
    let Ok(json) = Node::parse(arguments) else { return format!("{arguments}\n") };
    let fields = json.object().unwrap_or_default();
    let numbers = fields.fields().map(|(_, value)| value).filter(|value| value.number().is_some());
    json.strings().into_iter().chain(numbers).map(|value| value.text() + "\n").collect()
}

/// Words of six characters or more that are unlike prose.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let words = WORD.find_iter(text.as_bytes()).filter_map(|word| text.get(word.range()));
    words.filter(|word| {
        let is_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
        word.contains(|c: char| c.is_ascii_digit() || "_/.".contains(c))
            || word.as_bytes().windows(2).any(is_hump)
    })
}

/// Lines without their indentation, line number or diff sign.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(ledger::bare_line).filter(|line| line.len() >= MIN_LINE_BYTES)
}

fn distinct<'a>(pieces: impl Iterator<Item = &'a str>) -> Vec<String> {
    pieces.collect::<std::collections::BTreeSet<_>>().into_iter().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Format;

    #[test]
    fn only_what_comes_from_older_history_is_reused() {
        let line = "return total_price(order, discount=None)";
        let said = [
            "Fix cart.py".to_owned(),
            "Looking.".into(),
            format!("12: {line}\norder_77"),
            "Hm.".into(),
            "go on".into(),
            "Hm.".into(),
            "see fresh_name".into(),
            format!("```bash\nedit cart.py order_77 fresh_name made_up\n  {line}\n```"),
        ];
        let speakers = [Message::user, Message::assistant].into_iter().cycle();
        let messages = said.iter().zip(speakers).map(|(text, say)| say(Format::Chat, text));
        let steps = steps(&History::from_messages(messages).unwrap());
        let names = vec!["order_77".into(), "total_price".into()];
        assert_eq!(steps.len(), 4);
        assert_eq!(steps[3], Step { len: 7, names, lines: vec![line.into()] });
    }
}
