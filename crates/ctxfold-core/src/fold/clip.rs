//! Shortening kept messages that are too large, without changing their shape.

use std::ops::Range;

use crate::conversation::fold_text::Pointer;
use crate::json::{self, Node, object, quote, splice};
use crate::text::clip::{MIN_CLIPPED_TOKENS, Notable, clip_text};
use crate::text::notable_lines::{error_lines, rule_lines};
use crate::text::{estimate_tokens, fair_cap, share};
use crate::wire::part::{Part, Reasoning, Seal};
use crate::wire::{Message, Role, total_tokens};

/// Media may take this much of a tail that is short of room.
const MEDIA_SHARE: f64 = 0.7;
/// Larger arguments are clipped as one text, since clipping each string takes a second copy.
const MAX_ARGUMENT_BYTES: usize = 8 << 20;

/// A stretch of a message's JSON that can be made smaller.
struct Piece<'a> {
    message: usize,
    node: Node<'a>,
    tokens: usize,
    kind: Kind,
}

enum Kind {
    Text(Notable),
    Arguments,
    Media(&'static str),
}

/// `messages` within `tokens` if clipping can get there, else as near as it can. The first has
/// the number `first`.
pub(crate) fn clip_messages(
    messages: &[Message],
    first: usize,
    tokens: usize,
    pointer: &Pointer,
) -> Vec<Message> {
    let total = total_tokens(messages);
    if total <= tokens {
        return messages.to_vec();
    }
    let mut pieces = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        let notable = if message.role() == Role::User { rule_lines } else { error_lines };
        collect(&message.parts(), at, notable, &mut pieces);
    }
    let rigid = total.saturating_sub(pieces.iter().map(|piece| piece.tokens).sum());
    let mut left = tokens.saturating_sub(rigid);
    let (media, texts): (Vec<_>, Vec<_>) =
        pieces.into_iter().partition(|piece| matches!(piece.kind, Kind::Media(_)));

    let text_tokens = texts.iter().map(|piece| piece.tokens).sum();
    let mut for_media = share(left, MEDIA_SHARE).max(left.saturating_sub(text_tokens));
    let mut cut = Vec::new();
    for piece in media.into_iter().rev() {
        let stays = piece.tokens <= for_media;
        let cost = if stays { piece.tokens } else { MIN_CLIPPED_TOKENS };
        (for_media, left) = (for_media.saturating_sub(cost), left.saturating_sub(cost));
        cut.extend((!stays).then_some(piece));
    }
    let cap = fair_cap(texts.iter().map(|piece| piece.tokens), left).max(MIN_CLIPPED_TOKENS);
    cut.extend(texts.into_iter().filter(|piece| piece.tokens > cap));

    let mut edits: Vec<Vec<(Range<usize>, String)>> = vec![Vec::new(); messages.len()];
    for Piece { message: at, node, kind, .. } in cut {
        let (message, pointer) = (&messages[at], pointer.to(first + at));
        let shorter = match kind {
            Kind::Text(notable) => quote(&clip_text(&node.text(), cap, &pointer, notable)),
            Kind::Arguments => clip_arguments(node, cap, &pointer),
            Kind::Media(kind) => {
                message.format().wire().text_block(&format!("[{kind} left out; {pointer}]"))
            }
        };
        edits[at].push((node.span_in(message.json()), shorter));
    }
    let edited = |(message, edits): (&Message, Vec<_>)| match edits.is_empty() {
        true => message.clone(),
        false => Message::built(message.format(), splice(message.json(), edits)),
    };
    messages.iter().zip(edits).map(edited).collect()
}

fn collect<'a>(parts: &[Part<'a>], message: usize, notable: Notable, pieces: &mut Vec<Piece<'a>>) {
    let text =
        |node: Node<'a>, kind| Piece { message, node, tokens: estimate_tokens(&node.text()), kind };
    for part in parts {
        match part {
            Part::Text(node) => pieces.push(text(*node, Kind::Text(notable))),
            Part::Reasoning(Reasoning { text: nodes, seal: Seal::None }) => {
                pieces.extend(nodes.iter().map(|node| text(*node, Kind::Text(notable))));
            }
            Part::Call(call) => {
                pieces.extend(call.arguments.map(|node| text(node, Kind::Arguments)))
            }
            Part::Result(result) => collect(&result.content, message, notable, pieces),
            Part::Media(media) => {
                let kind = Kind::Media(media.kind);
                pieces.push(Piece { message, node: media.block, tokens: media.tokens, kind });
            }
            Part::Reasoning(_) | Part::Opaque(_) => {}
        }
    }
}

/// Arguments that were JSON stay JSON, with their keys if shortening the strings is enough.
fn clip_arguments(node: Node, tokens: usize, pointer: &str) -> String {
    let text = node.text();
    let parsed = Node::parse(&text).ok().filter(|parsed| parsed.is_object() || parsed.is_array());
    let Some(parsed) = parsed else {
        return quote(&clip_text(&text, tokens, pointer, error_lines));
    };

    let strings: Vec<_> =
        parsed.strings().into_iter().map(|s| (s, estimate_tokens(s.raw()))).collect();
    let frame = estimate_tokens(&text).saturating_sub(strings.iter().map(|(_, size)| size).sum());
    let cap =
        fair_cap(strings.iter().map(|(_, size)| *size), share(tokens.saturating_sub(frame), 0.97));
    let shorter = if cap >= MIN_CLIPPED_TOKENS && frame < tokens && text.len() <= MAX_ARGUMENT_BYTES
    {
        let large = strings.iter().filter(|(_, size)| *size > cap);
        let edits = large.map(|(s, _)| (s.span_in(&text), clip_quoted(&s.text(), cap, pointer)));
        json::splice(&text, edits.collect())
    } else {
        object(&[("clipped_arguments", &clip_quoted(&text, tokens.saturating_sub(8), pointer))])
    };
    if node.is_string() { quote(&shorter) } else { shorter }
}

/// The model reads arguments with their escapes, so those count too.
fn clip_quoted(text: &str, tokens: usize, pointer: &str) -> String {
    let mut allowed = tokens;
    loop {
        let quoted = quote(&clip_text(text, allowed, pointer, error_lines));
        let size = estimate_tokens(&quoted);
        if size <= tokens || allowed == 0 {
            return quoted;
        }
        allowed = share(allowed, 0.97 * tokens as f64 / size as f64);
    }
}
