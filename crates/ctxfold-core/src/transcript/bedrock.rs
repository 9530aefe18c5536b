//! A request for Amazon Bedrock's Converse API. A block has no `type`: its one key says what it is.

use super::builder::{Block, Builder};
use super::file::{File, keyword, objects, says};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::unknown::not_known;
use crate::error::Error;
use crate::json::{Node, Object};

/// Blocks with nothing for the model to read.
const NOT_SHOWN: [&str; 3] = ["cachePoint", "toolAddition", "toolRemoval"];

#[derive(Debug)]
pub(super) struct Bedrock;

impl LogFormat for Bedrock {
    fn name(&self) -> &'static str {
        "bedrock"
    }

    fn title(&self) -> &'static str {
        "Bedrock Converse"
    }

    fn owns(&self, file: &File) -> bool {
        let is_request = ["modelId", "toolConfig", "inferenceConfig"];
        let is_request = is_request.iter().any(|key| file.head.get(key).is_some());
        let is_its = |block: &Object| {
            let has = |key| block.get(key).is_some();
            !has("type") && (is_request && has("text") || has("toolUse") || has("toolResult"))
        };
        (is_request || file.mentions("\"toolUseId\""))
            && file.has_message(|message| objects(&message.items("content")).iter().any(is_its))
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let mut settings = Settings::default();
        settings.set_model(file.head.get("modelId"));
        if let Some(system) = file.head.get("system") {
            let text = system_text(system).map_err(|cause| file.error(system, cause))?;
            settings.add_instructions(&text);
        }
        let tools = objects(&file.head.object("toolConfig").unwrap_or_default().items("tools"));
        for tool in tools.iter().filter_map(|tool| tool.object("toolSpec")) {
            settings
                .add_tool(&tool, tool.object("inputSchema").and_then(|schema| schema.get("json")));
        }
        let messages = file.list("messages")?;
        let all = file.build(&messages, 0..messages.len(), |builder, message| {
            add(builder, message, &mut settings)
        })?;
        Ok(Contents::of_all(all, settings))
    }
}

fn system_text(content: Node) -> Result<String, String> {
    let mut texts = Vec::from_iter(content.string());
    for block in objects(&content.items()) {
        let guarded = || block.object("guardContent")?.object("text")?.string("text");
        match (block.string("text").or_else(guarded), kind_of(&block)) {
            (Some(text), _) => texts.push(text),
            (None, Some((key, _))) if !NOT_SHOWN.contains(&key) => {
                return Err(not_known("Bedrock Converse", "system block", key));
            }
            _ => {}
        }
    }
    Ok(texts.join("\n\n"))
}

fn add(builder: &mut Builder, message: &Object, settings: &mut Settings) -> Result<(), String> {
    match &*keyword(message, "role") {
        "system" => {
            let text = message.get("content").map(system_text).transpose()?.unwrap_or_default();
            match builder.record {
                0 => settings.add_instructions(&text),
                _ => builder.user(Block::note(&text)),
            }
        }
        "assistant" => builder.reply(content(message, Block::text)?, None, None),
        "user" => builder.user(content(message, Block::note)?),
        other => return Err(not_known("Bedrock Converse", "role", other)),
    }
    for result in objects(&message.items("content")).iter().filter_map(|b| b.object("toolResult")) {
        let id = result.string("toolUseId").ok_or("a tool's result has no \"toolUseId\"")?;
        builder.result(&id, content(&result, Block::text)?, says(&result, "status", "error"));
    }
    Ok(())
}

/// `document` makes the block for an attached text.
fn content(holder: &Object, document: fn(&str) -> Option<Block>) -> Result<Vec<Block>, String> {
    let plain = holder.string("content").and_then(|text| Block::text(&text)).map(Ok);
    let blocks = objects(&holder.items("content"));
    plain
        .into_iter()
        .chain(blocks.iter().filter_map(|one| block(one, document).transpose()))
        .collect()
}

/// Some SDKs write every key, with null in all but one.
fn kind_of<'a, 'b>(block: &'b Object<'a>) -> Option<(&'b str, Node<'a>)> {
    block.fields().find(|(_, value)| value.raw() != "null")
}

fn block(block: &Object, document: fn(&str) -> Option<Block>) -> Result<Option<Block>, String> {
    let Some((key, value)) = kind_of(block) else { return Ok(None) };
    let fields = value.object().unwrap_or_default();
    let text = |key| fields.string(key).unwrap_or_default();
    Ok(match key {
        "text" | "json" | "searchResult" | "citationsContent" => Block::output(value),
        "toolUse" => Some(Block::call(&text("toolUseId"), &text("name"), fields.get("input"))),
        "reasoningContent" => {
            let thought = fields.object("reasoningText").and_then(|own| own.string("text"));
            Block::thinking(&thought.unwrap_or_default(), None)
        }
        "guardContent" => fields.object("text").and_then(|own| Block::text(&own.string("text")?)),
        "image" | "document" | "video" | "audio" => {
            let family = if key == "document" { "application" } else { key };
            let media_type = format!("{family}/{}", text("format"));
            let source = fields.object("source").unwrap_or_default();
            let pieces = objects(&source.items("content"));
            let pieces = pieces.iter().chain([&source]).filter_map(|piece| piece.string("text"));
            match source.string("bytes") {
                Some(bytes) => Some(Block::media(&media_type, &bytes)),
                None => document(&Vec::from_iter(pieces).join("\n"))
                    .or_else(|| Block::attachment(&media_type, &text("name"))),
            }
        }
        _ if key == "toolResult" || NOT_SHOWN.contains(&key) => None,
        other => return Err(not_known("Bedrock Converse", "block", other)),
    })
}
