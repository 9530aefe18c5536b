//! What a message holds, in terms that every wire format shares.

use std::borrow::Cow;

use crate::json::{Node, splice};
use crate::text::estimate_tokens;

/// What a message's role and delimiters cost in the common chat templates.
pub(crate) const MESSAGE_TOKENS: usize = 4;
/// The wrapping of a call. Against recorded prompt sizes, templates spend 10 to 40.
const CALL_TOKENS: usize = 16;
/// The wrapping of a result, beyond its message's.
const RESULT_TOKENS: usize = 4;
/// Anthropic's price for an image at the usual size limit; OpenAI's is lower.
pub(crate) const IMAGE_TOKENS: usize = 1600;
/// A file's size says little of its tokens: a scanned page can take megabytes. A guess that is too
/// high drops the file, whereas one that is too low is corrected by the provider's count or refusal.
pub(crate) const MAX_GUESSED_TOKENS: usize = 16_000;
/// A PDF page is about 60 kB of base64 and 2,000 tokens.
const DOCUMENT_BYTES_PER_TOKEN: usize = 30;
/// A second of compressed sound is about 20 kB of base64 and 30 tokens.
const RECORDING_BYTES_PER_TOKEN: usize = 600;
/// Encrypted reasoning is base64 of about the hidden text: 4/3 bytes a byte, 4 bytes a token.
const SEALED_BYTES_PER_TOKEN: usize = 5;

