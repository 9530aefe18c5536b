use serde_json::Value;

use super::Rules;
use crate::json::{blocks, is_blank, list, string};
use crate::signature::{Forgery, Signer, is_thinking};

/// Adjacent messages of one role, which the API merges.
struct Turn<'a> {
    at: usize,
    role: &'a str,
    blocks: Vec<Value>,
}

impl Turn<'_> {
    fn ids(&self, kind: &str, key: &str) -> Vec<&str> {
        self.blocks.iter().filter(|b| b["type"] == kind).map(|b| string(&b[key])).collect()
    }
}

pub(super) fn check(rules: &Rules, body: &Value) -> Result<(), String> {
    require!(body["max_tokens"].as_u64().is_some_and(|n| n > 0), "max_tokens: Field required");
    let turns = turns(list(&body["messages"]))?;
    check_pairs(&turns)?;
    check_blocks(body, &turns)?;
    check_thinking(rules, body, &turns)?;
    if rules.verify_signatures { check_signatures(body, &turns) } else { Ok(()) }
}

fn turns(messages: &[Value]) -> Result<Vec<Turn<'_>>, String> {
    let mut turns: Vec<Turn> = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        let (role, blocks) = (string(&message["role"]), blocks(&message["content"]).into_owned());
        require!(
            matches!(role, "user" | "assistant" | "system"),
            "messages: Unexpected role \"{role}\"."
        );
        require!(
            !blocks.is_empty() || (role == "assistant" && at + 1 == messages.len()),
            "messages.{at}: all messages must have non-empty content except for the optional \
             final assistant message"
        );
        match turns.last_mut() {
            Some(last) if last.role == role => last.blocks.extend(blocks),
            _ => turns.push(Turn { at, role, blocks }),
        }
    }
    Ok(turns)
}

fn check_pairs(turns: &[Turn]) -> Result<(), String> {
    let (mut open, mut called_at): (Vec<&str>, _) = (Vec::new(), 0);
    for turn @ Turn { at, .. } in turns {
        for (n, block) in turn.blocks.iter().enumerate() {
            if block["type"] != "tool_result" {
                // Results must come before anything else.
                check_answered(called_at, &open)?;
                continue;
            }
            let id = string(&block["tool_use_id"]);
            require!(
                turn.role == "user" && open.contains(&id),
                "messages.{at}.content.{n}: unexpected `tool_use_id` found in `tool_result` \
                 blocks: {id}. Each `tool_result` block must have a corresponding `tool_use` \
                 block in the previous message."
            );
            open.retain(|call| *call != id);
        }
        check_answered(called_at, &open)?;
        (open, called_at) = (turn.ids("tool_use", "id"), *at);
        require!(
            (0..open.len()).all(|n| !open[..n].contains(&open[n])),
            "messages.{at}: `tool_use` ids must be unique"
        );
    }
    check_answered(called_at, &open)
}

fn check_answered(at: usize, open: &[&str]) -> Result<(), String> {
    require!(
        open.is_empty(),
        "messages.{at}: `tool_use` ids were found without `tool_result` blocks immediately \
         after: {}",
        open.join(", ")
    );
    Ok(())
}

fn check_blocks(body: &Value, turns: &[Turn]) -> Result<(), String> {
    let system = blocks(&body["system"]);
    let content = system.iter().chain(turns.iter().flat_map(|turn| &turn.blocks));
    let nested = content.flat_map(|block| list(&block["content"]).iter().chain([block]));
    let mut markers = Vec::new();
    for block in list(&body["tools"]).iter().chain(nested) {
        require!(
            block["type"] != "text" || !is_blank(&block["text"]),
            "messages: text content blocks must be non-empty"
        );
        require!(
            block["type"] != "tool_use" || block["input"].is_object(),
            "tool_use.input: Input should be a valid dictionary"
        );
        require!(
            !is_thinking(block) || block["cache_control"].is_null(),
            "thinking.cache_control: Extra inputs are not permitted"
        );
        markers.push(&block["cache_control"]);
    }
    markers.push(&body["cache_control"]);
    markers.retain(|marker| !marker.is_null());
    require!(
        markers.len() <= 4,
        "A maximum of 4 blocks with cache_control may be provided. Found {}.",
        markers.len()
    );
    require!(
        markers.is_sorted_by_key(|marker| marker["ttl"] != "1h"),
        "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"
    );
    Ok(())
}

fn check_thinking(rules: &Rules, body: &Value, turns: &[Turn]) -> Result<(), String> {
    let thinks = |turn: &Turn| turn.blocks.first().is_some_and(is_thinking);
    require!(
        !rules.reasoning_on_tool_turns
            || turns.iter().all(|turn| thinks(turn) || turn.ids("tool_use", "id").is_empty()),
        "The `content[].thinking` in the thinking mode must be passed back to the API."
    );
    if body["thinking"]["type"] != "enabled" {
        return Ok(());
    }
    require!(
        body["thinking"]["budget_tokens"].as_u64() < body["max_tokens"].as_u64(),
        "`max_tokens` must be greater than `thinking.budget_tokens`."
    );
    let asks = |turn: &Turn| turn.role == "user" && turn.ids("tool_result", "type").is_empty();
    let open_loop = &turns[turns.iter().rposition(asks).unwrap_or(0)..];
    if let Some(first) = open_loop.iter().find(|turn| turn.role == "assistant") {
        require!(
            thinks(first),
            "messages.{}.content.0.type: Expected `thinking` or `redacted_thinking`, but found \
             `{}`. When `thinking` is enabled, a final `assistant` message must start with a \
             thinking block",
            first.at,
            first.blocks.first().map_or("", |block| string(&block["type"]))
        );
    }
    Ok(())
}

fn check_signatures(body: &Value, turns: &[Turn]) -> Result<(), String> {
    // Compatible providers return unsigned thinking without being asked to think.
    let must_be_signed = matches!(string(&body["thinking"]["type"]), "enabled" | "adaptive");
    let mut signer = Signer::new(body);
    for Turn { at, role, blocks } in turns {
        for (n, block) in blocks.iter().enumerate() {
            if block["type"] == "thinking" && (must_be_signed || !is_blank(&block["signature"])) {
                signer.verify(block).map_err(|forgery| match forgery {
                    Forgery::Prefix => format!(
                        "messages.{at}.content.{n}: Invalid `signature` in `thinking` block. The \
                         block is bound to a different conversation. Remove the block, or set \
                         `thinking.block_binding.prefix_mismatch_behavior` to \"drop_block\"."
                    ),
                    Forgery::Text => format!(
                        "messages.{at}.content.{n}: `thinking` or `redacted_thinking` blocks in \
                         the latest assistant message cannot be modified. These blocks must \
                         remain as they were in the original response."
                    ),
                })?;
            }
            signer.add(role, block);
        }
    }
    Ok(())
}
