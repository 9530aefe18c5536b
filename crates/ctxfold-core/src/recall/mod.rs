//! Finding and reading messages, for the recall tool and for excerpts. Both take the same terms from a
//! query and rank by the same formula. The tool reads every message once and keeps no index, so all
//! stores and plain files give the same answers, and any substring in any script can be found.

mod excerpts;
mod language;
mod pages;
mod query;
mod ranking;
mod search;
mod terms;

pub use excerpts::{Matches, PassageIndex, add_excerpts, users_words};
pub use pages::{hits_page, message_page};
pub use query::Query;
pub use search::Search;

use crate::wire::part::{Part, plain_text};
use crate::wire::{Message, Role};

/// What recall's own answers start with. They repeat other messages, so searches skip them.
const MARK: &str = "[recall]";

/// All of a message as text. Reasoning and calls are labelled; what it says is exact.
pub fn readable(message: &Message) -> String {
    let piece = |part: &Part| match part {
        Part::Reasoning(reasoning) => {
            let text: Vec<_> = reasoning.text.iter().map(|text| text.text()).collect();
            format!("[reasoning]\n{}\n[end of reasoning]", text.join("\n"))
        }
        Part::Call(call) => format!("[calls {}] {}", call.name, call.arguments_text()),
        Part::Result(result) => result.content.iter().map(content).collect::<Vec<_>>().join("\n"),
        other => content(other),
    };
    message.parts().iter().map(piece).collect::<Vec<_>>().join("\n")
}

fn content(part: &Part) -> String {
    match part {
        Part::Opaque(node) => node.compact(),
        other => plain_text(std::slice::from_ref(other)).into_owned(),
    }
}

/// What a search reads of a message: its text, with the strings of its calls unescaped.
fn searchable(message: &Message) -> String {
    let piece = |part: &Part| match part {
        Part::Call(call) if crate::wire::tool::is_recall(&call.name) => String::new(),
        Part::Call(call) => {
            let arguments = call.arguments_text();
            let plain = crate::json::Node::parse(&arguments).ok().map(|json| {
                let strings =
                    json.strings().into_iter().filter(|string| string.raw().contains('\\'));
                crate::json::splice(
                    &arguments,
                    strings.map(|s| (s.span_in(&arguments), s.text())).collect(),
                )
            });
            format!("{} {}", call.name, plain.as_deref().unwrap_or(&arguments))
        }
        Part::Reasoning(reasoning) => reasoning.text.iter().map(|text| text.text()).collect(),
        Part::Result(result) => {
            let text = result.content.iter().map(content).collect::<Vec<_>>().join("\n");
            if text.starts_with(MARK) { String::new() } else { text }
        }
        other => content(other),
    };
    message.parts().iter().map(piece).collect::<Vec<_>>().join("\n")
}

fn speaker(message: &Message) -> &'static str {
    match message.role() {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::Tool => "tool result",
    }
}
