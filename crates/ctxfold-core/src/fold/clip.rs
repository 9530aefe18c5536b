//! Shortening kept messages that are too large, without changing their shape. A call's arguments are
//! never clipped, since a model takes its own calls for examples and would copy the marks into files.

use std::ops::Range;

use crate::conversation::fold_text::Pointer;
use crate::json::{Node, quote, splice};
use crate::text::clip::{MIN_CLIPPED_TOKENS, Notable, clip_text};
use crate::text::notable_lines::error_lines;
use crate::text::sentences::unusual_sentences;
use crate::text::{estimate_tokens, fair_cap, share};
use crate::wire::part::{Part, Reasoning, Seal};
use crate::wire::{Message, Role, total_tokens};

/// Media may take this much of a tail that is short of room.
const MEDIA_SHARE: f64 = 0.7;

/// A stretch of a message's JSON that can be made smaller.
struct Piece<'a> {
    message: usize,
    node: Node<'a>,
    tokens: usize,
    kind: Kind,
}

enum Kind {
    Text(Notable),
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
    for (at, message) in messages.iter().enumerate().filter(|(_, m)| m.format().wire().may_clip(m))
    {
        let notable = if message.role() == Role::User { unusual_sentences } else { error_lines };
        let mut parts = message.parts();
        parts.retain(|part| !message.is_for_program(part));
        collect(&parts, at, notable, &mut pieces);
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
            Kind::Text(notable) => {
                let text = clip_text(&node.text(), cap, &pointer, notable).to_string();
                if node.is_string() {
                    quote(&text)
                } else {
                    message.format().wire().clipped_data(&text)
                }
            }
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
            Part::Document(parts) => collect(parts, message, notable, pieces),
            Part::Media(media) if media.is_fixed => {}
            Part::Result(result) => collect(&result.content, message, notable, pieces),
            Part::Media(media) => {
                let kind = Kind::Media(media.kind);
                pieces.push(Piece { message, node: media.block, tokens: media.tokens, kind });
            }
            Part::Call(_) | Part::Reasoning(_) | Part::Opaque(_) => {}
        }
    }
}

/// `message` with no arguments in those of its calls that are above `tokens`.
pub(crate) fn without_large_arguments(message: &Message, tokens: usize) -> Message {
    let emptied = |part: &Part| match part {
        Part::Call(call) if part.tokens() > tokens => {
            let arguments = call.arguments?;
            Some((
                arguments.span_in(message.json()),
                if arguments.is_string() { "\"{}\"" } else { "{}" },
            ))
        }
        _ => None,
    };
    let edits = Vec::from_iter(message.parts().iter().filter_map(emptied));
    if edits.is_empty() {
        message.clone()
    } else {
        Message::built(message.format(), splice(message.json(), edits))
    }
}
