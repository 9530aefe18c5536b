//! Ids of messages, which chain as commits do in git, and the handles of folds.

use std::fmt;

use crate::conversation::History;
use crate::json::Node;
use crate::wire::{Format, Message, cache_marker};

/// Eighty bits: too many to guess, and few enough for a model to copy.
const HANDLE_CHARS: usize = 16;

/// Names a message together with all the messages before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MessageId([u8; 32]);

impl MessageId {
    /// The id with these bytes.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// What a chain starts from. Chains of different scopes share no id.
    #[doc(hidden)]
    pub fn root(scope: &str, format: Format) -> Self {
        Self(blake3::derive_key("ctxfold chain root", format!("{format} {scope}").as_bytes()))
    }

    /// The id of `message` after this one. Clients resend a message with its keys in another order,
    /// its cache marker moved, or its text as a string or a block, and it keeps its id.
    #[doc(hidden)]
    #[must_use]
    pub fn then(self, message: &Message) -> Self {
        Self(blake3::keyed_hash(&self.0, message.digest()).into())
    }

    /// The id of `message` after this one, telling apart any two spellings of it.
    #[doc(hidden)]
    #[must_use]
    pub fn then_exactly(self, message: &Message) -> Self {
        Self(blake3::keyed_hash(&self.0, message.json().as_bytes()).into())
    }
}

impl Message {
    /// A hash that is the same however a client spells it.
    pub(crate) fn digest(&self) -> &[u8; 32] {
        self.shape.digest.get_or_init(|| {
            let mut hasher = blake3::Hasher::new();
            hash_normal_form(Node::trusted(self.json()), true, &mut hasher);
            hasher.finalize().into()
        })
    }
}

/// The id after each number of a whole history's messages, from none to all.
pub fn chain_ids(scope: &str, history: &History) -> Vec<MessageId> {
    let mut ids = vec![MessageId::root(scope, history.format())];
    for message in history.since(0) {
        ids.push(ids[ids.len() - 1].then(message));
    }
    ids
}

/// Stored folds are found by this, so it must never change. A message and its blocks are `framing`;
/// all else, such as a tool's arguments, is data in which every key counts.
fn hash_normal_form(node: Node, framing: bool, hasher: &mut blake3::Hasher) {
    let atom = |hasher: &mut blake3::Hasher, kind: u8, text: &str| {
        hasher.update(&[kind]).update(&(text.len() as u64).to_le_bytes()).update(text.as_bytes());
    };
    if let Some(object) = node.object() {
        let mut fields: Vec<_> =
            object.fields().filter(|field| !framing || is_meant(field)).collect();
        fields.sort_by_key(|(key, _)| *key);
        hasher.update(b"{");
        for (key, value) in fields {
            let is_content = framing && key == "content";
            atom(hasher, b'k', key);
            hash_normal_form(
                only_text(value).filter(|_| is_content).unwrap_or(value),
                is_content,
                hasher,
            );
        }
        hasher.update(b"}");
    } else if node.is_array() {
        hasher.update(b"[");
        node.items().into_iter().for_each(|item| hash_normal_form(item, framing, hasher));
        hasher.update(b"]");
    } else {
        atom(hasher, if node.is_string() { b's' } else { b'v' }, &node.text());
    }
}

fn is_meant((key, value): &(&str, Node)) -> bool {
    *key != cache_marker::KEY && value.raw() != "null"
}

/// The text of content that is one block with nothing else to it.
fn only_text(content: Node) -> Option<Node> {
    let [block] = content.items()[..] else { return None };
    let block = block.object().filter(|block| block.fields().filter(is_meant).count() == 2)?;
    block.get("text").filter(|_| block.string("type").is_some_and(|kind| kind.ends_with("text")))
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl fmt::Debug for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0[..6].iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// A handle for what `parts` name, which cannot be worked out without `secret`.
pub fn handle(secret: &[u8; 32], parts: &[&[u8]]) -> String {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let mut hasher = blake3::Hasher::new_keyed(secret);
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    let digest = hasher.finalize();
    digest.as_bytes()[..HANDLE_CHARS]
        .iter()
        .map(|byte| char::from(DIGITS[usize::from(byte % 32)]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(json: &str) -> String {
        let message = Message::parse(Format::Anthropic, json).unwrap();
        MessageId::root("scope", Format::Anthropic).then(&message).to_string()
    }

    #[test]
    fn respelling_a_message_keeps_its_id() {
        let plain = id(r#"{"role":"user","content":"é"}"#);
        let marked =
            r#"{"content":[{"text":"\u00e9","type":"text","cache_control":{}}],"role":"user"}"#;
        assert_eq!(id(marked), plain);
        assert_ne!(id(r#"{"role":"user","content":"e"}"#), plain);
    }

    #[test]
    fn every_key_of_a_tools_arguments_counts() {
        let call = |input| {
            id(&format!(
                r#"{{"role":"assistant","content":[{{"type":"tool_use","id":"c","name":"n","input":{input}}}]}}"#
            ))
        };
        assert_ne!(call(r#"{"cache_control":1}"#), call(r#"{"cache_control":2}"#));
    }

    #[test]
    fn ids_are_those_that_stores_already_hold() {
        assert_eq!(
            id(r#"{"role":"user","content":"é"}"#),
            "4ac7c12abfbaa655123afbe300dfb4d7f2a60360cdc211c5846741b966f04fe0"
        );
    }
}
