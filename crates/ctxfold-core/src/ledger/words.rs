//! The user's own words: the opening, pinned text and later messages.

use std::cmp::Reverse;
use std::sync::Arc;

use super::attached::{Attached, Item};
use crate::conversation::fold_text::{self, BLOCK_TOKENS, Pointer};
use crate::text::clip::{MIN_CLIPPED_TOKENS, clip_text};
use crate::text::notable_lines::{has_rule, rule_lines};
use crate::text::tags::without_injected;
use crate::text::{estimate_tokens, fair_cap, fingerprint, share};
use crate::wire::part::Media;

const MAX_OPENING_PARTS: usize = 48;
const MAX_LATER: usize = 400;
const MAX_LATER_TOKENS: usize = 300_000;
/// No fold shows more of one message than this.
const MAX_WORD_TOKENS: usize = 200_000;
/// Every message gets this much before any gets more.
const SHORT_TOKENS: usize = 150;
/// The newest messages come first, whatever they say.
const RECENT: usize = 2;

pub(super) const OPENING: &str = "Opening";
pub(super) const PINNED: &str = "Pinned";
const UNSURE: &str = "Message or tool output";
const FROM_AGENT: &str = "From another agent";

#[derive(Clone, Debug, Default)]
pub(crate) struct Words {
    opening: Vec<Word>,
    attached: Attached,
    later: Vec<Word>,
    /// How many later ones the index had no room for.
    dropped: usize,
    opened: bool,
}

#[derive(Clone, Debug)]
struct Word {
    message: usize,
    /// Its heading in an earlier compaction, whose numbers are not this history's.
    heading: Option<Arc<str>>,
    text: Arc<str>,
    tokens: usize,
    key: u64,
    is_rule: bool,
    is_injected: bool,
    is_repeated: bool,
    /// Whether it may be a tool's output, which must not take the place of the current request.
    is_unsure: bool,
    is_from_agent: bool,
    answered: Option<usize>,
}

/// The tokens that each kind of words may take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WordRoom {
    pub(crate) opening: usize,
    /// The request being worked on, if it is folded.
    pub(crate) current: usize,
    pub(crate) others: usize,
}

/// The words of a fold.
#[derive(Default)]
pub(crate) struct Written {
    pub(crate) text: String,
    pub(crate) media: Vec<String>,
    pub(crate) count: usize,
}

impl Word {
    fn new(message: usize, text: &str) -> Self {
        let text = clip_text(text, MAX_WORD_TOKENS, &Pointer::default().to(message), rule_lines);
        Self {
            message,
            heading: None,
            tokens: estimate_tokens(&text) + BLOCK_TOKENS,
            key: fingerprint(&text),
            is_rule: has_rule(&text),
            is_injected: without_injected(&text).is_empty(),
            is_repeated: false,
            is_unsure: false,
            is_from_agent: false,
            answered: None,
            text: text.into(),
        }
    }

    fn worth(&self) -> (bool, bool, bool) {
        (!self.is_repeated, self.is_rule && !self.is_unsure, self.tokens <= SHORT_TOKENS)
    }

    fn block(&self, kind: &str, tokens: usize, pointer: &Pointer) -> String {
        let answered = self.answered.map(|at| format!(", answered at #{at}")).unwrap_or_default();
        let kind = if self.is_from_agent { FROM_AGENT } else { kind };
        let heading = format!("{kind} #{}{answered}", self.message);
        let room =
            if tokens >= self.tokens { usize::MAX } else { tokens.saturating_sub(BLOCK_TOKENS) };
        let text = clip_text(&self.text, room, &pointer.to(self.message), rule_lines);
        fold_text::block(self.heading.as_deref().unwrap_or(&heading), &text)
    }
}

impl Words {
    pub(super) fn close_opening(&mut self) {
        self.opened = true;
    }

    /// Adds text of message `message`, which follows the assistant's `reply` if there was one.
    pub(super) fn add(&mut self, message: usize, text: &str, reply: Option<usize>) {
        let is_opening = !self.opened && self.opening.len() < MAX_OPENING_PARTS;
        let text = if is_opening { text } else { without_injected(text) };
        if text.trim().is_empty() {
            return;
        }
        let last = self.later.iter_mut().rfind(|word| !word.is_unsure);
        if let Some(last) = last.or(self.opening.last_mut()).filter(|last| last.message < message) {
            last.answered = reply;
        }
        match is_opening {
            true => self.opening.push(Word::new(message, text)),
            false => self.add_later(Word::new(message, text)),
        }
    }

