//! JSON read in place. Edits are splices into the original text, so every byte that an edit does
//! not name passes through: key order, number spelling, unknown fields.

mod scan;
mod string;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

pub(crate) use self::scan::{MAX_DEPTH, too_deep};
use self::scan::{Piece, Pieces, member_ends};

/// The most keys and values in a request that is read. Each takes memory, however short it is.
const MAX_MEMBERS: usize = 4_000_000;
/// Any other, such as a form feed, must stay in its member for that to be found broken.
const WHITE_SPACE: [char; 4] = [' ', '\t', '\n', '\r'];

/// A slice of text that is one valid JSON value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node<'a>(&'a str);

impl<'a> Node<'a> {
    pub(crate) fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str::<&RawValue>(text).map(Self::from)
    }

    /// For text that was validated before.
    pub(crate) fn trusted(text: &'a str) -> Self {
        Self(text)
    }

    /// `text` as a value, unless it is not JSON or nests too deeply to be walked.
    pub(crate) fn if_shallow(text: &'a str) -> Option<Self> {
        Self::parse(text).ok().filter(|_| too_deep(text).is_none())
    }

    pub(crate) fn raw(self) -> &'a str {
        self.0
    }

    pub(crate) fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub(crate) fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub(crate) fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub(crate) fn number(self) -> Option<usize> {
        self.0.parse().ok()
    }

    /// The decoded string. A lone surrogate escape becomes U+FFFD.
    pub(crate) fn string(self) -> Option<Cow<'a, str>> {
        string::decode(self.0)
    }

    /// The decoded string, or any other value as compact JSON.
    pub(crate) fn text(self) -> Cow<'a, str> {
        self.string().unwrap_or_else(|| Cow::Owned(self.compact()))
    }

    /// An array's items; none for any other value.
    pub(crate) fn items(self) -> Vec<Node<'a>> {
        if self.is_array() { self.members() } else { Vec::new() }
    }

    pub(crate) fn object(self) -> Option<Object<'a>> {
        self.is_object().then(|| Object::of(&self.members()))
    }

    /// A list's items, or an object's keys and values in turn.
    fn members(self) -> Vec<Node<'a>> {
        self.split(member_ends(self.0).filter_map(|(depth, at)| (depth == 1).then_some(at)))
    }

    /// The members that end at these offsets.
    fn split(self, ends: impl Iterator<Item = usize>) -> Vec<Node<'a>> {
        let (mut members, mut start) = (Vec::new(), 1);
        let sign = |at: usize| self.0.as_bytes()[at];
        ends.filter(|at| sign(*at) != b':' || self.is_object()).for_each(|at| {
            let member = Node(self.0[start..at].trim_matches(WHITE_SPACE));
            let is_last = matches!(sign(at), b']' | b'}');
            let is_empty_list = is_last && members.is_empty() && member.0.is_empty();
            members.extend((!is_empty_list).then_some(member));
            start = at + 1;
        });
        members
    }

    /// The value on one line, with one spelling for each string.
    pub(crate) fn compact(self) -> String {
        let mut out = String::with_capacity(self.0.len());
        for piece in Pieces(self.0) {
            match piece {
                Piece::String(node) if node.0.contains('\\') => {
                    out.push('"');
                    for part in node.parts().filter_map(string::decode_part) {
                        let quoted = quote(&part);
                        out.push_str(&quoted[1..quoted.len() - 1]);
                    }
                    out.push('"');
                }
                Piece::String(node) => out.push_str(node.0),
                Piece::Syntax(text) => out.extend(text.split_ascii_whitespace()),
            }
        }
        out
    }

    /// The value with only the start and the end of each string of several megabytes, if that
    /// brings it within `bytes`.
    pub(crate) fn with_ends_of_long_strings(self, bytes: usize) -> Option<String> {
        let middle = |node: Node<'a>| {
            let parts = Vec::from_iter(node.parts().map(|part| Node(part).span_in(self.0)));
            let [first, _, .., before_last, _] = &parts[..] else { return None };
            Some((first.end..before_last.start, "\\n…\\n"))
        };
        let edits = Vec::from_iter(self.strings().into_iter().filter_map(middle));
        let removed: usize = edits.iter().map(|(span, _)| span.len()).sum();
        (self.0.len() - removed <= bytes).then(|| splice(self.0, edits))
    }

    /// A string's text, still escaped, in parts that can each be decoded alone.
    fn parts(self) -> impl Iterator<Item = &'a str> {
        string::parts(
            self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(""),
        )
    }

    /// Every string in the value, keys left out, at any depth.
    pub(crate) fn strings(self) -> Vec<Node<'a>> {
        let mut strings = Vec::new();
        for piece in Pieces(self.0) {
            match piece {
                Piece::String(node) => strings.push(node),
                Piece::Syntax(text) if text.trim_start().starts_with(':') => drop(strings.pop()),
                Piece::Syntax(_) => {}
            }
        }
        strings
    }

    /// Where this node lies in the text that it was read from.
    pub(crate) fn span_in(self, text: &str) -> Range<usize> {
        let start = self.0.as_ptr().addr() - text.as_ptr().addr();
        start..start + self.0.len()
    }
}

