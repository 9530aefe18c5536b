//! A provider on a loopback port that validates, counts and records what it is sent.

mod answer;
mod events;
mod gemini;
mod reply;
mod server;

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use serde_json::Value;
use tokio::sync::oneshot;

pub use answer::Answer;

use crate::{Api, Rules};

/// One request, as it arrived.
#[derive(Clone, Debug)]
pub struct Received {
    /// The API called, or `None` for any other route.
    pub api: Option<Api>,
    /// The HTTP method.
    pub method: String,
    /// The path, with its query.
    pub path: String,
    /// The headers, by lower-case name; repeats are joined with commas.
    pub headers: HashMap<String, String>,
    /// The body's bytes.
    pub raw: Vec<u8>,
    /// The body, or null if it is not JSON.
    pub body: Value,
    /// The prompt's size, by [`count_tokens`](crate::count_tokens).
    pub tokens: usize,
    /// How much of the prompt is a prefix of an earlier accepted one.
    pub cached_tokens: usize,
    /// What the provider made of it.
    pub outcome: Outcome,
}

impl Received {
    /// All the text that the model saw, joined with newlines.
    pub fn text(&self) -> String {
        self.api.map(|api| crate::texts(api, &self.body).join("\n")).unwrap_or_default()
    }

    /// Whether it asks for a stream.
    pub fn is_streamed(&self) -> bool {
        self.body["stream"] == true || self.path.contains(":streamGenerateContent")
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_ascii_lowercase()).map(String::as_str)
    }
}

/// The provider's verdict on a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It got the scripted answer, which may be an error.
    Accepted,
    /// It broke a rule.
    Invalid(String),
    /// It did not fit the window.
    Overflow,
    /// It lacked the API key.
    Unauthorized,
    /// There is no such route.
    NotFound,
}

type Responder = Box<dyn Fn(&Received) -> Answer + Send + Sync>;
type Reporter = Box<dyn Fn(&[Received]) -> Value + Send + Sync>;

/// A [`Provider`]'s settings.
#[must_use]
pub struct ProviderBuilder {
    window: usize,
    list_window: bool,
    count_output: bool,
    forgetful: bool,
    model: String,
    rules: Rules,
    api_key: Option<String>,
    routes: HashMap<String, Answer>,
    reports: HashMap<String, Reporter>,
    responder: Responder,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Answer>,
    served: usize,
    log: Vec<Received>,
    cache: HashSet<blake3::Hash>,
}

impl ProviderBuilder {
    /// Refuses prompts above this many tokens. The default is a million.
    pub fn window(self, window: usize) -> Self {
        Self { window, ..self }
    }

    /// Gives the window in `/v1/models`, as `context_length` and `max_input_tokens`, and in Gemini's list.
    pub fn list_window(self) -> Self {
        Self { list_window: true, ..self }
    }

    /// Counts a request's output cap against the window too.
    pub fn count_output(self) -> Self {
        Self { count_output: true, ..self }
    }

    /// Keeps no record of requests and no prompt cache, so that it can run for hours.
    pub fn forgetful(self) -> Self {
        Self { forgetful: true, ..self }
    }

    /// Lists this model instead of [`Provider::MODEL`]. Requests may name any.
    pub fn model(self, model: &str) -> Self {
        Self { model: model.into(), ..self }
    }

    /// Validates under this dialect.
    pub fn rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Answers 401 unless this key comes as a bearer token, in an API's own header or as `?key=`.
    pub fn api_key(self, key: &str) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Serves an [`Answer::json`] or [`Answer::raw`] at a path, for any method and query.
    pub fn route(mut self, path: &str, answer: Answer) -> Self {
        self.routes.insert(path.into(), answer);
        self
    }

    /// Serves, at a path, JSON that is made from the requests so far.
    pub fn report(
        mut self,
        path: &str,
        from: impl Fn(&[Received]) -> Value + Send + Sync + 'static,
    ) -> Self {
        self.reports.insert(path.into(), Box::new(from));
        self
    }

    /// Gives these answers first, one to each accepted request.
    pub fn queue(self, answers: impl IntoIterator<Item = Answer>) -> Self {
        self.state().queue.extend(answers);
        self
    }

    /// Answers whenever the queue is empty. The default is the text `ok`.
    pub fn respond(self, with: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Self {
        Self { responder: Box::new(with), ..self }
    }

    /// Starts serving on a thread of its own, so sync and async tests call it alike.
    pub fn start(self) -> Provider {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free loopback port");
        let address = listener.local_addr().expect("a bound address");
        let (shared, (stop, stopped)) = (Arc::new(self), oneshot::channel());
        let settings = shared.clone();
        let thread = std::thread::spawn(move || server::run(listener, settings, stopped));
        Provider { address, shared, running: Some((stop, thread)) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A running provider of every API. It stops when dropped.
pub struct Provider {
    address: SocketAddr,
    shared: Arc<ProviderBuilder>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Provider {
    /// The model that is listed by default, and that scripts name.
    pub const MODEL: &str = "test-model";

    /// The default settings.
    pub fn builder() -> ProviderBuilder {
        ProviderBuilder {
            window: 1_000_000,
            list_window: false,
            count_output: false,
            forgetful: false,
            model: Self::MODEL.into(),
            rules: Rules::DEFAULT,
            api_key: None,
            routes: HashMap::new(),
            reports: HashMap::new(),
            responder: Box::new(|_| Answer::text("ok")),
            state: Mutex::default(),
        }
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// `http://127.0.0.1:PORT/v1`.
    pub fn base_url(&self) -> String {
        self.url() + "/v1"
    }

    /// The full URL of an API.
    pub fn endpoint(&self, api: Api) -> String {
        self.url() + api.path()
    }

    /// Adds an answer to the queue.
    pub fn push(&self, answer: Answer) {
        self.shared.state().queue.push_back(answer);
    }

    /// The calls to the APIs so far, refused ones included.
    pub fn requests(&self) -> Vec<Received> {
        self.shared.state().log.iter().filter(|request| request.api.is_some()).cloned().collect()
    }

    /// The requests to every route so far.
    pub fn all_requests(&self) -> Vec<Received> {
        self.shared.state().log.clone()
    }

    /// Panics if any call to an API was refused.
    #[track_caller]
    pub fn assert_all_accepted(&self) {
        for (n, Received { outcome, tokens, .. }) in self.requests().iter().enumerate() {
            assert_eq!(*outcome, Outcome::Accepted, "request {n}, of {tokens} tokens");
        }
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
