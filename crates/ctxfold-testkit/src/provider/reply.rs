//! Whole replies and errors, in each API's shape.

use serde_json::{Value, json};

use super::answer::Kind;
use super::{Answer, Received};
use crate::json::string;
use crate::signature::Signer;
use crate::{Api, count_text};

pub(super) fn error(api: Api, status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    match api {
        Api::Anthropic => json!({"type": "error", "error": {"type": kind, "message": message}}),
        Api::Gemini => {
            json!({"error": {"code": status, "message": message, "status": kind.to_uppercase()}})
        }
        _ => json!({"error": {"message": message, "type": kind, "param": null, "code": null}}),
    }
}

pub(super) fn overflow(api: Api, tokens: usize, cap: usize, window: usize) -> Value {
    let message = match (api, tokens > window) {
        (Api::Chat, true) => format!(
            "This model's maximum context length is {window} tokens. However, your messages \
             resulted in {tokens} tokens. Please reduce the length of the messages."
        ),
        (Api::Chat, false) => format!(
            "This model's maximum context length is {window} tokens. However, you requested {} \
             tokens ({tokens} in the messages, {cap} in the completion). Please reduce the length \
             of the messages or completion.",
            tokens.saturating_add(cap)
        ),
        (Api::Anthropic, true) => format!("prompt is too long: {tokens} tokens > {window} maximum"),
        (Api::Anthropic, false) => format!(
            "input length and `max_tokens` exceed context limit: {tokens} + {cap} > {window}, \
             decrease input length or `max_tokens` and try again"
        ),
        (Api::Gemini, _) => format!(
            "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        ),
        (Api::Responses, _) => "Your input exceeds the context window of this model. Please \
                                adjust your input and try again."
            .into(),
    };
    let mut body = error(api, 400, &message);
    if matches!(api, Api::Chat | Api::Responses) {
        body["error"]["code"] = "context_length_exceeded".into();
        body["error"]["param"] = api.messages_key().into();
    }
    body
}

pub(super) fn whole(api: Api, request: &Received, answer: &Answer, serial: usize) -> Value {
    let mut reply = match api {
        Api::Chat => chat(answer, serial),
        Api::Anthropic => anthropic(&request.body, answer, serial),
        Api::Responses => responses(answer, serial),
        Api::Gemini => super::gemini::reply(answer),
    };
    if let Some(model) = request.body.get("model") {
        reply["model"] = model.clone();
    }
    if !answer.omit_usage {
        reply[if api == Api::Gemini { "usageMetadata" } else { "usage" }] =
            usage(api, request, answer);
    }
    reply
}

fn usage(api: Api, request: &Received, answer: &Answer) -> Value {
    let input = answer.prompt_tokens.unwrap_or(request.tokens);
    let cached = request.cached_tokens.min(input);
    let reasoning = answer.reasoning.as_deref().map_or(0, count_text);
    let calls: usize = answer.calls.iter().map(|(_, args)| count_text(&args.to_string())).sum();
    let output = reasoning + calls + answer.text.as_deref().map_or(0, count_text);
    // Splitting the new part makes a client that overlooks any of the three fields count wrong.
    let written = (input - cached) / 2;
    match api {
        Api::Chat => json!({
            "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output,
            "prompt_tokens_details": {"cached_tokens": cached},
        }),
        Api::Anthropic => json!({
            "input_tokens": input - cached - written, "output_tokens": output,
            "cache_creation_input_tokens": written, "cache_read_input_tokens": cached,
        }),
        Api::Responses => json!({
            "input_tokens": input, "output_tokens": output, "total_tokens": input + output,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens_details": {"reasoning_tokens": reasoning},
        }),
        Api::Gemini => json!({
            "promptTokenCount": input, "cachedContentTokenCount": cached, "totalTokenCount": input + output,
            "candidatesTokenCount": output - reasoning, "thoughtsTokenCount": reasoning,
        }),
    }
}

fn chat(answer: &Answer, serial: usize) -> Value {
    let mut message = json!({"role": "assistant", "content": null});
    message[if answer.kind == Kind::Refusal { "refusal" } else { "content" }] = json!(answer.text);
    if let Some(reasoning) = &answer.reasoning {
        message["reasoning_content"] = json!(reasoning);
    }
    let mut finish = "stop";
    if !answer.calls.is_empty() {
        let calls = answer.calls.iter().enumerate().map(|(n, (name, arguments))| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"id": format!("call_{serial}_{n}"), "type": "function", "function": function})
        });
        (message["tool_calls"], finish) = (calls.collect(), "tool_calls");
    }
    if answer.kind == Kind::CutOff {
        finish = "length";
    }
    json!({
        "id": format!("chatcmpl-{serial}"), "object": "chat.completion", "created": 0,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
    })
}

