use serde_json::Value;

use crate::json::{blocks, holds_json, is_blank, list, string};

pub(super) fn check(body: &Value) -> Result<(), String> {
    let items = list(&body["input"]);
    let mut open: Vec<&str> = Vec::new();
    let mut reasoning = "";
    for (at, item) in items.iter().enumerate() {
        let (kind, id) = (item["type"].as_str().unwrap_or("message"), string(&item["id"]));
        let call_id = string(&item["call_id"]);
        if kind == "reasoning" {
            check_reasoning(body, at, item, items.get(at + 1))?;
            reasoning = id;
        } else if kind == "message" {
            check_message(at, item)?;
            if item["role"] == "user" {
                check_answered(&open)?;
            }
        } else if kind.ends_with("_call_output") {
            let Some(call) = open.iter().position(|open| *open == call_id) else {
                return Err(format!(
                    "No tool call found for function call output with call_id {call_id}."
                ));
            };
            open.remove(call);
        } else if kind.ends_with("_call") && !call_id.is_empty() {
            require!(
                kind != "function_call" || holds_json(&item["arguments"]),
                "Invalid 'input[{at}].arguments': not valid JSON."
            );
            open.push(call_id);
        }
        // A real server remembers which reasoning an item came with. Ours spell it: `fc_0_rs_7`.
        if let Some(start) = id.find("_rs_") {
            let needed = &id[start + 1..];
            require!(
                needed == reasoning,
                "Item '{id}' of type '{kind}' was provided without its required 'reasoning' \
                 item: '{needed}'."
            );
        }
    }
    check_answered(&open)
}

fn check_answered(open: &[&str]) -> Result<(), String> {
    require!(open.is_empty(), "No tool output found for function call {}.", open[0]);
    Ok(())
}

fn check_message(at: usize, message: &Value) -> Result<(), String> {
    let role = string(&message["role"]);
    require!(
        matches!(role, "system" | "developer" | "user" | "assistant"),
        "Invalid value: '{role}' for 'input[{at}].role'."
    );
    let parts = blocks(&message["content"]);
    require!(
        !parts.is_empty(),
        "the message at position {at} with role '{role}' must not be empty"
    );
    require!(!parts.iter().filter_map(|p| p.get("text")).any(is_blank), "text content is empty");
    let expected = if role == "assistant" { "output_text" } else { "input_text" };
    for part in list(&message["content"]).iter().filter(|part| part["text"].is_string()) {
        require!(
            part["type"] == expected,
            "Invalid value: '{}'. Supported values are: '{expected}'.",
            string(&part["type"])
        );
    }
    Ok(())
}

fn check_reasoning(
    body: &Value,
    at: usize,
    item: &Value,
    next: Option<&Value>,
) -> Result<(), String> {
    let id = string(&item["id"]);
    require!(item["summary"].is_array(), "Missing required parameter: 'input[{at}].summary'.");
    require!(
        body["store"] != false || id.is_empty() || item["encrypted_content"].is_string(),
        "Item with id '{id}' not found. Items are not persisted when `store` is set to false."
    );
    require!(
        next.is_some_and(|next| {
            let kind = string(&next["type"]);
            next["role"] == "assistant" || kind == "reasoning" || kind.ends_with("_call")
        }),
        "Item '{id}' of type 'reasoning' was provided without its required following item."
    );
    Ok(())
}
