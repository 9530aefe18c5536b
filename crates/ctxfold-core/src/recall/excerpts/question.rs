//! What a user's message asks about.

use std::borrow::Cow;

use super::pieces::{Piece, Source, pieces};
use crate::conversation::History;
use crate::ledger::may_be_output;
use crate::recall::terms::Terms;
use crate::text::sentences::{QUESTION_MARKS, has_literal};
use crate::text::tags::without_injected;
use crate::text::words::is_unspaced;
use crate::text::{head, tail};
use crate::wire::Role;

/// A long message is mostly pasted text, and what it asks is at one end.
const END_BYTES: usize = 1000;
/// In any language, fewer words than this only answer or urge on, unless they ask or name something.
const LEAST_WORDS: usize = 3;
/// A shorter number is likely to choose among options.
const LEAST_DIGITS: usize = 3;
/// A message that starts with one of these asks, even with no question mark.
const ASKING: [&str; 9] = ["how", "remind", "tell", "what", "when", "where", "which", "who", "why"];
/// Longer ways to say "go on", and the words with which one asks about the past. Stop words are added
/// to these. In another language such a message may get an excerpt that it does not need.
const SMALL_TALK: [&str; 48] = [
    "actually",
    "ahead",
    "already",
    "alright",
    "carry",
    "continue",
    "cool",
    "could",
    "done",
    "earlier",
    "exactly",
    "fine",
    "go",
    "going",
    "good",
    "great",
    "hello",
    "hi",
    "keep",
    "know",
    "left",
    "let",
    "let's",
    "lgtm",
    "looks",
    "makes",
    "mentioned",
    "next",
    "nice",
    "ok",
    "okay",
    "perfect",
    "please",
    "proceed",
    "remember",
    "remind",
    "said",
    "sense",
    "sounds",
    "step",
    "sure",
    "task",
    "tell",
    "thank",
    "thanks",
    "try",
    "would",
    "yes",
];

pub(super) struct Question {
    pub(super) terms: Terms,
    /// Whether it is a question or names something, as opposed to only giving an order.
    pub(super) asks: bool,
}

impl Question {
    /// `None` if the message at `position` has nothing to search with.
    pub(super) fn at(history: &History, position: usize) -> Option<Self> {
        // A chat app may put a note of its own after the user's message.
        let unanswered = history.newest().min(position)..=position;
        let words = Vec::from_iter(unanswered.filter_map(|at| words_at(history, at))).join("\n");
        let start = head(&words, END_BYTES);
        let text = format!("{start}\n{}", tail(&words[start.len()..], END_BYTES));
        // A script without spaces has a word for every two or three characters.
        let count = text.split_whitespace().count() + text.matches(is_unspaced).count() / 3;
        let has_number = text
            .split_whitespace()
            .any(|word| word.matches(char::is_numeric).count() >= LEAST_DIGITS);
        let first =
            text.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_lowercase();
        let asks = has_number
            || has_literal(&text)
            || text.contains('/')
            || text.contains(QUESTION_MARKS)
            || ASKING.contains(&first.as_str());
        let terms = (asks || count >= LEAST_WORDS).then(|| Terms::of(&text, &SMALL_TALK))?;
        (terms.list().len() > usize::from(!asks)).then_some(Self { terms, asks })
    }
}

/// Agents send tool output and notes of their own in the user's role, and those are left out.
pub(super) fn words_at(history: &History, position: usize) -> Option<Cow<'_, str>> {
    let message = history.message(position + 1).filter(|message| message.has_words())?;
    let before = history.message(position).filter(|before| before.role() == Role::Assistant);
    // After a reply that only suggested a command, the user may go on in several lines.
    let is_question = |text: &str| {
        text.len() <= END_BYTES
            && text.trim_end().ends_with(QUESTION_MARKS)
            && !may_be_output(text, None)
    };
    let is_own = |piece: &Piece| {
        piece.source == Source::User || piece.source == Source::Unsure && is_question(&piece.text)
    };
    let own = pieces(message, before).into_iter().filter(is_own);
    let words =
        Vec::from_iter(own.map(|piece| without_injected(&piece.text).to_owned())).join("\n");
    (!words.trim().is_empty()).then_some(words.into())
}
