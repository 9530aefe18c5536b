//! What a client must know to call an API. Each API's `client.rs` implements [`Client`].

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{Format, Message, ModelError, Prompt, Reply, ToolSpec, UsageMeter};

/// Receives a reply's text as it arrives.
pub type OnText<'a> = &'a mut (dyn FnMut(&str) + Send);

/// How one API's requests are written, and its replies read.
pub trait Client: Sync {
    /// What the paths of this model's endpoints start with, under the base URL.
    fn path(&self, model: &str) -> String;

    /// The base of a path that ends as [`Client::path`] does, and the model if the path names it.
    fn split_path<'a>(&self, path: &'a str) -> Option<(&'a str, &'a str)> {
        Some((path.strip_suffix(&self.path(""))?.strip_suffix('/')?, ""))
    }

    /// What each endpoint that takes a conversation adds to that path.
    fn suffixes(&self) -> &'static [(&'static str, Purpose)] {
        &[("", Purpose::Reply)]
    }

    /// The endpoint for streams, if a request does not ask for one in its body.
    fn stream_endpoint(&self) -> Option<StreamEndpoint> {
        None
    }

    /// The version that its paths start with.
    fn version(&self) -> &'static str {
        "v1"
    }

    /// Whether its SDKs put the version after any base URL, so that those come without one.
    fn adds_version_to_base_url(&self) -> bool {
        false
    }

    /// The header that carries a key.
    fn credential(&self, key: &str) -> (&'static str, String) {
        ("authorization", format!("Bearer {key}"))
    }

    /// Headers that the API requires.
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// The output cap to send when none was chosen, if the API requires one.
    fn required_output_cap(&self) -> Option<usize> {
        None
    }

    /// The body of a streaming request.
    fn request(&self, model: &str, prompt: &Prompt, quirks: Quirks) -> String;

    /// A tool's definition.
    fn tool(&self, tool: &ToolSpec) -> Value;

    /// The field of a reply that holds its usage.
    fn usage_key(&self) -> &'static str {
        "usage"
    }

    /// Adds what a `usage` object says to `meter`.
    fn read_usage(&self, usage: &Value, meter: &mut UsageMeter);

    /// Tells `meter` if a reply, or an event of one, shows that its usage is not the prompt's size.
    fn read_rounds(&self, _reply: &Value, _meter: &mut UsageMeter) {}

    /// What to send instead, if `refusal` objects to something that the call can do without.
    fn adapt(&self, sent: Quirks, refusal: &str) -> Option<Quirks>;

    /// A reader for one reply.
    fn reply_builder(&self) -> Box<dyn ReplyBuilder>;

    /// Corrects what the server said of its reply to `request`.
    fn review(&self, _request: &str, _reply: &mut Reply) {}
}

/// The client for the API of this format.
pub fn client_for(format: Format) -> &'static dyn Client {
    format.wire()
}

/// How a request's URL asks for a stream of events.
#[derive(Clone, Copy, Debug)]
pub struct StreamEndpoint {
    /// What it adds to [`Client::path`].
    pub suffix: &'static str,
    /// The name and value of its query parameter.
    pub parameter: (&'static str, &'static str),
}

/// Why a conversation is sent to a provider.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// For the model's next reply.
    Reply,
    /// To have its tokens counted.
    Count,
    /// For the vendor's own compaction.
    Compaction,
}

/// An endpoint that takes a conversation.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    /// Its API.
    pub format: Format,
    /// What it does with the conversation.
    pub purpose: Purpose,
    /// What its path adds to [`Client::path`].
    pub suffix: &'static str,
}

impl Route {
    /// The base of `path`, which ends in this endpoint, and the model if the path names it.
    pub fn split<'a>(&self, path: &'a str) -> Option<(&'a str, &'a str)> {
        self.format.wire().split_path(path.trim_end_matches('/').strip_suffix(self.suffix)?)
    }
}

/// The endpoint that this path ends in.
pub fn route_at_path(path: &str) -> Option<Route> {
    let routes = |format: Format| {
        let suffixes = format.wire().suffixes().iter();
        suffixes.map(move |&(suffix, purpose)| Route { format, purpose, suffix })
    };
    Format::ALL.into_iter().flat_map(routes).find(|route| route.split(path).is_some())
}

