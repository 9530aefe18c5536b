//! A strategy with its settings, and the jobs that it can start.

use std::path::PathBuf;
use std::sync::Arc;

use ctxfold::internal::{HistoryParts, Views, When, compact_once, usage_of};
use ctxfold::{
    Budget, CompactOptions, Compactor, Config, Format, Message, Recall, Receipt, SummarySource,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde_json::Value;

use crate::errors::raised;
use crate::job::{Job, Outcome, Summariser};
use crate::json::encode;

/// A page of recall takes at most this many tokens, and this fraction of the window.
const RECALL_TOKENS: usize = 2000;
const RECALL_SHARE: usize = 8;

type Any<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "ctxfold._native")]
pub(crate) struct Engine {
    compactor: Compactor,
    budget: Budget,
    format: Option<Format>,
    views: Arc<Views>,
}

/// A copy of the caller's conversation, which may change once the GIL is released.
struct Given {
    parts: HistoryParts,
    is_plain: Vec<bool>,
}

/// The attributes of Python's `LoopControl`.
#[derive(FromPyObject)]
struct Control {
    compaction_trigger_ratio: f64,
    reserved_context_size: Option<usize>,
    fold_at: Option<usize>,
    cache_timing: bool,
}

#[pymethods]
impl Engine {
    #[new]
    fn new(
        strategy: &str,
        keep: Option<usize>,
        excerpts: Option<bool>,
        window: Option<usize>,
        control: Control,
        format: Option<&str>,
    ) -> PyResult<Self> {
        let mut config = Config::default();
        config.compaction.strategy = strategy.parse().map_err(raised)?;
        config.compaction.max_preserved_messages = keep;
        config.compaction.excerpts = excerpts;
        config.loop_control.compaction_trigger_ratio = control.compaction_trigger_ratio;
        config.loop_control.reserved_context_size = control.reserved_context_size;
        config.loop_control.fold_at = control.fold_at;
        config.loop_control.cache_timing = control.cache_timing;
        config.loop_control.validate(window).map_err(raised)?;
        let compactor = Compactor::new(&config);
        let budget = window.map(|window| compactor.budget(window, None)).transpose();
        let budget = budget.map_err(raised)?.unwrap_or_default();
        let format = format.map(str::parse).transpose().map_err(raised)?;
        let views = Arc::new(Views::new(&config, window));
        Ok(Self { compactor, budget, format, views })
    }

    fn view(
        &self,
        messages: Vec<Any>,
        system: Option<Any>,
        tools: Option<Any>,
        usage: Option<Any>,
        summariser: Option<Summariser>,
        store: Option<PathBuf>,
    ) -> PyResult<Job> {
        let (views, given) = (Arc::clone(&self.views), self.copy(&messages, system, tools)?);
        let reported = usage.as_ref().map(prompt_tokens).transpose()?.flatten();
        Job::new(summariser, |model| async move {
            let viewed = views.view(&given.parts, reported, model, store).await?;
            let store_failures = viewed.store_failures;
            Ok(Outcome { store_failures, ..given.outcome(&viewed.messages, viewed.receipt) })
        })
    }

    fn compact(
        &self,
        messages: Vec<Any>,
        system: Option<Any>,
        tools: Option<Any>,
        focus: Option<String>,
        summariser: Option<Summariser>,
    ) -> PyResult<Job> {
        let (views, given) = (Arc::clone(&self.views), self.copy(&messages, system, tools)?);
        let compactor = self.compactor.clone();
        let options =
            focus.into_iter().fold(CompactOptions::new(self.budget), CompactOptions::focus);
        Job::new(summariser, |model| async move {
            let compactor = model.into_iter().fold(compactor, Compactor::summariser);
            let mut history = views.read(&given.parts)?;
            let result = compact_once(&compactor, &mut history, &options, When::Now).await?;
            let result = result.expect("a fold was requested");
            Ok(given.outcome(&result.messages, Some(result.receipt)))
        })
    }

