//! The way in for the fuzz targets.

use std::sync::mpsc;

use ctxfold::{Format, ModelError};

use crate::reply::{Observed, Reply, ReplyWatcher};

/// What the proxy made of an upstream's response.
#[derive(Debug, PartialEq)]
pub struct Relayed {
    /// The error that it found at the start.
    pub error: Option<ModelError>,
    /// What the client got.
    pub body: Vec<u8>,
    /// The prompt sizes that it learnt on the way.
    pub prompt_tokens: Vec<usize>,
    /// Each overflow that it saw on the way.
    pub overflows: Vec<ModelError>,
}

/// Reads a response and passes it on, as for a request that may overflow.
pub async fn relay(format: Format, response: reqwest::Response) -> Relayed {
    let (learn, observations) = mpsc::channel();
    let reply = Reply::open(response, true).await;
    let error = reply.error.clone();
    let watcher = ReplyWatcher::new(format, move |observed| {
        learn.send(observed).expect("it is still listening")
    });
    let body = axum::body::to_bytes(reply.relay(Some(watcher)).into_body(), usize::MAX).await;
    let body = body.expect("the response is whole").into();
    let mut relayed = Relayed { error, body, prompt_tokens: Vec::new(), overflows: Vec::new() };
    for observed in observations.try_iter() {
        match observed {
            Observed::PromptTokens(tokens) => relayed.prompt_tokens.push(tokens),
            Observed::Overflow(error) => relayed.overflows.push(error),
            Observed::End(_) => {}
        }
    }
    relayed
}
