//! Clients for the wire formats, over HTTP.

pub(crate) mod client;
mod connection;
mod read;
mod retry;
pub(crate) mod secrets;
pub(crate) mod url;
mod window;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use ctxfold_core::wire::Quirks;
use ctxfold_core::{Format, Reply};
use reqwest::header::HeaderMap;
use reqwest::{Client, Url};
use tokio::time::Instant;

use self::connection::Connection;
use self::url::BaseUrl;
use self::window::WindowCache;
use crate::{Model, ModelError, OnText, Prompt};

/// How often one call is reshaped for a server that refuses an optional field.
const MAX_ADAPTATIONS: usize = 2;

/// A model behind Chat Completions, Anthropic Messages, OpenAI Responses or Gemini's API. It is
/// cheap to clone, and clones share their connections and what they learn about the server.
///
/// ```
/// use ctxfold::{Format, HttpModel};
///
/// let model = HttpModel::new(Format::Chat, "http://127.0.0.1:8080", "qwen3")?.max_retries(4);
/// # Ok::<(), ctxfold::ModelError>(())
/// ```
#[derive(Clone)]
pub struct HttpModel {
    connection: Arc<Connection>,
    name: Arc<str>,
    max_context_size: Option<usize>,
    quirks: Arc<Mutex<Quirks>>,
    window: Arc<WindowCache>,
}

impl HttpModel {
    /// The model named `model` at `base_url`, which may be given with or without its version.
    /// Nothing is sent yet.
    pub fn new(format: Format, base_url: &str, model: &str) -> Result<Self, ModelError> {
        let endpoint = BaseUrl::parse(format, base_url)?.endpoint(format, model);
        let client = client::client_builder(&endpoint)?.build().map_err(client::describe)?;
        Ok(Self::from_parts(format, client, endpoint, HeaderMap::new(), model))
    }

    /// A model that posts to exactly `endpoint`, with a caller's own client and credentials.
    #[doc(hidden)]
    pub fn from_parts(
        format: Format,
        client: Client,
        endpoint: Url,
        headers: HeaderMap,
        model: &str,
    ) -> Self {
        Self {
            quirks: Arc::new(Mutex::new(Quirks::expected_at(
                endpoint.host_str().unwrap_or_default(),
            ))),
            connection: Arc::new(Connection::new(format, client, endpoint, headers)),
            name: model.into(),
            max_context_size: None,
            window: Arc::default(),
        }
    }

    /// Sends this key the way that the API expects. A blank key sends nothing.
    #[must_use]
    pub fn api_key(self, key: impl AsRef<str>) -> Self {
        let key = key.as_ref().trim();
        if key.is_empty() {
            return self;
        }
        let (name, value) = self.connection.api.credential(key);
        self.header(name, value)
    }

    /// Sends this header with every request, in place of any other of that name. If HTTP does not
    /// allow it, every call fails with an error that says so. The value is treated as a secret.
    #[must_use]
    pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        Arc::make_mut(&mut self.connection).set_header(name.as_ref(), value.as_ref());
        // Other credentials may see other models.
        self.window = Arc::default();
        self
    }

    /// The model's window in tokens, so that the provider is not asked for it.
    #[must_use]
    pub fn max_context_size(self, tokens: usize) -> Self {
        Self { max_context_size: Some(tokens), ..self }
    }

    /// The deadline for a whole call, retries included. The default is 10 minutes.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.connection).timeout = timeout;
        self
    }

    /// How long the server may send nothing. The default is 5 minutes, since a local server is
    /// silent while it reads a long prompt.
    #[must_use]
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.connection).idle_timeout = timeout;
        self
    }

    /// How often a call is repeated after a passing fault. The default is 2.
    #[must_use]
    pub fn max_retries(mut self, retries: usize) -> Self {
        Arc::make_mut(&mut self.connection).max_retries = retries;
        self
    }

    /// Sends a ready-made request body as it is, with the usual deadlines and retries.
    #[doc(hidden)]
    pub async fn send_body(&self, body: String, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        self.connection.send(&body, Instant::now(), None, on_text).await
    }

    /// Reads a response that no server sent.
    #[cfg(feature = "fuzzing")]
    #[doc(hidden)]
    pub async fn read_response(&self, response: reqwest::Response) -> Result<Reply, ModelError> {
        let reply = read::read_reply(&self.connection, response, &mut |_| {}).await;
        reply.map_err(|failure| failure.error)
    }

    fn quirks(&self) -> MutexGuard<'_, Quirks> {
        self.quirks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Model for HttpModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn format(&self) -> Format {
        self.connection.format
    }

    async fn window(&self) -> Option<usize> {
        match self.max_context_size {
            Some(tokens) => Some(tokens),
            None => self.window.get(&self.connection, &self.name).await,
        }
    }

    fn retries(&self) -> bool {
        true
    }

    async fn complete(&self, request: &Prompt, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let format = self.format();
        if let Some(other) = request.messages.iter().find(|message| message.format() != format) {
            return Err(ModelError::Other(format!(
                "the prompt has a message in the {} format, but the model takes {format}",
                other.format()
            )));
        }
        let (api, started) = (self.connection.api, Instant::now());
        let mut quirks = *self.quirks();
        let mut adaptations = 0;
        loop {
            let body = api.request(&self.name, request, quirks);
            let error =
                match self.connection.send(&body, started, request.max_retries, on_text).await {
                    Ok(reply) => {
                        if adaptations > 0 {
                            *self.quirks() = quirks;
                        }
                        self.window.note_reply();
                        return Ok(reply);
                    }
                    Err(error) => error,
                };
            let adapted = match &error {
                ModelError::Provider { status: 400 | 422, message, .. } => {
                    api.adapt(quirks, message)
                }
                _ => None,
            };
            match adapted.filter(|adapted| *adapted != quirks && adaptations < MAX_ADAPTATIONS) {
                Some(adapted) => quirks = adapted,
                None => return Err(error),
            }
            adaptations += 1;
        }
    }
}

impl fmt::Debug for HttpModel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("HttpModel")
            .field("format", &self.connection.format)
            .field("endpoint", &url::display_url(&self.connection.endpoint))
            .field("model", &self.name)
            .finish_non_exhaustive()
    }
}