/// Builds a reply from its pieces.
pub trait ReplyBuilder: Send {
    /// Takes one event of a stream, and says whether it was the last.
    fn event(&mut self, event: Value, on_text: OnText<'_>) -> bool;

    /// Takes a reply that was not streamed.
    fn whole(&mut self, body: Value);

    /// Notes the `[DONE]` line.
    fn done(&mut self) {}

    /// The reply, or `None` if its end never came.
    fn finish(self: Box<Self>) -> Result<Option<Reply>, ModelError>;
}

/// How servers of one API differ in what they accept.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Quirks {
    pub(super) wants_max_completion_tokens: bool,
    pub(super) refuses_stream_options: bool,
    pub(super) refuses_encrypted_reasoning: bool,
    pub(super) output_limit: Option<usize>,
}

impl Quirks {
    /// Some compatible servers ignore `max_completion_tokens` without a word, whereas a server
    /// that cannot take `max_tokens` says so. So only OpenAI's own hosts start with the former.
    pub fn expected_at(host: &str) -> Self {
        let openai = host.ends_with(".openai.com") || host.ends_with(".openai.azure.com");
        Self { wants_max_completion_tokens: openai, ..Self::default() }
    }
}

/// A JSON object whose values keep their exact text.
pub(super) type Fields = BTreeMap<String, Box<RawValue>>;

pub(super) fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    to_raw_value(value).expect("messages and JSON values always serialise")
}

/// A streaming request. Messages go into it byte for byte.
pub(super) struct Body(Fields);

impl Body {
    pub(super) fn new(model: &str) -> Self {
        Self(Fields::from([("model".into(), raw(model)), ("stream".into(), raw(&true))]))
    }

    pub(super) fn set(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.0.insert(key.into(), raw(value));
    }

    /// Providers refuse some empty lists.
    pub(super) fn set_list(&mut self, key: &str, items: impl Iterator<Item = impl Serialize>) {
        let items: Vec<_> = items.collect();
        if !items.is_empty() {
            self.set(key, &items);
        }
    }

    pub(super) fn finish(self) -> String {
        Box::<str>::from(raw(&self.0)).into()
    }
}

pub(super) fn system_text(prompt: &Prompt) -> Option<&str> {
    prompt.system.as_deref().filter(|text| !text.trim().is_empty())
}

pub(super) fn message(format: Format, value: &impl Serialize) -> Result<Message, ModelError> {
    Message::parse(format, raw(value).get())
        .map_err(|why| ModelError::Other(format!("the reply is not a valid message: {why}")))
}

/// The text at `key`; empty if there is none.
pub fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or_default()
}

/// A whole number of tokens.
pub fn count(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

/// Moves a field out; null if there is none.
pub(super) fn take(value: &mut Value, key: &str) -> Value {
    value.get_mut(key).map(Value::take).unwrap_or_default()
}

/// An array's objects; none for any other value.
pub(super) fn objects(list: Value) -> impl Iterator<Item = Value> {
    let items = if let Value::Array(items) = list { items } else { Vec::new() };
    items.into_iter().filter(Value::is_object)
}

pub(super) fn append(slot: &mut Value, piece: &str) {
    match slot {
        Value::String(text) => text.push_str(piece),
        _ => *slot = piece.into(),
    }
}

/// A call's arguments as a JSON object. Servers parse the arguments in a history and refuse it for
/// ever if they cannot, so anything else is kept as a string inside an object.
pub(super) fn sendable_arguments(arguments: &str) -> Box<RawValue> {
    if arguments.trim().is_empty() {
        return raw(&json!({}));
    }
    let is_object = serde_json::from_str::<Value>(arguments).is_ok_and(|value| value.is_object());
    let exact = is_object.then(|| serde_json::from_str(arguments).ok()).flatten();
    exact.unwrap_or_else(|| raw(&json!({ "invalid_arguments": arguments })))
}

/// An id for a call that came without one: nine letters and digits, which even Mistral accepts.
pub(super) fn new_call_id() -> String {
    format!("{:09x}", RandomState::new().hash_one(0) >> 28)
}
