//! What governs the work: the user's words wherever they arrived, plans, instructions that a tool
//! loaded, and the agent's notes on its mode, directory and date.

use std::borrow::Cow;
use std::sync::Arc;

use super::attached::Attached;
use crate::conversation::fold_text::{BLOCK_TOKENS, Pointer};
use crate::text::clip::clip_text;
use crate::text::sentences::{Prose, terms, unusual_sentences};
use crate::text::tags::without_injected;
use crate::text::{estimate_tokens, head, secrets, whole_words};
use crate::wire::part::Media;

const MAX_OPENING_PARTS: usize = 48;
const MAX_LATER: usize = 1200;
const MAX_LATER_TOKENS: usize = 300_000;
/// No fold shows more of one message than this.
const MAX_WORD_TOKENS: usize = 200_000;
/// An agent's note gives its mode or date in a few lines. Its long paragraphs list files or repeat a manual.
const NOTE_TOKENS: usize = 200;
const NOTE_PARAGRAPH_BYTES: usize = 200;
const PASSED_ON_BYTES: usize = 64 << 10;
/// Agents write notes at every step, so only this many are kept, and as many of the unsure texts.
const MAX_NOTES: usize = 8;
/// Two texts are near-repeats if the terms of this much of them agree.
const COMPARED_BYTES: usize = 2000;
const SHORT_TOKENS: usize = 150;

pub(crate) const OPENING: &str = "Opening";
pub(crate) const PINNED: &str = "Pinned";

/// Whose words they are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Speaker {
    User,
    /// The user, through a tool or in the middle of a turn.
    Answer,
    /// Another agent, which to a sub-agent is its user.
    Agent,
    /// The user or a tool, and nothing tells which.
    Unsure,
    /// The program that runs the model.
    Note,
    Plan,
    Instructions,
}