    /// A fault in the arguments is the model's, so the answer tells it.
    fn recall(&self, py: Python, messages: Vec<Any>, arguments: Any) -> PyResult<String> {
        let given = self.copy(&messages, None, None)?;
        let request = serde_json::from_str::<Value>(&encode(&arguments, || "recall".into())?.text)
            .and_then(serde_json::from_value);
        let tokens = self.budget.window().map_or(usize::MAX, |window| window / RECALL_SHARE);
        py.detach(|| {
            let history = self.views.read(&given.parts).map_err(raised)?;
            let recall = Recall::of_history(&history).max_tokens(tokens.min(RECALL_TOKENS));
            let runtime = tokio::runtime::Builder::new_current_thread().build()?;
            let answer = request.map_err(|why| why.to_string()).and_then(|request| {
                runtime.block_on(recall.answer(&request)).map_err(|why| why.to_string())
            });
            Ok(answer.unwrap_or_else(|why| format!("Error: {why}")))
        })
    }
}

impl Engine {
    fn copy(&self, messages: &[Any], system: Option<Any>, tools: Option<Any>) -> PyResult<Given> {
        let text = |value: Option<Any>, name: &str| {
            value.map(|value| encode(&value, || name.into()).map(|json| json.text)).transpose()
        };
        let (system, tools) = (text(system, "system")?, text(tools, "tools")?);
        let parts = HistoryParts { format: self.format, messages: Vec::new(), system, tools };
        let mut given = Given { parts, is_plain: Vec::new() };
        for (index, message) in messages.iter().enumerate() {
            message.py().check_signals()?;
            let json = encode(message, || format!("messages[{index}]"))?;
            given.parts.messages.push(Arc::new(json.text));
            given.is_plain.push(json.is_plain);
        }
        Ok(given)
    }
}

impl Given {
    fn outcome(&self, view: &[Message], receipt: Option<Receipt>) -> Outcome {
        let entry = |(index, message): (Option<usize>, &Message)| {
            let is_at_hand = index.is_some_and(|index| self.is_plain[index]);
            (index, (!is_at_hand).then(|| message.json().to_owned()))
        };
        let messages = self.parts.indexes(view).into_iter().zip(view).map(entry).collect();
        let Some(receipt) = receipt else { return Outcome { messages, ..Outcome::default() } };
        Outcome {
            messages,
            compacted: receipt.unchanged.is_none(),
            receipt: receipt.to_string(),
            tokens: receipt.tokens_after,
            usage: receipt.usage.map(|usage| (usage.input, usage.output)),
            summary_failure: match receipt.summary {
                SummarySource::Failed(why) => Some(why),
                _ => None,
            },
            store_failures: Vec::new(),
        }
    }
}

/// The whole prompt's size, from a number or any API's usage. Anthropic's rule also reads
/// Responses, which has the same key and none of those for the cache.
fn prompt_tokens(usage: &Any) -> PyResult<Option<usize>> {
    let json = encode(usage, || "usage".into())?.text;
    let value: Value = serde_json::from_str(&json).unwrap_or_default();
    if value.is_u64() {
        return usage.extract().map(Some);
    }
    // Google's SDK names its fields in snake case once they are in a dict.
    if let Some(count) =
        ["promptTokenCount", "prompt_token_count"].iter().find_map(|key| value.get(key))
    {
        return Ok(count.as_u64().and_then(|count| count.try_into().ok()));
    }
    let format = match (value.get("prompt_tokens"), value.get("input_tokens")) {
        (Some(_), _) => Format::Chat,
        (_, Some(_)) => Format::Anthropic,
        _ => {
            return Err(PyValueError::new_err(
                "usage must be a number of tokens, or have prompt_tokens, input_tokens or prompt_token_count",
            ));
        }
    };
    Ok(usage_of(format, format!(r#"{{"usage":{json}}}"#).as_bytes())
        .map(|usage| usage.prompt_size()))
}
