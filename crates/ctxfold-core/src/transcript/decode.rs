//! A file's bytes as text, however it was saved.

use crate::Error;

const BOM: &str = "\u{feff}";

/// UTF-8 or UTF-16, with or without a byte-order mark, and with any line ending. A character cut
/// short by the end of the file is dropped, so that it reads as the torn line that it is.
pub fn decode_text(bytes: Vec<u8>) -> Result<String, Error> {
    let mut bytes = match bytes[..] {
        // gzip, Zstandard and zip.
        [0x1F, 0x8B, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..] | [b'P', b'K', 3, 4, ..] => {
            let cause = "the file is compressed: unpack it first".into();
            return Err(Error::Unreadable { line: 1, cause });
        }
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(&bytes, u16::from_le_bytes).into_bytes(),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(&bytes, u16::from_be_bytes).into_bytes(),
        _ => bytes,
    };
    unify_line_ends(&mut bytes);
    // A crash can leave zeros at the end of a file, and DOS tools a Ctrl-Z.
    bytes.truncate(
        bytes.iter().rposition(|byte| !matches!(byte, 0 | 0x1A)).map_or(0, |last| last + 1),
    );
    let mut text = String::from_utf8(bytes).or_else(|error| {
        let (valid, is_torn) =
            (error.utf8_error().valid_up_to(), error.utf8_error().error_len().is_none());
        let start = String::from_utf8_lossy(&error.as_bytes()[..valid]).into_owned();
        let cause = "this is neither UTF-8 nor UTF-16 text: save the file as UTF-8".into();
        if is_torn {
            Ok(start)
        } else {
            Err(Error::Unreadable { line: super::line_at(&start, valid), cause })
        }
    })?;
    text.drain(..text.len() - text.trim_start_matches(BOM).len());
    // Files joined end to end keep each one's mark.
    let marked_line = format!("\n{BOM}");
    Ok(if text.contains(&marked_line) { text.replace(&marked_line, "\n") } else { text })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
    char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// JSON has no raw carriage return inside a string, so this changes no message.
fn unify_line_ends(bytes: &mut Vec<u8>) {
    if memchr::memchr(b'\r', bytes).is_none() {
        return;
    }
    let mut after_return = false;
    bytes.retain_mut(|byte| {
        let is_second_half = after_return && *byte == b'\n';
        after_return = *byte == b'\r';
        *byte = if after_return { b'\n' } else { *byte };
        !is_second_half
    });
}