impl Speaker {
    pub(crate) fn heading(self) -> &'static str {
        match self {
            Self::User => "Message",
            Self::Answer => "Said during the turn",
            Self::Agent => "From another agent",
            Self::Unsure => "Message or tool output",
            Self::Note => "The agent's note",
            Self::Plan => "Plan proposed",
            Self::Instructions => "Instructions loaded by a tool",
        }
    }

    pub(crate) fn is_user(self) -> bool {
        matches!(self, Self::User | Self::Answer | Self::Agent)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Words {
    pub(crate) opening: Vec<Word>,
    pub(crate) attached: Attached,
    pub(crate) later: Vec<Word>,
    /// How many of the user's later messages the index had no room for.
    pub(crate) dropped: usize,
    opened: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Word {
    pub(crate) message: usize,
    pub(crate) speaker: Speaker,
    /// Which of several users it is from.
    pub(crate) name: Option<Arc<str>>,
    /// Its heading in an earlier compaction, whose numbers are not this history's.
    pub(crate) heading: Option<Arc<str>>,
    pub(crate) prose: Arc<Prose>,
    /// The same for texts that differ only in their numbers.
    pub(crate) shape: u64,
    pub(crate) is_repeated: bool,
    pub(crate) is_injected: bool,
    /// The assistant's message that it follows, and the one that ended its turn.
    pub(crate) follows: Option<usize>,
    pub(crate) answered: Option<usize>,
}

impl Word {
    pub(crate) fn new(message: usize, speaker: Speaker, text: &str) -> Self {
        let most = if speaker == Speaker::Note { NOTE_TOKENS } else { MAX_WORD_TOKENS };
        // An agent's settings come in the same tags each time, with other values.
        let compared = match speaker == Speaker::Note && text.starts_with("<environment") {
            true => text.split('<').filter_map(|rest| Some(rest.split_once('>')?.0)).collect(),
            false => head(text, COMPARED_BYTES).to_owned(),
        };
        let brief = |paragraph| whole_words(paragraph, NOTE_PARAGRAPH_BYTES);
        let text: Cow<str> = match speaker == Speaker::Note && estimate_tokens(text) > most {
            true => Vec::from_iter(text.split("\n\n").map(brief)).join("\n\n").into(),
            false => text.into(),
        };
        // What a tool or the agent passed on may hold a key that nobody meant to share.
        let is_passed_on = matches!(speaker, Speaker::Note | Speaker::Unsure);
        let text =
            if is_passed_on { secrets::masked(head(&text, PASSED_ON_BYTES)).into() } else { text };
        let text = clip_text(&text, most, &Pointer::default().to(message), unusual_sentences);
        Self {
            message,
            speaker,
            name: None,
            heading: None,
            shape: terms(&compared).fold(0, |shape: u64, term| shape.rotate_left(5) ^ term.key),
            is_repeated: false,
            is_injected: without_injected(&text).is_empty(),
            follows: None,
            answered: None,
            prose: Arc::new(Prose::new(text)),
        }
    }

    /// Its size whole, with its heading.
    pub(crate) fn tokens(&self) -> usize {
        self.prose.tokens + BLOCK_TOKENS
    }

    fn is_request(&self) -> bool {
        matches!(self.speaker, Speaker::User | Speaker::Agent)
    }
}

impl Words {
    pub(crate) fn close_opening(&mut self) {
        self.opened = true;
    }

    /// Whether the assistant has yet to speak. Until then, text is kept with all that is around it.
    pub(crate) fn is_opening(&self) -> bool {
        !self.opened && self.opening.len() < MAX_OPENING_PARTS
    }

    pub(crate) fn add(&mut self, word: Word) {
        if word.prose.text.trim().is_empty() {
            return;
        }
        let last =
            self.later.iter_mut().rfind(|word| word.is_request()).or(self.opening.last_mut());
        if let Some(last) = last.filter(|last| word.is_request() && last.message < word.message) {
            last.answered = word.follows;
        }
        match self.is_opening() && word.is_request() {
            true => self.opening.push(word),
            false => self.add_later(word),
        }
    }

    pub(crate) fn add_media(&mut self, message: usize, media: &Media) {
        let request = self.newest_request().map(|word| word.message);
        self.attached.add(message, media, !self.opened, request);
    }

    pub(crate) fn newest_request(&self) -> Option<&Word> {
        self.later.iter().rfind(|word| word.is_request())
    }

    /// Adds words that an earlier compaction carried. False if `heading` is not one of theirs.
    pub(crate) fn inherit(&mut self, heading: &str, text: &str, is_users: bool) -> bool {
        use Speaker::*;
        let speakers = [Unsure, Answer, Agent, Note, Plan, Instructions].into_iter();
        let named = speakers.into_iter().find(|speaker| heading.starts_with(speaker.heading()));
        let Some(speaker) = named.or(is_users.then_some(User)) else { return false };
        let first = [OPENING, PINNED].into_iter().find(|kind| heading.starts_with(kind));
        let heading = format!("{}, from an earlier compaction", first.unwrap_or(speaker.heading()));
        let word = Word { heading: Some(heading.into()), ..Word::new(1, speaker, text) };
        match first.is_some() || speaker == Agent {
            true if self.opening.len() < MAX_OPENING_PARTS => self.opening.push(word),
            _ => self.add_later(word),
        }
        self.opened = true;
        true
    }

    fn add_later(&mut self, word: Word) {
        let is_like =
            |earlier: &Word| earlier.shape == word.shape && earlier.speaker == word.speaker;
        self.later.retain(|earlier| word.speaker.is_user() || !is_like(earlier));
        self.later.iter_mut().for_each(|earlier| earlier.is_repeated |= is_like(earlier));
        let peers = || self.later.iter().enumerate().filter(|(_, w)| w.speaker == word.speaker);
        if matches!(word.speaker, Speaker::Note | Speaker::Unsure) && peers().count() >= MAX_NOTES {
            // A date or a mode is short, and must outlast the longer notes that follow it.
            let longest = peers().take(MAX_NOTES / 2).max_by_key(|(_, peer)| peer.tokens());
            if let Some((at, _)) = longest {
                self.later.remove(at);
            }
        }
        let mut tokens = word.tokens() + self.later.iter().map(Word::tokens).sum::<usize>();
        while self.later.len() >= MAX_LATER || tokens > MAX_LATER_TOKENS {
            let worth = |word: &Word| (!word.is_repeated, word.tokens() <= SHORT_TOKENS);
            let least = self.later.iter().enumerate().min_by_key(|(_, word)| worth(word));
            let Some((at, _)) = least else { break };
            let least = self.later.remove(at);
            tokens -= least.tokens();
            self.dropped += usize::from(least.speaker.is_user());
        }
        self.later
            .insert(self.later.partition_point(|earlier| earlier.message <= word.message), word);
    }

    /// The opening request, without what an agent put around it.
    pub(crate) fn request(&self) -> &str {
        self.opening.iter().find(|word| !word.is_injected).map_or("", |word| &word.prose.text)
    }
}