    /// Adds another agent's message, which to a sub-agent is its task.
    pub(super) fn add_from_agent(&mut self, message: usize, text: &str) {
        self.add(message, text, None);
        let added = self.later.last_mut().into_iter().chain(self.opening.last_mut());
        added.filter(|word| word.message == message).for_each(|word| word.is_from_agent = true);
    }

    pub(super) fn add_media(&mut self, message: usize, media: &Media) {
        let request = self.newest().map(|word| word.message);
        self.attached.add(message, media, !self.opened, request);
    }

    /// Adds text that was taken for a tool's output, but may be a rule of the user's.
    pub(super) fn add_unsure(&mut self, message: usize, text: &str) {
        let word = Word { is_unsure: true, ..Word::new(message, text) };
        self.later.retain(|earlier| !earlier.is_unsure || earlier.key != word.key);
        self.add_later(word);
    }

    fn newest(&self) -> Option<&Word> {
        self.later.iter().rfind(|word| !word.is_unsure)
    }

    /// Adds words that an earlier compaction carried.
    pub(super) fn inherit(&mut self, heading: &str, text: &str) {
        let kind = [OPENING, PINNED, UNSURE, FROM_AGENT]
            .into_iter()
            .find(|kind| heading.starts_with(kind));
        let heading = format!("{}, from an earlier compaction", kind.unwrap_or("Message"));
        let word = Word { heading: Some(heading.into()), ..Word::new(1, text) };
        match kind {
            Some(UNSURE) => self.add_later(Word { is_unsure: true, ..word }),
            Some(_) if self.opening.len() < MAX_OPENING_PARTS => self.opening.push(word),
            _ => self.add_later(word),
        }
        self.opened = true;
    }

    fn add_later(&mut self, word: Word) {
        self.later.iter_mut().for_each(|earlier| earlier.is_repeated |= earlier.key == word.key);
        let mut tokens = word.tokens + self.later.iter().map(|word| word.tokens).sum::<usize>();
        while self.later.len() >= MAX_LATER || tokens > MAX_LATER_TOKENS {
            let least = self.later.iter().enumerate().min_by_key(|(_, word)| word.worth());
            let Some((at, _)) = least else { break };
            tokens -= self.later.remove(at).tokens;
            self.dropped += 1;
        }
        self.later.push(word);
    }

    /// The opening request, without what an agent put around it.
    pub(crate) fn request(&self) -> &str {
        self.opening.iter().find(|word| !word.is_injected).map_or("", |word| &word.text)
    }

    /// The messages in which the assistant ended a turn.
    pub(super) fn replies(&self) -> impl Iterator<Item = usize> {
        self.opening.iter().chain(&self.later).filter_map(|word| word.answered)
    }

    /// What the words among the first `folded` messages would take, whole.
    pub(crate) fn needs(&self, folded: usize) -> WordRoom {
        let size =
            |words: &[Word]| upto(words, folded).iter().map(|word| word.tokens).sum::<usize>();
        let (others, current) = self.split_current(folded);
        WordRoom {
            opening: size(&self.opening)
                + self.attached.tokens(|item| item.is_opening && item.message <= folded),
            current: size(&current) + self.attached.tokens(|item| is_in(&current, item.message)),
            others: size(&others),
        }
    }

    /// What the other words would take if each long one showed only its start and end.
    pub(crate) fn starts(&self, folded: usize) -> usize {
        let others = self.split_current(folded).0.into_iter().filter(|word| !word.is_repeated);
        others.map(|word| word.tokens.min(SHORT_TOKENS)).sum()
    }

    pub(crate) fn write(
        &self,
        folded: usize,
        pinned: &[String],
        room: WordRoom,
        pointer: &Pointer,
    ) -> Written {
        let mut carried = Vec::new();
        let mut written = self.write_opening(folded, room.opening, pinned, pointer, &mut carried);
        written.text.extend(pinned.iter().map(|text| fold_text::block(PINNED, text)));

        let (others, current) = self.split_current(folded);
        let sizes = || current.iter().map(|word| word.tokens);
        let is_current = |item: &Item| is_in(&current, item.message);
        let for_text = self.attached.fit(is_current, sizes().sum(), room.current, &mut carried);
        let cap = fair_cap(sizes(), for_text);
        let allowed = allot(&others, room.others).into_iter().chain(current.iter().map(|_| cap));
        let mut left_out = self.dropped;
        let mut words: Vec<_> = others.iter().chain(&current).zip(allowed).collect();
        words.sort_by_key(|(word, _)| word.message);
        for (word, tokens) in words {
            if tokens >= word.tokens.min(MIN_CLIPPED_TOKENS) {
                let kind = if word.is_unsure { UNSURE } else { "Message" };
                written.text.push_str(&word.block(kind, tokens, pointer));
                written.count += 1;
            } else {
                left_out += 1;
            }
        }
        if left_out > 0 && room.others > 0 {
            written.text.push_str(&format!("({left_out} more are left out.)\n"));
        }
        written.media = self.attached.blocks(&carried);
        if room.opening + room.current + room.others > 0 {
            written.text.push_str(&self.attached.left_out(folded, &carried));
        }
        written
    }

