//! Finding the structure of JSON text. It checks nothing, and so skips over strings several times
//! as fast as the parser.

use super::Node;

/// The deepest nesting that is read. It bounds every recursion over JSON.
pub(crate) const MAX_DEPTH: usize = 128;

/// The offset at which `text` nests deeper than [`MAX_DEPTH`]. It need not be valid JSON.
pub(crate) fn too_deep(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let is_too_deep = |(_, sign): &(usize, u8)| {
        match sign {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_DEPTH
    };
    signs(text).find(is_too_deep).map(|(at, _)| at)
}

/// The depth, from 1, and the offset of each comma, colon and closing bracket.
pub(super) fn member_ends(text: &str) -> impl Iterator<Item = (isize, usize)> {
    let mut depth = 0;
    signs(text).filter_map(move |(at, sign)| {
        let end = matches!(sign, b',' | b':' | b']' | b'}').then_some((depth, at));
        depth +=
            isize::from(matches!(sign, b'[' | b'{')) - isize::from(matches!(sign, b']' | b'}'));
        end
    })
}

/// Each byte outside the strings, after its offset.
fn signs(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let syntax = Pieces(text).filter_map(|piece| match piece {
        Piece::Syntax(syntax) => Some(syntax),
        Piece::String(_) => None,
    });
    syntax.flat_map(move |syntax| Node(syntax).span_in(text).zip(syntax.bytes()))
}

pub(super) enum Piece<'a> {
    String(Node<'a>),
    Syntax(&'a str),
}

/// JSON text as its strings and the stretches between them.
pub(super) struct Pieces<'a>(pub(super) &'a str);

impl<'a> Iterator for Pieces<'a> {
    type Item = Piece<'a>;

    fn next(&mut self) -> Option<Piece<'a>> {
        let bytes = self.0.as_bytes();
        let is_string = *bytes.first()? == b'"';
        let end = if is_string {
            let escaped = |at| bytes[..at].iter().rev().take_while(|b| **b == b'\\').count() % 2;
            memchr::memchr_iter(b'"', bytes).skip(1).find(|at| escaped(*at) == 0).map(|at| at + 1)
        } else {
            memchr::memchr(b'"', bytes)
        };
        let (piece, rest) = self.0.split_at(end.unwrap_or(bytes.len()));
        self.0 = rest;
        Some(if is_string { Piece::String(Node(piece)) } else { Piece::Syntax(piece) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::quote;

    #[test]
    fn brackets_in_strings_are_not_nesting() {
        assert_eq!(too_deep(&quote(&"[".repeat(500))), None);
        assert_eq!(too_deep(&"[".repeat(128)), None);
        assert_eq!(too_deep(&"[".repeat(129)), Some(128));
    }
}
