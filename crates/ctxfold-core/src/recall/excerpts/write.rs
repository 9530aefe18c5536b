//! The text of one message's excerpts: the offered passages that are not in view and that fit.

use std::collections::BTreeMap;
use std::ops::Range;

use memchr::memmem;

use super::choose::{Chosen, Offer};
use super::index::Spot;
use super::pieces::{Call, Piece, Source, after_line_number, each_text, pieces, units};
use super::question::Question;
use crate::conversation::answers::calls_of;
use crate::conversation::excerpts::FRAME_TOKENS;
use crate::conversation::passages::plain_name;
use crate::conversation::{Excerpts, History, fold_text};
use crate::json::{Node, quote};
use crate::text::{estimate_tokens, one_line, secrets};
use crate::wire::{Message, Role};

/// A result's call is looked for among this many messages before it.
pub(super) const LOOK_BACK: usize = 8;
const CALL_BYTES: usize = 90;
/// A shorter line, such as `return nil`, is in most views by chance.
const REPEAT_BYTES: usize = 28;
/// A line is compared sentence by sentence from this length on, since a fold quotes sentences.
const PROSE_BYTES: usize = 100;
/// With less room than this, no passage is likely to fit.
const LEAST_TOKENS: usize = 40;

/// Passages that match the very same terms are likely to say much the same.
const MAX_ALIKE: usize = 3;

type Messages<'a, 'm> = &'a dyn Fn(usize) -> Option<&'m Message>;

struct Writer<'a, 'm> {
    message: Messages<'a, 'm>,
    pieces: BTreeMap<usize, Vec<Piece<'m>>>,
    /// All that the view shows, and the passages that were taken.
    shown: String,
}

pub(super) fn write(
    history: &History,
    question: &Question,
    chosen: &Chosen,
    tokens: usize,
    message: Messages,
) -> Excerpts {
    if chosen.offers.is_empty() {
        return Excerpts::default();
    }
    let mut writer = Writer { message, pieces: BTreeMap::new(), shown: String::new() };
    for message in history.view() {
        each_text(&message, |text| writer.shown.extend([text, "\n"]));
    }
    let (mut taken, mut room) = (Vec::new(), tokens.saturating_sub(FRAME_TOKENS));
    let (mut matcher, mut matched) = (question.terms.matcher(), Vec::new());
    for Offer { spot, terms, later } in &chosen.offers {
        if room < LEAST_TOKENS {
            break;
        }
        if matched.iter().filter(|taken| *taken == terms).count() == MAX_ALIKE {
            continue;
        }
        // What is left of a passage that is partly in view may no longer bear on the question.
        let mut new = writer.unshown(*spot);
        new.retain(|spot| *terms == 0 || matcher.terms_in(writer.text(*spot)) != 0);
        let left = new.iter().fold(0, |left, spot| left | matcher.terms_in(writer.text(*spot)));
        if new.is_empty() || 2.0 * chosen.scores.worth(left) < chosen.scores.worth(*terms) {
            continue;
        }
        new.extend(later.iter().flat_map(|spot| writer.unshown(*spot)));
        new.retain(|spot| !taken.contains(spot));
        new.sort();
        new.dedup();
        let size = estimate_tokens(&writer.blocks(&new));
        if size <= room {
            let texts = String::from_iter(new.iter().flat_map(|spot| [writer.text(*spot), "\n"]));
            writer.shown += &texts;
            room -= size;
            taken.extend(new);
            matched.push(*terms);
        }
    }
    taken.sort();
    Some(Excerpts::of_blocks(&writer.blocks(&taken)))
        .filter(|all| all.tokens() <= tokens)
        .unwrap_or_default()
}