/// A piece of a message. Its nodes point into the message's JSON, so it can be edited in place.
#[derive(Debug)]
pub(crate) enum Part<'a> {
    Text(Node<'a>),
    Reasoning(Reasoning<'a>),
    Call(Call<'a>),
    Result(Outcome<'a>),
    Media(Media<'a>),
    /// An attached text, or a search result.
    Document(Vec<Part<'a>>),
    /// Something that only its provider understands.
    Opaque(Node<'a>),
}

#[derive(Debug)]
pub(crate) struct Reasoning<'a> {
    pub(crate) text: Vec<Node<'a>>,
    pub(crate) seal: Seal,
}

/// What the provider attached to reasoning, with its length in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Seal {
    None,
    /// Valid wherever it stands, but not to be edited.
    Encrypted(usize),
    /// Valid only after the very messages that it was written after.
    Signed(usize),
}

#[derive(Debug)]
pub(crate) struct Call<'a> {
    pub(crate) id: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    /// An object, or a string that holds JSON or free text.
    pub(crate) arguments: Option<Node<'a>>,
    /// Whether a program at the provider made it, and will read its result.
    pub(crate) is_programs: bool,
    /// Whether its result may come any number of turns later.
    pub(crate) is_async: bool,
}

impl<'a> Call<'a> {
    pub(crate) fn arguments_text(&self) -> Cow<'a, str> {
        self.arguments.map(Node::text).unwrap_or_default()
    }
}

/// A tool's result.
#[derive(Debug)]
pub(crate) struct Outcome<'a> {
    pub(crate) id: Cow<'a, str>,
    pub(crate) content: Vec<Part<'a>>,
    pub(crate) failed: bool,
    /// Whether a later result for the same call is to come.
    pub(crate) is_running: bool,
}

impl<'a> Outcome<'a> {
    /// What it says, blocks of kinds that we do not know included.
    pub(crate) fn text(&self) -> Cow<'a, str> {
        let piece = |part: &Part<'a>| match part {
            Part::Opaque(node) => readable_json(*node).into(),
            other => plain_text(std::slice::from_ref(other)),
        };
        match &self.content[..] {
            [only] => piece(only),
            parts => Vec::from_iter(parts.iter().map(piece)).join("\n").into(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Media<'a> {
    pub(crate) block: Node<'a>,
    pub(crate) kind: &'static str,
    pub(crate) tokens: usize,
    /// Whether it stands where no text may, and so cannot be left out.
    pub(crate) is_fixed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MediaKind {
    Image,
    Document,
    Audio,
    Video,
    /// A file of any of these kinds.
    Unknown,
}

impl<'a> Media<'a> {
    pub(crate) fn of(kind: MediaKind, block: Node<'a>) -> Self {
        let by_size = |bytes_per_token: usize| {
            (block.raw().len() / bytes_per_token).clamp(IMAGE_TOKENS, MAX_GUESSED_TOKENS)
        };
        let (kind, tokens) = match kind {
            MediaKind::Image => ("image", IMAGE_TOKENS),
            MediaKind::Document => ("file", by_size(DOCUMENT_BYTES_PER_TOKEN)),
            MediaKind::Audio => ("audio", by_size(RECORDING_BYTES_PER_TOKEN)),
            MediaKind::Video => ("video", by_size(RECORDING_BYTES_PER_TOKEN)),
            MediaKind::Unknown => ("file", by_size(RECORDING_BYTES_PER_TOKEN)),
        };
        Self { block, kind, tokens, is_fixed: false }
    }
}

impl Part<'_> {
    pub(crate) fn tokens(&self) -> usize {
        match self {
            Self::Text(text) => estimate_tokens(&text.text()),
            Self::Reasoning(Reasoning { text, seal }) => {
                let shown = text.iter().map(|text| estimate_tokens(&text.text())).sum::<usize>();
                match seal {
                    Seal::None => shown,
                    Seal::Encrypted(bytes) | Seal::Signed(bytes) => {
                        shown.max(bytes / SEALED_BYTES_PER_TOKEN)
                    }
                }
            }
            Self::Call(call) => {
                CALL_TOKENS + estimate_tokens(&call.name) + estimate_tokens(&call.arguments_text())
            }
            Self::Result(result) => {
                RESULT_TOKENS + result.content.iter().map(Self::tokens).sum::<usize>()
            }
            Self::Media(media) => media.tokens,
            Self::Document(parts) => RESULT_TOKENS + parts.iter().map(Self::tokens).sum::<usize>(),
            Self::Opaque(node) => opaque_tokens(*node),
        }
    }

    pub(crate) fn uncertain_tokens(&self) -> usize {
        match self {
            Self::Text(_) | Self::Call(_) => 0,
            Self::Result(Outcome { content: parts, .. }) | Self::Document(parts) => {
                parts.iter().map(Self::uncertain_tokens).sum()
            }
            Self::Reasoning(_) | Self::Media(_) | Self::Opaque(_) => self.tokens(),
        }
    }
}

/// A long string with no space in it is taken for ciphertext or a file, which is not billed as text.
fn opaque_tokens(node: Node) -> usize {
    let tokens = |string: Node| match string.raw() {
        raw if is_encoded(raw) => (raw.len() / SEALED_BYTES_PER_TOKEN).min(MAX_GUESSED_TOKENS),
        _ => estimate_tokens(&string.text()),
    };
    node.strings().into_iter().map(|string| tokens(string) + 3).sum()
}

/// A block as JSON, without the ciphertext and files in it, which no model can read as text.
pub(crate) fn readable_json(node: Node) -> String {
    let encoded = node.strings().into_iter().filter(|string| is_encoded(string.raw()));
    let edits = encoded.map(|string| (string.span_in(node.raw()), "\"[encoded data]\""));
    Node::trusted(&splice(node.raw(), edits.collect())).compact()
}

fn is_encoded(string: &str) -> bool {
    string.len() > 200 && !string.contains(' ') && string.is_ascii()
}

/// The text among `parts`, with a word in brackets for each piece of media.
pub(crate) fn plain_text<'a>(parts: &[Part<'a>]) -> Cow<'a, str> {
    let mut pieces: Vec<Cow<str>> = parts
        .iter()
        .filter_map(|part| match part {
            Part::Text(text) => Some(text.text()),
            Part::Media(media) => Some(format!("[{}]", media.kind).into()),
            Part::Document(parts) => Some(plain_text(parts)),
            _ => None,
        })
        .collect();
    if pieces.len() == 1 { pieces.remove(0) } else { pieces.join("\n").into() }
}

/// The media among `parts`, a result's included.
pub(crate) fn media<'p, 'a>(parts: &'p [Part<'a>]) -> Vec<&'p Media<'a>> {
    let within = |part: &'p Part<'a>| match part {
        Part::Media(found) => vec![found],
        Part::Result(Outcome { content: parts, .. }) | Part::Document(parts) => media(parts),
        _ => Vec::new(),
    };
    parts.iter().flat_map(within).collect()
}

/// The results among `parts`.
pub(crate) fn results<'p, 'a>(parts: &'p [Part<'a>]) -> impl Iterator<Item = &'p Outcome<'a>> {
    parts
        .iter()
        .filter_map(|part| if let Part::Result(result) = part { Some(result) } else { None })
}
