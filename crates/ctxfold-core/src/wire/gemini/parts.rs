//! Gemini's parts, each known by the one field that holds its data.

use std::borrow::Cow;

use super::{ID_SIGN, field, one_or_many};
use crate::json::{Node, Object};
use crate::wire::part::{Call, Media, MediaKind, Outcome, Part, Reasoning, Seal};

/// The keys under which clients put a tool's whole output.
const OUTPUT_KEYS: [&str; 4] = ["output", "result", "content", "error"];
const FILES_START: &str = "--- Content from referenced files ---";
const FILES_END: &str = "--- End of content ---";

/// One part for each of `nodes`, and then one for each signature on a part that is not a thought.
pub(super) fn read(nodes: Vec<Node>) -> Vec<Part> {
    let (mut parts, mut signatures) = (Vec::new(), Vec::new());
    for node in nodes {
        let fields = node.object().unwrap_or_default();
        // A signature is valid wherever its part stands.
        let seal = field(&fields, "thoughtSignature")
            .map_or(Seal::None, |signature| Seal::Encrypted(signature.raw().len()));
        let part = known(node, &fields);
        let is_tools = matches!(part, Some(Part::Call(_) | Part::Result(_)));
        if fields.is_true("thought") && !is_tools || part.is_none() && is_only_signature(&fields) {
            let text = Vec::from_iter(fields.get("text").filter(|text| text.is_string()));
            parts.push(Part::Reasoning(Reasoning { text, seal }));
            continue;
        }
        parts.push(part.unwrap_or(Part::Opaque(node)));
        if seal != Seal::None {
            signatures.push(Part::Reasoning(Reasoning { text: Vec::new(), seal }));
        }
    }
    gather_attached_files(&mut parts);
    parts.extend(signatures);
    parts
}

/// Gemini CLI sends the files that a user mentions as plain parts between two marks. They become one
/// document in the place of the first mark, and empty ones keep the other places.
fn gather_attached_files(parts: &mut [Part]) {
    let is_mark = |part: &Part, mark: &str| matches!(part, Part::Text(text) if text.raw().len() < 80 && text.text().trim() == mark);
    let Some(start) = parts.iter().position(|part| is_mark(part, FILES_START)) else { return };
    let end = parts.iter().rposition(|part| is_mark(part, FILES_END)).filter(|end| *end > start);
    let end = end.unwrap_or(parts.len() - 1);
    let texts = parts[start..=end].iter_mut().filter(|part| matches!(part, Part::Text(_)));
    let texts = texts.map(|part| std::mem::replace(part, Part::Document(Vec::new()))).collect();
    parts[start] = Part::Document(texts);
}

pub(super) fn has_signature(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part, Part::Reasoning(own) if own.seal != Seal::None))
}

fn is_only_signature(part: &Object) -> bool {
    field(part, "thoughtSignature").is_some()
        && part.fields().filter(|(_, value)| value.raw() != "null").count() == 1
}

fn known<'a>(node: Node<'a>, part: &Object<'a>) -> Option<Part<'a>> {
    if let Some(call) = field(part, "functionCall").and_then(Node::object) {
        let (id, name, arguments) = (id_of(&call)?, call.string("name")?, call.get("args"));
        return Some(Part::Call(Call { id, name, arguments, is_programs: false, is_async: false }));
    }
    match field(part, "functionResponse").and_then(Node::object) {
        Some(result) => outcome(&result).map(Part::Result),
        None => {
            let text = || part.get("text").filter(|text| text.is_string()).map(Part::Text);
            media(node).map(Part::Media).or_else(text)
        }
    }
}

fn id_of<'a>(call: &Object<'a>) -> Option<Cow<'a, str>> {
    let name = call.string("name")?;
    Some(match call.string("id").filter(|id| !id.is_empty()) {
        Some(id) => format!("{name}{ID_SIGN}{id}").into(),
        None => name,
    })
}

fn outcome<'a>(result: &Object<'a>) -> Option<Outcome<'a>> {
    let response = result.get("response");
    let fields = response.and_then(Node::object).unwrap_or_default();
    let output = match Vec::from_iter(fields.fields().filter(|(_, value)| value.raw() != "null"))[..]
    {
        [(key, only)] if OUTPUT_KEYS.contains(&key) => Some(only),
        _ => response,
    };
    // Only media may stand among these, so no text can take their place.
    let attached = result.get("parts").map(one_or_many).unwrap_or_default().into_iter();
    let attached = attached.filter_map(media).map(|media| Media { is_fixed: true, ..media });
    Some(Outcome {
        id: id_of(result)?,
        content: output.map(Part::Text).into_iter().chain(attached.map(Part::Media)).collect(),
        failed: fields.get("error").is_some_and(|why| !["false", "\"\""].contains(&why.raw())),
        is_running: false,
    })
}

fn media(node: Node) -> Option<Media> {
    let part = node.object()?;
    let data = field(&part, "inlineData").or(field(&part, "fileData"))?.object()?;
    let mime = field(&data, "mimeType").map(Node::text).unwrap_or_default();
    let kind = match mime.split('/').next() {
        Some("image") => MediaKind::Image,
        Some("audio") => MediaKind::Audio,
        Some("video") => MediaKind::Video,
        _ => MediaKind::Document,
    };
    Some(Media::of(kind, node))
}
