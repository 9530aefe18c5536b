//! Each provider's errors, in its own words.
#![cfg(feature = "http")]

use ctxfold::ModelError;
use ctxfold::internal::http::{classify, classify_event};
use serde_json::{Value, json};

fn said(status: u16, message: &str) -> ModelError {
    classify(status, json!({"error": {"message": message}}).to_string().as_bytes())
}

#[track_caller]
fn assert_overflow(error: ModelError, named: Option<usize>) {
    assert!(matches!(error, ModelError::Overflow { window, .. } if window == named), "{error:?}");
}

#[test]
fn the_window_is_learnt_and_no_other_number() {
    for message in [
        "This model's maximum context length is 4096 tokens. However, you requested 97 output \
         tokens and your prompt contains at least 4000 input tokens",
        "This endpoint's maximum context length is 4,096 tokens. However, you requested about 9000",
        "Input tokens exceed the configured limit of 4096 tokens.",
        "prompt is too long: 9000 tokens > 4096 maximum",
        "input length and `max_tokens` exceed context limit: 4000 + 500 > 4096, decrease",
        "The input token count (9000) exceeds the maximum number of tokens allowed (4096).",
        "Invalid request: Your request exceeded model token limit: 4096 (requested: 9000)",
        "is greater than the context length (n_keep: 9000 >= n_ctx: 4096)",
        "the first 9000 tokens. However, the model is loaded with context length of only 4096 tokens",
        "Cannot truncate prompt with n_keep (9000) >= n_ctx (4096)",
        "Request too large on tokens per minute (TPM): Limit 4096, Requested 9000",
        "Prompt contains 9000 tokens, too large for model with 4096 maximum context length",
        "This model's maximum prompt length is 4096 but the request contains 9000 tokens.",
        "The input (9000 tokens) is longer than the model's context length (4096 tokens).",
        "Range of input length should be [1, 4096]",
        "prompt token count of 9000 exceeds the limit of 4096",
    ] {
        assert_overflow(said(400, message), Some(4096));
    }
}

#[test]
fn some_overflows_name_no_window() {
    for message in [
        "Your input exceeds the context window of this model.",
        "The input exceeds the model's context window",
        "total message size 3000000 exceeds limit 2097152",
        "Context size has been exceeded",
        "Please reduce the length of the messages or completion",
        "The model returned the following errors: Input is too long for requested model.",
        "context window exceeds limit",
    ] {
        assert_overflow(said(400, message), None);
    }
    assert_overflow(classify(400, br#"{"error":{"code":"1261","message":"?"}}"#), None);
    assert_overflow(classify(413, b"<html>Too Large</html>"), None);
    assert_overflow(classify(400, b""), None);
}

#[test]
fn every_envelope_is_opened_under_any_status() {
    let message = "prompt is too long: 9000 tokens > 4096 maximum";
    let error = json!({"error": {"message": message}});
    let bodies: [Value; 6] = [
        json!([error]),
        json!({"error": message}),
        json!({"object": "error", "message": message}),
        json!({"type": "response.failed", "response": error}),
        json!({"error": {"code": 502, "message": "Failed", "metadata": {"raw": error.to_string()}}}),
        json!({"error": {"type": "exceed_context_size_error", "n_ctx": 4096, "message": "Full"}}),
    ];
    for body in bodies.map(|body| body.to_string()) {
        assert_overflow(classify(500, body.as_bytes()), Some(4096));
        assert_overflow(classify_event(body.as_bytes()).unwrap(), Some(4096));
    }
    assert_eq!(classify_event(br#"{"response":{"error":null}}"#), None);
    assert_eq!(classify_event(br#"{"choices":[{"delta":{"content":"input too long"}}]}"#), None);
}

#[test]
fn throttling_and_output_caps_are_not_overflows() {
    for (status, message) in [
        (400, "Too many tokens, please wait before trying again."),
        (429, "Rate limit on tokens per min (TPM): Limit 6000, Used 5000, Requested 2000"),
        (413, "On tokens per minute (TPM): Limit 6000, Requested 2000"),
        (429, "Over 40,000 input tokens per minute. Reduce the length of the messages."),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        (400, "max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens"),
    ] {
        assert!(matches!(said(status, message), ModelError::Provider { .. }), "{message}");
    }
}

#[test]
fn refused_reasoning_is_told_apart() {
    for message in [
        "messages.1.content.0: Invalid `signature` in `thinking` block.",
        "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified",
        "Function call is missing a thought_signature in functionCall parts",
    ] {
        assert_eq!(said(400, message), ModelError::Signature(message.into()));
    }
    let unrelated = said(403, "The request signature we calculated does not match");
    assert!(matches!(unrelated, ModelError::Provider { .. }));
}
