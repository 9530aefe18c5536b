//! Cache markers (`cache_control`). Clients move them on every request and a request may hold
//! only four, so a fold stores none: its messages borrow the marker of what they stand for.

use crate::json::{Node, Object, array};
use crate::wire::Message;

pub(crate) const KEY: &str = "cache_control";

/// The last marker on a message or block, or on the blocks inside it.
pub(crate) fn last_in<'a>(json: &str, fields: &Object<'a>) -> Option<Node<'a>> {
    memchr::memmem::find(json.as_bytes(), KEY.as_bytes())?;
    let inner = |block: &Node<'a>| last_in(block.raw(), &block.object()?);
    fields.get(KEY).or_else(|| fields.items("content").iter().rev().find_map(inner))
}

/// A message's or block's JSON with no marker on it or inside it.
pub(crate) fn strip(json: &str) -> String {
    let fields = Object::parse(json).unwrap_or_default();
    if last_in(json, &fields).is_none() {
        return json.to_owned();
    }
    let bare = fields.with(KEY, None);
    match fields.get("content").filter(|content| content.is_array()) {
        Some(content) => {
            let blocks: Vec<String> = content.items().iter().map(|b| strip(b.raw())).collect();
            Object::parse(&bare).unwrap_or_default().with("content", Some(&array(&blocks)))
        }
        None => bare,
    }
}

impl Message {
    pub(crate) fn unmarked(&self) -> Self {
        match self.shape.cache_marker {
            Some(_) => Self::built(self.format(), strip(self.json())),
            None => self.detached(),
        }
    }

    /// This message with the marker of `original` on its last block.
    pub(crate) fn marked_like(&self, original: Option<&Message>) -> Self {
        let marker = original.and_then(|original| original.shape.cache_marker.as_deref());
        let Some(marker) = marker else { return self.clone() };
        let mut blocks = self.blocks();
        let Some(last) = blocks.last_mut() else { return self.clone() };
        let Ok(block) = Object::parse(last) else { return self.clone() };
        if block.string("type").is_some_and(|kind| kind.ends_with("thinking")) {
            return self.clone();
        }
        *last = block.with(KEY, Some(marker));
        self.with_blocks(&blocks)
    }
}
