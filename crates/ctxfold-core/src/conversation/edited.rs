//! Putting a fold in force in a history that its client has edited since.
//!
//! The folded messages keep the numbers that they had, since the fold's text and recall use those.
//! Where the fold quotes words that have changed, it quotes them as they are now.

use std::sync::Arc;

use super::fold_text::{self, Block, Pointer};
use super::outline::Matched;
use super::{Anchor, Fold, Habits, History, Outline};
use crate::json::{quote, splice};
use crate::text::clip::clip_text;
use crate::text::sentences::unusual_sentences;
use crate::text::tags::split_notes;
use crate::text::{estimate_tokens, fenced};
use crate::wire::gist::Kind;
use crate::wire::part::Part;
use crate::wire::{Message, Role};

/// A quotation may grow by this much when it is brought up to date.
const SLACK_TOKENS: usize = 64;

#[doc(hidden)]
impl Fold {
    /// Notes what it was made from. Gives the anchor to find it by, unless nothing was said yet.
    pub fn add_outline(&mut self, history: &History, habits: Habits) -> Option<Anchor> {
        let clipped = self.clipped.iter().map(|(position, _)| position + 1);
        let covered = self.summary.iter().map(|summary| summary.through);
        let len = clipped.chain(covered).chain([self.cut, history.settled()]).max()?;
        let (outline, anchor) = Outline::of(history, len.min(history.len()), habits)?;
        self.outline = Some(Arc::new(outline));
        Some(anchor)
    }

    /// What its client had been seen to do.
    pub fn habits(&self) -> Habits {
        self.outline.as_ref().map(|outline| outline.habits).unwrap_or_default()
    }

    /// How many messages its view leaves out.
    pub fn cut(&self) -> usize {
        self.cut
    }

    /// `history` with this fold in force, and the habits that it shows beside the `known` ones. It has the
    /// fold's anchor `at` these numbers. `None` if a user has edited what the fold was made from.
    pub fn applied_to_edited(
        &self,
        history: &History,
        at: &[usize],
        known: Habits,
    ) -> Option<(History, Habits)> {
        let (outline, now) =
            (self.outline.as_ref().filter(|outline| self.cut <= outline.len())?, history.since(0));
        let summary = self.summary.as_ref().map_or("", |summary| &summary.text);
        let Matched { pairs, reworded, habits } = outline.compare(history, at, summary, known)?;
        let (folded, tail) = self.renumbered(history, &pairs)?;

        if self.cut == outline.len()
            && folded.last().is_some_and(|last| outline.lacks_words_of(last))
        {
            return None;
        }

        // The new length of the history that was this long.
        let moved = |len: usize| match pairs.iter().rfind(|(old, _)| (self.cut..len).contains(old))
        {
            Some((_, new)) => self.cut + new + 1 - tail,
            None => len.min(self.cut),
        };
        let mut fold = Self { made_at: moved(outline.len()), outline: None, ..self.clone() };
        fold.summary.iter_mut().for_each(|summary| summary.through = moved(summary.through));
        fold.clipped
            .retain(|(at, _)| !reworded.contains(at) && pairs.iter().any(|(old, _)| old == at));
        fold.clipped.iter_mut().for_each(|(at, _)| *at = moved(*at + 1) - 1);

        let system = |message: &Message| {
            let print = message.gist().prints[0];
            (print.kind == Kind::System).then_some(print.content)
        };
        let were = Vec::from_iter(outline.system_messages(self.cut));
        let are = Vec::from_iter(folded.iter().filter_map(system));
        fold.carried
            .retain(|old| system(old).is_none_or(|own| are.contains(&own) || !were.contains(&own)));
        let is_new = |message: &&Message| system(message).is_some_and(|own| !were.contains(&own));
        fold.carried.extend(folded.iter().filter(is_new).map(Message::unmarked));

        let has_words = |message: &Message| message.role() == Role::User || message.has_words();
        let is_quoted =
            |at: &usize| folded.get(*at).is_some_and(|now| has_words(now) && !now.is_absent());
        for at in reworded.into_iter().filter(is_quoted) {
            for note in
                fold.note.iter_mut().chain(&mut fold.carried).filter(|own| fold_text::opens(own))
            {
                let pointer = Pointer::new(history, self.handle());
                *note = requoted(note, at + 1, &folded[at], &pointer)?;
            }
        }
        let mut edited = history.without_messages();
        let pushed =
            folded.into_iter().chain(now[tail..].iter().cloned()).try_for_each(|m| edited.push(m));
        pushed.and_then(|()| edited.apply(fold)).ok()?;
        Some((edited, habits))
    }

