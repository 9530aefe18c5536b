//! The `ID.messages.json` of Cline's SDK and command line: Anthropic's shape, with blocks of its own.

use std::path::Path;

use super::builder::{Block, Builder};
use super::file::{File, keyword};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::requests::{count_of, time_in_milliseconds};
use super::sessions::{Found, Machine, name_of, names};
use super::unknown::{check_block, not_known};
use crate::error::Error;
use crate::json::{Node, Object};

#[derive(Debug)]
pub(super) struct ClineSdk;

impl LogFormat for ClineSdk {
    fn name(&self) -> &'static str {
        "cline"
    }

    fn title(&self) -> &'static str {
        "Cline"
    }

    /// `ID.compaction.json` counts the messages that it stands for, and has no session's id.
    fn owns(&self, file: &File) -> bool {
        let has = |key| file.head.get(key).is_some();
        let is_foreign = |message: &Object| {
            !["user", "assistant"].contains(&&*keyword(message, "role"))
                || message.get("content").is_none()
                || ["tool_calls", "toolCalls"].iter().any(|key| message.get(key).is_some())
        };
        has("version")
            && has("messages")
            && (has("sessionId") || has("source_message_count"))
            && !file.has_message(is_foreign)
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let messages = file.list("messages")?;
        let (mut settings, mut sent) = (Settings::default(), None);
        settings.add_instructions(&file.head.string("system_prompt").unwrap_or_default());
        let all = file.build(&messages, 0..messages.len(), |builder, message| {
            settings.set_model(message.object("modelInfo").and_then(|model| model.get("id")));
            let metadata = message.object("metadata").unwrap_or_default();
            if metadata.is_true("displayOnly") {
                return Ok(());
            }
            // A reply is stamped when it ends, and its request was sent after the message before.
            let time = std::mem::replace(&mut sent, time_in_milliseconds(message.get("ts")));
            if keyword(message, "role") == "assistant" {
                let tokens = message.object("metrics").and_then(|m| count_of(&m, "inputTokens"));
                builder.reply(blocks(message, as_text)?, time, tokens);
            } else {
                let is_agents =
                    metadata.get("displayRole").is_some_and(|role| role.text() != "user")
                        || metadata.get("kind").is_some();
                add_results(builder, message)?;
                builder.user(blocks(message, if is_agents { as_note } else { typed })?);
            }
            Ok(())
        })?;
        Ok(Contents::of_all(all, settings))
    }

    fn sessions(&self, folder: &Path, machine: &dyn Machine) -> Vec<Found> {
        let data = || machine.folder("CLINE_DIR", ".cline").join("data");
        let usual = || machine.variable("CLINE_DATA_DIR").unwrap_or_else(data).join("sessions");
        let root = machine.variable("CLINE_SESSION_DATA_DIR").unwrap_or_else(usual);
        let found = |session: &Path| {
            let file = |end: &str| session.join(name_of(session) + end);
            let is_its = machine.starts_with(&file(".json"), |about| names(about, "cwd", folder));
            is_its.then(|| Found::File(file(".messages.json")))
        };
        machine.within(&root, 1).iter().filter_map(|session| found(session)).collect()
    }
}

/// A message's content but for its results, with each text as `of_text` reads it.
pub(super) fn blocks(
    message: &Object,
    mut of_text: impl FnMut(&str) -> Vec<Block>,
) -> Result<Vec<Block>, String> {
    let mut blocks = message.string("content").map(|text| of_text(&text)).unwrap_or_default();
    for block in message.items("content") {
        let block = block.object().unwrap_or_default();
        let text = |key| block.string(key).unwrap_or_default();
        match &*keyword(&block, "type") {
            "text" => blocks.extend(of_text(&text("text"))),
            "tool_use" => blocks.push(Block::call(&text("id"), &text("name"), block.get("input"))),
            "thinking" => blocks.extend(Block::thinking(&text("thinking"), None)),
            "reasoning" => blocks.extend(Block::thinking(&text("text"), None)),
            "image" => blocks.push(image(&block)),
            "file" => blocks.extend(Block::note(&attached(&block))),
            "media" => blocks.extend(Block::note("Media that the model made.")),
            "tool_result" | "redacted_thinking" => {}
            other => return check_block(&block).and(Err(not_known("Cline", "block", other))),
        }
    }
    Ok(blocks)
}

/// A tool may return any JSON, also as the items of a list.
pub(super) fn add_results(builder: &mut Builder, message: &Object) -> Result<(), String> {
    let piece = |item: Node| {
        let fields = item.object().unwrap_or_default();
        match fields.string("type").as_deref() {
            Some("text") => Block::text(&fields.string("text")?),
            Some("image") => Some(image(&fields)),
            Some("file") => Block::text(&attached(&fields)),
            _ => Block::output(item),
        }
    };
    let blocks = message.items("content").into_iter().filter_map(Node::object);
    for result in blocks.filter(|block| keyword(block, "type") == "tool_result") {
        let id = result.string("tool_use_id").ok_or("a tool's result has no \"tool_use_id\"")?;
        let items = result.get("content").map(|c| if c.is_array() { c.items() } else { vec![c] });
        builder.result(
            &id,
            items.into_iter().flatten().filter_map(piece),
            result.is_true("is_error"),
        );
    }
    Ok(())
}

pub(super) fn as_text(text: &str) -> Vec<Block> {
    Vec::from_iter(Block::text(text))
}

pub(super) fn as_note(text: &str) -> Vec<Block> {
    Vec::from_iter(Block::note(text))
}

/// What is before, in and after the first element with this name.
pub(super) fn split_element<'a>(text: &'a str, name: &str) -> Option<[&'a str; 3]> {
    let opening = format!("<{name}");
    let is_whole = |at: &usize| text[at + opening.len()..].starts_with(['>', ' ']);
    let start = text.match_indices(&opening).map(|(at, _)| at).find(is_whole)?;
    let (inner, after) = text[start..].split_once('>')?.1.rsplit_once(&format!("</{name}>"))?;
    Some([&text[..start], inner, after])
}

/// Cline wraps a prompt in a tag that gives the mode, and may put a notice of its own ahead of it.
fn typed(text: &str) -> Vec<Block> {
    let [before, inner, after] = split_element(text, "user_input").unwrap_or(["", text, ""]);
    let notice = split_element(inner, "mode_notice").filter(|[ahead, ..]| ahead.trim().is_empty());
    let [_, notice, own] = notice.unwrap_or(["", "", inner]);
    let blocks = [Block::note(before), Block::note(notice), Block::text(own), Block::note(after)];
    blocks.into_iter().flatten().collect()
}

fn attached(file: &Object) -> String {
    let text = |key| file.string(key).unwrap_or_default();
    format!("The file {}:\n{}", text("path"), text("content"))
}

fn image(block: &Object) -> Block {
    let source = block.object("source");
    let source = source.as_ref().unwrap_or(block);
    let media_type = source.string("mediaType").or(source.string("media_type"));
    Block::media(
        &media_type.unwrap_or("image/png".into()),
        &source.string("data").unwrap_or_default(),
    )
}
