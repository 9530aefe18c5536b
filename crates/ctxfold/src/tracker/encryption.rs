//! Encrypting what is stored of a conversation, with a key that only its own messages give.
//!
//! An agent resends those messages at every step, so ctxfold can read what it stored. Whoever has
//! the store but not the messages cannot.

use base64::prelude::{BASE64_STANDARD, Engine};
use ctxfold_core::{Anchor, History, MessageId};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SystemRandom, generate};

/// Sealed text is this, then the nonce and the ciphertext in base64.
const MARK: &str = "sealed 1 ";

/// The key for what is stored of one stretch of a conversation.
pub struct Seal(LessSafeKey);

impl Seal {
    /// The key for what is said of the first `len` messages. It is their id in a chain of its own,
    /// which cannot be worked out from the ids that the store holds.
    pub fn new(scope: &str, history: &History, len: usize) -> Self {
        let root = MessageId::root(&format!("seal of {scope}"), history.format());
        let messages = (1..=len).map_while(|number| history.message(number));
        Self::with_key(messages.fold(root, MessageId::then).as_bytes())
    }

    /// A key that only the last few messages before `anchor` give, so that a client may edit the rest.
    pub fn at(anchor: &Anchor) -> Self {
        Self::with_key(&anchor.hash)
    }

    fn with_key(key: &[u8; 32]) -> Self {
        let key = UnboundKey::new(&CHACHA20_POLY1305, key);
        Self(LessSafeKey::new(key.expect("a hash is as long as a key")))
    }

    /// `text`, encrypted.
    pub fn close(&self, text: &str) -> String {
        let nonce = generate::<[u8; NONCE_LEN]>(&SystemRandom::new());
        let nonce = nonce.expect("the operating system gives random bytes").expose();
        let mut bytes = text.as_bytes().to_vec();
        self.0
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .expect("the cipher takes far more than a request holds");
        MARK.to_owned() + &BASE64_STANDARD.encode([&nonce[..], &bytes].concat())
    }

    /// The text that was stored, whether it was sealed or not. `None` if the seal does not open.
    pub fn open(stored: String, seal: impl FnOnce() -> Self) -> Option<String> {
        let Some(encoded) = stored.strip_prefix(MARK) else { return Some(stored) };
        let mut bytes = BASE64_STANDARD.decode(encoded).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut()?;
        let text =
            seal().0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed);
        String::from_utf8(text.ok()?.to_vec()).ok()
    }
}

#[cfg(test)]
mod tests {
    use ctxfold_core::{Format, Message};

    use super::*;

    fn seal(scope: &str, said: &[&str], len: usize) -> Seal {
        let messages = said.iter().map(|text| Message::user(Format::Chat, text));
        Seal::new(scope, &History::from_messages(messages).unwrap(), len)
    }

    #[test]
    fn only_the_same_messages_in_the_same_scope_open_it() {
        let sealed = seal("me", &["a", "b"], 2).close("hunter2");
        let opened = |scope, said, len| Seal::open(sealed.clone(), || seal(scope, said, len));
        assert_eq!(opened("me", &["a", "b", "later"], 2).as_deref(), Some("hunter2"));
        assert_eq!(opened("me", &["a", "c"], 2), None);
        assert_eq!(opened("me", &["a", "b"], 1), None);
        assert_eq!(opened("you", &["a", "b"], 2), None);
    }
}
