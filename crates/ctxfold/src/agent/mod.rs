//! The agent loop.

mod event;
mod step;
mod tool;

use std::fmt;
use std::slice::from_ref;
use std::sync::Arc;

use ctxfold_core::session::Session;
use ctxfold_core::wire::client_for;
use ctxfold_core::{Message, Role, Stop, ToolCall, ToolResult, Usage};
use serde_json::Value;

pub use event::{Event, Turn};
pub use tool::{Tool, ToolError, tool_fn};

use crate::{CompactionResult, Compactor, Context, Error, Model, Reason, Recall, ToolSpec};

/// One answer of recall takes at most this share of the window, and this many tokens.
const RECALL_SHARE: usize = 8;
const RECALL_TOKENS: usize = 4000;

/// A model with tools and a [`Context`] that it keeps inside the window. The model also has the
/// tool `recall`, to get back what was folded.
///
/// ```no_run
/// use std::sync::Arc;
/// use ctxfold::{Agent, Context, Format, HttpModel, SqliteStore};
///
/// # #[tokio::main] async fn main() -> Result<(), ctxfold::Error> {
/// let model = HttpModel::new(Format::Chat, "http://127.0.0.1:8080", "qwen3")?;
/// let context = Context::open(Arc::new(SqliteStore::open_default()?), "notes", Format::Chat).await?;
/// let mut agent = Agent::new(model, context).system("You keep notes.");
/// println!("{}", agent.run("Where were we?").await?.text);
/// # Ok(()) }
/// ```
pub struct Agent {
    model: Arc<dyn Model>,
    context: Context,
    compactor: Compactor,
    summarises: bool,
    recalls: bool,
    system: Option<String>,
    tools: Vec<(ToolSpec, Box<dyn Tool>)>,
    stated_window: Option<usize>,
    session: Session,
    max_output_tokens: Option<usize>,
    on_event: Box<dyn FnMut(Event<'_>) + Send + Sync>,
    /// A tool's result that the store did not take, and the context's length then.
    unsaved: Option<(usize, ToolResult)>,
    usage: Usage,
}

impl Agent {
    /// An agent with the default [`Compactor`], whose summaries `model` writes.
    pub fn new(model: impl Model + 'static, context: Context) -> Self {
        Self {
            model: Arc::new(model),
            context,
            compactor: Compactor::default(),
            summarises: true,
            recalls: true,
            system: None,
            tools: Vec::new(),
            stated_window: None,
            session: step::new_session(&Compactor::default()),
            max_output_tokens: None,
            on_event: Box::new(|_| {}),
            unsaved: None,
            usage: Usage::default(),
        }
    }

    /// Replaces the context's system prompt.
    #[must_use]
    pub fn system(self, text: impl Into<String>) -> Self {
        Self { system: Some(text.into()), ..self }
    }

    /// Adds a tool, in place of any other of its name.
    #[must_use]
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        let spec = tool.spec();
        self.tools.retain(|(other, _)| other.name != spec.name);
        self.tools.push((spec, Box::new(tool)));
        self
    }

    /// Uses this strategy and these limits. Unless it has a summariser, the agent's model is one.
    #[must_use]
    pub fn compactor(self, compactor: Compactor) -> Self {
        Self { session: step::new_session(&compactor), compactor, ..self }
    }

    /// Never asks the agent's model for a summary.
    #[must_use]
    pub fn without_summaries(self) -> Self {
        Self { summarises: false, ..self }
    }

    /// Does not offer the built-in `recall`, for a server that refuses requests with tools.
    #[must_use]
    pub fn without_recall(self) -> Self {
        Self { recalls: false, ..self }
    }

    /// The model's window. Unset, the model is asked; failing that, its first overflow tells.
    #[must_use]
    pub fn max_context_size(self, tokens: usize) -> Self {
        Self { stated_window: Some(tokens), ..self }
    }

    /// The most that one reply may take.
    #[must_use]
    pub fn max_output_tokens(self, tokens: usize) -> Self {
        Self { max_output_tokens: Some(tokens), ..self }
    }

