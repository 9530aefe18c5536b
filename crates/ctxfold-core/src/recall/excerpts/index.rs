//! The words of each folded passage, kept from step to step so that a search reads only what is new.
//! It depends only on the messages, so one that was kept up equals one that is built afresh.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::pieces::{Source, after_line_number, passages, pieces};
use crate::conversation::History;
use crate::text::sentences::QUESTION_MARKS;
use crate::text::words::each_word;
use crate::wire::Message;

/// Messages are indexed in groups of this many, so a client's edit costs only the rest of one group.
const GROUP_MESSAGES: usize = 512;
/// These bound the memory. Older groups are not searched, and a group that is full takes only the
/// user's words. The recall tool reads everything.
const MAX_GROUPS: usize = 64;
const MAX_GROUP_WORDS: usize = 4 << 20;
const MAX_GROUP_VOCABULARY: usize = 400_000;

/// The index of one conversation. Given another, it reads again whatever differs.
#[derive(Debug, Default)]
pub struct PassageIndex {
    /// By the position of each one's first message.
    groups: BTreeMap<usize, Group>,
}

#[derive(Debug, Default)]
pub(super) struct Group {
    /// The number that stands for each word.
    pub(super) vocabulary: HashMap<Arc<str>, u32>,
    /// The word that each number stands for.
    pub(super) spellings: Vec<Arc<str>>,
    /// How often each occurs.
    pub(super) occurrences: Vec<u32>,
    /// Those of all passages, one after the other.
    words: Vec<u32>,
    pub(super) passages: Vec<Passage>,
    /// What tells each message from another.
    digests: Vec<[u8; 32]>,
}

#[derive(Debug)]
pub(super) struct Passage {
    pub(super) spot: Spot,
    pub(super) source: Source,
    pub(super) asks: bool,
    words: Range<usize>,
}

/// Where a passage is. They are ordered as they were said.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Spot {
    pub(super) position: usize,
    pub(super) piece: usize,
    pub(super) start: usize,
    pub(super) end: usize,
}

impl PassageIndex {
    /// The positions of the messages that `history` no longer holds and that must be given to
    /// [`PassageIndex::read`], in order.
    pub fn unread(&self, history: &History) -> Range<usize> {
        let Range { start, end } = searched(history);
        let read_up_to =
            |first: usize| first + self.groups.get(&first).map_or(0, |group| group.digests.len());
        let mut ends = (start..end).step_by(GROUP_MESSAGES).map(|first| (first, read_up_to(first)));
        let next = ends.find(|(first, next)| *next < first + GROUP_MESSAGES);
        next.map_or(end, |(_, next)| next)..end.min(history.released())
    }

    /// Reads the message at `position`, unless it has read that very one.
    pub fn read(&mut self, position: usize, message: &Message) {
        let first = position - position % GROUP_MESSAGES;
        let group = self.groups.entry(first).or_default();
        if group.digests.get(position - first) != Some(message.digest()) {
            group.truncate(first, position);
            group.add(position, message);
        }
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let bytes = |group: &Group| {
            4 * group.words.capacity()
                + 96 * group.vocabulary.len()
                + size_of::<Passage>() * group.passages.capacity()
        };
        self.groups.values().map(bytes).sum()
    }

    /// Makes it the index of what the fold of `history` leaves out.
    pub(super) fn update(&mut self, history: &History) {
        let searched = searched(history);
        self.groups.retain(|first, _| searched.contains(first));
        self.groups.iter_mut().for_each(|(first, group)| group.truncate(*first, searched.end));
        let start = searched.start.max(history.released());
        (start..searched.end)
            .zip(history.since(start))
            .for_each(|(at, message)| self.read(at, message));
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &Group> + Clone {
        self.groups.values()
    }
}

/// The positions of the messages that are folded, and on to the last that is clipped.
fn searched(history: &History) -> Range<usize> {
    let end =
        history.fold().map_or(0, |fold| fold.clipped().into_iter().fold(fold.cut, usize::max));
    end.div_ceil(GROUP_MESSAGES).saturating_sub(MAX_GROUPS) * GROUP_MESSAGES..end
}

impl Group {
    pub(super) fn words_of(&self, passage: &Passage) -> &[u32] {
        &self.words[passage.words.clone()]
    }

    fn add(&mut self, position: usize, message: &Message) {
        self.digests.push(*message.digest());
        for (number, piece) in pieces(message, None).iter().enumerate() {
            for Range { start, end } in passages(&piece.text) {
                let is_full = self.words.len() > MAX_GROUP_WORDS
                    || self.vocabulary.len() > MAX_GROUP_VOCABULARY;
                if is_full && piece.source != Source::User {
                    break;
                }
                let first = self.words.len();
                let text = &piece.text[start..end];
                self.add_words(text);
                let spot = Spot { position, piece: number, start, end };
                self.passages.push(Passage {
                    spot,
                    source: piece.source,
                    asks: text.ends_with(QUESTION_MARKS),
                    words: first..self.words.len(),
                });
            }
        }
    }

    /// Line numbers are left out, or a question about status 403 would find line 403 of every file.
    fn add_words(&mut self, text: &str) {
        let mut numbers = text.lines().map(|line| Some(after_line_number(line)?.0));
        let is_numbered =
            numbers.next().flatten().is_some_and(|first| numbers.next() == Some(Some(first + 1)));
        for line in text.lines() {
            let numbered = is_numbered.then(|| after_line_number(line)).flatten();
            each_word(numbered.map_or(line, |(_, rest)| rest), |word, _| self.add_word(word));
        }
    }

    fn add_word(&mut self, word: &str) {
        let id = self.vocabulary.get(word).copied().unwrap_or_else(|| {
            let (word, id) = (Arc::from(word), self.spellings.len() as u32);
            self.vocabulary.insert(Arc::clone(&word), id);
            self.spellings.push(word);
            self.occurrences.push(0);
            id
        });
        self.occurrences[id as usize] += 1;
        self.words.push(id);
    }

    /// Forgets the messages from `position` on. Its own first is at `first`.
    fn truncate(&mut self, first: usize, position: usize) {
        self.digests.truncate(position - first);
        let kept = self.passages.partition_point(|passage| passage.spot.position < position);
        let Some(from) = self.passages.drain(kept..).next().map(|passage| passage.words.start)
        else {
            return;
        };
        self.words.drain(from..).for_each(|id| self.occurrences[id as usize] -= 1);
        // Words are numbered as they first occur, so those that are gone are the last.
        let known = self.occurrences.partition_point(|count| *count > 0);
        self.occurrences.truncate(known);
        self.spellings.drain(known..).for_each(|word| _ = self.vocabulary.remove(&word));
    }
}
