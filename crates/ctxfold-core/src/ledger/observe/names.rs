//! Names: identifiers, paths and ids, which a model cannot rebuild from a paraphrase.

use std::ops::{Range, RangeInclusive};

const LENGTH: RangeInclusive<usize> = 6..=160;

/// The bytes that a name can hold. Every byte of a history is tested, so it is a table.
const IS_INNER: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 128 {
        table[byte as usize] = is_word(byte) || matches!(byte, b'.' | b'/' | b'-');
        byte += 1;
    }
    table
};

/// Where the names in `text` are.
pub(crate) fn spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let mut start = at + bytes[at..].iter().position(|b| is_word(*b) || *b == b'/')?;
            // The letter of an escape such as `\n` is not part of the word after it.
            start += usize::from(bytes[..start].ends_with(b"\\") && b"nrt".contains(&bytes[start]));
            let is_inner = |b: &u8| IS_INNER[usize::from(*b)];
            at = start + bytes[start..].iter().take_while(|b| is_inner(b)).count();
            while continues(&bytes[start..at], &bytes[at..]) {
                at += 1 + bytes[at + 1..].iter().take_while(|b| is_inner(b)).count();
            }
            if at - start < *LENGTH.start() {
                continue;
            }
            let end = start
                + bytes[start..at].iter().rposition(|b| is_word(*b)).map_or(0, |last| last + 1);
            if LENGTH.contains(&(end - start)) && is_name(&bytes[start..end]) {
                return Some(start..end);
            }
        }
    })
}

/// The shorter names that can be read off `name`, such as a file's from its path.
pub(crate) fn inside(name: &str) -> impl Iterator<Item = &str> {
    let joints = name.match_indices(['.', '/']).map(|(at, _)| at);
    let ends = joints.flat_map(|at| [&name[..at], &name[at + 1..]]);
    ends.chain(name.split(['.', '/'])).filter(|part| LENGTH.contains(&part.len()))
}

/// An e-mail address goes on past its `@`, a time past its colons, and a URL to its end.
fn continues(word: &[u8], rest: &[u8]) -> bool {
    match (word.last(), rest) {
        (Some(_), [b':', b'/', b'/', ..]) => true,
        (Some(_), [b':' | b'?' | b'=' | b'&' | b'#' | b'%' | b'~' | b'+', next, ..])
            if word.starts_with(b"http") && word.contains(&b':') =>
        {
            is_word(*next)
        }
        (Some(last), [b'@', ..]) => is_word(*last),
        (Some(b'0'..=b'9'), [b':', b'0'..=b'9', ..]) => word.get(10) == Some(&b'T'),
        _ => false,
    }
}

const fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Whether a word is unlike prose, and not a measurement.
fn is_name(word: &[u8]) -> bool {
    if word[1..].iter().all(u8::is_ascii_lowercase) && word[0].is_ascii_alphabetic() {
        return false;
    }
    let number = word.strip_suffix(b"ms").or(word.strip_suffix(b"s")).unwrap_or(word);
    let is_two_numbers = |mark: u8| {
        number.iter().all(|b| b.is_ascii_digit() || *b == mark)
            && number.iter().filter(|b| **b == mark).count() == 1
    };
    // A range of lines is written like the end of a phone number, but its halves are alike.
    let is_range = is_two_numbers(b'-')
        && word.len() <= 9
        && word[word.len() / 2] == b'-'
        && word.len() % 2 == 1;
    let is_measure = is_two_numbers(b'.') || is_range;
    let has_mark = word.iter().any(|b| b.is_ascii_digit() || matches!(b, b'_' | b'.' | b'/'));
    let has_hump =
        word.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let after_number = &word[word.iter().take_while(|b| b.is_ascii_digit()).count()..];
    // Rulers, and the start of a `sed` script.
    let is_syntax = word.ends_with(b"___") || after_number.starts_with(b"s/");
    !is_measure && !is_syntax && (has_mark || has_hump || word.iter().all(u8::is_ascii_uppercase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_told_from_prose() {
        let text = "Whenever parseDate fails in /srv/app.py, see 中order_77 or QXRTUV (0.00125 s, 60.2ms, lines 857-873), 555-0142, https://a.test/x?id=3.";
        let found: Vec<&str> = spans(text).map(|span| &text[span]).collect();
        assert_eq!(
            found,
            ["parseDate", "/srv/app.py", "order_77", "QXRTUV", "555-0142", "https://a.test/x?id=3"]
        );
    }
}
