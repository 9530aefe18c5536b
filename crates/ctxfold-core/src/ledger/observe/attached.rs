//! The images and files in the user's messages.

use std::sync::Arc;

use crate::wire::cache_marker;
use crate::wire::part::Media;

/// The most that are carried for the opening, and for the current request.
const MAX_CARRIED: usize = 8;
/// A fold copies what it carries several times. This is also all that Anthropic takes in a request.
const MAX_CARRIED_BYTES: usize = 32 << 20;
const MAX_ITEMS: usize = 64;
const MAX_NAMED: usize = 6;

#[derive(Clone, Debug, Default)]
pub(crate) struct Attached {
    items: Vec<Item>,
}

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub(crate) message: usize,
    pub(crate) is_opening: bool,
    kind: &'static str,
    tokens: usize,
    /// Its JSON, for as long as a fold may carry it.
    block: Option<Arc<str>>,
}

impl Attached {
    /// `request` is the message that holds the latest request so far.
    pub(crate) fn add(
        &mut self,
        message: usize,
        media: &Media,
        is_opening: bool,
        request: Option<usize>,
    ) {
        let is_peer =
            |item: &Item| if is_opening { item.is_opening } else { item.message == message };
        for item in &mut self.items {
            if !item.is_opening && item.message != message && Some(item.message) != request {
                item.block = None;
            }
        }
        let held: usize =
            self.items.iter().filter_map(|item| Some(item.block.as_ref()?.len())).sum();
        let has_place = self.items.iter().filter(|item| is_peer(item)).count() < MAX_CARRIED
            && held + media.block.raw().len() <= MAX_CARRIED_BYTES;
        let block = has_place.then(|| cache_marker::strip(media.block.raw()).into());
        let oldest = self.items.iter().position(|item| item.block.is_none());
        if let Some(oldest) = oldest.filter(|_| self.items.len() >= MAX_ITEMS) {
            self.items.remove(oldest);
        }
        self.items.push(Item {
            message,
            is_opening,
            kind: media.kind,
            tokens: media.tokens,
            block,
        });
    }

    pub(crate) fn tokens(&self, wanted: impl Fn(&Item) -> bool) -> usize {
        let held = self.items.iter().filter(|item| item.block.is_some() && wanted(item));
        held.map(|item| item.tokens).sum()
    }

    /// Adds to `carried` the `wanted` ones that fit in `room` beside `text` tokens, and gives the
    /// room that is left.
    pub(crate) fn fit(
        &self,
        wanted: impl Fn(&Item) -> bool,
        text: usize,
        mut room: usize,
        carried: &mut Vec<usize>,
    ) -> usize {
        for (at, item) in self.items.iter().enumerate() {
            let is_open = item.block.is_some() && wanted(item) && !carried.contains(&at);
            if is_open && item.tokens + text.min(room / 2) <= room {
                carried.push(at);
                room -= item.tokens;
            }
        }
        room
    }

    pub(crate) fn blocks(&self, carried: &[usize]) -> Vec<String> {
        carried.iter().filter_map(|at| self.items[*at].block.as_deref()).map(Into::into).collect()
    }

    /// A line that names the latest of those that are folded and not carried.
    pub(crate) fn left_out(&self, folded: usize, carried: &[usize]) -> String {
        let items = self.items.iter().enumerate();
        let missing = items.filter(|(at, item)| item.message <= folded && !carried.contains(at));
        let mut names: Vec<String> =
            missing.map(|(_, item)| format!("{} in #{}", item.kind, item.message)).collect();
        names.dedup();
        let skipped = names.len().saturating_sub(MAX_NAMED);
        let more = if skipped > 0 { ", and earlier ones" } else { "" };
        match names[skipped..].join(", ") {
            names if names.is_empty() => names,
            names => format!("(Left out: {names}{more}.)\n"),
        }
    }
}
