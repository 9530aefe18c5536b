//! Which of the governing words a fold quotes: the opening, the current request, and of the others all,
//! or else the sentences that stand out.

use super::sentences::{self, Candidate, Standing};
use crate::conversation::fold_text::{self, BLOCK_TOKENS, Pointer};
use crate::ledger::observe::attached::Item;
use crate::ledger::observe::words::{OPENING, PINNED, Speaker, Word, Words};
use crate::ledger::render::{self, Entry};
use crate::text::clip::{MIN_CLIPPED_TOKENS, clip_text};
use crate::text::sentences::{Sentence, unusual_sentences};
use crate::text::{fair_cap, share, squeezed};

/// The first part of the opening gets this much before the others get any.
const FIRST_TOKENS: usize = 150;
/// The share of the opening's room that is kept for what an agent put around the request.
const INJECTED_SHARE: f64 = 0.25;
/// The newest messages count this many times more, since the talk still turns on them.
const RECENT: usize = 2;
const RECENT_WEIGHT: f32 = 4.0;
/// The heading and fences of an abridged message, which says nothing of when it was answered.
const ABRIDGED_TOKENS: usize = 13;
/// A reply this short says little without what it answers.
const SHORT_REPLY_TOKENS: usize = 25;

/// The tokens that each kind of words may take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WordRoom {
    pub(crate) opening: usize,
    /// The request being worked on, if it is folded.
    pub(crate) current: usize,
    pub(crate) others: usize,
}

/// The words that a fold quotes.
#[derive(Default)]
pub(crate) struct Quoted {
    pub(crate) entries: Vec<Entry>,
    pub(crate) media: Vec<String>,
    /// How many of the user's messages are among them.
    pub(crate) count: usize,
    /// The assistant's messages that a short reply among them answers, each with that reply's size. An answer
    /// through a tool always needs its question, so its size is given as nothing.
    pub(crate) asked: Vec<(usize, usize)>,
    /// What the words took, apart from the opening and the current request.
    pub(crate) others_tokens: usize,
}

impl Quoted {
    /// The words alone, as the text of a fold.
    pub(crate) fn text(&self) -> String {
        render::timeline(self.entries.iter())
    }

    fn push(&mut self, word: &Word, kind: &str, text: &str, says_answered: bool) {
        let answered = word.answered.filter(|_| says_answered);
        let answered = answered.map(|at| format!(", answered at #{at}")).unwrap_or_default();
        let name = word.name.as_ref().map(|name| format!(", from {name}")).unwrap_or_default();
        let heading = format!("{kind} #{}{name}{answered}", word.message);
        let block = fold_text::block(word.heading.as_deref().unwrap_or(&heading), text);
        self.entries.push(match word.speaker.is_user() {
            true => Entry::users(word.message, block),
            false => Entry::block(word.message, block),
        });
        self.count += usize::from(word.speaker.is_user());
        let size = if word.speaker == Speaker::Answer { 0 } else { word.prose.tokens };
        let question = word.follows.filter(|_| size <= SHORT_REPLY_TOKENS);
        self.asked.extend(question.map(|question| (question, size)));
    }

    fn push_within(&mut self, word: &Word, kind: &str, tokens: usize, pointer: &Pointer) {
        let room =
            if tokens >= word.tokens() { usize::MAX } else { tokens.saturating_sub(BLOCK_TOKENS) };
        let text = clip_text(&word.prose.text, room, &pointer.to(word.message), unusual_sentences);
        let kind = if word.speaker == Speaker::User { kind } else { word.speaker.heading() };
        self.push(word, kind, &text, true);
    }
}

impl Words {
    /// What the words among the first `folded` messages would take, whole.
    pub(crate) fn needs(&self, folded: usize) -> WordRoom {
        let size = |words: &[&Word]| words.iter().map(|word| word.tokens()).sum::<usize>();
        let (others, current) = self.split_current(folded);
        WordRoom {
            opening: upto(&self.opening, folded).iter().map(Word::tokens).sum::<usize>()
                + self.attached.tokens(|item| item.is_opening && item.message <= folded),
            current: size(&current) + self.attached.tokens(|item| is_in(&current, item.message)),
            others: size(&others),
        }
    }

    /// Whether the user, a plan or loaded instructions said `sentence`, word for word.
    pub(crate) fn have_said(&self, sentence: &str) -> bool {
        let all = self.opening.iter().chain(&self.later);
        let mut sure = all.filter(|word| word.speaker != Speaker::Unsure);
        let longest = sentence.split(' ').max_by_key(|piece| piece.len()).unwrap_or("");
        sure.any(|Word { prose, .. }| {
            prose.text.contains(longest) && squeezed(&prose.text).contains(sentence)
        })
    }

    /// The words of a fold. A model chose the sentences that are `in_force`, which come first.
    pub(crate) fn quote(
        &self,
        folded: usize,
        pinned: &[String],
        in_force: &[String],
        room: WordRoom,
        pointer: &Pointer,
    ) -> Quoted {
        let mut carried = Vec::new();
        let mut quoted = self.quote_opening(folded, room.opening, pinned, pointer, &mut carried);
        let after_opening = quoted.entries.last().map_or(0, |entry| entry.message);
        let pin = |text: &String| Entry::users(after_opening, fold_text::block(PINNED, text));
        quoted.entries.extend(pinned.iter().map(pin));

        let (others, current) = self.split_current(folded);
        let before = quoted.count;
        quote_others(&others, in_force, room.others, &mut quoted);

        let sizes = || current.iter().map(|word| word.tokens());
        let is_current = |item: &Item| is_in(&current, item.message);
        let for_text = self.attached.fit(is_current, sizes().sum(), room.current, &mut carried);
        let cap = fair_cap(sizes(), for_text);
        for word in current.iter().filter(|word| cap >= word.tokens().min(MIN_CLIPPED_TOKENS)) {
            quoted.push_within(word, word.speaker.heading(), cap, pointer);
        }

        let all = others.iter().chain(&current).filter(|word| word.speaker.is_user()).count();
        let left_out = self.dropped + all - (quoted.count - before);
        let mut missing = String::new();
        if left_out > 0 && room.others > 0 {
            missing += &format!("({left_out} more are left out.)\n");
        }
        if room.opening + room.current + room.others > 0 {
            missing += &self.attached.left_out(folded, &carried);
        }
        let last = quoted.entries.iter().filter(|e| e.is_users()).map(|entry| entry.message).max();
        quoted
            .entries
            .extend((!missing.is_empty()).then(|| Entry::users(last.unwrap_or(0), missing)));
        quoted.media = self.attached.blocks(&carried);
        quoted
    }

