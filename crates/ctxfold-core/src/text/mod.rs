//! Plain text: estimating its tokens, and shortening it without cutting inside a character.

pub(crate) mod clip;
mod estimate;
pub(crate) mod notable_lines;
pub(crate) mod secrets;
pub(crate) mod sentences;
mod shares;
pub(crate) mod tags;
pub(crate) mod words;

use std::borrow::Cow;
use std::hash::BuildHasher;

pub use estimate::estimate_tokens;
pub(crate) use shares::{fair_cap, share};

/// A quick hash for telling short texts apart within one process.
pub(crate) fn fingerprint(text: &str) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(text)
}

/// The longest start of `text` within `bytes`.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rfind(|at| text.is_char_boundary(*at));
    &text[..end.unwrap_or(0)]
}

/// The longest end of `text` within `bytes`.
pub(crate) fn tail(text: &str, bytes: usize) -> &str {
    let mut starts = text.len().saturating_sub(bytes)..=text.len();
    &text[starts.find(|at| text.is_char_boundary(*at)).unwrap_or(text.len())..]
}

/// `text`, or the whole lines of its start and its end that `bytes` hold, with `gap` between them.
pub(crate) fn end_lines(text: &str, bytes: usize, gap: &str) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let start = head(text, bytes / 2).rsplit_once('\n').map_or("", |(whole, _)| whole);
    let end = tail(text, bytes / 2).split_once('\n').map_or("", |(_, whole)| whole);
    format!("{start}{gap}{end}")
}

/// `text`, or its first `bytes` and an ellipsis.
pub(crate) fn shorten(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", head(text, bytes)).into() }
}

/// `text` on one line of about `bytes` at most.
pub(crate) fn one_line(text: &str, bytes: usize) -> String {
    whole_words(&squeezed(head(text.trim_start(), 4 * bytes + 8)), bytes)
}

/// `text`, or as many of its first words as `bytes` hold and an ellipsis. Half of a number, a path or a URL
/// would pass for the whole.
pub(crate) fn whole_words(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let may_part = |c: char| c.is_whitespace() || c > '\u{2e80}';
    let end = head(text, bytes + 1).rfind(may_part).unwrap_or(0);
    format!("{} …", &text[..end]).trim_start().into()
}

/// `text` with one space between its words.
pub(crate) fn squeezed(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// The slice of `text` that `part_of` gives. It is not copied, since it may be huge.
pub(crate) fn narrowed<'a>(text: Cow<'a, str>, part_of: impl Fn(&str) -> &str) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => part_of(text).into(),
        Cow::Owned(mut text) => {
            let part = part_of(&text);
            let start = part.as_ptr().addr() - text.as_ptr().addr();
            text.truncate(start + part.len());
            text.drain(..start);
            text.into()
        }
    }
}

/// The pieces that are not empty, each on a line. The first is not copied, since it may be huge.
pub(crate) fn as_lines(pieces: impl Iterator<Item = String>) -> String {
    let filled = pieces.filter(|piece| !piece.is_empty());
    filled.reduce(|all, piece| all + "\n" + &piece).unwrap_or_default()
}

/// `text` between fences that nothing in it can close.
pub(crate) fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(head("ab😀", 5), "ab");
        assert_eq!(tail("😀ab", 5), "ab");
        assert_eq!(shorten("中文字", 4), "中…");
    }

    #[test]
    fn a_fence_is_longer_than_any_inside_it() {
        assert_eq!(fenced("a\n````\nb"), "`````\na\n````\nb\n`````\n");
    }
}
