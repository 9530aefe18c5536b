#![allow(dead_code, reason = "each test file uses a part")]

use ctxfold::{Format, HttpModel, Message, Model, ModelError, Prompt, Reply};
use ctxfold_testkit::{Answer, Provider};
use serde_json::Value;

pub(crate) const FORMATS: [Format; 4] =
    [Format::Chat, Format::Anthropic, Format::Responses, Format::Gemini];

pub(crate) fn model(format: Format, provider: &Provider) -> HttpModel {
    HttpModel::new(format, &provider.url(), Provider::MODEL).unwrap()
}

/// A provider that gives these answers and then says `ok`, and a client for it.
pub(crate) fn scripted(
    format: Format,
    answers: impl IntoIterator<Item = Answer>,
) -> (Provider, HttpModel) {
    let provider = Provider::builder().queue(answers).start();
    let model = model(format, &provider);
    (provider, model)
}

pub(crate) fn hello(format: Format) -> Prompt {
    Prompt::new(vec![Message::user(format, "Hello")])
}

pub(crate) async fn send(model: &HttpModel, prompt: &Prompt) -> Result<Reply, ModelError> {
    model.complete(prompt, &mut |_| {}).await
}

pub(crate) async fn ask(model: &HttpModel) -> Result<Reply, ModelError> {
    send(model, &hello(model.format())).await
}

pub(crate) fn events(events: impl IntoIterator<Item = Value>) -> Answer {
    let body: String = events.into_iter().map(|event| format!("data: {event}\n\n")).collect();
    Answer::raw(200, "text/event-stream", body)
}

pub(crate) fn json_of(message: &Message) -> Value {
    serde_json::from_str(message.json()).unwrap()
}
