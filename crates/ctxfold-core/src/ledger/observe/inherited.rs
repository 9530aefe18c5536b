//! A history that starts with an earlier compaction's note, as a file compacted twice does. The
//! messages behind that note are not at hand, so its text is carried forward.

use super::words::Words;
use crate::conversation::fold_text::{self, BLOCK_TOKENS, Block};
use crate::text::clip::{MIN_CLIPPED_TOKENS, clip_text};
use crate::text::{estimate_tokens, fair_cap, one_line};

const EARLIER: &str = ", from an earlier compaction (may be out of date)";
const MAX_SECTIONS: usize = 8;
pub(crate) const TODO: &str = "To-do list";

#[derive(Debug, Default)]
pub(crate) struct Inherited {
    pub(crate) summary: Option<String>,
    /// The ledger's blocks by heading, oldest text first.
    sections: Vec<(String, String)>,
}

impl Inherited {
    pub(crate) fn read(blocks: &[Block], words: &mut Words) -> Self {
        let mut inherited = Self::default();
        for &Block { section, heading, text } in blocks {
            match section {
                fold_text::SUMMARY => inherited.summary = Some(text.to_owned()),
                fold_text::WORDS => _ = words.inherit(heading, text, true),
                fold_text::LATEST if heading.ends_with(": user") => {
                    words.inherit(heading, text, true);
                }
                fold_text::LEDGER if words.inherit(heading, text, false) => {}
                fold_text::LEDGER => {
                    inherited.add(heading.split([',', '(']).next().unwrap_or(heading), text)
                }
                _ => inherited.add(fold_text::LATEST, text),
            }
        }
        inherited
    }

    fn add(&mut self, heading: &str, text: &str) {
        let heading = one_line(heading, 40);
        let count = self.sections.len();
        match self.sections.iter_mut().find(|(known, _)| *known == heading) {
            Some((_, known)) => known.extend(["\n", text]),
            None if count < MAX_SECTIONS => self.sections.push((heading, text.to_owned())),
            None => {}
        }
    }

    pub(crate) fn tokens(&self) -> usize {
        self.sections.iter().map(|(_, text)| size(text)).sum()
    }

    /// Its blocks within `tokens`. A newer to-do list replaces the inherited one.
    pub(crate) fn write(&self, tokens: usize, has_newer_todo: bool) -> String {
        let mut sections: Vec<_> = self
            .sections
            .iter()
            .filter(|(heading, _)| !(has_newer_todo && heading == TODO))
            .collect();
        sections.sort_by_key(|(heading, _)| heading != TODO);
        // The first sections matter most, and a few words of each would help nobody.
        sections.truncate(tokens / (3 * MIN_CLIPPED_TOKENS));
        let cap = fair_cap(sections.iter().map(|(_, text)| size(text)), tokens);
        let block = |(heading, text): &(String, String)| {
            let room = cap.saturating_sub(2 * BLOCK_TOKENS);
            let text = clip_text(text, room, "they are in the earlier transcript", |_| Vec::new());
            fold_text::block(&format!("{heading}{EARLIER}"), &text)
        };
        sections.into_iter().map(block).collect()
    }
}

fn size(text: &str) -> usize {
    estimate_tokens(text) + 2 * BLOCK_TOKENS
}
