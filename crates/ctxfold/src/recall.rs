//! Getting back what was folded or clipped.

use std::fmt;
use std::sync::Arc;

use ctxfold_core::recall::{Query, Search, hits_page, message_page};
use ctxfold_core::{History, Message};
use serde::Deserialize;
use serde_json::json;

use crate::store::{Chain, StoredFold};
use crate::{Error, Store, ToolSpec};

const DESCRIPTION: &str = include_str!("../prompts/recall-tool.md");
const DEFAULT_TOKENS: usize = 2000;
const MIN_TOKENS: usize = 160;
/// A page has as many matches as can each be given about this much.
const HIT_TOKENS: usize = 160;
const MAX_HITS: usize = 20;

/// Searches and reads one conversation, folded or not.
#[derive(Clone)]
pub struct Recall {
    source: Source,
    max_tokens: usize,
}

#[derive(Clone)]
enum Source {
    Stored(Chain),
    Held(Arc<[Message]>),
}

/// What to recall: the arguments of the `recall` tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RecallRequest {
    /// Text to look for. It has no syntax.
    pub query: Option<String>,
    /// The number of a message to read. It beats `query`.
    #[serde(deserialize_with = "lenient_number")]
    pub message: Option<usize>,
    /// Which page of the answer, from 1.
    #[serde(deserialize_with = "lenient_number")]
    pub page: Option<usize>,
}

impl RecallRequest {
    /// A search for `query`.
    pub fn search(query: impl Into<String>) -> Self {
        Self { query: Some(query.into()), ..Self::default() }
    }

    /// The message with this number.
    pub fn message(number: usize) -> Self {
        Self { message: Some(number), ..Self::default() }
    }
}

impl Recall {
    /// Recall over the messages of `history`.
    pub fn of_history(history: &History) -> Self {
        Self::of_messages((1..=history.len()).filter_map(|number| history.message(number).cloned()))
    }

    /// Recall over these messages, numbered from 1.
    pub fn of_messages(messages: impl IntoIterator<Item = Message>) -> Self {
        Self { source: Source::Held(messages.into_iter().collect()), max_tokens: DEFAULT_TOKENS }
    }

    /// Recall over the conversation with this name, as it is now.
    pub async fn of_conversation(store: Arc<dyn Store>, name: &str) -> Result<Self, Error> {
        let missing = || Error::NotFound(format!("the store has no conversation named {name:?}"));
        let conversation = store.conversation(name).await?.ok_or_else(missing)?;
        let format = conversation.format()?;
        Ok(Self::of_chain(Chain { store, format, tip: conversation.head.tip }))
    }

    /// Recall over a fold's own conversation, up to the moment when the fold was made.
    pub async fn of_handle(store: Arc<dyn Store>, handle: &str) -> Result<Self, Error> {
        let fold = fold_with_messages(&*store, handle).await?;
        Ok(Self::of_chain(Chain { store, format: fold.format, tip: fold.tip }))
    }

    pub(crate) fn of_chain(chain: Chain) -> Self {
        Self { source: Source::Stored(chain), max_tokens: DEFAULT_TOKENS }
    }

    /// Bounds each page of [`Recall::answer`]. The default is 2,000 tokens, and the least 160.
    #[must_use]
    pub fn max_tokens(self, tokens: usize) -> Self {
        Self { max_tokens: tokens.max(MIN_TOKENS), ..self }
    }

    /// The definition of the tool whose calls [`Recall::answer`] answers.
    pub fn tool() -> ToolSpec {
        let properties = json!({
            "query": {"type": "string", "description": "Words, a name, a path or a phrase to find"},
            "message": {"type": "integer", "description": "The number of a message to read whole"},
            "page": {"type": "integer", "description": "A later page of the answer"},
        });
        ToolSpec::new(
            "recall",
            DESCRIPTION.trim(),
            json!({"type": "object", "properties": properties}),
        )
    }

