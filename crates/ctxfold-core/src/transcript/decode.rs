//! A file's bytes as text, however it was saved.

use encoding_rs::{DecoderResult, UTF_8};

use crate::error::Error;

/// gzip, Zstandard and zip.
const COMPRESSED: [&[u8]; 3] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04"];

/// UTF-8, or UTF-16 with a byte-order mark, with any line ending. A character that the end of the
/// file cuts short is dropped, so that it reads as the torn line that it is.
pub fn decode_text(bytes: Vec<u8>) -> Result<String, Error> {
    let mut decoder = UTF_8.new_decoder();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.unwrap_or(0));
    let (result, _) = decoder.decode_to_string_without_replacement(&bytes, &mut text, false);
    if result != DecoderResult::InputEmpty {
        let cause = match COMPRESSED.iter().any(|start| bytes.starts_with(start)) {
            true => "the file is compressed: unpack it first",
            false => "this is neither UTF-8 nor UTF-16 text: save the file as UTF-8",
        };
        return Err(Error::Unreadable {
            line: super::line_at(&text, text.len()),
            cause: cause.into(),
        });
    }
    drop(bytes);
    // A crash can leave zeros at the end of a file, and DOS tools a Ctrl-Z.
    text.truncate(text.trim_end_matches(['\0', '\x1a']).len());
    // JSON has no raw carriage return inside a string, so this changes no message. Files that were
    // joined end to end keep each one's byte-order mark.
    for (old, new) in [("\r\n", "\n"), ("\r", "\n"), ("\n\u{feff}", "\n")] {
        if text.contains(old) {
            text = text.replace(old, new);
        }
    }
    Ok(text)
}