    /// Calls `listener` with the reply as it streams, and with all else that happens.
    #[must_use]
    pub fn on_event(self, listener: impl FnMut(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { on_event: Box::new(listener), ..self }
    }

    /// The conversation.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The conversation, to pin, revert, clear or append to between turns.
    pub fn context_mut(&mut self) -> &mut Context {
        // A summary that was decided on may not be of the conversation that comes back.
        self.session.carried().summary = None;
        &mut self.context
    }

    /// The window as far as it is known.
    pub async fn window(&mut self) -> Option<usize> {
        if self.stated_window.is_none() {
            self.stated_window = self.model.window().await;
        }
        self.begin_step();
        self.session.known_window()
    }

    /// Adds the user's text, then calls the model and its tools until it answers with no call.
    /// Dropping the future stops the turn; what was done stays in the context, which stays valid.
    /// A message that got no answer stays too, and is sent joined to the next.
    pub async fn run(&mut self, text: &str) -> Result<Turn, Error> {
        if text.trim().is_empty() {
            return Err(crate::EngineError::Message("the user's message is blank".into()).into());
        }
        self.prepare().await?;
        let message = Message::user(self.context.format(), &self.with_unseen_pins(text));
        self.context.append(message).await?;
        self.resume().await
    }

    /// Goes on with the context as it is: after an error or a cancelled turn, or after a message
    /// of your own was appended. If the model has already answered, that is the turn, with 0 steps.
    pub async fn resume(&mut self) -> Result<Turn, Error> {
        self.prepare().await?;
        self.usage = Usage::default();
        if self.context.is_empty() {
            return Err(Error::NotFound("the conversation has no message to answer".into()));
        }
        if let Some(answer) = self.last_answer().await? {
            return Ok(Turn { text: answer, stop: Stop::Finished, steps: 0, usage: self.usage });
        }
        let limit = self.compactor.control().max_steps_per_turn;
        for steps in 1..=limit {
            let reply = self.step().await?;
            let calls = reply.tool_calls();
            if calls.is_empty() {
                return Ok(Turn { text: reply.text(), stop: reply.stop, steps, usage: self.usage });
            }
            for call in &calls {
                (self.on_event)(Event::ToolCall(call));
                let result = match self.call(call, calls.len()).await {
                    Ok(output) => ToolResult::ok(&call.id, output),
                    Err(why) => ToolResult::error(&call.id, why.to_string()),
                };
                (self.on_event)(Event::ToolResult(&result));
                // Saved at once: if the process dies in the next tool, this one is not run again.
                let messages = Message::tool_results(self.context.format(), from_ref(&result));
                self.unsaved = Some((self.context.len(), result));
                self.context.extend(messages).await?;
                self.unsaved = None;
            }
        }
        Err(Error::MaxSteps(limit))
    }

    /// Compacts now, whatever the count. `focus` tells the summariser what matters most.
    pub async fn compact_context(
        &mut self,
        focus: Option<&str>,
    ) -> Result<CompactionResult, Error> {
        self.prepare().await?;
        self.begin_step();
        self.compact(self.session.fold_order(Reason::Requested, self.context.history()), focus)
            .await
    }

    /// The model's text, if it spoke last. Providers refuse a second reply straight after it.
    async fn last_answer(&self) -> Result<Option<String>, Error> {
        let last = self.context.recall().message(self.context.len()).await?;
        Ok((last.role() == Role::Assistant).then(|| last.text()))
    }

    /// Brings the context in line with the agent, and finishes what a cancelled turn left.
    async fn prepare(&mut self) -> Result<(), Error> {
        let (own, wanted) = (self.context.format(), self.model.format());
        if own != wanted {
            return Err(Error::Config(format!(
                "the context is in the {own} format, but the model takes {wanted}"
            )));
        }
        let _ = self.context.settle().await;
        self.window().await;
        self.compactor.control().validate(self.stated_window)?;
        if let Some(system) = &self.system {
            self.context.set_system(system).await?;
        }
        let tools = Value::from_iter(self.specs().iter().map(|spec| client_for(own).tool(spec)));
        self.context.set_tools(&tools.to_string()).await?;
        self.close_pending_calls().await
    }

    /// Answers the calls that an earlier turn left open. Unless a result is at hand, they were
    /// interrupted.
    async fn close_pending_calls(&mut self) -> Result<(), Error> {
        let at_hand = self.unsaved.iter().find(|(len, _)| *len == self.context.len());
        let mut at_hand = at_hand.map(|(_, result)| result.clone());
        let result = |call: ToolCall| {
            let own = at_hand.take_if(|result| result.call_id == call.id);
            own.unwrap_or_else(|| ToolResult::interrupted(call.id))
        };
        let results = Vec::from_iter(self.context.pending_calls().into_iter().map(result));
        if !results.is_empty() {
            self.context.extend(Message::tool_results(self.context.format(), &results)).await?;
        }
        self.unsaved = None;
        Ok(())
    }

    /// Until a fold carries a pinned text, only a message can show it to the model.
    fn with_unseen_pins(&self, text: &str) -> String {
        let pins: Vec<&String> =
            self.context.pinned().iter().chain(self.compactor.pinned()).collect();
        let shown: Vec<String> = if pins.is_empty() {
            Vec::new()
        } else {
            self.context.view().iter().map(Message::text).collect()
        };
        let is_unseen =
            |pin: &&String| !text.contains(*pin) && !shown.iter().any(|shown| shown.contains(*pin));
        pins.into_iter()
            .filter(is_unseen)
            .map(String::as_str)
            .chain([text])
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    fn specs(&self) -> Vec<ToolSpec> {
        let mut specs: Vec<ToolSpec> = self.tools.iter().map(|(spec, _)| spec.clone()).collect();
        specs.extend(
            self.recalls
                .then(Recall::tool)
                .filter(|recall| specs.iter().all(|spec| spec.name != recall.name)),
        );
        specs
    }

    /// Runs one of the `count` calls of a step.
    async fn call(&self, call: &ToolCall, count: usize) -> Result<String, ToolError> {
        let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let arguments: Value = serde_json::from_str(text)
            .map_err(|why| format!("the arguments are not JSON: {why}"))?;
        // The clients keep arguments that were cut off under this key, so that the history stays valid.
        if arguments.get("invalid_arguments").is_some() {
            return Err("the arguments were not a whole JSON object".into());
        }
        match self.tools.iter().find(|(spec, _)| spec.name == call.name) {
            Some((_, tool)) => tool.call(arguments).await,
            None if self.recalls && call.name == Recall::tool().name => {
                let tokens = self
                    .session
                    .known_window()
                    .map_or(RECALL_TOKENS, |window| (window / RECALL_SHARE).min(RECALL_TOKENS));
                let recall = self.context.recall().max_tokens(tokens.min(2 * tokens / count));
                Ok(recall.answer(&serde_json::from_value(arguments)?).await?)
            }
            None => Err(format!("there is no tool named {:?}", call.name).into()),
        }
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Agent")
            .field("model", &self.model.name())
            .field("context", &self.context)
            .finish_non_exhaustive()
    }
}
