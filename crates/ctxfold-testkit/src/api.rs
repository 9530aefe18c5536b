use serde_json::Value;

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    /// OpenAI Chat Completions.
    Chat,
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Responses.
    Responses,
}

impl Api {
    /// Every format.
    pub const ALL: [Api; 3] = [Api::Chat, Api::Anthropic, Api::Responses];

    /// The endpoint's path, from `/v1` on.
    pub fn path(self) -> &'static str {
        match self {
            Api::Chat => "/v1/chat/completions",
            Api::Anthropic => "/v1/messages",
            Api::Responses => "/v1/responses",
        }
    }

    /// The request field that holds the conversation.
    pub fn messages_key(self) -> &'static str {
        if self == Api::Responses { "input" } else { "messages" }
    }

    /// A request's messages or input items; none if that field is not an array.
    pub fn messages(self, body: &Value) -> &[Value] {
        crate::json::list(&body[self.messages_key()])
    }
}
