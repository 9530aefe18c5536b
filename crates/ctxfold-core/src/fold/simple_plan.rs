//! The simple strategy: a model's summary, then the last few messages as they are.

use serde::Deserialize;

use super::draft::Draft;
use super::tail::Tail;
use super::tail_as_text::TailAsText;
use super::{Folded, Outcome, Unchanged};
use crate::conversation::fold_text::FRAME_TOKENS;
use crate::conversation::{Fold, History, Summary, cuts};
use crate::count::Budget;
use crate::error::Error;
use crate::fold::SummaryOrder;
use crate::ledger::{Kept, WordRoom};
use crate::text::share;
use crate::wire::{Message, Role};

/// Shares of the room below the trigger. A view above the last would be folded again at once.
const OPENING_SHARE: f64 = 0.35;
const CARRIED_SHARE: f64 = 0.15;
const MAX_SHARE: f64 = 0.9;
const SUMMARY_TOKENS: std::ops::RangeInclusive<usize> = 100..=6000;

/// A view needs a user's message, which a summary in the system role does not give.
const GO_ON: &str = "Continue from the compacted context.";

/// The role of the message that holds a summary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SummaryRole {
    /// A marked user message, which every provider accepts.
    #[default]
    User,
    /// A second system message, which many refuse.
    System,
}

/// A planned fold of the simple strategy.
pub struct SimplePlan<'a> {
    draft: Draft<'a>,
    folded: usize,
    tail: Tail,
    opening_tokens: usize,
    carried_tokens: usize,
    summary_tokens: usize,
}

impl<'a> SimplePlan<'a> {
    /// Plans a fold that keeps the last `keep` user or assistant turns.
    pub fn new(
        history: &'a History,
        budget: Budget,
        keep: usize,
        handle: Option<&str>,
    ) -> Result<Outcome<Self>, Error> {
        let draft = Draft::new(history, budget, handle)?;
        let folded = draft.start + cuts::keeping(draft.live(), keep);
        let Some(tail) = Tail::new(&draft, folded) else {
            return Ok(Outcome::Unchanged(Unchanged::ResultsPending));
        };
        let (room, kept) = (draft.room, tail.tokens());
        // With no window nothing can fail to fit, and the kept messages are what was asked for.
        let space = if budget.trigger().is_some() { room.trigger } else { room.used * 2 };
        let opening_tokens =
            draft.index.words.needs(folded).opening.min(share(room.trigger, OPENING_SHARE));
        let carried_tokens = draft.carried_tokens().min(share(room.trigger, CARRIED_SHARE));
        let beside = opening_tokens + carried_tokens + FRAME_TOKENS;
        let (least, most) = SUMMARY_TOKENS.into_inner();

        let is_pointless = folded == draft.start || !room.gains(kept + beside);
        if is_pointless && room.fits && room.used < space {
            return Ok(Outcome::Unchanged(Unchanged::NothingToGain));
        }
        let for_tail = share(space, MAX_SHARE).saturating_sub(beside + least);
        if kept > for_tail || folded == 0 {
            return Err(Error::TailTooLarge { kept, room: for_tail });
        }
        let left = room.ceiling().min(share(room.used, 0.8)).saturating_sub(kept + beside);
        let summary_tokens = left.clamp(least, most);
        Ok(Outcome::Ready(Self {
            draft,
            folded,
            tail,
            opening_tokens,
            carried_tokens,
            summary_tokens,
        }))
    }

    /// The summary that the fold needs.
    pub fn summary_order(&self) -> SummaryOrder {
        SummaryOrder { through: self.folded, tokens: self.summary_tokens }
    }

    /// Writes the fold.
    pub fn finish(&self, summary: Summary, role: SummaryRole) -> Result<Outcome<Folded>, Error> {
        let (draft, folded) = (&self.draft, self.folded);
        let history = draft.history;
        let text = draft.summary_parts(Some(&summary)).text();
        let mut note = draft.note(folded, Some(&summary), &text, self.summary_tokens);
        let mut fold: Fold = draft.fold(folded, Some(summary));

        let room = WordRoom { opening: self.opening_tokens, ..WordRoom::default() };
        let mut words =
            draft.index.words.quote(folded, history.pinned(), &[], room, &draft.pointer);
        note.push(&words.text());
        let (latest, _) = self.tail.write(&mut fold, usize::MAX / 2, true, &draft.pointer);
        TailAsText::add_to(&mut note, &latest.text);
        words.media.extend(latest.media);
        fold.carried = draft.carried(fold.cut, self.carried_tokens);

        let text = note.finish();
        let user_follows =
            history.since(fold.cut).first().is_some_and(|first| first.role() == Role::User);
        fold.note = match role {
            SummaryRole::System if history.format().wire().has_system_messages() => {
                fold.carried.insert(0, Message::system(history.format(), &text));
                (!user_follows || !words.media.is_empty())
                    .then(|| draft.user_message(GO_ON, &words.media))
            }
            SummaryRole::User | SummaryRole::System => {
                Some(draft.user_message(&text, &words.media))
            }
        };
        // Closing abandoned calls can add to the tail.
        if draft.size(&fold) > draft.room.limit {
            return Err(Error::TailTooLarge { kept: draft.size(&fold), room: draft.room.limit });
        }
        Ok(draft.conclude(fold, Kept { user_messages: words.count, ..Kept::default() }))
    }
}