    fn quote_opening(
        &self,
        folded: usize,
        room: usize,
        pinned: &[String],
        pointer: &Pointer,
        carried: &mut Vec<usize>,
    ) -> Quoted {
        let is_pinned = |word: &&Word| word.heading.is_some() && pinned.contains(&word.prose.text);
        let opening: Vec<&Word> =
            upto(&self.opening, folded).iter().filter(|word| !is_pinned(word)).collect();
        let sizes = |injected| {
            opening.iter().filter(move |w| w.is_injected == injected).map(|w| w.tokens())
        };
        let mut quoted = Quoted::default();
        let is_opening = |item: &Item| item.is_opening && item.message <= folded;
        let room = self.attached.fit(is_opening, sizes(false).sum(), room, carried);
        // The request comes before the context that an agent wrapped it in.
        let for_injected = sizes(true).sum::<usize>().min(share(room, INJECTED_SHARE));
        // Equal shares of a small room would leave nothing of any part, so the first is served first.
        let for_own = room - for_injected;
        let first_cap = fair_cap(sizes(false), for_own).max(FIRST_TOKENS.min(for_own));
        let first = sizes(false).next().unwrap_or(0).min(first_cap);
        let own_cap = fair_cap(sizes(false).skip(1), for_own - first);
        let taken = first + sizes(false).skip(1).map(|size| size.min(own_cap)).sum::<usize>();
        let mut first_cap = Some(first_cap);
        let injected_cap = fair_cap(sizes(true), room - taken);
        for word in opening {
            let cap =
                if word.is_injected { injected_cap } else { first_cap.take().unwrap_or(own_cap) };
            if quoted.count == 0 || cap >= word.tokens().min(MIN_CLIPPED_TOKENS) {
                quoted.push_within(word, OPENING, cap, pointer);
            }
        }
        quoted
    }

    /// The later words that are folded: all but the current request, and that.
    fn split_current(&self, folded: usize) -> (Vec<&Word>, Vec<&Word>) {
        let newest = self.newest_request().filter(|newest| newest.message <= folded);
        // Inherited words share one number, so only the last of them can be the current request.
        let is_current = |word: &Word| {
            newest.is_some_and(|newest| {
                let is_beside = word.message == newest.message && word.speaker == newest.speaker;
                std::ptr::eq(word, newest) || is_beside && word.heading.is_none()
            })
        };
        upto(&self.later, folded).iter().partition(|word| !is_current(word))
    }
}

fn quote_others(words: &[&Word], in_force: &[String], room: usize, quoted: &mut Quoted) {
    let whole: usize = words.iter().map(|word| word.tokens()).sum();
    quoted.others_tokens = whole.min(room);
    if whole <= room {
        let push =
            |word: &&Word| quoted.push(word, word.speaker.heading(), &word.prose.text, false);
        return words.iter().for_each(push);
    }
    let newest_plan = words.iter().rposition(|word| word.speaker == Speaker::Plan);
    let weight = |at: usize, word: &Word| match word.speaker {
        speaker if speaker.is_user() && at + RECENT >= words.len() => RECENT_WEIGHT,
        Speaker::User | Speaker::Answer | Speaker::Agent => 1.0,
        Speaker::Plan if Some(at) == newest_plan => 0.8,
        Speaker::Note | Speaker::Instructions => 0.4,
        Speaker::Plan | Speaker::Unsure => 0.15,
    };
    let texts = Vec::from_iter(words.iter().enumerate().map(|(at, word)| Candidate {
        prose: &word.prose,
        weight: weight(at, word),
        overhead: if word.speaker == Speaker::User { ABRIDGED_TOKENS } else { BLOCK_TOKENS },
    }));
    let standing = |at: usize, _, sentence: &Sentence| {
        let is_chosen = !in_force.is_empty() && {
            let text = squeezed(&words[at].prose.text[sentence.range.clone()]);
            let holds = |chosen: &String| {
                text.contains(chosen) || sentence.terms.len() > 2 && chosen.contains(&text)
            };
            in_force.iter().any(holds)
        };
        if is_chosen { Standing::Required } else { Standing::Weighted(1.0) }
    };
    let mut tokens = 0;
    for (word, chosen) in words.iter().zip(sentences::choose(&texts, room, true, standing)) {
        if !chosen.is_empty() {
            let text = word.prose.abridged(&chosen);
            tokens += crate::text::estimate_tokens(&text) + ABRIDGED_TOKENS;
            quoted.push(word, word.speaker.heading(), &text, false);
        }
    }
    quoted.others_tokens = tokens.min(room);
}

fn is_in(words: &[&Word], message: usize) -> bool {
    words.iter().any(|word| word.message == message)
}

fn upto(words: &[Word], folded: usize) -> &[Word] {
    &words[..words.partition_point(|word| word.message <= folded)]
}
