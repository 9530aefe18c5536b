//! The messages that stay in force after they are folded, and that no text can stand for: a vendor's
//! compaction, changes of configuration, tools that were loaded on demand, and encrypted tasks.

use std::collections::VecDeque;

use crate::wire::ties::Standing;
use crate::wire::{Message, Role, total_tokens};

/// A search's result needs its call, which is among this many of the assistant's last messages.
const RECENT_REPLIES: usize = 64;
const MAX_ITEMS: usize = 256;

#[derive(Clone, Debug, Default)]
pub(crate) struct StandingMessages {
    items: Vec<Item>,
    replies: VecDeque<Message>,
}

#[derive(Clone, Debug)]
struct Item {
    number: usize,
    kind: Standing,
    messages: Vec<Message>,
}

impl StandingMessages {
    pub(crate) fn absorb(&mut self, number: usize, message: &Message) {
        if let Some(kind) = message.ties().standing {
            let format = message.format();
            let essence = format.wire().essence(message, kind, self.replies.make_contiguous());
            let messages =
                Vec::from_iter(essence.into_iter().map(|json| Message::built(format, json)));
            // A compaction includes the one before it.
            let is_replaced = |old: &Item| {
                old.messages == messages || (old.kind, kind) == (Standing::Compaction, old.kind)
            };
            self.items.retain(|old| !is_replaced(old));
            self.items.push(Item { number, kind, messages });
            if self.items.len() > MAX_ITEMS {
                let least = least_needed(&self.items);
                self.items.remove(least.unwrap_or(0));
            }
        }
        if message.role() == Role::Assistant {
            self.replies.drain(..self.replies.len().saturating_sub(RECENT_REPLIES));
            self.replies.push_back(message.clone());
        }
    }

    /// What to carry, with the number of the message that each piece is from. Beyond `tokens`, the
    /// oldest that the model can ask for again are left out.
    pub(crate) fn within(&self, tokens: usize) -> Vec<(usize, Message)> {
        let mut items = self.items.clone();
        while total_tokens(items.iter().flat_map(|item| &item.messages)) > tokens
            && let Some(least) = least_needed(&items)
        {
            items.remove(least);
        }
        let numbered =
            |item: Item| item.messages.into_iter().map(move |piece| (item.number, piece));
        items.into_iter().flat_map(numbered).collect()
    }
}

/// The first encrypted message is a sub-agent's task, so it always stays.
fn least_needed(items: &[Item]) -> Option<usize> {
    let of_kind = |kind| (0..items.len()).filter(move |at| items[*at].kind == kind);
    of_kind(Standing::FoundTools).chain(of_kind(Standing::SealedMessage).skip(1)).min()
}
