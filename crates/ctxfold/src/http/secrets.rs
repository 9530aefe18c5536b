//! Making a provider's words safe to show: no credentials, no control characters, not too long.

use std::cmp::Reverse;

use ctxfold_core::wire::{error_within, refusal};
use reqwest::Url;
use reqwest::header::HeaderMap;

use crate::ModelError;

const MAX_MESSAGE_CHARS: usize = 1000;
/// Shorter secrets, such as the dummy keys of local servers, are hidden only as whole words.
const DISTINCTIVE_LENGTH: usize = 8;
const HIDDEN: &str = "[hidden]";

/// The error in a reply that failed. Its text is bounded, but may echo the caller's credentials.
pub fn classify(status: u16, body: &[u8]) -> ModelError {
    Secrets::default().clean(refusal(status, body).0)
}

/// The error in one event's data, or in a whole body that came with status 200, if it holds one.
pub fn classify_event(data: &[u8]) -> Option<ModelError> {
    Some(Secrets::default().clean(error_within(&serde_json::from_slice(data).ok()?)?.0))
}

/// The credentials of a request, which a provider may echo.
#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn add_url(&mut self, url: &Url) {
        let pairs = url.query().unwrap_or_default().split('&').filter_map(|p| p.split_once('='));
        let in_query = pairs.filter(|(name, _)| names_a_secret(name)).map(|(_, value)| value);
        for secret in in_query.chain([url.username()]).chain(url.password()) {
            self.0.push(secret.to_owned());
            self.0.push(percent_encoding::percent_decode_str(secret).decode_utf8_lossy().into());
        }
    }

    pub(super) fn add_headers(&mut self, headers: &HeaderMap) {
        for (name, value) in headers {
            if value.is_sensitive() || names_a_secret(name.as_str()) {
                let value = String::from_utf8_lossy(value.as_bytes());
                // A key is echoed without the scheme before it.
                self.0.extend(value.split_once(' ').map(|(_, key)| key.trim().to_owned()));
                self.0.push(value.into());
            }
        }
    }

    pub(super) fn clean(mut self, mut error: ModelError) -> ModelError {
        self.0.retain(|secret| !secret.is_empty());
        self.0.sort_by_key(|secret| Reverse(secret.len()));
        match &mut error {
            ModelError::Overflow { message, .. }
            | ModelError::Provider { message, .. }
            | ModelError::Signature(message)
            | ModelError::Other(message) => {
                // Hiding comes first, since a cut could leave half of a key.
                let hidden = self.0.iter().fold(message.clone(), |text, key| hide(&text, key));
                *message = one_short_line(&hidden);
            }
            _ => {}
        }
        error
    }
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let signs = ["auth", "key", "token", "secret", "pass", "cookie", "credential", "sig", "code"];
    signs.iter().any(|sign| name.contains(sign))
}

fn hide(text: &str, secret: &str) -> String {
    let (mut out, mut from) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let end = at + secret.len();
        let in_a_word = text[..at].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= DISTINCTIVE_LENGTH || !in_a_word {
            out.extend([&text[from..at], HIDDEN]);
            from = end;
        }
    }
    out + &text[from..]
}

fn one_short_line(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let words = text.split(|c: char| c.is_whitespace() || c.is_control() || reorders(c));
    let mut chars =
        words.filter(|word| !word.is_empty()).flat_map(|w| " ".chars().chain(w.chars()));
    let mut line: String = chars.by_ref().skip(1).take(MAX_MESSAGE_CHARS).collect();
    line.extend(chars.next().map(|_| '…'));
    line
}
