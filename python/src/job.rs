//! One piece of async work, run on the calling thread without the GIL. No thread or runtime
//! outlives it, so forking and exiting are safe.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ctxfold::internal::http::classify;
use ctxfold::{Model, ModelError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;

use crate::errors::{Error, raised};
use crate::models::{Answer, Callable, Client};

/// How long a signal or a cancellation may go unnoticed while a server is awaited.
const PATIENCE: Duration = Duration::from_millis(50);

type Work = Pin<Box<dyn Future<Output = Result<Outcome, ctxfold::Error>> + Send>>;

#[pyclass(frozen, get_all, module = "ctxfold._native")]
#[derive(Default)]
pub(crate) struct Outcome {
    /// Each message's index, if it is one of those given; and its JSON, unless that one is plain.
    pub(crate) messages: Vec<(Option<usize>, Option<String>)>,
    pub(crate) compacted: bool,
    pub(crate) summary_failure: Option<String>,
    pub(crate) store_failures: Vec<String>,
    pub(crate) receipt: String,
    pub(crate) tokens: usize,
    pub(crate) usage: Option<(usize, usize)>,
}

/// Our client, or the name of a callable.
#[derive(FromPyObject)]
pub(crate) enum Summariser {
    Client(Py<Client>),
    Callable(String),
}

#[derive(IntoPyObject)]
enum Stop {
    Prompt(String),
    Done(Outcome),
}

#[pyclass(frozen, module = "ctxfold._native")]
pub(crate) struct Job {
    running: Mutex<Option<Running>>,
    answer: Mutex<Option<Answer>>,
    is_closed: AtomicBool,
}

struct Running {
    work: Work,
    prompts: mpsc::UnboundedReceiver<(String, Answer)>,
    runtime: Runtime,
}

impl Job {
    pub(crate) fn new<F>(
        summariser: Option<Summariser>,
        work: impl FnOnce(Option<Arc<dyn Model>>) -> F,
    ) -> PyResult<Self>
    where
        F: Future<Output = Result<Outcome, ctxfold::Error>> + Send + 'static,
    {
        let (sender, prompts) = mpsc::unbounded_channel();
        let model: Option<Arc<dyn Model>> = match summariser {
            Some(Summariser::Client(client)) => Some(Arc::new(client.get().model()?)),
            Some(Summariser::Callable(name)) => Some(Arc::new(Callable { name, prompts: sender })),
            None => None,
        };
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let running = Mutex::new(Some(Running { work: Box::pin(work(model)), prompts, runtime }));
        Ok(Self { running, answer: Mutex::default(), is_closed: false.into() })
    }

    fn run_briefly(&self) -> PyResult<Option<Stop>> {
        let mut running = locked(&self.running);
        let is_open = !self.is_closed.load(Ordering::Relaxed);
        let Some(Running { work, prompts, runtime }) = running.as_mut().filter(|_| is_open) else {
            end(&mut running);
            return Err(Error::new_err("the compaction was cancelled"));
        };
        let stop = runtime.block_on(async {
            tokio::select! {
                biased;
                outcome = work => outcome.map(|outcome| Some(Stop::Done(outcome))),
                Some((prompt, answer)) = prompts.recv() => {
                    *locked(&self.answer) = Some(answer);
                    Ok(Some(Stop::Prompt(prompt)))
                }
                () = tokio::time::sleep(PATIENCE) => Ok(None),
            }
        });
        if matches!(stop, Ok(Some(Stop::Done(_))) | Err(_)) {
            end(&mut running);
        }
        stop.map_err(raised)
    }

    fn reply(&self, reply: Result<String, ModelError>) {
        if let Some(answer) = locked(&self.answer).take() {
            // A job that was closed wants no answer.
            let _ = answer.send(reply);
        }
    }
}

#[pymethods]
impl Job {
    /// Runs until the work is done, or has a prompt for `answer` or `fail`.
    fn advance(&self, py: Python) -> PyResult<Stop> {
        loop {
            if let Some(stop) = py.detach(|| self.run_briefly())? {
                return Ok(stop);
            }
            py.check_signals()?;
        }
    }

    fn answer(&self, text: &Bound<PyString>) {
        self.reply(Ok(text.to_string_lossy().into_owned()));
    }

    /// After an overflow the engine asks again in smaller pieces.
    fn fail(&self, why: &Bound<PyString>) {
        let why = why.to_string_lossy();
        self.reply(Err(match classify(400, why.as_bytes()) {
            overflow @ ModelError::Overflow { .. } => overflow,
            ModelError::Provider { message, .. } => ModelError::Other(message),
            _ => ModelError::Other(why.into_owned()),
        }));
    }

    /// Drops the work. If another thread is in `advance`, that thread does.
    fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        if let Ok(mut running) = self.running.try_lock() {
            end(&mut running);
        }
    }
}

/// A runtime that is merely dropped waits for any name lookup under way.
fn end(running: &mut Option<Running>) {
    if let Some(Running { work, runtime, .. }) = running.take() {
        drop(work);
        runtime.shutdown_background();
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
