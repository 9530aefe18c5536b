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

use crate::json::{Node, splice};
use crate::wire::part::{Call, Part, plain_text};
use crate::wire::{Message, Role};

/// What recall's own answers start with. They repeat other messages, so searches skip them.
const MARK: &str = "[recall]";

/// All of a message as text. Reasoning and calls are labelled; what it says is exact.
pub fn readable(message: &Message) -> String {
    readable_with(message, |call| format!(" {}", call.arguments_text()))
}

/// The same for people: each of a call's arguments has a line of its own, and its text has no escapes.
pub fn readable_for_people(message: &Message) -> String {
    readable_with(message, |call| {
        let arguments = call.arguments_text();
        let Some(fields) = Node::if_shallow(&arguments).and_then(Node::object) else {
            return format!(" {arguments}");
        };
        let line = |(key, value): (&str, Node)| match unescaped(value) {
            text if text.contains('\n') => format!("\n{key}:\n{text}"),
            text => format!("\n{key}: {text}"),
        };
        fields.fields().map(line).collect()
    })
}

/// A string's text, or other JSON with its strings' escapes resolved.
fn unescaped(node: Node) -> String {
    let escaped = node.strings().into_iter().filter(|string| string.raw().contains('\\'));
    let edits =
        escaped.map(|string| (string.span_in(node.raw()), format!("\"{}\"", string.text())));
    node.string().map_or_else(|| splice(node.raw(), edits.collect()), Into::into)
}

fn readable_with(message: &Message, arguments: impl Fn(&Call) -> String) -> String {
    let piece = |part: &Part| match part {
        Part::Reasoning(reasoning) => {
            let text: Vec<_> = reasoning.text.iter().map(|text| text.text()).collect();
            format!("[reasoning]\n{}\n[end of reasoning]", text.join("\n"))
        }
        Part::Call(call) => format!("[calls {}]{}", call.name, arguments(call)),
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
            let plain = Node::if_shallow(&arguments).map(unescaped);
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