impl<'a> From<&'a RawValue> for Node<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Self(raw.get())
    }
}

/// An object's fields, in their written order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object<'a>(Vec<(Cow<'a, str>, Node<'a>)>);

impl<'a> Object<'a> {
    pub(crate) fn parse(text: &'a str) -> serde_json::Result<Self> {
        let mut reader = serde_json::Deserializer::from_str(text);
        let object = reader.deserialize_map(Fields)?;
        reader.end()?;
        Ok(object)
    }

    fn of(members: &[Node<'a>]) -> Self {
        Self(members.chunks_exact(2).map(|pair| (pair[0].text(), pair[1])).collect())
    }

    /// The object and the items of its list under `key`. All is checked but those items, which the
    /// caller must check unless it knows them.
    pub(crate) fn around_items(text: &'a str, key: &str) -> Option<(Self, Vec<Node<'a>>)> {
        let whole = Some(Node(text.trim_ascii())).filter(|whole| whole.is_object())?;
        let (mut outer, mut inner, mut count) = (Vec::new(), Vec::new(), 0);
        member_ends(whole.0).take(MAX_MEMBERS + 1).for_each(|(depth, at)| {
            count += 1;
            match depth {
                1 => outer.push(at),
                2 => inner.push(at),
                _ => {}
            }
        });
        let object = (count <= MAX_MEMBERS).then(|| Self::of(&whole.split(outer.into_iter())))?;
        let Some(list) = object.get(key).filter(|list| list.is_array()) else {
            return Some((Self::parse(text).ok()?, Vec::new()));
        };
        let span = list.span_in(whole.0);
        let ends = inner.into_iter().filter(|at| span.contains(at));
        let items = list.split(ends.map(|at| at - span.start));
        let inside = items.first().zip(items.last());
        let inside = inside.map(|(first, last)| first.span_in(text).start..last.span_in(text).end);
        let emptied = inside.map(|inside| (inside, String::new()));
        Node::parse(&splice(text, emptied.into_iter().collect())).ok()?;
        Some((object, items))
    }

    /// A field that is there and not null. Of repeated keys the last counts, as in most parsers.
    pub(crate) fn get(&self, key: &str) -> Option<Node<'a>> {
        let (_, node) = self.0.iter().rfind(|(name, _)| name == key)?;
        (node.0 != "null").then_some(*node)
    }

    pub(crate) fn string(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.string()
    }

    pub(crate) fn object(&self, key: &str) -> Option<Object<'a>> {
        self.get(key)?.object()
    }

    pub(crate) fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|flag| flag.0 == "true")
    }

    pub(crate) fn items(&self, key: &str) -> Vec<Node<'a>> {
        self.get(key).map(Node::items).unwrap_or_default()
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&str, Node<'a>)> {
        self.0.iter().map(|(key, node)| (key.as_ref(), *node))
    }

    /// The object written out with `key` set to a JSON value, or without it.
    pub(crate) fn with(&self, key: &str, value: Option<&str>) -> String {
        let mut fields: Vec<(&str, &str)> = self.fields().map(|(k, node)| (k, node.0)).collect();
        let place = fields.iter().position(|(name, _)| *name == key);
        fields.retain(|(name, _)| *name != key);
        if let Some(value) = value {
            fields.insert(place.unwrap_or(fields.len()), (key, value));
        }
        object(&fields)
    }
}

