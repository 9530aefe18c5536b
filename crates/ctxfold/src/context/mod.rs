//! A conversation that is saved as it grows.

mod compact;
mod excerpts;
mod kimi;
mod state;

use std::fmt;
use std::sync::Arc;

use ctxfold_core::recall::PassageIndex;
use ctxfold_core::{Fold, Format, Measurement, Message, Meter, ToolCall};
use tokio::task::JoinHandle;

pub(crate) use self::state::stored_start;
use self::state::{Settings, State, decode, encode};
use crate::store::Update;
use crate::{Error, MemoryStore, Recall, Store, StoreError};

const MAX_NAME_BYTES: usize = 200;

/// A durable conversation with its token count. Only what the view needs is held in memory,
/// beside an index of the folded messages' words.
///
/// A call that returns `Ok` has been saved, and one that returns an error has changed nothing. One
/// that is cancelled happens wholly or not at all, and the next call that writes shows which.
/// Its methods need a Tokio runtime.
pub struct Context {
    store: Arc<dyn Store>,
    name: String,
    version: u64,
    checkpoints: usize,
    state: State,
    writing: Option<Writing>,
    /// Of the folded messages, as far as a search for excerpts has needed them.
    index: PassageIndex,
}

/// A write that has begun, with what the context becomes if it succeeds.
struct Writing {
    task: JoinHandle<Result<(), StoreError>>,
    state: State,
    checkpoints: usize,
}

impl Context {
    /// Opens the conversation with this name, or starts it. It is stored with its first change.
    pub async fn open(store: Arc<dyn Store>, name: &str, format: Format) -> Result<Self, Error> {
        let Some(stored) = store.conversation(name).await? else {
            if name.trim().is_empty()
                || name.len() > MAX_NAME_BYTES
                || name.contains(|c: char| c.is_control() || c == '~')
            {
                return Err(Error::Config(format!(
                    "a conversation's name must have 1 to {MAX_NAME_BYTES} bytes, with no `~` or control character"
                )));
            }
            return Self::new(store, name, format);
        };
        let settings: Settings = decode(&stored.settings)?;
        if settings.format != format {
            let own = settings.format;
            return Err(Error::Config(format!(
                "the conversation {name:?} is in the {own} format, not {format}"
            )));
        }
        let state = State::load(&store, Arc::new(settings), &stored.head).await?;
        Ok(Self {
            version: stored.version,
            checkpoints: stored.checkpoints,
            state,
            ..Self::new(store, name, format)?
        })
    }

    /// A conversation that is kept only in memory.
    pub fn in_memory(format: Format) -> Self {
        Self::new(Arc::new(MemoryStore::new()), "memory", format).expect("empty settings are valid")
    }

    fn new(store: Arc<dyn Store>, name: &str, format: Format) -> Result<Self, Error> {
        let state = State::empty(Arc::new(Settings::new(format)))?;
        let (writing, index) = Default::default();
        Ok(Self { store, name: name.into(), version: 0, checkpoints: 0, state, writing, index })
    }

    /// Its name in the store.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its wire format.
    pub fn format(&self) -> Format {
        self.state.settings.format
    }

    /// How many messages follow the system prompt, folded ones included.
    pub fn len(&self) -> usize {
        self.state.tip.len
    }

    /// Whether no message follows the system prompt.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What to send to the model, system messages first. It is valid after a cancelled turn too:
    /// an abandoned call has an error result, and user messages in a row are joined.
    pub fn view(&self) -> Vec<Message> {
        self.state.history.sendable()
    }

    /// The calls of the last turn that have no result yet.
    pub fn pending_calls(&self) -> Vec<ToolCall> {
        self.state.history.pending_calls()
    }

    /// The fold in force.
    pub fn fold(&self) -> Option<&Fold> {
        self.state.history.fold()
    }

    /// The pinned texts.
    pub fn pinned(&self) -> &[String] {
        &self.state.settings.pinned
    }

    /// Search and lookup over all of its messages so far.
    pub fn recall(&self) -> Recall {
        Recall::of_chain(self.state.chain(&self.store))
    }

    /// The size that was last reported. After a compaction, its undoing, or a change of the system
    /// prompt or tools, and until the next report, it is the estimate of that moment.
    pub fn token_count(&self) -> usize {
        self.state.counts.meter.reported().unwrap_or(self.state.counts.rewritten)
    }

    /// [`Context::token_count`] plus an estimate of what came since: the size of the next request.
    pub fn token_count_with_pending(&self) -> usize {
        self.state.counts.meter.count(&self.state.history)
    }

    /// Takes the provider's count of the view as it is now: the prompt tokens before its reply is
    /// appended, or the total after. It also calibrates later estimates.
    pub async fn update_token_count(&mut self, tokens: usize) -> Result<Measurement, Error> {
        let _ = self.settle().await;
        let mut meter = *self.meter();
        let measurement = meter.measure(&self.state.history, tokens);
        self.record(Some(meter), []).await.map(|()| measurement)
    }

    /// Adds a message. System messages before any other are the system prompt.
    pub async fn append(&mut self, message: Message) -> Result<(), Error> {
        self.extend([message]).await
    }

