//! Requests of Gemini's API. Their path names the model, and says whether the reply is streamed.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::reply::PartialReply;
use super::{Gemini, content};
use crate::json::{array, object};
use crate::wire::client::{self, Client, Purpose, Quirks, ReplyBuilder, count};
use crate::wire::{Message, Prompt, Role, ToolSpec, UsageMeter, Wire};

/// What holds a model in a path. The last is for models that are deployed on Vertex AI.
const COLLECTIONS: [&str; 3] = ["models", "tunedModels", "endpoints"];
/// Gemini Code Assist has this path for all models, and names the model in the body.
const CODE_ASSIST: &str = "/v1internal";

impl Client for Gemini {
    fn path(&self, model: &str) -> String {
        let (collection, name) = model
            .split_once('/')
            .filter(|(collection, _)| COLLECTIONS.contains(collection))
            .unwrap_or((COLLECTIONS[0], model));
        format!(
            "{collection}/{}",
            name.replace('%', "%25").replace('/', "%2F").replace('\\', "%5C")
        )
    }

    fn split_path<'a>(&self, path: &'a str) -> Option<(&'a str, &'a str)> {
        if path.ends_with(CODE_ASSIST) {
            return Some((path, ""));
        }
        let (rest, model) = path.rsplit_once('/')?;
        let (base, collection) = rest.rsplit_once('/')?;
        COLLECTIONS.contains(&collection).then_some((base, model))
    }

    fn suffixes(&self) -> &'static [(&'static str, Purpose)] {
        &[
            (":generateContent", Purpose::Reply),
            (":streamGenerateContent", Purpose::Reply),
            (":countTokens", Purpose::Count),
        ]
    }

    fn stream_endpoint(&self) -> Option<client::StreamEndpoint> {
        Some(client::StreamEndpoint { suffix: ":streamGenerateContent", parameter: ("alt", "sse") })
    }

    fn version(&self) -> &'static str {
        "v1beta"
    }

    fn adds_version_to_base_url(&self) -> bool {
        true
    }

    fn credential(&self, key: &str) -> (&'static str, String) {
        ("x-goog-api-key", key.to_owned())
    }

    fn request(&self, _model: &str, prompt: &Prompt, _quirks: Quirks) -> String {
        let (system, messages): (Vec<_>, Vec<_>) =
            prompt.messages.iter().partition(|message| message.role() == Role::System);
        let own = client::system_text(prompt).map(|text| self.text_block(text));
        let system =
            Vec::from_iter(own.into_iter().chain(system.into_iter().flat_map(Message::blocks)));
        let messages = Vec::from_iter(messages.into_iter().map(|message| message.json().into()));

        let mut body = BTreeMap::from([("contents", array(&messages))]);
        if !system.is_empty() {
            body.insert("systemInstruction", content("user", &system));
        }
        if !prompt.tools.is_empty() {
            body.insert("tools", json!([declaring(&prompt.tools)]).to_string());
        }
        if let Some(cap) = prompt.max_output_tokens {
            body.insert("generationConfig", json!({ "maxOutputTokens": cap }).to_string());
        }
        object(&Vec::from_iter(body.iter().map(|(key, value)| (*key, value.as_str()))))
    }

    fn tool(&self, tool: &ToolSpec) -> Value {
        declaring(std::slice::from_ref(tool))
    }

    fn usage_key(&self) -> &'static str {
        "usageMetadata"
    }

    /// What the provider's own tools add is counted apart from the prompt, and is left out here.
    fn read_usage(&self, usage: &Value, meter: &mut UsageMeter) {
        let tokens = |key: &str| count(&usage[key]).unwrap_or(0);
        let prompt = tokens("promptTokenCount");
        if prompt > 0 {
            meter.cache_read = tokens("cachedContentTokenCount").min(prompt);
            meter.uncached = prompt - meter.cache_read;
            meter.output =
                tokens("candidatesTokenCount").saturating_add(tokens("thoughtsTokenCount"));
        }
    }

    /// Any chunk of a stream may have usage, but only the last has the final counts.
    fn read_rounds(&self, reply: &Value, meter: &mut UsageMeter) {
        let candidate = &reply.get("response").unwrap_or(reply)["candidates"][0];
        meter.is_partial = candidate.is_object() && candidate["finishReason"].is_null();
    }

    fn adapt(&self, _sent: Quirks, _refusal: &str) -> Option<Quirks> {
        None
    }

    fn reply_builder(&self) -> Box<dyn ReplyBuilder> {
        Box::<PartialReply>::default()
    }
}

/// One tool that declares all of `functions`. `parameters` would take only a part of JSON Schema.
fn declaring(functions: &[ToolSpec]) -> Value {
    let declaration = |ToolSpec { name, description, parameters }: &ToolSpec| json!({ "name": name, "description": description, "parametersJsonSchema": parameters });
    json!({ "functionDeclarations": Vec::from_iter(functions.iter().map(declaration)) })
}