pub(crate) fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

/// An object from keys and JSON values.
pub(crate) fn object(fields: &[(&str, &str)]) -> String {
    let fields: Vec<String> = fields.iter().map(|(k, v)| format!("{}:{v}", quote(k))).collect();
    format!("{{{}}}", fields.join(","))
}

/// An array from JSON values.
pub(crate) fn array(items: &[String]) -> String {
    format!("[{}]", items.join(","))
}

/// `text` with each span replaced. The spans must not overlap; those that start together are
/// written in their order.
pub(crate) fn splice(text: &str, mut edits: Vec<(Range<usize>, impl AsRef<str>)>) -> String {
    edits.sort_by_key(|(span, _)| span.start);
    let size =
        edits.iter().fold(text.len(), |size, (span, new)| size - span.len() + new.as_ref().len());
    let mut out = String::with_capacity(size);
    let mut copied = 0;
    for (span, replacement) in edits {
        out.push_str(&text[copied..span.start]);
        out.push_str(replacement.as_ref());
        copied = span.end;
    }
    out.push_str(&text[copied..]);
    out
}

struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Object<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            fields.push((Node::from(key).text(), value.into()));
        }
        Ok(Object(fields))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_surrogate_reads_as_one_replacement_character() {
        let node = Node::parse(r#""a\ud83d b\udc00 \ud83d\ude00\ud83d\n""#).unwrap();
        assert_eq!(node.string().unwrap(), "a\u{fffd} b\u{fffd} 😀\u{fffd}\n");
    }

    #[test]
    fn compact_text_ignores_layout_and_escapes() {
        let node = Node::parse("{ \"a b\" : [ 1.50, \"\\u4e2d\\\\\" ]\n}").unwrap();
        assert_eq!(node.compact(), r#"{"a b":[1.50,"中\\"]}"#);
    }

    #[test]
    fn strings_leave_out_keys() {
        let node = Node::parse(r#"{"a": "x", "b": [{"c" : "y"}, "z\""]}"#).unwrap();
        let strings: Vec<_> = node.strings().into_iter().map(Node::text).collect();
        assert_eq!(strings, ["x", "y", "z\""]);
    }

    #[test]
    fn members_are_split_only_at_the_top() {
        let node = Node::parse(r#"{ "a,\"" : [ ], "b":[1 , {"c":":]\\"},[2,3]] }"#).unwrap();
        let object = node.object().unwrap();
        assert!(object.items("a,\"").is_empty() && object.get("a,\"").is_some());
        let items: Vec<_> = object.items("b").into_iter().map(Node::raw).collect();
        assert_eq!(items, ["1", r#"{"c":":]\\"}"#, "[2,3]"]);
    }

    #[test]
    fn broken_json_around_or_between_items_is_found() {
        let is_valid = |text: &str| {
            let read = Object::around_items(text, "m");
            read.is_some_and(|(_, items)| items.iter().all(|item| Node::parse(item.0).is_ok()))
        };
        let whole = r#" {"a":"é","m":[{"b":[1]} , {}],"c":{"d":2}} "#;
        let signs = ["", ",", ":", "\"", "[", "]", "{", "}", "\\", "0", "\n", "\x0c"];
        for (at, old) in whole.char_indices() {
            for new in signs.into_iter().flat_map(|sign| [sign.to_owned(), format!("{sign}{old}")])
            {
                let text = splice(whole, vec![(at..at + old.len_utf8(), new)]);
                assert_eq!(is_valid(&text), Object::parse(&text).is_ok(), "{text}");
            }
        }
    }

    #[test]
    fn a_request_with_too_many_values_is_not_read() {
        let with = |values| format!(r#"{{"m":[[{}0]]}}"#, "0,".repeat(values));
        assert!(Object::around_items(&with(MAX_MEMBERS - 4), "m").is_some());
        assert!(Object::around_items(&with(MAX_MEMBERS - 3), "m").is_none());
    }
}
