//! Message content: a string or a list of typed blocks. The formats' kinds of block do not
//! clash, and gateways mix them, so one reader serves all.

use crate::json::{Node, Object};
use crate::wire::part::{Call, IMAGE_TOKENS, Media, Outcome, Part, Reasoning, Seal};

/// A PDF page is about 60 kB of base64 and 2,000 tokens.
const DOCUMENT_BYTES_PER_TOKEN: usize = 30;
/// A second of compressed sound is about 20 kB of base64 and 30 tokens.
const RECORDING_BYTES_PER_TOKEN: usize = 600;

pub(super) fn read_content(content: Option<Node>) -> Result<Vec<Part>, String> {
    match content {
        None => Ok(Vec::new()),
        Some(text) if text.is_string() => Ok(vec![Part::Text(text)]),
        Some(list) if list.is_array() => Ok(list.items().into_iter().map(read_block).collect()),
        Some(other) => Err(format!(
            "\"content\" must be text or a list of blocks, not {}",
            crate::text::shorten(other.raw(), 40)
        )),
    }
}

/// A tool's output, which some agents leave as whatever JSON the tool returned.
pub(super) fn read_output(output: Option<Node>) -> Vec<Part> {
    let as_json = || output.map(Part::Text).into_iter().collect();
    match read_content(output) {
        Ok(parts) if parts.iter().all(|part| matches!(part, Part::Opaque(_))) => as_json(),
        Ok(parts) => parts,
        Err(_) => output.map(read_block).filter(is_media).map_or_else(as_json, |media| vec![media]),
    }
}

fn is_media(part: &Part) -> bool {
    matches!(part, Part::Media(_))
}

pub(super) fn read_block(node: Node) -> Part {
    if node.is_string() {
        return Part::Text(node);
    }
    node.object().and_then(|block| known_block(node, &block)).unwrap_or(Part::Opaque(node))
}

fn known_block<'a>(node: Node<'a>, block: &Object<'a>) -> Option<Part<'a>> {
    let media = |kind, tokens: usize| Part::Media(Media { block: node, kind, tokens });
    let by_size = |bytes_per_token: usize| IMAGE_TOKENS.max(node.raw().len() / bytes_per_token);
    let text = |key| block.get(key).filter(|text| text.is_string());
    let signed = |text_key, seal_key| {
        let seal = block.string(seal_key).filter(|seal| !seal.is_empty());
        Part::Reasoning(Reasoning {
            text: text(text_key).into_iter().collect(),
            seal: seal.map_or(Seal::None, |seal| Seal::Signed(seal.len())),
        })
    };
    Some(match block.string("type").as_deref().unwrap_or("text") {
        "text" | "input_text" | "output_text" | "text-plain" => Part::Text(text("text")?),
        "refusal" => Part::Text(text("refusal")?),
        "thinking" => signed("thinking", "signature"),
        "redacted_thinking" => signed("thinking", "data"),
        "think" => signed("think", "encrypted"),
        "reasoning.text" => signed("text", "signature"),
        "tool_use" => Part::Call(Call {
            id: block.string("id")?,
            name: block.string("name")?,
            arguments: block.get("input"),
        }),
        "tool_result" => Part::Result(Outcome {
            id: block.string("tool_use_id")?,
            content: read_output(block.get("content")),
            failed: block.get("is_error").is_some_and(|flag| flag.raw() == "true"),
        }),
        "image" | "image_url" | "input_image" | "computer_screenshot" => {
            media("image", IMAGE_TOKENS)
        }
        "document" if is_text_document(block) => return None,
        "document" | "file" | "input_file" => media("file", by_size(DOCUMENT_BYTES_PER_TOKEN)),
        "audio" | "input_audio" | "audio_url" => media("audio", by_size(RECORDING_BYTES_PER_TOKEN)),
        "media" => media("file", by_size(RECORDING_BYTES_PER_TOKEN)),
        "video" | "video_url" => media("video", by_size(RECORDING_BYTES_PER_TOKEN)),
        _ => return None,
    })
}

fn is_text_document(block: &Object) -> bool {
    let kind = block.object("source").and_then(|source| source.string("type"));
    matches!(kind.as_deref(), Some("text" | "content"))
}
