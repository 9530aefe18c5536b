//! Decoding a JSON string. serde_json holds a second copy while it decodes, so a long string is
//! given to it in parts.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, Visitor};

const PART_BYTES: usize = 1 << 20;

/// The text of a string that is given with its quotes. A lone surrogate escape becomes U+FFFD.
pub(super) fn decode(quoted: &str) -> Option<Cow<'_, str>> {
    let inner = quoted.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
        return Some(Cow::Borrowed(inner));
    }
    if inner.len() <= PART_BYTES {
        return serde_json::Deserializer::from_str(quoted)
            .deserialize_bytes(Lossy)
            .ok()
            .map(Cow::Owned);
    }
    let mut text = String::with_capacity(inner.len());
    parts(inner).try_for_each(|part| decode_part(part).map(|part| text.push_str(&part)))?;
    Some(Cow::Owned(text))
}

pub(super) fn decode_part(part: &str) -> Option<String> {
    serde_json::Deserializer::from_str(&format!("\"{part}\"")).deserialize_bytes(Lossy).ok()
}

/// What stands between a string's quotes, cut where no character, escape or pair of surrogates is.
pub(super) fn parts(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (bytes, mut end) = (rest.as_bytes(), 0);
        let limit = PART_BYTES.min(bytes.len());
        while let Some(found) = bytes.get(end..limit).and_then(|left| memchr::memchr(b'\\', left)) {
            end += found + escape_len(&bytes[end + found..]);
        }
        let end = (end.max(limit)..bytes.len()).find(|at| rest.is_char_boundary(*at));
        let part;
        (part, rest) = rest.split_at(end.unwrap_or(bytes.len()));
        Some(part).filter(|part| !part.is_empty())
    })
}

fn escape_len(escape: &[u8]) -> usize {
    let is_surrogate = |at: usize, second_digits: &[u8]| matches!(escape.get(at..at + 4), Some([b'\\', b'u', b'd' | b'D', digit]) if second_digits.contains(digit));
    match escape.get(1) {
        Some(b'u') if is_surrogate(0, b"89abAB") && is_surrogate(6, b"cdefCDEF") => 12,
        Some(b'u') => 6,
        _ => 2,
    }
}

/// Asked for bytes, serde_json accepts a lone surrogate and gives it as three invalid bytes.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        if let Ok(text) = std::str::from_utf8(bytes) {
            return Ok(text.to_owned());
        }
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            if chunk.invalid().first() == Some(&0xED) {
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_string_reads_the_same_wherever_its_parts_end() {
        let odd = r#"\\\"é😀\ud83d\ude00\ud83d\ud83d\ude00\udc00\n\u4e2d"#;
        let expected = "\\\"é😀😀\u{fffd}😀\u{fffd}\n中";
        for shift in 0..odd.len() {
            let start = "x".repeat(PART_BYTES - shift);
            let quoted = format!("\"{start}{odd}\"");
            assert_eq!(decode(&quoted).unwrap().strip_prefix(&start), Some(expected), "{shift}");
        }
    }
}
