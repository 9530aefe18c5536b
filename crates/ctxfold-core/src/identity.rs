//! Ids of messages, which chain as commits do in git, and the handles of folds.

use std::fmt;

use crate::{Format, Message};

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

    /// The id of `message` after this one, telling apart any two spellings of it.
    #[doc(hidden)]
    #[must_use]
    pub fn then_exactly(self, message: &Message) -> Self {
        Self(blake3::keyed_hash(&self.0, message.json().as_bytes()).into())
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
