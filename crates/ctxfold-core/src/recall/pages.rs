//! Recall's answers, each within a number of tokens.

use std::cmp::Reverse;
use std::fmt::{Display, Write};
use std::ops::Range;

use super::terms::members;
use super::{MARK, Query, readable, searchable, speaker};
use crate::text::clip::start_within;
use crate::text::{estimate_tokens, fenced, head, tail};
use crate::wire::Message;

/// What a page's first line and fences take, and a hit's.
const FRAME_TOKENS: usize = 50;
const HIT_FRAME_TOKENS: usize = 22;
const FENCE_TOKENS: usize = 6;
const LINES_PER_HIT: usize = 3;
const LINE_BYTES: usize = 240;
/// Lines to choose among are taken from this many matches of each term.
const MATCHES_PER_TERM: usize = 200;

/// Page `page`, counted from 1, of a message. The pages' fenced texts add up to all of it.
pub fn message_page(number: usize, message: &Message, page: usize, tokens: usize) -> String {
    let text = readable(message);
    let pages = pages(&text, tokens);
    let (who, count) = (speaker(message), pages.len());
    match pages.get(page.wrapping_sub(1)) {
        Some(span) if count == 1 => {
            format!("{MARK} Message {number} ({who}):\n{}", fenced(&text[span.clone()]))
        }
        Some(span) => format!(
            "{MARK} Message {number} ({who}), page {page} of {count}:\n{}",
            fenced(&text[span.clone()])
        ),
        None => format!("{MARK} Message {number} has no page {page}; its last is {count}.\n"),
    }
}

/// One page of `total` matches: where each of `hits` has the query. A hit comes with its number,
/// or with a longer way to find it.
pub fn hits_page(
    query: &Query,
    hits: &[(impl Display, Message)],
    total: usize,
    pages: (usize, usize),
    tokens: usize,
) -> String {
    let (page, count) = pages;
    let places = hits.iter().map(|(place, _)| estimate_tokens(&place.to_string()));
    let frame = FRAME_TOKENS + places.map(|size| size.saturating_sub(2)).sum::<usize>();
    let mut text = match (total, hits.len()) {
        (0, _) => return format!("{MARK} No message matches.\n"),
        (_, 0) => return format!("{MARK} There is no page {page}; the last is {count}.\n"),
        (1, _) => format!("{MARK} 1 message matches.\n"),
        _ if count == 1 => format!("{MARK} {total} messages match, the best first.\n"),
        _ => format!("{MARK} {total} messages match, the best first. Page {page} of {count}.\n"),
    };
    let room = (tokens.saturating_sub(frame) / hits.len()).saturating_sub(HIT_FRAME_TOKENS);
    for (number, message) in hits {
        let shown = best_lines(query, &searchable(message), room);
        let place = page_of(query, message, tokens)
            .map(|page| format!(", on its page {page}"))
            .unwrap_or_default();
        let _ = write!(text, "Message {number} ({}){place}:\n{}", speaker(message), fenced(&shown));
    }
    text
}

fn pages(text: &str, tokens: usize) -> Vec<Range<usize>> {
    let room = tokens.saturating_sub(FRAME_TOKENS).max(1);
    let (mut pages, mut start) = (Vec::new(), 0);
    while start < text.len() || pages.is_empty() {
        let page = fenceable(&text[start..], room);
        pages.push(start..start + page.len());
        start += page.len();
    }
    pages
}

/// The start of `text` that fits `room`. Backticks need fences as long as themselves.
fn fenceable(text: &str, room: usize) -> &str {
    let mut start = start_within(head(text, room.saturating_mul(8).max(8)), room);
    while start.len() > 8 && estimate_tokens(&fenced(start)) > room.saturating_add(FENCE_TOKENS) {
        start = head(start, start.len() / 2);
    }
    start
}

/// The best lines within `room`. What surrounds a match gives way before the match does.
fn best_lines(query: &Query, text: &str, room: usize) -> String {
    let mut bytes = LINE_BYTES;
    loop {
        let lines = matching_lines(query, text, bytes).join("\n");
        let shown = fenceable(&lines, room);
        if bytes == 0 || query.phrase.is_match(shown) || query.terms.matcher().terms_in(shown) != 0
        {
            return shown.into();
        }
        bytes /= 4;
    }
}

/// The page of a long message on which the query first appears.
fn page_of(query: &Query, message: &Message, tokens: usize) -> Option<usize> {
    let text =
        Some(message).filter(|message| message.tokens() + FRAME_TOKENS > tokens).map(readable)?;
    let rarest =
        || places_of_terms(query, &text).into_iter().min_by_key(Vec::len)?.first().cloned();
    let at = query.phrase.find(&text).map(|found| found.range()).or_else(rarest)?.start;
    Some(pages(&text, tokens).iter().position(|page| page.contains(&at))? + 1)
}

/// The first places of each term that `text` has.
fn places_of_terms(query: &Query, text: &str) -> Vec<Vec<Range<usize>>> {
    let mut places = vec![Vec::new(); query.terms.list().len()];
    query.terms.matcher().each_match(text, |terms, place| {
        for term in members(terms) {
            let is_full = places[term].len() == MATCHES_PER_TERM;
            places[term].extend((!is_full).then(|| place.clone()));
        }
    });
    places.retain(|of_term| !of_term.is_empty());
    places
}

/// The stretches of `text` with most of the query in them, the best first.
fn matching_lines(query: &Query, text: &str, bytes: usize) -> Vec<String> {
    let phrases = query.phrase.find_iter(text).take(MATCHES_PER_TERM).map(|found| found.range());
    let found = phrases.chain(places_of_terms(query, text).into_iter().flatten());
    let mut spans = Vec::from_iter(found.map(|found| around(text, found, bytes)));
    let mut matcher = query.terms.matcher();
    let mut worth = |span: &Range<usize>| {
        let line = &text[span.clone()];
        (query.phrase.is_match(line), matcher.terms_in(line).count_ones())
    };
    spans.sort_by_cached_key(|span| (Reverse(worth(span)), span.start));
    let mut chosen: Vec<Range<usize>> = Vec::new();
    for span in spans {
        if chosen.len() < LINES_PER_HIT
            && chosen.iter().all(|other| other.end <= span.start || span.end <= other.start)
        {
            chosen.push(span);
        }
    }
    let line = |span: Range<usize>| {
        let before = if span.start == 0 || text[..span.start].ends_with('\n') { "" } else { "…" };
        let after =
            if span.end == text.len() || text[span.end..].starts_with('\n') { "" } else { "…" };
        format!("{before}{}{after}", text[span].trim())
    };
    chosen.into_iter().map(line).collect()
}

/// The line that holds `found`, or as much of it as is shown.
fn around(text: &str, found: Range<usize>, bytes: usize) -> Range<usize> {
    let before = tail(&text[..found.start], bytes / 3).rsplit('\n').next().unwrap_or("");
    let after = head(&text[found.end..], bytes - before.len()).split('\n').next().unwrap_or("");
    found.start - before.len()..found.end + after.len()
}
