//! Shortening text to a number of tokens.

use std::borrow::Cow;

use crate::text::{estimate_tokens, head, share, shorten, tail};

/// Picks the lines of a text that should outlive the rest of its middle.
pub(crate) type Notable = fn(&str) -> Vec<&str>;

/// Below this, a clipped text would be little but the line that says so.
pub(crate) const MIN_CLIPPED_TOKENS: usize = 48;
/// How much of a long text is sampled to learn its bytes per token.
const SAMPLE_BYTES: usize = 4096;
/// Where a text is cut, the best first.
const BREAKS: [&str; 3] = ["\n", ". ", " "];
const NOTABLE_LINE_BYTES: usize = 240;

/// `text` within `tokens`: its start, its end and the notable lines between, with a line saying
/// what is missing. `pointer` says where all of it can be found.
pub(crate) fn clip_text<'a>(
    text: &'a str,
    tokens: usize,
    pointer: &str,
    notable: Notable,
) -> Cow<'a, str> {
    if estimate_tokens(text) <= tokens {
        return text.into();
    }
    let sample = head(text, SAMPLE_BYTES);
    let mut bytes =
        (tokens.saturating_mul(sample.len()) / estimate_tokens(sample).max(1)).min(text.len());
    let lines = notable(text);
    loop {
        let clipped = keep(text, bytes, pointer, &lines);
        let size = estimate_tokens(&clipped);
        if size <= tokens || bytes == 0 {
            return clipped.into();
        }
        bytes = (bytes as f64 * 0.97 * tokens as f64 / size as f64) as usize;
    }
}

/// A start of `text` within `tokens`, ending between words where it can, and never empty.
pub(crate) fn start_within(text: &str, tokens: usize) -> &str {
    let mut start = text;
    loop {
        let size = estimate_tokens(start);
        if size <= tokens || start.len() <= 8 {
            return start;
        }
        start = head(start, share(start.len(), 0.97 * tokens as f64 / size as f64).max(8));
        if let Some(at) = start.rfind(char::is_whitespace).filter(|at| *at > start.len() / 2) {
            start = &start[..at];
        }
    }
}

fn keep(text: &str, bytes: usize, pointer: &str, notable: &[&str]) -> String {
    let offset = |line: &str| line.as_ptr().addr() - text.as_ptr().addr();
    let middle = bytes * 2 / 5..text.len() - bytes * 2 / 5;
    let mut left = bytes / 5;
    let mut picked: Vec<&str> = Vec::new();
    // The first error is usually the cause, and the last the verdict.
    let mut inside = notable.iter().filter(|line| middle.contains(&offset(line)));
    while let Some(line) =
        if picked.len().is_multiple_of(2) { inside.next() } else { inside.next_back() }
    {
        let size = line.len().min(NOTABLE_LINE_BYTES) + 1;
        if size > left {
            break;
        }
        if !picked.contains(line) {
            left -= size;
            picked.push(line);
        }
    }
    picked.sort_by_key(|line| offset(line));

    let edge = bytes * 2 / 5 + left / 2;
    let start = head(text, edge);
    let cut = BREAKS.iter().find_map(|mark| start.rfind(mark).filter(|at| *at > edge * 3 / 4));
    let start = cut.map_or(start, |at| &start[..at + usize::from(start[at..].starts_with('.'))]);
    let end = tail(&text[start.len()..], edge);
    let after = |mark: &&str| Some(end.find(mark).filter(|at| *at < edge / 4)? + mark.len());
    let end = &end[BREAKS.iter().find_map(after).unwrap_or(0)..];
    let missing = start.len()..text.len() - end.len();
    picked.retain(|line| missing.contains(&offset(line)));

    let gap = format!("[… {} bytes clipped; {pointer}", missing.len());
    if picked.is_empty() {
        return format!("{start}\n{gap} …]\n{end}");
    }
    let picked: Vec<_> = picked.iter().map(|line| shorten(line, NOTABLE_LINE_BYTES)).collect();
    format!("{start}\n{gap}. Among them:\n{}\n…]\n{end}", picked.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::notable_lines::error_lines;

    #[test]
    fn the_start_the_end_and_errors_survive() {
        let noise = "test case passed quietly\n".repeat(2000);
        let log = format!("first line\n{noise}ValueError: bad width\n{noise}3 failed");
        let clipped = clip_text(&log, 200, "see message 4", error_lines);
        assert!(estimate_tokens(&clipped) <= 200);
        assert!(clipped.starts_with("first line\n") && clipped.ends_with("\n3 failed"));
        assert!(clipped.contains("see message 4. Among them:\nValueError: bad width\n"));
    }

    #[test]
    fn no_budget_splits_a_character() {
        let text = "a😀中".repeat(300);
        for tokens in 0..120 {
            assert!(clip_text(&text, tokens, "p", error_lines).contains("clipped"));
        }
    }
}
