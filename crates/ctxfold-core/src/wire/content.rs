//! Adding to a message's content while its other fields stay as they are.

use crate::json::{array, quote, splice};
use crate::wire::Message;
use crate::wire::part::Part;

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
        Self::built(self.format(), self.fields().with("content", Some(&array(blocks))))
    }

    /// This message with the content of `first` ahead of its own.
    pub(crate) fn after(&self, first: &Self) -> Self {
        if self.format().wire().prefers_strings()
            && let ([Part::Text(before)], [Part::Text(own)]) =
                (&first.parts()[..], &self.parts()[..])
        {
            let joined = quote(&format!("{}\n\n{}", before.text(), own.text()));
            let edit = (own.span_in(self.json()), joined);
            return Self::built(self.format(), splice(self.json(), vec![edit]));
        }
        self.with_blocks(&[first.blocks(), self.blocks()].concat())
    }
}