    /// How many messages there are.
    pub fn len(&self) -> usize {
        match &self.source {
            Source::Stored(chain) => chain.tip.len,
            Source::Held(messages) => messages.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The message with this number, byte for byte.
    pub async fn message(&self, number: usize) -> Result<Message, Error> {
        let found = match (&self.source, number.checked_sub(1)) {
            (Source::Stored(chain), Some(position)) => chain.read(position..number).await?.pop(),
            (Source::Held(messages), Some(position)) => messages.get(position).cloned(),
            (_, None) => None,
        };
        found.ok_or_else(|| {
            Error::NotFound(format!(
                "there is no message {number}: they run from 1 to {}",
                self.len()
            ))
        })
    }

    /// The numbers of the messages that match `query`, the best first. Those with all of it, in
    /// any letter case, come before those with some of its words.
    pub async fn search(&self, query: &str) -> Result<Vec<usize>, Error> {
        match Query::new(query) {
            Some(query) => self.ranked(&query).await,
            None => Ok(Vec::new()),
        }
    }

    /// One page of text for a model or a person.
    pub async fn answer(&self, request: &RecallRequest) -> Result<String, Error> {
        let page = request.page.unwrap_or(1).max(1);
        let query = request.query.as_deref().and_then(Query::new);
        // Models fill in every field, and mean nothing by a 0.
        if let Some(number) = request.message.filter(|number| *number > 0 || query.is_none()) {
            return Ok(message_page(number, &self.message(number).await?, page, self.max_tokens));
        }
        let query = query.ok_or_else(|| {
            Error::NotFound("give a query to search for, or a message's number".into())
        })?;
        let ranked = self.ranked(&query).await?;
        let per_page = (self.max_tokens / HIT_TOKENS).min(MAX_HITS);
        let mut hits = Vec::new();
        for number in ranked.chunks(per_page).nth(page - 1).unwrap_or_default() {
            hits.push((*number, self.message(*number).await?));
        }
        Ok(hits_page(
            &query,
            &hits,
            ranked.len(),
            (page, ranked.len().div_ceil(per_page)),
            self.max_tokens,
        ))
    }

    /// Gives `visit` each message with its number.
    #[doc(hidden)]
    pub async fn visit(&self, mut visit: impl FnMut(usize, &Message) + Send) -> Result<(), Error> {
        let mut numbers = 1..;
        let mut read = |message: &Message| {
            numbers.next().into_iter().for_each(|number| visit(number, message))
        };
        match &self.source {
            Source::Stored(chain) => {
                chain.visit(0..chain.tip.len, |message| read(&message)).await?
            }
            Source::Held(messages) => messages.iter().for_each(read),
        }
        Ok(())
    }

    async fn ranked(&self, query: &Query) -> Result<Vec<usize>, Error> {
        let mut search = Search::new(query);
        self.visit(|number, message| search.read(number, message)).await?;
        Ok(search.ranked())
    }
}

/// The fold with this handle, if the store has it and the messages that it stands for.
pub(crate) async fn fold_with_messages(
    store: &dyn Store,
    handle: &str,
) -> Result<StoredFold, Error> {
    let missing = || Error::NotFound(format!("the store has no fold with the handle {handle:?}"));
    let fold = store.fold(handle.trim()).await?.ok_or_else(missing)?;
    if fold.tip.len > 0 && store.messages(fold.tip, fold.tip.len, 1).await?.is_empty() {
        let off = "recall is off for this fold: the proxy that made it kept no messages";
        return Err(Error::NotFound(off.into()));
    }
    Ok(fold)
}

impl fmt::Debug for Recall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Recall").field("messages", &self.len()).finish_non_exhaustive()
    }
}

/// Models also write a number as `"12"` or, as the ledger does, `"#12"`.
fn lenient_number<'de, D: serde::Deserializer<'de>>(reader: D) -> Result<Option<usize>, D::Error> {
    let text = match serde_json::Value::deserialize(reader)? {
        serde_json::Value::Null => return Ok(None),
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    let digits = text.trim().trim_start_matches('#').trim_end_matches(".0");
    let number = (!digits.is_empty()).then(|| digits.parse()).transpose();
    number.map_err(|_| serde::de::Error::custom("expected a whole number, 1 or more"))
}