    /// The folded messages in the places that they had, and the position at which the rest start.
    fn renumbered(
        &self,
        history: &History,
        pairs: &[(usize, usize)],
    ) -> Option<(Vec<Message>, usize)> {
        let (now, absent) = (history.since(0), Message::absent(history.format()));
        let (mut folded, mut next) = (Vec::with_capacity(self.cut), 0);
        for (old, new) in pairs.iter().copied().take_while(|(old, _)| *old < self.cut) {
            // Reasoning and reminders have no more places than they had, and instructions come first.
            let mut between = now[next..new].to_vec();
            while between.len() > old - folded.len() {
                let spare = between.iter().rposition(|message| message.role() != Role::System);
                between.remove(spare?);
            }
            folded.extend(between);
            folded.resize(old, absent.clone());
            folded.push(now[new].clone());
            next = new + 1;
        }
        let tail = pairs.iter().find(|(old, _)| *old >= self.cut).map_or(next, |(_, new)| *new);
        let reminders =
            now[next..tail].iter().take_while(|message| message.role() != Role::Assistant);
        let reminders = Vec::from_iter(reminders.take(self.cut - folded.len()).cloned());
        next += reminders.len();
        folded.extend(reminders);
        folded.resize(self.cut, absent);
        Some((folded, next))
    }
}

/// `note` with the words of `message`, which has this number, in place of those that it quotes.
/// `None` if it does not say which words those are.
fn requoted(
    note: &Message,
    number: usize,
    message: &Message,
    pointer: &Pointer,
) -> Option<Message> {
    let Part::Text(node) = *note.parts().first()? else { return None };
    let text = node.text();
    let (blocks, _) = fold_text::read(&text)
        .filter(|(blocks, _)| blocks.iter().all(|b| !b.section.is_empty()))?;
    let is_its = |block: &&Block| match block.section {
        fold_text::WORDS => block
            .heading
            .split(',')
            .next()
            .is_some_and(|name| name.ends_with(&format!(" #{number}"))),
        _ => block.heading == format!("Message {number}: user"),
    };
    let quotes = Vec::from_iter(blocks.iter().filter(is_its));
    let keeps_injected = quotes.iter().any(|block| !block.heading.starts_with("Message #"));
    let words = |part: &Part| match part {
        Part::Text(text) if keeps_injected => Some(text.text().into_owned()),
        Part::Text(text) => Some(split_notes(&text.text()).0.to_owned()),
        Part::Document(parts) => Some(crate::wire::part::plain_text(parts).into_owned()),
        _ => None,
    };
    let mut said = Vec::from_iter(
        message.parts().iter().filter_map(words).filter(|text| !text.trim().is_empty()),
    );
    let mut sizes = Vec::from_iter(quotes.iter().map(|block| estimate_tokens(block.text)));
    if said.len() != quotes.len() {
        (said, sizes) = (vec![said.join("\n")], vec![sizes.iter().sum()]);
    }
    let edit = |(at, block): (usize, &&Block)| {
        let old = fenced(block.text);
        let start =
            block.text.as_ptr().addr() - text.as_ptr().addr() - old.find('\n').unwrap_or(0) - 1;
        let new = said.get(at).map(|words| {
            clip_text(words, sizes[at] + SLACK_TOKENS, &pointer.to(number), unusual_sentences)
        });
        (start..start + old.len(), fenced(&new.unwrap_or_default()))
    };
    let new = quote(&splice(&text, quotes.iter().enumerate().map(edit).collect()));
    Some(Message::built(note.format(), splice(note.json(), vec![(node.span_in(note.json()), new)])))
}
