//! What one record adds to the conversation.

use crate::json::{Node, Object};
use crate::transcript::builder::{Block, Builder};
use crate::transcript::file::keyword;
use crate::transcript::requests::{sum_of, time_in_milliseconds};
use crate::transcript::unknown::not_known;

type OfText = fn(&str) -> Option<Block>;

pub(super) fn add(builder: &mut Builder, record: &Object) -> Result<(), String> {
    let part = |key| record.object(key).unwrap_or_default();
    match &*record.string("type").unwrap_or_default() {
        "context.append_message" => add_message(builder, &part("message"), record)?,
        "context.append_loop_event" => add_event(builder, &part("event"), record)?,
        "context.apply_compaction" => {
            let summary = record.get("contextSummary").or(record.get("summary"));
            // The oldest versions have a whole message there.
            let summary = summary.and_then(|s| s.object().map_or(Some(s), |m| m.get("content")));
            builder.user(content(summary, Block::note)?);
        }
        // An undo is logged as this and as `context.undo`, which is the one that we follow.
        "agent.switched" if record.get("legacyUndoLine").is_none() => {
            return Err(not_known(
                "Kimi Code",
                "branch for the reason",
                &keyword(record, "reason"),
            ));
        }
        other if part("event").get("toolCallId").is_some() => {
            return Err(not_known("Kimi Code", "record", other));
        }
        _ => {}
    }
    Ok(())
}

fn add_message(builder: &mut Builder, message: &Object, record: &Object) -> Result<(), String> {
    let blocks = |of_text: OfText| content(message.get("content"), of_text);
    let origin = message.object("origin").and_then(|origin| origin.string("kind"));
    match &*keyword(message, "role") {
        "user" if origin.is_none_or(|kind| kind == "user") => builder.user(blocks(Block::text)?),
        "user" | "system" => builder.user(blocks(Block::note)?),
        "assistant" => {
            let call = |call: Object| {
                let function = call.object("function");
                let function = function.as_ref().unwrap_or(&call);
                let name = function.string("name").unwrap_or_default();
                Block::call(
                    &call.string("id").unwrap_or_default(),
                    &name,
                    function.get("arguments"),
                )
            };
            let calls = message.items("toolCalls").into_iter().filter_map(Node::object).map(call);
            let time = time_in_milliseconds(record.get("time"));
            builder.reply(blocks(Block::text)?.into_iter().chain(calls), time, None);
        }
        "tool" => {
            let id = message.string("toolCallId").unwrap_or_default();
            builder.result(&id, blocks(Block::text)?, message.is_true("isError"));
        }
        other => return Err(not_known("Kimi Code", "role", other)),
    }
    Ok(())
}

fn add_event(builder: &mut Builder, event: &Object, record: &Object) -> Result<(), String> {
    let text = |key| event.string(key).unwrap_or_default();
    match &*text("type") {
        "step.begin" => builder.reply([], time_in_milliseconds(record.get("time")), None),
        "content.part" => {
            let part = event.object("part").unwrap_or_default();
            builder.continue_reply(block(&part, Block::text)?, None);
        }
        "tool.call" => {
            let call = Block::call(&text("toolCallId"), &text("name"), event.get("args"));
            builder.continue_reply([call], None);
        }
        "tool.result" => {
            let result = event.object("result").unwrap_or_default();
            let mut blocks = content(result.get("output"), Block::text)?;
            blocks.extend(result.string("note").as_deref().and_then(Block::text));
            builder.result(&text("toolCallId"), blocks, result.is_true("isError"));
        }
        "step.end" => {
            let usage = event.object("usage").unwrap_or_default();
            let tokens = sum_of(&usage, &["inputOther", "inputCacheRead", "inputCacheCreation"]);
            builder.continue_reply([], Some(tokens));
        }
        other if other.starts_with("tool.") && other != "tool.progress" => {
            return Err(not_known("Kimi Code", "event", other));
        }
        _ => {}
    }
    Ok(())
}

fn content(content: Option<Node>, of_text: OfText) -> Result<Vec<Block>, String> {
    match content {
        Some(parts) if parts.is_array() => {
            let read = |part: Node| block(&part.object().unwrap_or_default(), of_text).transpose();
            parts.items().into_iter().filter_map(read).collect()
        }
        text => Ok(Vec::from_iter(text.and_then(|text| of_text(&text.text())))),
    }
}

fn block(part: &Object, of_text: OfText) -> Result<Option<Block>, String> {
    let text = |key| part.string(key).unwrap_or_default();
    let media = |media_type, key| {
        let url = part.object(key).and_then(|holder| holder.string("url"));
        Block::attachment(media_type, &url.unwrap_or_default())
    };
    Ok(match &*text("type") {
        "text" => of_text(&text("text")),
        "think" => Block::thinking(&text("think"), None),
        "image_url" => media("image/*", "imageUrl"),
        "audio_url" => media("audio/*", "audioUrl"),
        "video_url" => media("video/*", "videoUrl"),
        other => return Err(not_known("Kimi Code", "part", other)),
    })
}
