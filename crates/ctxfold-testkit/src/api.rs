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
    /// Gemini's `generateContent`.
    Gemini,
}

impl Api {
    /// Every format.
    pub const ALL: [Api; 4] = [Api::Chat, Api::Anthropic, Api::Responses, Api::Gemini];

    /// The endpoint's path, from its version on.
    pub fn path(self) -> &'static str {
        match self {
            Api::Chat => "/v1/chat/completions",
            Api::Anthropic => "/v1/messages",
            Api::Responses => "/v1/responses",
            Api::Gemini => "/v1beta/models/test-model:generateContent",
        }
    }

    /// The path and the body to post for `body`, whose `stream` field Gemini takes in the path.
    pub fn posted(self, mut body: Value) -> (&'static str, Value) {
        let Some(fields) = body.as_object_mut().filter(|_| self == Api::Gemini) else {
            return (self.path(), body);
        };
        fields.remove("stream_options");
        match fields.remove("stream") {
            Some(Value::Bool(true)) => {
                ("/v1beta/models/test-model:streamGenerateContent?alt=sse", body)
            }
            _ => (self.path(), body),
        }
    }

    pub(crate) fn at(path: &str) -> Option<Api> {
        let is_gemini =
            [":generateContent", ":streamGenerateContent"].iter().any(|end| path.ends_with(end));
        Api::ALL.into_iter().find(|api| path == api.path()).or(is_gemini.then_some(Api::Gemini))
    }

    /// The request field that holds the conversation.
    pub fn messages_key(self) -> &'static str {
        match self {
            Api::Chat | Api::Anthropic => "messages",
            Api::Responses => "input",
            Api::Gemini => "contents",
        }
    }

    /// A request's messages or input items; none if that field is not an array.
    pub fn messages(self, body: &Value) -> &[Value] {
        crate::json::list(&body[self.messages_key()])
    }
}
