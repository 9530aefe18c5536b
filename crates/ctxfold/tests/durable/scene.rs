//! Short ways to set a scene.

use std::sync::{Arc, Mutex};

use ctxfold::{
    Agent, CompactOptions, Compactor, Config, Context, Event, Format, Message, Model, ModelError,
    OnText, Prompt, Reply, Stop, Tool, ToolSpec, async_trait, tool_fn,
};
use serde_json::{Value, json};

pub(crate) const RULE: &str = "Never push to the main branch.";
pub(crate) const SUMMARY: &str = "The work so far concerned the zeppelin.";

/// A build log of about 12 tokens a line, which differs for each `n`.
pub(crate) fn log(n: usize, lines: usize) -> String {
    (0..lines)
        .map(|line| format!("checked src/unit_{n}.rs and found part {line} in order\n"))
        .collect()
}

/// The tool `check`, which gives the [`log`] for its `n` and `lines`.
pub(crate) fn check() -> impl Tool {
    tool_fn(
        ToolSpec::new("check", "Checks a unit.", json!({"type": "object"})),
        |given| async move {
            tokio::task::yield_now().await;
            let number = |key: &str| given[key].as_u64().ok_or(format!("{key} is missing"));
            Ok(log(number("n")? as usize, number("lines")? as usize))
        },
    )
}

pub(crate) fn compactor(toml: &str) -> Compactor {
    Compactor::new(&Config::from_toml(toml).unwrap())
}

pub(crate) fn options(window: usize) -> CompactOptions {
    CompactOptions::new(Compactor::default().budget(window, Some(window / 8)).unwrap())
}

/// Adds a question and a long answer for each number.
pub(crate) async fn talk(context: &mut Context, numbers: std::ops::Range<usize>) {
    let format = context.format();
    let turn = |n| {
        [
            Message::user(format, &format!("How is unit {n}?")),
            Message::assistant(format, &log(n, 12)),
        ]
    };
    context.extend(numbers.flat_map(turn)).await.unwrap();
}

/// A Chat reply that calls one tool.
pub(crate) fn calling(id: usize, name: &str, arguments: &Value) -> Reply {
    let function = json!({"name": name, "arguments": arguments.to_string()});
    let call = json!({"id": format!("call_{id}"), "type": "function", "function": function});
    let message = json!({"role": "assistant", "content": null, "tool_calls": [call]});
    Reply::new(vec![Message::parse(Format::Chat, &message.to_string()).unwrap()], Stop::Finished)
}

/// A model in this process. It writes [`SUMMARY`] when it is given no tools, as for a summary.
pub(crate) struct Scripted<F>(pub(crate) Format, pub(crate) F);

#[async_trait]
impl<F: Fn(&Prompt) -> Result<Reply, ModelError> + Send + Sync> Model for Scripted<F> {
    fn name(&self) -> &str {
        "scripted"
    }

    fn format(&self) -> Format {
        self.0
    }

    async fn complete(&self, prompt: &Prompt, _: OnText<'_>) -> Result<Reply, ModelError> {
        tokio::task::yield_now().await;
        if prompt.tools.is_empty() { Ok(Reply::from_text(self.0, SUMMARY)) } else { self.1(prompt) }
    }
}

pub(crate) fn summarising() -> Compactor {
    Compactor::default().summariser(Scripted(Format::Chat, |_: &Prompt| unreachable!()))
}

/// An agent's events, each as a short line.
#[derive(Clone, Default)]
pub(crate) struct Events(Arc<Mutex<Vec<String>>>);

impl Events {
    pub(crate) fn of(agent: Agent) -> (Agent, Self) {
        let events = Self::default();
        let lines = Arc::clone(&events.0);
        let line = |event: Event| match event {
            Event::Text(text) => format!("text {text}"),
            Event::ToolCall(call) => format!("call {}", call.name),
            Event::ToolResult(result) if result.failed => format!("error {}", result.output),
            Event::ToolResult(result) => format!("result {}", result.output),
            Event::CompactionBegun(reason) => format!("begun {reason:?}"),
            Event::CompactionEnded(receipt) => format!("ended {receipt}"),
            Event::CompactionFailed(error) => format!("failed {error}"),
            Event::Retrying(error) => format!("retrying {error}"),
            Event::WindowLowered(window) => format!("window {window}"),
            other => panic!("{other:?}"),
        };
        (agent.on_event(move |event| lines.lock().unwrap().push(line(event))), events)
    }

    /// What followed the word `kind` in each event of that kind.
    pub(crate) fn all(&self, kind: &str) -> Vec<String> {
        let lines = self.0.lock().unwrap();
        lines
            .iter()
            .filter_map(|line| Some(line.strip_prefix(kind)?.strip_prefix(' ')?.into()))
            .collect()
    }
}