fn anthropic(body: &Value, answer: &Answer, serial: usize) -> Value {
    let thinks = matches!(string(&body["thinking"]["type"]), "enabled" | "adaptive");
    let mut content = Vec::new();
    if let Some(thinking) = answer.reasoning.as_deref().or(thinks.then_some("Let me see.")) {
        let signature = if thinks { Signer::after(body).sign(thinking) } else { String::new() };
        content.push(json!({"type": "thinking", "thinking": thinking, "signature": signature}));
    }
    content.extend(answer.text.iter().map(|text| json!({"type": "text", "text": text})));
    content.extend(answer.calls.iter().enumerate().map(|(n, (name, input))| {
        json!({"type": "tool_use", "id": format!("toolu_{serial}_{n}"), "name": name, "input": input})
    }));
    let stop = match answer.kind {
        Kind::CutOff => "max_tokens",
        Kind::Refusal => "refusal",
        _ if answer.calls.is_empty() => "end_turn",
        _ => "tool_use",
    };
    json!({
        "id": format!("msg_{serial}"), "type": "message", "role": "assistant", "content": content,
        "stop_reason": stop, "stop_sequence": null,
    })
}

fn responses(answer: &Answer, serial: usize) -> Value {
    let owner =
        if answer.reasoning.is_some() { format!("rs_{serial}") } else { serial.to_string() };
    let cut_off = answer.kind == Kind::CutOff;
    let status = if cut_off { "incomplete" } else { "completed" };
    let mut output = Vec::new();
    output.extend(answer.reasoning.iter().map(|text| {
        json!({
            "type": "reasoning", "id": owner, "encrypted_content": format!("sealed-{serial}"),
            "summary": [{"type": "summary_text", "text": text}],
        })
    }));
    output.extend(answer.text.iter().map(|text| {
        let part = match answer.kind {
            Kind::Refusal => json!({"type": "refusal", "refusal": text}),
            _ => json!({"type": "output_text", "text": text, "annotations": []}),
        };
        json!({
            "type": "message", "id": format!("msg_{owner}"), "role": "assistant",
            "status": status, "content": [part],
        })
    }));
    output.extend(answer.calls.iter().enumerate().map(|(n, (name, arguments))| {
        let (kind, prefix, key, text) = match arguments {
            Value::String(input) => ("custom_tool_call", "ctc", "input", input.clone()),
            _ => ("function_call", "fc", "arguments", arguments.to_string()),
        };
        let mut call = json!({
            "type": kind, "id": format!("{prefix}_{n}_{owner}"), "status": status,
            "call_id": format!("call_{serial}_{n}"), "name": name, key: text,
        });
        if let Some(namespace) = &answer.namespace {
            call["namespace"] = json!(namespace);
        }
        call
    }));
    json!({
        "id": format!("resp_{serial}"), "object": "response", "created_at": 0, "status": status,
        "output": output, "error": null,
        "incomplete_details": cut_off.then(|| json!({"reason": "max_output_tokens"})),
    })
}
