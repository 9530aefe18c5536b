//! The lines and names that are in view already, and so need no place in the ledger.

use rustc_hash::FxHashSet;

use crate::json::Node;
use crate::ledger::observe::names;
use crate::ledger::observe::record::{line_key, name_key};
use crate::wire::Message;
use crate::wire::part::Part;

#[derive(Clone, Debug, Default)]
pub(crate) struct Seen {
    pub(crate) lines: FxHashSet<u64>,
    pub(crate) names: FxHashSet<u64>,
}

impl Seen {
    pub(crate) fn add_text(&mut self, text: &str) {
        self.lines.extend(text.lines().map(line_key));
        self.add_names(text);
    }

    pub(crate) fn add_names(&mut self, text: &str) {
        for name in names::spans(text).map(|span| &text[span]) {
            self.names.insert(name_key(name));
            self.names.extend(names::inside(name).map(name_key));
        }
    }

    pub(crate) fn add_message(&mut self, message: &Message) {
        for part in message.parts() {
            match &part {
                Part::Text(text) => self.add_text(&text.text()),
                Part::Result(result) => self.add_text(&result.text()),
                Part::Call(call) => self.add_arguments(&call.arguments_text()),
                _ => {}
            }
        }
    }

    pub(crate) fn add_arguments(&mut self, arguments: &str) {
        match Node::parse(arguments) {
            Ok(json) => json.strings().iter().for_each(|string| self.add_text(&string.text())),
            Err(_) => self.add_text(arguments),
        }
    }
}
