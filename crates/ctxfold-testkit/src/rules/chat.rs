use serde_json::Value;

use super::Rules;
use crate::json::{blocks, holds_json, is_blank, list, string};

pub(super) fn check(rules: &Rules, messages: &[Value]) -> Result<(), String> {
    let mut open: Vec<&str> = Vec::new();
    let mut previous = "";
    for (at, message) in messages.iter().enumerate() {
        let role = string(&message["role"]);
        require!(
            matches!(role, "system" | "developer" | "user" | "assistant" | "tool"),
            "Invalid value: '{role}' for 'messages[{at}].role'."
        );
        if role == "tool" {
            let Some(call) = open.iter().position(|id| message["tool_call_id"] == *id) else {
                return Err("Invalid parameter: messages with role 'tool' must be a response to \
                            a preceeding message with 'tool_calls'."
                    .into());
            };
            open.remove(call);
        } else {
            check_answered(&open)?;
            open = list(&message["tool_calls"]).iter().map(|call| string(&call["id"])).collect();
        }
        require!(
            rules.repeated_roles || role != previous || !matches!(role, "user" | "assistant"),
            "Conversation roles must alternate user/assistant/user/assistant/..."
        );
        require!(
            rules.user_after_tool || (previous, role) != ("tool", "user"),
            "Unexpected role 'user' after role 'tool'"
        );
        check_content(at, role, message)?;
        check_calls(rules, at, message)?;
        previous = role;
    }
    check_answered(&open)
}

fn check_answered(open: &[&str]) -> Result<(), String> {
    require!(
        open.is_empty(),
        "An assistant message with 'tool_calls' must be followed by tool messages responding to \
         each 'tool_call_id'. The following tool_call_ids did not have response messages: {}",
        open.join(", ")
    );
    Ok(())
}

fn check_content(at: usize, role: &str, message: &Value) -> Result<(), String> {
    let content = &message["content"];
    for part in list(content) {
        require!(part["type"] != "text" || !is_blank(&part["text"]), "text content is empty");
        require!(
            role != "tool" || part["type"] == "text",
            "Invalid 'messages[{at}]'. Messages with role 'tool' may hold text only."
        );
    }
    let filled = if content.is_string() { !is_blank(content) } else { !blocks(content).is_empty() };
    require!(
        filled || (role == "tool" && content.is_string()) || message["tool_calls"].is_array(),
        "the message at position {at} with role '{role}' must not be empty"
    );
    Ok(())
}

fn check_calls(rules: &Rules, at: usize, message: &Value) -> Result<(), String> {
    let Some(calls) = message["tool_calls"].as_array() else { return Ok(()) };
    require!(!calls.is_empty(), "Invalid 'messages[{at}].tool_calls': empty array.");
    for (n, call) in calls.iter().enumerate() {
        require!(
            call["type"] == "custom" || holds_json(&call["function"]["arguments"]),
            "Invalid 'messages[{at}].tool_calls[{n}].function.arguments': not valid JSON."
        );
    }
    require!(
        !rules.reasoning_on_tool_turns || !string(&message["reasoning_content"]).is_empty(),
        "The `reasoning_content` in the thinking mode must be passed back to the API."
    );
    Ok(())
}
