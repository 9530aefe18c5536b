//! The two kinds of summariser: our HTTP client, and a Python callable.

use std::time::Duration;

use ctxfold::{Format, HttpModel, Model, ModelError, OnText, Prompt, Reply, async_trait};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tokio::sync::{mpsc, oneshot};

use crate::errors::raised;

/// An HTTP client's settings. Connections belong to a job's runtime, so each job makes its own.
#[pyclass(frozen, module = "ctxfold._native")]
pub(crate) struct Client {
    format: Format,
    base_url: String,
    model: String,
    api_key: String,
    window: Option<usize>,
    timeout: Duration,
}

#[pymethods]
impl Client {
    #[new]
    fn new(
        format: &str,
        base_url: String,
        model: String,
        api_key: String,
        window: Option<usize>,
        timeout: f64,
    ) -> PyResult<Self> {
        let timeout = Duration::try_from_secs_f64(timeout).ok().filter(|time| !time.is_zero());
        let timeout = timeout
            .ok_or_else(|| PyValueError::new_err("timeout must be a number of seconds above 0"))?;
        let format = format.parse().map_err(raised)?;
        let client = Self { format, base_url, model, api_key, window, timeout };
        client.model()?;
        Ok(client)
    }
}

impl Client {
    pub(crate) fn model(&self) -> PyResult<HttpModel> {
        let model = HttpModel::new(self.format, &self.base_url, &self.model)
            .map_err(|why| PyValueError::new_err(why.to_string()))?;
        let model = model.api_key(&self.api_key).timeout(self.timeout);
        Ok(self.window.into_iter().fold(model, HttpModel::max_context_size))
    }
}

pub(crate) type Answer = oneshot::Sender<Result<String, ModelError>>;

/// Hands each prompt to whoever runs the job, so that the callable runs in its caller's own thread
/// or task.
pub(crate) struct Callable {
    pub(crate) name: String,
    pub(crate) prompts: mpsc::UnboundedSender<(String, Answer)>,
}

#[async_trait]
impl Model for Callable {
    fn name(&self) -> &str {
        &self.name
    }

    async fn complete(&self, request: &Prompt, _: OnText<'_>) -> Result<Reply, ModelError> {
        let texts = request.messages.iter().map(ctxfold::Message::text);
        let prompt: Vec<String> = request.system.iter().cloned().chain(texts).collect();
        let (answer, answered) = oneshot::channel();
        let unanswered = || ModelError::Other("the prompt was not answered".into());
        self.prompts.send((prompt.join("\n\n"), answer)).map_err(|_| unanswered())?;
        Ok(Reply::from_text(self.format(), &answered.await.map_err(|_| unanswered())??))
    }
}
