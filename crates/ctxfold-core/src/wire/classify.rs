//! What a provider's error means. Status codes say little, so the body decides.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::client::{count, text};
use super::{ModelError, OverflowSign};

/// How providers word an overflow. A group captures the window. The size that they give for the
/// prompt is never read: vLLM derives it from the limit instead of counting.
const OVERFLOWS: &[&str] = &[
    r"maximum context length is (\d[\d,]*)", // OpenAI, DeepSeek, OpenRouter, vLLM
    r"tokens exceed the configured limit of (\d[\d,]*)", // OpenAI
    r"prompt is too long: [\d,]+ tokens > (\d[\d,]*)", // Anthropic
    r"exceed context limit: [\d,]+ \+ [\d,]+ > (\d[\d,]*)", // Anthropic
    r"exceeds the maximum number of tokens allowed \(?(\d[\d,]*)", // Gemini
    r"exceeded model token limit:? ?(\d[\d,]*)?", // Kimi
    r"exceeds the available context size(?: \((\d+) tokens)?", // llama.cpp
    r"n_keep\W+\d+\W+>= n_ctx\W+(\d+)",      // LM Studio
    r"loaded with (?:a )?context length of only (\d+)", // LM Studio
    r"too large for model with (\d+) maximum context length", // Mistral
    r"maximum prompt length is (\d[\d,]*)",  // xAI
    r"longer than the model's context length(?: \((\d+) tokens)?", // Together
    r"range of input length should be \[1, ?(\d+)\]", // DashScope
    r"prompt token count of \d+ exceeds the limit of (\d+)", // Copilot
    r"longer than the maximum model length of (\d+)", // vLLM
    r"exceeds (?:the )?(?:model's )?maximum (?:context|allowed input) length(?: of | \(|: )(\d[\d,]*)", // vLLM, SGLang
    r"`inputs` (?:tokens \+ `max_new_tokens` must be <=|must have less than) (\d+)", // TGI
    r"current length is \d+ while limit is (\d+)",                                   // Cerebras
    r"context_length_exceeded|exceed_context_size_error|request_too_large|\bcode=1261\b",
    r"exceeds the (?:model's |maximum )?context (?:window|length)", // Responses, Ollama
    r"(?:prompt|input) (?:is )?too long",                           // Anthropic, Bedrock
    r"total message size \d+ exceeds limit",                        // Kimi, in bytes
    r"greater than the context length|context size has been exceeded", // LM Studio
    r"reduce the length of the messages",                           // Groq
    r"context window exceeds limit",                                // MiniMax
    // Servers keep finding new ways to say it, so these take any that names both sides.
    r"(?:exceed\w*|(?:longer|larger|greater|more) than|too (?:long|large|big) for|not fit)[^.]{0,60}\b(?:context|input|prompt|sequence)[ _-](?:length|window|size|limit|tokens?\b)",
    r"\b(?:context|prompt|input|conversation|messages)\b[^.]{0,40}\b(?:exceed\w*|too (?:long|large|many)|over)\b[^.]{0,40}\btokens?\b",
    r"\bcontext[ _-](?:length|window|size|limit)\b[^.]{0,30}\b(?:exceeded|overflow|is full|reached)|context overflow",
];

struct Patterns {
    overflows: Vec<Regex>,
    /// A request larger than a whole minute's allowance, which no wait will admit.
    allowance: Regex,
    throttled: Regex,
    media: Regex,
    /// An output cap that is out of range whatever the prompt.
    output_cap: Regex,
    signature: Regex,
    /// Spent quotas and chat templates, which arrive as 429 and 5xx but do not pass.
    lasting: Regex,
    /// Faults that pass, for errors with no status of their own.
    passing: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let compile = |pattern: &str| {
        RegexBuilder::new(pattern).case_insensitive(true).build().expect("the patterns are valid")
    };
    Patterns {
        overflows: OVERFLOWS.iter().copied().map(compile).collect(),
        allowance: compile(r"tokens per min.*limit:? (\d+), requested:? ~?(\d+)"),
        throttled: compile(
            r"too many tokens, please wait|throttl|rate.?limit|per.(?:min|day)|\btp[md]\b|quota|credits",
        ),
        media: compile(concat!(
            r"too (?:much media|many (?:total )?(?:images|documents|pdf pages))|many-image requests",
            r"|(?:at most|maximum of|more than|up to) \d+ (?:image|pdf page|document)",
            r"|(?:max(?:imum)?|exceed\w*)[^.]{0,20} number of (?:allowed )?images",
        )),
        output_cap: compile(r"^type=\S* code=\S* \W*max_(?:\w+_)?tokens\b[^.]*(?:\.\s*)?$"),
        signature: compile(concat!(
            r"invalid .?signature.? in .?thinking|bound to a different conversation",
            r"|thinking.? blocks in the latest assistant message cannot be modified",
            r"|thought.?signature|invalid_encrypted_content",
            r"|encrypted content .*could not be (?:verified|decrypted)",
        )),
        lasting: compile(concat!(
            r"insufficient.(?:quota|balance|credit)|exceeded.(?:your.)?current.quota",
            r"|credit balance|spend(?:ing)?.limit|usage.limit|billing_(?:hard_limit|error)",
            r"|jinja|template|raise_exception|roles must alternate|unexpected role",
            r"|system message must be at the beginning|no user query found",
        )),
        passing: compile(concat!(
            r"overloaded|server_error|api_error|rate.?limit|unavailable|timeout",
            r"|code=(?:408|409|429|5\d\d)\b",
        )),
    }
});

