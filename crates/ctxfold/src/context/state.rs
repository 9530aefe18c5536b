//! What a context holds in memory, and how that is stored and loaded.

use std::sync::Arc;

use ctxfold_core::{Fold, Format, History, Message, Meter};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store::{Chain, Conversation, Mark, MessageId, StoredMessage, Tip};
use crate::{Error, Store, StoreError};

/// What seldom changes. It is stored, so a field may be added with a default, but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) format: Format,
    /// The JSON of the system messages at the head.
    pub(super) fixed: Vec<String>,
    pub(super) tools: String,
    pub(super) pinned: Vec<String>,
}

/// What changes with every step. It is stored too.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Counts {
    pub(super) meter: Meter,
    /// The view's size when it was last rewritten, which stands in until a provider reports one.
    pub(super) rewritten: usize,
}

#[derive(Clone, Debug)]
pub(super) struct State {
    pub(super) settings: Arc<Settings>,
    pub(super) history: History,
    pub(super) tip: Tip,
    pub(super) counts: Counts,
}

impl Settings {
    pub(super) fn new(format: Format) -> Self {
        Self { format, fixed: Vec::new(), tools: String::new(), pinned: Vec::new() }
    }
}

impl State {
    pub(super) fn empty(settings: Arc<Settings>) -> Result<Self, Error> {
        let tip = Tip { id: MessageId::root("", settings.format), len: 0 };
        let history = History::new(settings.format);
        let mut state =
            Self { settings: Arc::clone(&settings), history, tip, counts: Counts::default() };
        state.configure(settings)?;
        Ok(state)
    }

    /// The state at `mark`, with only the messages that its view needs.
    pub(super) async fn load(
        store: &Arc<dyn Store>,
        settings: Arc<Settings>,
        mark: &Mark,
    ) -> Result<Self, Error> {
        let mut state =
            Self { tip: mark.tip, counts: decode(&mark.state)?, ..Self::empty(settings)? };
        let fold = match &mark.fold {
            Some(handle) => {
                let stored =
                    store.fold(handle).await?.ok_or_else(|| damaged("its fold is missing"))?;
                Some(Fold::from_stored(stored.format, &stored.data).map_err(damaged)?)
            }
            None => None,
        };
        let folded = fold.as_ref().map_or(0, Fold::folded);
        state.history.skip(mark.tip.len.max(folded));
        state.history.restore(state.chain(store).read(folded..mark.tip.len).await?);
        fold.map(|fold| state.history.apply(fold)).transpose().map_err(damaged)?;
        state.load_excerpts(store).await?;
        Ok(state)
    }

    pub(super) fn configure(&mut self, settings: Arc<Settings>) -> Result<(), Error> {
        let fixed = settings.fixed.iter().map(|json| Message::parse(settings.format, json));
        self.history.set_fixed(fixed.collect::<Result<_, _>>()?);
        self.history.set_tools(&settings.tools);
        self.history.set_pinned(settings.pinned.clone());
        self.settings = settings;
        Ok(())
    }

    /// Adds a message, and gives its link unless it joined the fixed part.
    pub(super) fn push(&mut self, message: Message) -> Result<Option<StoredMessage>, Error> {
        let is_fixed = self.history.would_fix(&message);
        self.history.push(message.clone())?;
        if is_fixed {
            Arc::make_mut(&mut self.settings).fixed.push(message.json().into());
            return Ok(None);
        }
        let link = StoredMessage::new(self.tip, self.tip.id.then_exactly(&message), message);
        self.tip = link.tip;
        Ok(Some(link))
    }

    /// No reported size describes the view any more.
    pub(super) fn recount(&mut self) {
        self.counts.meter.rewritten();
        self.counts.rewritten = self.counts.meter.count(&self.history);
    }

    pub(super) fn chain(&self, store: &Arc<dyn Store>) -> Chain {
        Chain { store: Arc::clone(store), format: self.settings.format, tip: self.tip }
    }

    pub(super) fn mark(&self) -> Mark {
        let fold = self.history.fold().and_then(Fold::handle).map(Into::into);
        Mark { tip: self.tip, fold, state: encode(&self.counts) }
    }
}

/// A stored conversation before its first message: its system prompt, tools and pins.
pub(crate) fn stored_start(conversation: &Conversation) -> Result<History, Error> {
    Ok(State::empty(Arc::new(decode(&conversation.settings)?))?.history)
}

pub(super) fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

pub(super) fn decode<T: DeserializeOwned>(text: &str) -> Result<T, StoreError> {
    serde_json::from_str(text).map_err(damaged)
}

fn damaged(why: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("the stored conversation is damaged: {why}"))
}
