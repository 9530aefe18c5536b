//! One of opencode's messages, `{info, parts}`, as its model is sent it.

use crate::json::{Node, Object};
use crate::text::shorten;
use crate::transcript::builder::{Block, Builder};
use crate::transcript::requests::{sum_of, time_in_milliseconds};

/// The parts that no model is sent.
const BOOKKEEPING: [&str; 6] = ["agent", "patch", "retry", "snapshot", "step-finish", "step-start"];

pub(in crate::transcript) fn add(builder: &mut Builder, message: &Object) -> Result<(), String> {
    let info = message.object("info").unwrap_or_default();
    let parts = Vec::from_iter(message.items("parts").into_iter().filter_map(Node::object));
    let blocks = || parts.iter().map(block).flat_map(Result::transpose).collect();
    let blocks: Result<Vec<Block>, String> = blocks();
    match info.string("role").as_deref() {
        Some("user") => builder.user(blocks?),
        Some("assistant") if !is_sent(&info, &parts) => {}
        Some("assistant") => {
            let tokens = info.object("tokens").unwrap_or_default();
            let cached = sum_of(&tokens.object("cache").unwrap_or_default(), &["read", "write"]);
            // The request for opencode's own summary is not the conversation.
            let prompt = Some(sum_of(&tokens, &["input"]).saturating_add(cached))
                .filter(|_| !info.is_true("summary"));
            let time = info.object("time").and_then(|time| time.get("created"));
            builder.reply(blocks?, time_in_milliseconds(time), prompt);
            parts.iter().filter(|part| is(part, "tool")).for_each(|call| add_result(builder, call));
        }
        _ => return Err("an opencode message must have the role user or assistant".into()),
    }
    Ok(())
}

/// A reply that failed is sent only if the user stopped it, and it had got further than thinking.
fn is_sent(info: &Object, parts: &[Object]) -> bool {
    info.object("error").is_none_or(|error| {
        error.string("name").is_some_and(|name| name == "MessageAbortedError")
            && parts.iter().any(|part| !is(part, "step-start") && !is(part, "reasoning"))
    })
}

fn block(part: &Object) -> Result<Option<Block>, String> {
    let text = |key| part.string(key).unwrap_or_default();
    Ok(match &*text("type") {
        "text" if part.is_true("ignored") => None,
        "text" if part.is_true("synthetic") => Block::note(&text("text")),
        "text" => Block::text(&text("text")),
        "reasoning" => {
            let signature = || part.object("metadata")?.object("anthropic")?.string("signature");
            Block::thinking(&text("text"), signature().as_deref())
        }
        // What these hold comes again as text.
        "file" if matches!(&*text("mime"), "text/plain" | "application/x-directory") => None,
        "file" => Some(Block::media_at(&text("mime"), &text("url"))),
        "tool" => {
            let input = part.object("state").and_then(|state| state.get("input"));
            Some(Block::call(&text("callID"), &text("tool"), input))
        }
        "compaction" => Block::note("opencode compacted the conversation here."),
        "subtask" => Block::note("The user started a sub-agent."),
        kind if BOOKKEEPING.contains(&kind) => None,
        other => return Err(format!("opencode has no part {:?} that we know", shorten(other, 40))),
    })
}

fn add_result(builder: &mut Builder, call: &Object) {
    let state = call.object("state").unwrap_or_default();
    let is_cleared = state.object("time").is_some_and(|time| time.get("compacted").is_some());
    let so_far = state.object("metadata").filter(|metadata| metadata.is_true("interrupted"));
    let (text, failed) = match state.string("status").as_deref() {
        Some("completed") if is_cleared => (Some("[The agent cleared this result.]".into()), false),
        Some("completed") => (state.string("output"), false),
        Some("error") => {
            (so_far.and_then(|so_far| so_far.string("output")).or(state.string("error")), true)
        }
        _ => (Some("this call was interrupted and has no result".into()), true),
    };
    let attached = state.items("attachments").into_iter().filter_map(Node::object);
    let attached = attached
        .filter(|_| !is_cleared)
        .filter_map(|file| Some(Block::media_at(&file.string("mime")?, &file.string("url")?)));
    let blocks = text.as_deref().and_then(Block::text).into_iter().chain(attached);
    builder.result(&call.string("callID").unwrap_or_default(), blocks, failed);
}

fn is(part: &Object, kind: &str) -> bool {
    part.string("type").is_some_and(|own| own == kind)
}