/// Whether a failed call may succeed if it is made again.
#[derive(Clone, Copy, PartialEq)]
pub enum Outlook {
    /// Worth repeating, unless the provider says otherwise.
    Passing,
    /// Not worth repeating, unless the provider says otherwise.
    Lasting,
    /// Never repeated.
    Hopeless,
}

/// The error in a reply that failed. Its text may be long, and may echo the caller's credentials.
pub fn refusal(status: u16, body: &[u8]) -> (ModelError, Outlook) {
    match serde_json::from_slice(body) {
        Ok(value) => judge(status, error_in(&value).unwrap_or(&value)),
        Err(_) => judge(status, &String::from_utf8_lossy(body).trim().into()),
    }
}

/// The error in one event, or in a whole body that came with status 200, if it holds one.
pub fn error_within(value: &Value) -> Option<(ModelError, Outlook)> {
    error_in(value).map(|error| judge(200, error))
}

fn error_in(value: &Value) -> Option<&Value> {
    // Gemini wraps its errors in a list.
    let value = value.get(0).unwrap_or(value);
    let (response, choice) = (&value["response"], &value["choices"][0]);
    let says_something = |error: &&Value| match error {
        Value::Object(fields) => fields.values().any(|field| !field.is_null() && field != ""),
        other => other.as_str().is_some_and(|text| !text.is_empty()),
    };
    let is_flat_error = matches!(text(value, "type"), "error" | "response.failed")
        || value["object"] == "error"
        || value["status"] == "failed"
        || choice["finish_reason"] == "error";
    let nested = [value, response, choice].map(|holder| &holder["error"]);
    nested.into_iter().find(says_something).or(is_flat_error.then_some(value))
}

fn judge(status: u16, error: &Value) -> (ModelError, Outlook) {
    let mut message = words(error);
    let labels = format!("type={} code={}", plain(&error["type"]), plain(&error["code"]));
    let evidence = format!("{labels} {message} {}", plain(&error["metadata"]["raw"]));
    // Cerebras refuses a long prompt with no body.
    let is_too_large = status == 413 || (status == 400 && message.is_empty());
    if message.is_empty() {
        message.push_str("it gave no reason");
    }
    if let Some((window, sign)) = overflow(status, is_too_large, &evidence) {
        let window = count(&error["n_ctx"]).or(window).filter(|window| *window > 0);
        return (ModelError::Overflow { window, message, sign }, Outlook::Hopeless);
    }
    if PATTERNS.signature.is_match(&evidence) {
        return (ModelError::Signature(message), Outlook::Hopeless);
    }
    let outlook = if PATTERNS.lasting.is_match(&evidence) {
        Outlook::Hopeless
    } else if matches!(status, 408 | 409 | 429 | 500..=599)
        || (status == 200 && PATTERNS.passing.is_match(&labels))
    {
        Outlook::Passing
    } else {
        Outlook::Lasting
    };
    (ModelError::Provider { status, message }, outlook)
}

/// If this is an overflow, the window that it names and what shows it.
fn overflow(
    status: u16,
    is_too_large: bool,
    evidence: &str,
) -> Option<(Option<usize>, OverflowSign)> {
    let number = |found: Option<regex::Match>| found?.as_str().replace(',', "").parse().ok();
    if let Some(found) = PATTERNS.allowance.captures(evidence) {
        let limit = number(found.get(1));
        let is_over = limit > Some(0) && number(found.get(2)) > limit;
        return is_over.then_some((limit, OverflowSign::Words));
    }
    let mut matches = PATTERNS.overflows.iter().filter_map(|p| p.captures(evidence)).peekable();
    let is_worded_so = matches.peek().is_some() && !PATTERNS.output_cap.is_match(evidence);
    if let Some(window) = matches.find_map(|found| number(found.get(1))) {
        return Some((Some(window), OverflowSign::Words));
    }
    let sign = match () {
        () if status == 429 || PATTERNS.throttled.is_match(evidence) => return None,
        () if PATTERNS.media.is_match(evidence) => OverflowSign::TooMuchMedia,
        () if is_worded_so => OverflowSign::Words,
        () if is_too_large => OverflowSign::Status,
        () => return None,
    };
    Some((None, sign))
}

/// The provider's own words, followed by those of a provider behind it.
fn words(error: &Value) -> String {
    let said = ["message", "detail"].iter().map(|key| &error[key]).find(|said| !said.is_null());
    let own = plain(said.unwrap_or(error));
    let upstream = plain(&error["metadata"]["raw"]);
    if upstream.is_empty() {
        return own;
    }
    let parsed = serde_json::from_str::<Value>(&upstream).unwrap_or_default();
    let said = error_in(&parsed).and_then(|error| error["message"].as_str());
    format!("{own}: {}", said.unwrap_or(&upstream))
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
