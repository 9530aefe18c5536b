//! Requests and summarisers for the engine's tests.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::sync::{Arc, Mutex};

use ctxfold::internal::{When, compact_once};
use ctxfold::{
    Budget, CompactOptions, CompactionResult, Compactor, Error, Format, History, LoopControl,
    Model, ModelError, OnText, Prompt, Reply, Transcript, async_trait,
};
use ctxfold_testkit::{Api, Script};
use futures_util::FutureExt;
use serde_json::Value;

pub(crate) const SUMMARY: &str = "The work so far concerned the zeppelin.";

pub(crate) fn format(api: Api) -> Format {
    match api {
        Api::Chat => Format::Chat,
        Api::Anthropic => Format::Anthropic,
        Api::Responses => Format::Responses,
        Api::Gemini => Format::Gemini,
    }
}

pub(crate) fn budget(window: usize, reserve: usize) -> Budget {
    let mut control = LoopControl::default();
    control.reserved_context_size = Some(reserve);
    Budget::new(window, &control, None).unwrap()
}

/// A request body on its way through ctxfold.
pub(crate) struct Request {
    pub(crate) api: Api,
    pub(crate) original: Value,
    pub(crate) transcript: Transcript,
    pub(crate) budget: Budget,
}

impl Request {
    pub(crate) fn new(api: Api, script: &Script, budget: Budget) -> Self {
        // Without a mark of its own, a plain Anthropic body reads as Chat.
        let body = match api {
            Api::Anthropic => script.clone().field("system", "Be brief.").body(api),
            _ => script.body(api),
        };
        Self::of_body(api, body, budget)
    }

    pub(crate) fn of_body(api: Api, original: Value, budget: Budget) -> Self {
        let transcript = Transcript::parse(original.to_string()).unwrap();
        assert_eq!(transcript.history().format(), format(api));
        Self { api, original, transcript, budget }
    }

    pub(crate) fn history(&self) -> &History {
        self.transcript.history()
    }

    pub(crate) fn history_mut(&mut self) -> &mut History {
        self.transcript.history_mut()
    }

    pub(crate) async fn compact(&mut self, with: &Compactor) -> Result<CompactionResult, Error> {
        let options = CompactOptions::new(self.budget);
        let result = compact_once(with, self.history_mut(), &options, When::Now).await?;
        Ok(result.unwrap())
    }

    /// For summarisers that answer at once.
    pub(crate) fn compact_now(&mut self, with: &Compactor) -> Result<CompactionResult, Error> {
        self.compact(with).now_or_never().unwrap()
    }

    pub(crate) fn compact_if_due(
        &mut self,
        with: &Compactor,
    ) -> Result<Option<CompactionResult>, Error> {
        let options = CompactOptions::new(self.budget);
        compact_once(with, self.history_mut(), &options, When::Due).now_or_never().unwrap()
    }

    /// The body that the provider would be sent.
    pub(crate) fn sent(&self) -> Value {
        serde_json::from_str(&self.transcript.write(&self.budget)).unwrap()
    }

    /// All that the model would read.
    pub(crate) fn text(&self) -> String {
        ctxfold_testkit::texts(self.api, &self.sent()).join("\n")
    }
}

type Answerer = dyn Fn(&str) -> Result<Reply, ModelError> + Send + Sync;

/// A model that answers at once and records what it was asked. Its clones share the record.
#[derive(Clone)]
pub(crate) struct Summariser {
    answer: Arc<Answerer>,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Summariser {
    pub(crate) fn new(
        answer: impl Fn(&str) -> Result<Reply, ModelError> + Send + Sync + 'static,
    ) -> Self {
        Self { answer: Arc::new(answer), asked: Arc::default() }
    }

    pub(crate) fn good() -> Self {
        Self::new(|_| Ok(Reply::from_text(Format::Chat, SUMMARY)))
    }

    pub(crate) fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }
}

#[async_trait]
impl Model for Summariser {
    fn name(&self) -> &str {
        "summariser"
    }

    async fn complete(&self, prompt: &Prompt, _: OnText<'_>) -> Result<Reply, ModelError> {
        let text = prompt.messages[0].text();
        self.asked.lock().unwrap().push(text.clone());
        (self.answer)(&text)
    }
}