    /// Adds all of these messages or none.
    pub async fn extend(
        &mut self,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<(), Error> {
        self.record(None, Vec::from_iter(messages)).await
    }

    /// Replaces the system prompt. Blank text removes it.
    pub async fn set_system(&mut self, text: &str) -> Result<(), Error> {
        let message = (!text.trim().is_empty())
            .then(|| Message::system(self.format(), text).json().to_owned());
        self.configure(|settings| settings.fixed = message.into_iter().collect()).await
    }

    /// Counts these tool definitions, given as JSON, in every request's size.
    pub async fn set_tools(&mut self, json: &str) -> Result<(), Error> {
        self.configure(|settings| settings.tools = json.into()).await
    }

    /// Has every later fold carry `text` word for word.
    pub async fn pin(&mut self, text: &str) -> Result<(), Error> {
        self.configure(|settings| {
            let is_new =
                !text.trim().is_empty() && !settings.pinned.iter().any(|pinned| pinned == text);
            settings.pinned.extend(is_new.then(|| text.into()));
        })
        .await
    }

    /// Stops carrying a pinned text in later folds.
    pub async fn unpin(&mut self, text: &str) -> Result<(), Error> {
        self.configure(|settings| settings.pinned.retain(|pinned| pinned != text)).await
    }

    /// Marks this point, and gives the id to revert to it by. Ids count from 0.
    pub async fn checkpoint(&mut self) -> Result<usize, Error> {
        let (state, update) = self.begin().await;
        self.commit(Update { new_checkpoints: vec![state.mark()], ..update }, state).await?;
        Ok(self.checkpoints - 1)
    }

    /// Goes back to a checkpoint, and drops it and those after it. What came since stays in the
    /// store, as a conversation named `NAME~N`.
    pub async fn revert(&mut self, checkpoint: usize) -> Result<(), Error> {
        let (state, update) = self.begin().await;
        let missing = || {
            Error::NotFound(format!(
                "there is no checkpoint {checkpoint}: the conversation has {}",
                self.checkpoints
            ))
        };
        let mark =
            self.store.checkpoints(&self.name, checkpoint, 1).await?.pop().ok_or_else(missing)?;
        let state = State::load(&self.store, state.settings, &mark).await?;
        self.index = PassageIndex::default();
        self.commit(
            Update { kept_checkpoints: checkpoint, archive: self.archive(&state), ..update },
            state,
        )
        .await
    }

    /// Starts again, with the same system prompt and tools, and nothing pinned. The old messages
    /// stay in the store, as a conversation named `NAME~N`.
    pub async fn clear(&mut self) -> Result<(), Error> {
        let (state, update) = self.begin().await;
        let state = State::empty(Arc::new(Settings {
            pinned: Vec::new(),
            ..Settings::clone(&state.settings)
        }))?;
        self.index = PassageIndex::default();
        self.commit(Update { kept_checkpoints: 0, archive: self.archive(&state), ..update }, state)
            .await
    }

    /// Adds messages, in one write with the meter that has counted the view before them.
    pub(crate) async fn record(
        &mut self,
        meter: Option<Meter>,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<(), Error> {
        let (mut state, mut update) = self.begin().await;
        state.counts.meter = meter.unwrap_or(state.counts.meter);
        for message in messages {
            update.messages.extend(state.push(message)?);
        }
        self.commit(update, state).await
    }

    async fn configure(&mut self, change: impl FnOnce(&mut Settings)) -> Result<(), Error> {
        let (mut state, update) = self.begin().await;
        let mut settings = Settings::clone(&state.settings);
        change(&mut settings);
        if settings == *state.settings {
            return Ok(());
        }
        let is_rewrite =
            (&settings.fixed, &settings.tools) != (&state.settings.fixed, &state.settings.tools);
        state.configure(Arc::new(settings))?;
        if is_rewrite && self.token_count() > 0 {
            state.recount();
        }
        self.commit(update, state).await
    }

    /// The name under which to keep what going to `next` would lose.
    fn archive(&self, next: &State) -> Option<String> {
        (next.tip != self.state.tip).then(|| format!("{}~{}", self.name, self.version))
    }

    /// A copy of the state to change, and an update that changes nothing yet.
    async fn begin(&mut self) -> (State, Update) {
        // Whoever cancelled the earlier call no longer waits for its outcome.
        let _ = self.settle().await;
        let (name, version, kept_checkpoints) = (self.name.clone(), self.version, self.checkpoints);
        let base = Some((self.state.tip, self.fold().and_then(Fold::handle).map(Into::into)));
        (self.state.clone(), Update { name, version, base, kept_checkpoints, ..Update::default() })
    }

    async fn commit(&mut self, mut update: Update, state: State) -> Result<(), Error> {
        let is_reconfigured =
            self.version == 0 || !Arc::ptr_eq(&state.settings, &self.state.settings);
        (update.settings, update.head) =
            (is_reconfigured.then(|| encode(&*state.settings)), state.mark());
        let (store, checkpoints) =
            (Arc::clone(&self.store), update.kept_checkpoints + update.new_checkpoints.len());
        // As a task, the write goes on if this call is cancelled, so its outcome can be learnt later.
        let task = tokio::spawn(async move { store.update(update).await });
        self.writing = Some(Writing { task, state, checkpoints });
        self.settle().await
    }

    /// Waits for the write that has begun, if any, and takes its state.
    pub(crate) async fn settle(&mut self) -> Result<(), Error> {
        let Some(writing) = &mut self.writing else { return Ok(()) };
        let outcome = (&mut writing.task).await;
        let writing = self.writing.take();
        outcome.map_err(|why| StoreError::Other(format!("the write was stopped: {why}")))??;
        if let Some(Writing { state, checkpoints, .. }) = writing {
            (self.state, self.checkpoints, self.version) = (state, checkpoints, self.version + 1);
        }
        Ok(())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Context")
            .field("name", &self.name)
            .field("messages", &self.len())
            .finish_non_exhaustive()
    }
}
