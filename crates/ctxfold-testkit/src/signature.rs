//! Thinking signatures, written `PREFIX.LINK.TEXT`: digests of all that precedes the block apart
//! from thinking, of the previous thinking block, and of the block's own text.

use serde_json::Value;

use crate::json::{blocks, list, normal_form, string};

/// The signature for a thinking block that opens the reply to this Anthropic request.
///
/// It suits any thinking text. Those from [`Provider`](crate::Provider) and
/// [`Script`](crate::Script) cover their text too.
pub fn sign(body_so_far: &Value) -> String {
    Signer::after(body_so_far).sign_prefix()
}

/// Signs a Gemini message: its first call, or else its last part.
pub(crate) fn sign_gemini_parts(parts: &mut [Value]) {
    let call = parts.iter().position(|part| part["functionCall"].is_object());
    let at = call.unwrap_or(parts.len() - 1);
    parts[at]["thoughtSignature"] = gemini_signature(parts, &parts[at]).into();
}

/// Thoughts may be left out, and text may be joined to a part that was empty. Nothing else may change.
pub(crate) fn is_signed_for_gemini(parts: &[Value], signed: &Value) -> bool {
    let (given, expected) = (string(&signed["thoughtSignature"]), gemini_signature(parts, signed));
    let (empty, (thoughts, text)) = (digest(""), expected.split_at(expected.len() / 2));
    (given.starts_with(thoughts) || thoughts == empty)
        && (given.ends_with(text) || given.ends_with(&empty))
}

/// It covers the message's thoughts and its own part's text, and nothing that came before.
fn gemini_signature(parts: &[Value], signed: &Value) -> String {
    let thoughts = parts.iter().filter(|part| part["thought"] == true);
    digest(&String::from_iter(thoughts.map(|part| string(&part["text"]))))
        + &digest(string(&signed["text"]))
}

pub(crate) fn is_thinking(block: &Value) -> bool {
    matches!(string(&block["type"]), "thinking" | "redacted_thinking")
}

pub(crate) enum Forgery {
    Prefix,
    Text,
}

/// Follows a conversation block by block.
pub(crate) struct Signer {
    prefix: blake3::Hasher,
    previous: Option<String>,
}

impl Signer {
    /// Starts before the first message.
    pub(crate) fn new(body: &Value) -> Self {
        let mut signer = Signer { prefix: blake3::Hasher::new(), previous: None };
        let mut tools: Vec<_> = list(&body["tools"]).iter().map(normal_form).collect();
        tools.sort();
        signer.prefix.update(tools.concat().as_bytes());
        blocks(&body["system"]).iter().for_each(|block| signer.add("top", block));
        signer
    }

    pub(crate) fn after(body: &Value) -> Self {
        let mut signer = Signer::new(body);
        for message in list(&body["messages"]) {
            let role = string(&message["role"]);
            blocks(&message["content"]).iter().for_each(|block| signer.add(role, block));
        }
        signer
    }

    pub(crate) fn add(&mut self, role: &str, block: &Value) {
        if is_thinking(block) {
            self.previous = Some(digest(&normal_form(block)));
        } else {
            self.prefix.update(role.as_bytes()).update(normal_form(block).as_bytes());
        }
    }

    pub(crate) fn sign(&self, thinking: &str) -> String {
        format!("{}.{}", self.sign_prefix(), digest(thinking))
    }

    pub(crate) fn verify(&self, block: &Value) -> Result<(), Forgery> {
        let mut parts = string(&block["signature"]).split('.');
        let (prefix, link, text) = (parts.next(), parts.next(), parts.next());
        // With no earlier block there is no link to check: thinking may be dropped from the front.
        let linked = self.previous.is_none() || link == self.previous.as_deref();
        if prefix != Some(&self.prefix_digest()) || !linked {
            return Err(Forgery::Prefix);
        }
        if text.is_some_and(|text| text != digest(string(&block["thinking"]))) {
            return Err(Forgery::Text);
        }
        Ok(())
    }

    fn sign_prefix(&self) -> String {
        format!("{}.{}", self.prefix_digest(), self.previous.as_deref().unwrap_or("first"))
    }

    fn prefix_digest(&self) -> String {
        self.prefix.finalize().to_hex()[..16].to_owned()
    }
}

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
}
