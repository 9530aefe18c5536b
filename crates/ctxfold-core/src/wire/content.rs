//! Adding to a message's content while its other fields stay as they are.

use crate::json::{array, quote, splice};
use crate::wire::Message;
use crate::wire::part::Part;

impl Message {
    /// Its content as JSON blocks; a string counts as one text block.
    pub(crate) fn blocks(&self) -> Vec<String> {
        match self.fields().get(self.format().wire().content_key()) {
            Some(only) if only.is_object() => vec![only.raw().into()],
            Some(list) if list.is_array() => list.items().iter().map(|b| b.raw().into()).collect(),
            Some(text) if !text.text().trim().is_empty() => {
                vec![self.format().wire().text_block(&text.text())]
            }
            _ => Vec::new(),
        }
    }

    pub(crate) fn with_blocks(&self, blocks: &[String]) -> Self {
        Self::built(self.format(), self.json_with_blocks(blocks))
    }

    /// This message with the results in `more` after its own, and before all else.
    pub(crate) fn with_results(&self, more: &Self) -> Self {
        Self::built(self.format(), self.json_with_after_results(&self.parts(), more.blocks()))
    }

    /// This message with `text`, which takes `tokens`, ahead of its own words and after any results.
    pub(crate) fn with_text_first(&self, text: &str, tokens: usize) -> Self {
        let (wire, parts) = (self.format().wire(), self.parts());
        let json = match &parts[..] {
            [Part::Text(own)] if wire.prefers_strings() => {
                let joined = quote(&format!("{text}\n\n{}", own.text()));
                splice(self.json(), vec![(own.span_in(self.json()), joined)])
            }
            _ => self.json_with_after_results(&parts, vec![wire.text_block(text)]),
        };
        self.grown(json, tokens)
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

    fn json_with_after_results(&self, parts: &[Part], added: Vec<String>) -> String {
        let mut blocks = self.blocks();
        let last = parts.iter().rposition(|part| matches!(part, Part::Result(_)));
        let at = last.map_or(0, |at| at + 1).min(blocks.len());
        blocks.splice(at..at, added);
        self.json_with_blocks(&blocks)
    }

    fn json_with_blocks(&self, blocks: &[String]) -> String {
        self.fields().with(self.format().wire().content_key(), Some(&array(blocks)))
    }
}
