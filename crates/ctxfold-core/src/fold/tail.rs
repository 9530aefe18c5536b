//! The messages after a fold's cut, and the form in which its view shows them.
//!
//! ```text
//! A T  A T  U
//!        `--'  newest: the model has not answered these yet, so they stay whole if they can
//! `-------'    settled: only these are ever turned into text, since a client may take back the rest
//! ```

use std::ops::Range;

use super::clip::{clip_messages, without_large_arguments};
use super::draft::Draft;
use super::tail_as_text::TailAsText;
use crate::conversation::fold_text::Pointer;
use crate::conversation::{Fold, TailForm, cuts};
use crate::text::fair_cap;
use crate::wire::{Message, total_tokens};

pub(super) struct Tail {
    /// How many messages come before it.
    folded: usize,
    messages: Vec<Message>,
    /// Whether its settled messages are valid only after those that are folded.
    is_bound: bool,
    may_clip: bool,
    settled: usize,
    newest: usize,
    /// What the messages before the newest take, and the newest.
    pub(super) older_tokens: usize,
    pub(super) newest_tokens: usize,
}

/// The part of a tail that goes into the fold's own message.
#[derive(Default)]
pub(super) struct AsText {
    pub(super) text: String,
    pub(super) media: Vec<String>,
}

impl Tail {
    /// The tail after `folded` messages. `None` if it cannot stay as messages, but is a step that
    /// the provider has yet to finish.
    pub(super) fn new(draft: &Draft, folded: usize) -> Option<Self> {
        let messages = draft.history.tail(folded, folded, draft.history.len());
        let form = draft.history.tail_form;
        let is_bound = draft.budget.is_refused
            || form == TailForm::Text
            || cuts::is_bound(draft.live(), folded - draft.start);
        if is_bound && cuts::is_unfinished(draft.live()) {
            return None;
        }
        let (settled, newest) = (cuts::settled(&messages), cuts::newest(&messages));
        let mut tail = Self {
            folded,
            messages,
            is_bound,
            may_clip: form == TailForm::Messages,
            settled,
            newest,
            older_tokens: 0,
            newest_tokens: 0,
        };
        (tail.older_tokens, tail.newest_tokens) =
            (tail.size(0..newest), tail.size(newest..tail.messages.len()));
        Some(tail)
    }

    pub(super) fn tokens(&self) -> usize {
        self.older_tokens + self.newest_tokens
    }

    /// What every provider counts of the newest messages.
    pub(super) fn newest_firm_tokens(&self) -> usize {
        self.messages[self.newest..].iter().map(Message::firm_tokens).sum()
    }

    /// Whether some of it goes into the fold's own message, whatever the room.
    pub(super) fn is_bound(&self) -> bool {
        self.is_bound
    }

    /// Sets the cut and the clipped messages of `fold`, for a tail of `tokens`. Gives what must go
    /// into its text, and the messages that the view shows all of.
    pub(super) fn write(
        &self,
        fold: &mut Fold,
        tokens: usize,
        keeps_newest: bool,
        pointer: &Pointer,
    ) -> (AsText, Vec<Message>) {
        let len = self.messages.len();
        let whole_from = if keeps_newest { self.newest } else { len };
        let kept = (!self.is_bound).then(|| self.clipped(0, whole_from, tokens, pointer)).flatten();
        if let Some(kept) = kept.or_else(|| self.unfinished(whole_from, tokens, pointer)) {
            self.keep(fold, 0, &kept);
            return (AsText::default(), kept);
        }
        let sizes =
            [self.text(0..self.settled).tokens(), total_tokens(&self.messages[self.settled..])];
        let for_rest = if keeps_newest { sizes[1] } else { fair_cap(sizes, tokens).min(sizes[1]) };
        let kept = self.clipped(self.settled, whole_from.max(self.settled), for_rest, pointer);
        let (end, mut kept) = kept.map_or((len, Vec::new()), |kept| (self.settled, kept));
        self.keep(fold, end, &kept);

        let text = self.text(0..end).whole_from(self.folded + whole_from + 1);
        let room = tokens.saturating_sub(total_tokens(&kept));
        if text.tokens() <= room {
            kept.extend_from_slice(&self.messages[..end]);
        }
        let (text, media) = text.write(room, pointer);
        (AsText { text, media }, kept)
    }

    /// The text of its last message.
    pub(super) fn last_text(&self) -> String {
        self.text(0..self.messages.len()).last_text().into()
    }

    fn size(&self, range: Range<usize>) -> usize {
        let as_text =
            if self.is_bound { self.settled.clamp(range.start, range.end) } else { range.start };
        self.text(range.start..as_text).tokens() + total_tokens(&self.messages[as_text..range.end])
    }

    fn text(&self, range: Range<usize>) -> TailAsText<'_> {
        TailAsText::new(&self.messages[range.clone()], self.folded + range.start + 1)
    }

    /// The messages from `start` on within about `tokens`, unless clipping cannot get them there.
    fn clipped(
        &self,
        start: usize,
        whole_from: usize,
        tokens: usize,
        pointer: &Pointer,
    ) -> Option<Vec<Message>> {
        let (older, whole) = (&self.messages[start..whole_from], &self.messages[whole_from..]);
        let room = tokens.saturating_sub(total_tokens(whole));
        let older = match self.may_clip {
            true => clip_messages(older, self.folded + start + 1, room, pointer),
            false => older.to_vec(),
        };
        (total_tokens(&older) <= room + room / 20).then(|| [&older, whole].concat())
    }

    /// A step that is not over cannot become text, so its calls give up their arguments instead.
    fn unfinished(
        &self,
        whole_from: usize,
        tokens: usize,
        pointer: &Pointer,
    ) -> Option<Vec<Message>> {
        let (older, whole) = self.messages.split_at(whole_from);
        let room = tokens.saturating_sub(total_tokens(whole));
        cuts::is_unfinished(&self.messages).then(|| {
            let most = fair_cap(older.iter().map(Message::tokens), room) / 2;
            let older =
                Vec::from_iter(older.iter().map(|message| without_large_arguments(message, most)));
            [&clip_messages(&older, self.folded + 1, room, pointer), whole].concat()
        })
    }

    /// Has `fold` show `kept` for the messages from `start` on.
    fn keep(&self, fold: &mut Fold, start: usize, kept: &[Message]) {
        fold.cut = self.folded + start;
        let changed = kept
            .iter()
            .zip(&self.messages[start..])
            .zip(fold.cut..)
            .filter(|((new, old), _)| new != old);
        fold.clipped = changed.map(|((new, _), position)| (position, new.unmarked())).collect();
    }
}
