//! One of pi's messages, as its model is sent it.

use crate::conversation::fold_text;
use crate::json::{Node, Object};
use crate::text::shorten;
use crate::transcript::builder::{Block, Builder};
use crate::transcript::requests::{sum_of, time_in_milliseconds};

pub(in crate::transcript) fn add(builder: &mut Builder, message: &Object) -> Result<(), String> {
    let text = |key| message.string(key).unwrap_or_default();
    match &*text("role") {
        "user" => builder.user(content(message, Block::text)?),
        // pi does not send a reply that was cut short.
        "assistant" if matches!(&*text("stopReason"), "error" | "aborted") => {}
        "assistant" => {
            let usage = message.object("usage").unwrap_or_default();
            let tokens = sum_of(&usage, &["input", "cacheRead", "cacheWrite"]);
            let time = time_in_milliseconds(message.get("timestamp"));
            builder.reply(content(message, Block::text)?, time, Some(tokens));
        }
        "toolResult" => {
            let failed = message.is_true("isError");
            builder.result(&text("toolCallId"), content(message, Block::text)?, failed);
        }
        "bashExecution" if message.is_true("excludeFromContext") => {}
        "bashExecution" => builder.user(users_command(message)),
        "custom" | "hookMessage" => builder.user(content(message, Block::note)?),
        "compactionSummary" if fold_text::is_note(&text("summary")) => {
            builder.user(Block::text(&text("summary")));
        }
        "compactionSummary" | "branchSummary" => builder.user(Block::note(&text("summary"))),
        "system" => {}
        other => return Err(format!("pi has no role {:?} that we know", shorten(other, 40))),
    }
    Ok(())
}

fn content(message: &Object, of_text: fn(&str) -> Option<Block>) -> Result<Vec<Block>, String> {
    // Only these APIs tie thinking to what came before it. For the others the field holds something else.
    let signs = message
        .string("api")
        .is_some_and(|api| api.starts_with("anthropic") || api.starts_with("bedrock"));
    let read = |block: Node| {
        let block = block.object().unwrap_or_default();
        let text = |key| block.string(key).unwrap_or_default();
        Ok(match &*text("type") {
            "text" => of_text(&text("text")),
            "image" => Some(Block::media(&text("mimeType"), &text("data"))),
            "thinking" => {
                let signature = block.string("thinkingSignature").filter(|_| signs);
                Block::thinking(&text("thinking"), signature.as_deref())
            }
            "toolCall" => Some(Block::call(&text("id"), &text("name"), block.get("arguments"))),
            other => return Err(format!("pi has no block {:?} that we know", shorten(other, 40))),
        })
    };
    match message.string("content") {
        Some(text) => Ok(Vec::from_iter(of_text(&text))),
        None => {
            message.items("content").into_iter().map(read).flat_map(Result::transpose).collect()
        }
    }
}

/// A command that the user ran with `!`. It is no call of the model's.
fn users_command(message: &Object) -> Option<Block> {
    let text = |key| message.get(key).map(Node::text).unwrap_or_default();
    let end = match message.get("exitCode") {
        Some(code) => format!("exit code {}", code.raw()),
        None => "no exit code".into(),
    };
    Block::note(&format!("The user ran `{}` ({end}):\n{}", text("command"), text("output")))
}