impl Writer<'_, '_> {
    /// The stretches of a passage that the view does not show.
    fn unshown(&mut self, spot: Spot) -> Vec<Spot> {
        let message = self.message;
        self.pieces.entry(spot.position).or_insert_with(|| {
            let before = spot
                .position
                .checked_sub(1)
                .and_then(message)
                .filter(|before| before.role() == Role::Assistant);
            message(spot.position).map(|message| pieces(message, before)).unwrap_or_default()
        });
        let text = self.text(spot);
        let is_shown =
            |part: &str| memmem::find(self.shown.as_bytes(), part.trim().as_bytes()).is_some();
        let is_repeat = |unit: &Range<usize>| {
            let line = text[unit.clone()].trim();
            let line = after_line_number(line).map_or(line, |(_, rest)| rest.trim());
            line.len() >= REPEAT_BYTES && is_shown(line)
        };
        let units = units(text, PROSE_BYTES);
        let stretches =
            units.split(is_repeat).filter_map(|run| Some(run.first()?.start..run.last()?.end));
        let is_worthwhile = |run: &Range<usize>| {
            run.len() >= REPEAT_BYTES.min(text.len()) && !is_shown(&text[run.clone()])
        };
        stretches
            .filter(is_worthwhile)
            .map(|run| Spot { start: spot.start + run.start, end: spot.start + run.end, ..spot })
            .collect()
    }

    fn piece(&self, spot: Spot) -> Option<&Piece<'_>> {
        self.pieces.get(&spot.position)?.get(spot.piece)
    }

    fn text(&self, spot: Spot) -> &str {
        self.piece(spot).and_then(|piece| piece.text.get(spot.start..spot.end)).unwrap_or("")
    }

    /// A block for each of `spots`, which are in order. Neighbours share one.
    fn blocks(&self, spots: &[Spot]) -> String {
        let are_neighbours = |a: &Spot, b: &Spot| {
            (a.position, a.piece) == (b.position, b.piece)
                && self.text(Spot { start: a.end, end: b.start, ..*a }).trim().is_empty()
        };
        let block = |run: &[Spot]| {
            let spot = Spot { end: run.iter().map(|spot| spot.end).max()?, ..run[0] };
            let piece = self.piece(spot)?;
            let text = match piece.source {
                Source::User => self.text(spot).into(),
                _ => secrets::masked_part(&piece.text, spot.start..spot.end),
            };
            let extent = if self.text(spot).trim() == piece.text.trim() { "" } else { ", in part" };
            let heading = format!(
                "Message {}: {}{extent}",
                spot.position + 1,
                self.speaker(piece, spot.position)
            );
            Some(fold_text::block(&heading, &text))
        };
        spots.chunk_by(are_neighbours).filter_map(block).collect()
    }

    fn speaker(&self, piece: &Piece, position: usize) -> String {
        match (&piece.call, piece.source) {
            (Call::Made { tool, key }, _) if key.is_empty() => {
                format!("assistant calls {}", plain_name(tool))
            }
            (Call::Made { tool, key }, _) => {
                format!("assistant calls {}, argument {}", plain_name(tool), plain_name(key))
            }
            (Call::Answered { nth }, _) => {
                format!("tool output{}", self.call(*nth, position).unwrap_or_default())
            }
            (_, Source::User) => "user".into(),
            (_, Source::Assistant) => "assistant".into(),
            (_, Source::Attached) => "attached text".into(),
            (_, Source::OtherAgent) => "another agent".into(),
            (_, Source::Unsure | Source::Call | Source::Output) => {
                "tool output or pasted text".into()
            }
        }
    }

    /// The call that the `nth` result at `position` answers, since a piece of a file says little without its name.
    fn call(&self, nth: usize, position: usize) -> Option<String> {
        let earlier = (position.saturating_sub(LOOK_BACK)..position).rev().filter_map(self.message);
        let (_, call) = calls_of((self.message)(position)?, earlier).into_iter().nth(nth)??;
        let subject = || {
            let fields = Node::if_shallow(&call.arguments)?.object()?;
            let has_key = |word: &str| {
                fields.fields().filter(|(key, _)| key.contains(word)).min_by_key(|(key, _)| *key)
            };
            let (_, value) = ["command", "cmd", "pattern", "query", "url", "path", "file"]
                .into_iter()
                .find_map(has_key)?;
            let line = one_line(
                &secrets::masked(crate::text::head(&value.text(), 40 * CALL_BYTES)),
                CALL_BYTES,
            );
            Some(format!(" {}", quote(&line)))
        };
        Some(format!(" of {}{}", plain_name(&call.name), subject().unwrap_or_default()))
    }
}
