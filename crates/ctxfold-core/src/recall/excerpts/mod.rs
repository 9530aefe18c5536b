//! Excerpts: the folded passages that bear on a user's new message.
//!
//! ```text
//! question.rs   whether the newest message asks about anything, and its terms
//! pieces.rs     who said what in a message, and where its passages start and end
//! index.rs      the words of each folded passage
//! choose.rs     the passages that match well
//! overrides.rs  the later ones that must go with each
//! write.rs      those that are not in view and fit, as text
//! ```

mod choose;
mod index;
mod overrides;
mod pieces;
mod question;
mod write;

use std::borrow::Cow;

pub use index::PassageIndex;

use self::choose::{Chosen, Offer};
use self::question::Question;
use crate::conversation::{Excerpts, History};
use crate::wire::Message;

/// What a search for one message's excerpts has found. It needs the messages to quote from.
pub struct Matches {
    question: Question,
    chosen: Chosen,
}

impl Matches {
    /// Searches with the message at `position`. `index` must have read [`PassageIndex::unread`].
    pub fn find(history: &History, position: usize, index: &mut PassageIndex) -> Option<Self> {
        let question = Question::at(history, position)?;
        index.update(history);
        Some(Self { chosen: choose::choose(index, &question), question })
    }

    /// The positions of the messages that [`Matches::write`] may ask for, in order.
    pub fn positions(&self) -> Vec<usize> {
        let spots = self.chosen.offers.iter().flat_map(Offer::spots);
        let around =
            spots.flat_map(|spot| spot.position.saturating_sub(write::LOOK_BACK)..=spot.position);
        Vec::from_iter(std::collections::BTreeSet::from_iter(around))
    }

    /// The best of them within `tokens`. `message` gives the one at a position.
    pub fn write<'a>(
        &self,
        history: &History,
        tokens: usize,
        message: impl Fn(usize) -> Option<&'a Message>,
    ) -> Excerpts {
        write::write(history, &self.question, &self.chosen, tokens, &message)
    }
}

/// Shows excerpts within `tokens` beside the message at `position`, for a history that holds all its messages.
pub fn add_excerpts(
    history: &mut History,
    index: &mut PassageIndex,
    position: usize,
    tokens: usize,
) {
    let matches = (tokens > 0).then(|| Matches::find(history, position, index)).flatten();
    let excerpts =
        matches.map(|matches| matches.write(history, tokens, |at| history.message(at + 1)));
    history.show_excerpts(position, excerpts.unwrap_or_default());
}

/// The user's own words in the message at `position`, if it has any.
pub fn users_words(history: &History, position: usize) -> Option<Cow<'_, str>> {
    question::words_at(history, position)
}
