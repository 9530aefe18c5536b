//! What providers refuse, in their own words where those are known.

/// Refuses the request with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

mod anthropic;
mod chat;
mod gemini;
mod responses;

use serde_json::Value;

use crate::Api;
use crate::json::string;

/// Checks a request under [`Rules::DEFAULT`].
pub fn validate(api: Api, body: &Value) -> Result<(), String> {
    Rules::DEFAULT.validate(api, body)
}

/// The rules on which providers of one API differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// System and developer messages may come after the head.
    pub later_system: bool,
    /// Chat: a user message may follow a tool result.
    pub user_after_tool: bool,
    /// Chat: two user or two assistant messages may be adjacent.
    pub repeated_roles: bool,
    /// Chat and Anthropic: every assistant turn with tool calls must keep its reasoning.
    pub reasoning_on_tool_turns: bool,
    /// Anthropic and Gemini: thinking signatures are verified. Turn it off for recorded conversations.
    pub verify_signatures: bool,
}

impl Rules {
    /// What generated histories meet.
    pub const DEFAULT: Rules = Rules {
        later_system: true,
        user_after_tool: true,
        repeated_roles: false,
        reasoning_on_tool_turns: false,
        verify_signatures: true,
    };
    /// For real agents and recordings, which repeat roles and carry others' signatures.
    pub const LENIENT: Rules =
        Rules { repeated_roles: true, verify_signatures: false, ..Rules::DEFAULT };
    /// Qwen's chat templates.
    pub const QWEN: Rules = Rules { later_system: false, ..Rules::DEFAULT };
    /// Mistral's message order.
    pub const MISTRAL: Rules = Rules { user_after_tool: false, ..Rules::QWEN };
    /// DeepSeek in thinking mode.
    pub const DEEPSEEK: Rules = Rules { reasoning_on_tool_turns: true, ..Rules::DEFAULT };

    /// Checks a request, and gives the provider's message for the first fault found.
    pub fn validate(&self, api: Api, body: &Value) -> Result<(), String> {
        require!(
            api == Api::Gemini || body["model"].is_string(),
            "you must provide a model parameter"
        );
        if api == Api::Responses && body["input"].is_string() {
            return Ok(());
        }
        let messages = api.messages(body);
        require!(!messages.is_empty(), "{}: at least one message is required", api.messages_key());
        match api {
            Api::Chat => chat::check(self, messages)?,
            Api::Anthropic => anthropic::check(self, body)?,
            // The rest of a chained conversation is on the server, where it cannot be checked.
            Api::Responses if body["previous_response_id"].is_string() => return Ok(()),
            Api::Responses => responses::check(body)?,
            Api::Gemini => return gemini::check(self, body),
        }
        self.check_opening(messages)
    }

    fn check_opening(&self, messages: &[Value]) -> Result<(), String> {
        let is_system = |m: &Value| matches!(string(&m["role"]), "system" | "developer");
        let turns = &messages[messages.iter().take_while(|m| is_system(m)).count()..];
        require!(turns.iter().any(|m| m["role"] == "user"), "No user query found in messages.");
        require!(
            turns[0]["role"] == "user" || turns[0]["type"] == "compaction",
            "messages: first message must use the \"user\" role"
        );
        require!(
            self.later_system || !turns.iter().any(is_system),
            "System message must be at the beginning."
        );
        Ok(())
    }
}
