//! A request for Amazon Bedrock's Converse API. A block has no `type`: its one key says what it is.

use super::builder::{Block, Builder};
use super::file::{File, keyword, objects, says};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::unknown::not_known;
use crate::error::Error;
use crate::json::{Node, Object};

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
        add_instructions(&mut settings, &file.head.items("system"));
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

fn add_instructions(settings: &mut Settings, blocks: &[Node]) {
    for block in objects(blocks) {
        let guarded = || block.object("guardContent")?.object("text")?.string("text");
        settings.add_instructions(&block.string("text").or_else(guarded).unwrap_or_default());
    }
}

fn add(builder: &mut Builder, message: &Object, settings: &mut Settings) -> Result<(), String> {
    match &*keyword(message, "role") {
        "system" => add_instructions(settings, &message.items("content")),
        "assistant" => builder.reply(content(message)?, None, None),
        "user" => builder.user(content(message)?),
        other => return Err(not_known("Bedrock Converse", "role", other)),
    }
    for result in objects(&message.items("content")).iter().filter_map(|b| b.object("toolResult")) {
        let id = result.string("toolUseId").ok_or("a tool's result has no \"toolUseId\"")?;
        builder.result(&id, content(&result)?, says(&result, "status", "error"));
    }
    Ok(())
}

fn content(holder: &Object) -> Result<Vec<Block>, String> {
    let plain = holder.string("content").and_then(|text| Block::text(&text)).map(Ok);
    let blocks = objects(&holder.items("content"));
    plain.into_iter().chain(blocks.iter().filter_map(|one| block(one).transpose())).collect()
}

fn block(block: &Object) -> Result<Option<Block>, String> {
    // Some SDKs write every key, with null in all but one.
    let Some((key, value)) = block.fields().find(|(_, value)| value.raw() != "null") else {
        return Ok(None);
    };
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
                None => Block::note(&Vec::from_iter(pieces).join("\n"))
                    .or_else(|| Block::attachment(&media_type, &text("name"))),
            }
        }
        "toolResult" | "cachePoint" | "toolAddition" | "toolRemoval" => None,
        other => return Err(not_known("Bedrock Converse", "block", other)),
    })
}