    fn write_opening(
        &self,
        folded: usize,
        room: usize,
        pinned: &[String],
        pointer: &Pointer,
        carried: &mut Vec<usize>,
    ) -> Written {
        let is_pinned =
            |word: &&Word| word.heading.is_some() && pinned.iter().any(|pin| **pin == *word.text);
        let opening: Vec<&Word> =
            upto(&self.opening, folded).iter().filter(|word| !is_pinned(word)).collect();
        let sizes =
            |injected| opening.iter().filter(move |w| w.is_injected == injected).map(|w| w.tokens);
        let mut written = Written::default();
        let is_opening = |item: &Item| item.is_opening && item.message <= folded;
        let room = self.attached.fit(is_opening, sizes(false).sum(), room, carried);
        // The request comes before the context that an agent wrapped it in.
        let for_injected = sizes(true).sum::<usize>().min(share(room, 0.25));
        // Equal shares of a small room would leave nothing of any part, so the first is served first.
        let for_own = room - for_injected;
        let first_cap = fair_cap(sizes(false), for_own).max(SHORT_TOKENS.min(for_own));
        let first = sizes(false).next().unwrap_or(0).min(first_cap);
        let own_cap = fair_cap(sizes(false).skip(1), for_own - first);
        let taken = first + sizes(false).skip(1).map(|size| size.min(own_cap)).sum::<usize>();
        let mut first_cap = Some(first_cap);
        let injected_cap = fair_cap(sizes(true), room - taken);
        for word in opening {
            let cap =
                if word.is_injected { injected_cap } else { first_cap.take().unwrap_or(own_cap) };
            if written.count == 0 || cap >= word.tokens.min(MIN_CLIPPED_TOKENS) {
                written.text.push_str(&word.block(OPENING, cap, pointer));
                written.count += 1;
            }
        }
        written
    }

    /// The later words that are folded: all but the current request, and that.
    fn split_current(&self, folded: usize) -> (Vec<Word>, Vec<Word>) {
        let newest = self.newest().filter(|newest| newest.message <= folded);
        // Inherited words share one number, so only the last of them can be the current request.
        let is_current = |word: &Word| {
            newest.is_some_and(|newest| {
                std::ptr::eq(word, newest)
                    || word.message == newest.message && word.heading.is_none()
            })
        };
        let (current, others): (Vec<_>, Vec<_>) =
            upto(&self.later, folded).iter().partition(|word| is_current(word));
        (others.into_iter().cloned().collect(), current.into_iter().cloned().collect())
    }
}

fn is_in(words: &[Word], message: usize) -> bool {
    words.iter().any(|word| word.message == message)
}

fn upto(words: &[Word], folded: usize) -> &[Word] {
    &words[..words.partition_point(|word| word.message <= folded)]
}

/// The tokens for each of `words`. Rules and short messages are served first, newest first, and
/// what is left makes long ones whole.
fn allot(words: &[Word], mut left: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..words.len()).collect();
    order.sort_by_key(|at| {
        Reverse((
            at + RECENT >= words.len() && words[*at].tokens * 4 <= left,
            words[*at].worth(),
            *at,
        ))
    });
    let mut allowed = vec![0; words.len()];
    for at in order {
        let wanted = words[at].tokens.min(SHORT_TOKENS);
        if wanted <= left {
            (allowed[at], left) = (wanted, left - wanted);
        }
    }
    for (word, allowed) in words.iter().zip(&mut allowed).rev().filter(|(_, allowed)| **allowed > 0)
    {
        let missing = word.tokens - *allowed;
        let more = if missing <= left { missing } else { left / 2 };
        (*allowed, left) = (*allowed + more, left - more);
    }
    allowed
}
