use serde_json::{Value, json};

use super::Rules;
use crate::json::{list, string};
use crate::signature::is_signed_for_gemini;

/// Fields of the other APIs, which this one refuses as it does all that it does not know.
const FOREIGN: [&str; 6] =
    ["stream", "stream_options", "tool_choice", "messages", "max_tokens", "system"];
const DATA: [&str; 9] = [
    "text",
    "inlineData",
    "fileData",
    "functionCall",
    "functionResponse",
    "executableCode",
    "codeExecutionResult",
    "toolCall",
    "toolResponse",
];
const STAND_IN: &str = "skip_thought_signature_validator";

pub(super) fn check(rules: &Rules, body: &Value) -> Result<(), String> {
    for name in FOREIGN {
        require!(
            body.get(name).is_none(),
            "Invalid JSON payload received. Unknown name \"{name}\""
        );
    }
    let given = list(&body["contents"]);
    given.iter().enumerate().try_for_each(|(at, content)| check_parts(at, content))?;
    // Google's SDK keeps each chunk of a streamed reply as a content of its own.
    let join = |turn: &[Value]| {
        let parts = turn.iter().flat_map(|content| list(&content["parts"]));
        json!({"role": turn[0]["role"], "parts": Vec::from_iter(parts)})
    };
    let turns = given.chunk_by(|a, b| a["role"] == "model" && b["role"] == "model");
    let contents = &Vec::from_iter(turns.map(join));
    let mut open: Vec<&Value> = Vec::new();
    for (at, content) in contents.iter().enumerate() {
        let (calls, results) =
            (of_kind(content, "functionCall"), of_kind(content, "functionResponse"));
        require!(
            results.is_empty() || !open.is_empty(),
            "Please ensure that function response turn comes immediately after a function call turn."
        );
        require!(
            sorted_names(&open) == sorted_names(&results),
            "Please ensure that the number of function response parts is equal to the number of \
             function call parts of the function call turn."
        );
        require!(
            calls.is_empty() || at > 0,
            "Please ensure that function call turn comes immediately after a user turn or after a \
             function response turn."
        );
        open = calls;
    }
    require!(
        open.is_empty(),
        "Please ensure that a function call turn has its function response turn."
    );
    check_signatures(rules, body, contents)
}

fn check_parts(at: usize, content: &Value) -> Result<(), String> {
    require!(
        matches!(string(&content["role"]), "user" | "model" | ""),
        "Please use a valid role: user, model."
    );
    require!(content.get("content").is_none(), "Unknown name \"content\" at 'contents[{at}]'");
    require!(!list(&content["parts"]).is_empty(), "contents[{at}].parts must not be empty.");
    for (n, part) in list(&content["parts"]).iter().enumerate() {
        let place = format!("contents[{at}].parts[{n}]");
        require!(part.get("type").is_none(), "Unknown name \"type\" at '{place}'");
        require!(
            DATA.iter().filter(|key| !part[**key].is_null()).count() == 1,
            "{place}.data: required oneof field 'data' must have one initialized field"
        );
        let result = &part["functionResponse"];
        require!(
            result.is_null() || result["response"].is_object(),
            "Invalid value at '{place}.function_response.response' (google.protobuf.Struct)"
        );
        require!(
            list(&result["parts"]).iter().all(|own| own.get("text").is_none()),
            "Unknown name \"text\" at '{place}.function_response.parts'"
        );
    }
    Ok(())
}

/// A request that configures thinking stands for one to Gemini 3, which wants every step of the
/// current turn signed.
fn check_signatures(rules: &Rules, body: &Value, contents: &[Value]) -> Result<(), String> {
    let opens_turn = |content: &Value| {
        content["role"] != "model"
            && list(&content["parts"]).iter().any(|part| part["functionResponse"].is_null())
    };
    let turn = contents.iter().rposition(opens_turn).unwrap_or(0);
    for (at, content) in contents.iter().enumerate() {
        let parts = list(&content["parts"]);
        let first_call = parts.iter().find(|part| part["functionCall"].is_object());
        require!(
            at < turn
                || body["generationConfig"]["thinkingConfig"].is_null()
                || first_call.is_none_or(|call| call["thoughtSignature"].is_string()),
            "Function call is missing a thought_signature in functionCall parts, position {at}."
        );
        for part in parts.iter().filter(|_| rules.verify_signatures) {
            let given = part["thoughtSignature"].as_str().filter(|given| *given != STAND_IN);
            require!(
                given.is_none() || is_signed_for_gemini(parts, part),
                "Invalid thought signature."
            );
        }
    }
    Ok(())
}

fn of_kind<'a>(content: &'a Value, kind: &str) -> Vec<&'a Value> {
    list(&content["parts"]).iter().filter_map(|part| part.get(kind)).collect()
}

fn sorted_names<'a>(functions: &[&'a Value]) -> Vec<&'a str> {
    let mut names = Vec::from_iter(functions.iter().map(|function| string(&function["name"])));
    names.sort_unstable();
    names
}
