//! Message content: a string or a list of typed blocks. The formats' kinds of block do not
//! clash, and gateways mix them, so one reader serves all.

use crate::json::{Node, Object};
use crate::wire::part::{Call, Media, MediaKind, Outcome, Part, Reasoning, Seal};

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
        Ok(parts) if parts.iter().all(is_plain_data) => as_json(),
        Ok(parts) => parts,
        Err(_) => output.map(read_block).filter(is_media).map_or_else(as_json, |media| vec![media]),
    }
}

/// Whether it is data that a tool returned. A typed block that we do not know must keep its shape.
fn is_plain_data(part: &Part) -> bool {
    matches!(part, Part::Opaque(node) if node.object().is_none_or(|block| block.get("type").is_none()))
}

/// Whether a program at the provider made this call, and not the model.
pub(super) fn is_programs(call: &Object) -> bool {
    call.object("caller").and_then(|caller| caller.string("type")).is_some_and(|by| by != "direct")
}

/// A block that holds plain text, after its title and where it is from.
fn document<'a>(block: &Object<'a>, content: Node<'a>) -> Option<Part<'a>> {
    let labels = ["title", "source", "context"].into_iter().filter_map(|key| block.get(key));
    let labels = labels.filter(|label| label.is_string()).map(Part::Text);
    Some(Part::Document(labels.chain(read_content(Some(content)).ok()?).collect()))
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
    let media = |kind| Part::Media(Media::of(kind, node));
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
            is_programs: is_programs(block),
            is_async: false,
        }),
        "tool_result" => Part::Result(Outcome {
            id: block.string("tool_use_id")?,
            content: read_output(block.get("content")),
            failed: block.get("is_error").is_some_and(|flag| flag.raw() == "true"),
            is_running: block.string("status").is_some_and(|status| status == "running"),
        }),
        "image" | "image_url" | "input_image" => media(MediaKind::Image),
        "computer_screenshot" => {
            Part::Media(Media { is_fixed: true, ..Media::of(MediaKind::Image, node) })
        }
        "document" if is_text_document(block) => {
            let source = block.object("source")?;
            document(block, source.get("data").or(source.get("content"))?)?
        }
        "search_result" => document(block, block.get("content")?)?,
        "document" | "file" | "input_file" => media(MediaKind::Document),
        "audio" | "input_audio" | "audio_url" => media(MediaKind::Audio),
        "media" => media(MediaKind::Unknown),
        "video" | "video_url" => media(MediaKind::Video),
        _ => return None,
    })
}

fn is_text_document(block: &Object) -> bool {
    let kind = block.object("source").and_then(|source| source.string("type"));
    matches!(kind.as_deref(), Some("text" | "content"))
}
