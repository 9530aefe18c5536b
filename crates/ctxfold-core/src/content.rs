//! Adding to a message's content while its other fields stay as they are.

use crate::Message;
use crate::json::{Node, array, quote};

impl Message {
    /// Its content as JSON blocks; a string counts as one text block.
    pub(crate) fn blocks(&self) -> Vec<String> {
        match self.fields().get("content") {
            Some(list) if list.is_array() => list.items().iter().map(|b| b.raw().into()).collect(),
            Some(text) if !text.text().trim().is_empty() => {
                vec![self.format().wire().text_block(&text.text())]
            }
            _ => Vec::new(),
        }
    }

    pub(crate) fn with_blocks(&self, blocks: &[String]) -> Self {
        self.with_content(&array(blocks))
    }

    /// This message with `blocks` ahead of its own content.
    pub(crate) fn prepended(&self, blocks: &[String]) -> Self {
        self.with_blocks(&[blocks, &self.blocks()].concat())
    }

    /// This message with `text` ahead of its own content.
    pub(crate) fn after_text(&self, text: &str) -> Self {
        let wire = self.format().wire();
        match self.fields().get("content").and_then(Node::string) {
            Some(own) if wire.prefers_strings() => {
                self.with_content(&quote(&format!("{text}\n\n{own}")))
            }
            _ => self.prepended(&[wire.text_block(text)]),
        }
    }

    fn with_content(&self, content: &str) -> Self {
        Self::built(self.format(), self.fields().with("content", Some(content)))
    }
}
