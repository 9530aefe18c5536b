//! A view as a hand-over note for people, or for pasting into another agent.

use crate::{History, Role, flat, note};

impl History {
    /// The view as Markdown: the fold's text, then each message in a fence. The system prompt and
    /// reasoning are left out.
    pub fn to_markdown(&self) -> String {
        let view = self.view();
        let mut text = String::new();
        let mut is_first = true;
        for message in &view[self.fixed().len()..] {
            for passage in flat::passages(message) {
                match note::read(&passage.text).filter(|_| {
                    self.fold().is_some() && message.role() != Role::Assistant && is_first
                }) {
                    Some((_, "")) => text.extend([&passage.text, "\n"]),
                    Some((_, merged)) => {
                        text.extend([
                            &passage.text[..passage.text.len() - merged.len()],
                            &note::block("user", merged),
                        ]);
                    }
                    None => text.push_str(&note::block(&passage.source, &passage.text)),
                }
            }
            is_first &= message.role() == Role::System;
        }
        text
    }
}
