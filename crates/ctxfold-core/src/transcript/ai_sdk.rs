//! The messages of Vercel's AI SDK: those for a model, which have `content`, and those for a user
//! interface, which have `parts`.

use super::builder::{Block, Builder};
use super::file::{File, keyword, objects, says};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::unknown::not_known;
use crate::error::Error;
use crate::json::{Node, Object};

#[derive(Debug)]
pub(super) struct AiSdk;

impl LogFormat for AiSdk {
    fn name(&self) -> &'static str {
        "ai-sdk"
    }

    fn title(&self) -> &'static str {
        "AI SDK"
    }

    /// A model's messages with no calls in them are Chat Completions messages too.
    fn owns(&self, file: &File) -> bool {
        let is_call = |part: &Object| {
            (says(part, "type", "tool-call") || says(part, "type", "tool-result"))
                && part.get("toolCallId").is_some()
        };
        let is_for_screen = |part: &Object| {
            part.get("type").is_some()
                && (part.get("text").is_some() || part.get("toolCallId").is_some())
        };
        (file.mentions("\"toolCallId\"") || file.mentions("\"parts\""))
            && file.has_message(|message| {
                message.get("role").is_some()
                    && (objects(&message.items("content")).iter().any(is_call)
                        || objects(&message.items("parts")).iter().any(is_for_screen))
            })
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let messages = file.list("messages")?;
        let mut settings = Settings::default();
        let model = file.head.get("model");
        settings
            .set_model(model.and_then(|m| m.object().map_or(Some(m), |own| own.get("modelId"))));
        let prompt = file.head.string("system").or(file.head.string("instructions"));
        settings.add_instructions(&prompt.unwrap_or_default());
        let all = file.build(&messages, 0..messages.len(), |builder, message| {
            add(builder, message, &mut settings)
        })?;
        Ok(Contents::of_all(all, settings))
    }
}

fn add(builder: &mut Builder, message: &Object, settings: &mut Settings) -> Result<(), String> {
    // In version 4, `content` repeats the text of `parts`.
    let listed = message.get("parts").or(message.get("content"));
    let parts = objects(&listed.map(Node::items).unwrap_or_default());
    let plain = listed.and_then(Node::string).unwrap_or_default();
    let role = keyword(message, "role");
    if message.get("parts").is_none() && !message.items("toolInvocations").is_empty() {
        return Err(not_known("The AI SDK", "message without parts but with", "toolInvocations"));
    }
    match &*role {
        "system" => {
            let texts = parts.iter().filter_map(|part| part.string("text"));
            texts.chain([plain]).for_each(|text| settings.add_instructions(&text));
        }
        "user" | "tool" => {
            let mut blocks = Vec::from_iter(Block::text(&plain).filter(|_| role == "user"));
            for part in &parts {
                blocks.extend(block(part)?);
                add_result(builder, part);
            }
            builder.user(blocks);
        }
        // A message for the screen holds all the steps of a turn.
        "assistant" => {
            builder.reply(Block::text(&plain), None, None);
            for part in &parts {
                if says(part, "type", "step-start") {
                    builder.reply([], None, None);
                }
                builder.continue_reply(block(part)?, None);
                add_result(builder, part);
            }
        }
        other => return Err(not_known("The AI SDK", "role", other)),
    }
    Ok(())
}

fn block(part: &Object) -> Result<Option<Block>, String> {
    let text = |key| part.string(key).unwrap_or_default();
    let call = |call: &Object, name: &str| {
        let id = call.string("toolCallId").ok_or("a tool call has no \"toolCallId\"")?;
        let input = ["input", "args", "rawInput"].into_iter().find_map(|key| call.get(key));
        let name = call.string("toolName").unwrap_or(name.to_owned().into());
        Ok::<_, String>(
            (!says(call, "state", "input-streaming")).then(|| Block::call(&id, &name, input)),
        )
    };
    Ok(match &*text("type") {
        "text" => Block::text(&text("text")),
        "reasoning" => Block::thinking(&part.string("reasoning").unwrap_or(text("text")), None),
        "image" | "file" | "reasoning-file" => media(part),
        "tool-invocation" => call(&part.object("toolInvocation").unwrap_or_default(), "")?,
        "tool-result" | "tool-approval-request" | "tool-approval-response" => None,
        "step-start" | "redacted-reasoning" | "custom" => None,
        kind if kind.starts_with("source") || kind.starts_with("data-") => None,
        "dynamic-tool" => call(part, "")?,
        kind if kind.starts_with("tool-") => call(part, &kind["tool-".len()..])?,
        other => return Err(not_known("The AI SDK", "part", other)),
    })
}

fn add_result(builder: &mut Builder, part: &Object) {
    let invocation = part.object("toolInvocation");
    let part = invocation.as_ref().unwrap_or(part);
    let Some(id) = part.string("toolCallId") else { return };
    let whole = |key| Vec::from_iter(part.get(key).and_then(Block::output));
    let (blocks, failed) = match part.string("state").as_deref() {
        Some("output-available") => (whole("output"), false),
        Some("output-error") => (whole("errorText"), true),
        Some("output-denied") => (denial(&part.object("approval").unwrap_or_default()), true),
        Some("result") => (whole("result"), false),
        None if says(part, "type", "tool-result") => match part.object("output") {
            Some(output) if output.get("type").is_some() => typed_output(&output),
            _ if part.get("output").is_some() => (whole("output"), false),
            _ => (whole("result"), part.is_true("isError")),
        },
        _ => return,
    };
    builder.result(&id, blocks, failed);
}

/// A result's blocks, and whether it failed.
fn typed_output(output: &Object) -> (Vec<Block>, bool) {
    let piece =
        |part: &Object| part.string("text").map_or_else(|| media(part), |t| Block::text(&t));
    match &*output.string("type").unwrap_or_default() {
        "content" => (objects(&output.items("value")).iter().filter_map(piece).collect(), false),
        "execution-denied" => (denial(output), true),
        kind => {
            (Vec::from_iter(output.get("value").and_then(Block::output)), kind.starts_with("error"))
        }
    }
}

fn denial(holder: &Object) -> Vec<Block> {
    let reason = holder.string("reason").unwrap_or_default();
    Vec::from_iter(Block::text(format!("The call was not allowed. {reason}").trim()))
}

/// Its data is a URL or base64. Bytes that were saved in any other way are only mentioned.
fn media(part: &Object) -> Option<Block> {
    let is_image = part.string("type").is_some_and(|kind| kind.starts_with("image"));
    let usual = if is_image { "image/*" } else { "application/octet-stream" };
    let media_type = part.string("mediaType").or(part.string("mimeType")).unwrap_or(usual.into());
    let inner = part.object("data").unwrap_or_default();
    let mut places = ["url", "image", "data"].into_iter();
    match places.find_map(|key| part.string(key).or(inner.string(key))) {
        Some(data) if !data.contains(':') => Some(Block::media(&media_type, &data)),
        place => {
            Block::attachment(&media_type, &place.or(part.string("filename")).unwrap_or_default())
        }
    }
}
