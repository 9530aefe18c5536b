//! The model that the examples talk to.
//!
//! With `CTXFOLD_BASE_URL` and `CTXFOLD_MODEL` set (and `CTXFOLD_API_KEY`, if it needs one), it is
//! that Chat Completions server. Otherwise it is a script, not a language model.

use std::env::var;
use std::sync::Arc;

use ctxfold::{
    Format, HttpModel, Message, Model, ModelError, OnText, Prompt, Reply, Role, Stop, async_trait,
};
use serde_json::json;

pub(crate) fn model() -> Result<Arc<dyn Model>, ModelError> {
    let (Ok(url), Ok(name)) = (var("CTXFOLD_BASE_URL"), var("CTXFOLD_MODEL")) else {
        eprintln!("Replies are scripted. Set CTXFOLD_BASE_URL and CTXFOLD_MODEL for a real model.");
        return Ok(Arc::new(Script));
    };
    let model = HttpModel::new(Format::Chat, &url, &name)?;
    Ok(Arc::new(model.api_key(var("CTXFOLD_API_KEY").unwrap_or_default())))
}

/// Passes each question to its first tool, if it has one, and repeats the first line of the result.
struct Script;

#[async_trait]
impl Model for Script {
    fn name(&self) -> &str {
        "a script"
    }

    async fn complete(&self, prompt: &Prompt, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let last = prompt.messages.last().ok_or(ModelError::Other("no message".into()))?;
        let said = last.text();
        let text = match (last.role(), prompt.tools.first()) {
            (Role::Tool, _) => said.lines().next().unwrap_or_default(),
            (_, Some(tool)) => {
                let subject = said.split_whitespace().last().unwrap_or_default();
                return call(&tool.name, subject.trim_end_matches('?'));
            }
            _ => "A real model would have written something here.",
        };
        on_text(text);
        Ok(Reply::from_text(Format::Chat, text))
    }
}

fn call(tool: &str, id: &str) -> Result<Reply, ModelError> {
    let function = json!({"name": tool, "arguments": json!({"id": id}).to_string()});
    let call = json!({"id": format!("call_{id}"), "type": "function", "function": function});
    let message = json!({"role": "assistant", "content": null, "tool_calls": [call]});
    let message = Message::parse(Format::Chat, &message.to_string());
    Ok(Reply::new(vec![message.map_err(|why| ModelError::Other(why.to_string()))?], Stop::Finished))
}
