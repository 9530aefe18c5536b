//! The words that a search compares, in any script.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// A longer word is a hash or encoded data, and only its start is compared.
const MAX_WORD_BYTES: usize = 64;
/// A word with more parts is random letters, not a name.
const MAX_PARTS: usize = 8;

/// Gives `visit` each word of `text` in lower case, with its place.
///
/// A name such as `maxRetry_count` comes whole and then in its parts. Where a script has no spaces
/// between words, each pair of neighbouring characters counts as one, and so does each ideograph.
pub(crate) fn each_word(text: &str, mut visit: impl FnMut(&str, Range<usize>)) {
    let (mut lowered, mut line_start) = (String::new(), 0);
    let mut give = |range: Range<usize>| {
        let word = super::head(&text[range.clone()], MAX_WORD_BYTES);
        lowered.clear();
        if word.is_ascii() {
            lowered.push_str(word);
            lowered.make_ascii_lowercase();
        } else {
            lowered.extend(word.to_lowercase().replace('’', "'").nfkc());
        }
        visit(&lowered, range);
    };
    // The library is several times faster on ASCII, which most lines are even if the text is not.
    for line in text.split_inclusive('\n') {
        let mut previous = 0..0;
        for word in line.unicode_words().flat_map(items) {
            let at = word.as_ptr().addr() - line.as_ptr().addr();
            let mut rest = line_start + at..line_start + at + word.len();
            while let Some(first) = text[rest.clone()].chars().next() {
                let len = match is_unspaced(first) {
                    true => first.len_utf8(),
                    false => text[rest.clone()].find(is_unspaced).unwrap_or(rest.len()),
                };
                let piece = rest.start..rest.start + len;
                rest.start = piece.end;
                if !is_unspaced(first) {
                    give(piece.clone());
                    parts(text, piece).into_iter().for_each(&mut give);
                    continue;
                }
                if !previous.is_empty() && previous.end == piece.start {
                    give(previous.start..piece.end);
                }
                if is_ideograph(first) {
                    give(piece.clone());
                }
                previous = piece;
            }
        }
        line_start += line.len();
    }
}

/// Unicode takes a list of numbers such as `7,48213` for one word, as it rightly does `1,200`.
fn items(word: &str) -> impl Iterator<Item = &str> {
    let digits = |group: &str| group.bytes().take_while(u8::is_ascii_digit).count();
    let is_one_number = move || {
        word.find(',').is_some_and(|at| at <= 3)
            && word.split(',').skip(1).all(|group| digits(group) == 3)
    };
    let is_list = word.bytes().any(|byte| byte == b',' || byte == b';') && !is_one_number();
    word.split(move |c| is_list && (c == ',' || c == ';'))
}

/// Thai, Lao, Burmese, Khmer, Chinese and Japanese. Korean too, which joins its particles to a word.
pub(crate) fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{d7ff}' | '\u{ff66}'..='\u{ff9f}')
}

/// Whether `word` is a hash such as a commit's, which is also named by its start.
pub(crate) fn is_hash(word: &str) -> bool {
    word.len() >= 7
        && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        && word.contains(char::is_alphabetic)
        && word.contains(char::is_numeric)
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}')
}

/// The parts of the word at `whole`, unless it has only one. A number stays in one piece.
fn parts(text: &str, whole: Range<usize>) -> Vec<Range<usize>> {
    let word = &text[whole.clone()];
    if word.len() > MAX_WORD_BYTES
        || is_hash(word)
        || word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
    {
        return Vec::new();
    }
    let (mut parts, mut start, mut before) = (Vec::new(), 0, ' ');
    for (at, c) in word.char_indices() {
        let after = word[at + c.len_utf8()..].chars().next().unwrap_or(' ');
        let is_in_number = |c: char| c.is_numeric() || c == '.' || c == ',';
        let is_joint = "_.:,;'’".contains(c)
            && !(is_in_number(c) && before.is_numeric() && after.is_numeric());
        let is_hump = c.is_uppercase() && (before.is_lowercase() || after.is_lowercase());
        let turns =
            c.is_numeric() && before.is_alphabetic() || c.is_alphabetic() && before.is_numeric();
        if is_joint || is_hump || turns {
            parts.push(start..at);
            start = if is_joint { at + c.len_utf8() } else { at };
        }
        before = c;
    }
    parts.push(start..word.len());
    parts.retain(|part| !part.is_empty() && part.len() < word.len());
    parts.retain(|part| part.len() > 1 || word.as_bytes()[part.start].is_ascii_digit());
    let is_name = parts.len() <= MAX_PARTS;
    let placed = |part: Range<usize>| whole.start + part.start..whole.start + part.end;
    parts.into_iter().filter(|_| is_name).map(placed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_numbers_and_unspaced_text_are_split() {
        for (text, expected) in [
            ("src/retryPolicy.rs", "src retrypolicy.rs retry policy rs"),
            ("HTTPServer max_len", "httpserver http server max_len max len"),
            ("v1.20.3 costs 4.50, ORD-481", "v1.20.3 1.20.3 costs 4.50 ord 481"),
            ("7,48213,12 of 1,200.50", "7 48213 12 of 1,200.50"),
            ("用port连接", "用 port 连 连接 接"),
            ("서버는 Cafe\u{301}", "서버 버는 café"),
        ] {
            let mut words = Vec::new();
            each_word(text, |word, _| words.push(word.to_owned()));
            assert_eq!(words.join(" "), expected);
        }
    }
}
