//! The front end for callers that keep their own histories and send the views themselves, as
//! Python's and opencode's do.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant, SystemTime};

use ctxfold_core::session::{Carried, ExcerptOrder, FoldOrder, Session, SharedModel, Summaries};
use ctxfold_core::{History, HistoryParts, Message, ReadCache, handle};

use crate::config::age::Retention;
use crate::driver::{FrontEnd, run_step};
use crate::tracker::{Chain, GuardedStore, Tracked, Tracker, has_one_reply_after};
use crate::{
    CompactOptions, Compactor, Config, Error, Model, Receipt, SqliteStore, Store, StoreError,
    SummarySource,
};

/// Who `store list` shows as the caller. It is part of every stored id, so it must not change.
const PYTHON: &str = "python";
/// A store that has failed is left alone this long, since a locked one holds up each call for 30 s.
const STORE_REST: Duration = Duration::from_secs(60);

/// Serves any number of conversations at once, and tells them apart by their messages alone.
pub struct Views {
    scope: &'static str,
    compactor: Compactor,
    window: Option<usize>,
    fold_settings: String,
    strategy: String,
    read: ReadCache,
    tracker: Arc<Tracker>,
    store: Mutex<LastStore>,
}

/// What is kept of the store between calls. It is opened for each, since its threads would not
/// survive a fork.
#[derive(Clone, Copy, Default)]
struct LastStore {
    secret: [u8; 32],
    failed: Option<Instant>,
}

/// What to send at one step.
#[derive(Debug)]
pub struct Viewed {
    /// The view.
    pub messages: Vec<Message>,
    /// The account of a compaction, if this step made one.
    pub receipt: Option<Receipt>,
    /// What went wrong with the store. The view is right all the same.
    pub store_failures: Vec<String>,
}

/// How a step learns of the provider's counts.
pub(crate) enum Counted {
    /// By the prompt size that came with the latest reply, if this process made that reply's view.
    LastReply(Option<usize>),
    /// The caller has worked out what the last step would have left.
    Before(Carried),
}

struct Step {
    session: Session,
    history: History,
    compactor: Compactor,
    tracked: Tracked,
    has_store: bool,
    receipt: Option<Receipt>,
}

impl Views {
    /// Views that fit `window`.
    pub fn new(config: &Config, window: Option<usize>) -> Self {
        let (compactor, fold_settings) = (Compactor::new(config), config.fold_settings("", window));
        // The caller may hold no other copy of a summary, so nothing expires.
        let tracker = Tracker::new(true, Some(Retention::Forever));
        let (read, store) = Default::default();
        let strategy = config.strategy_settings().to_string();
        Self { scope: PYTHON, compactor, window, fold_settings, strategy, read, tracker, store }
    }

    /// These views, with their folds stored for another caller.
    pub(crate) fn for_caller(self, scope: &'static str) -> Self {
        Self { scope, ..self }
    }

    /// The conversation, with no fold.
    pub fn read(&self, parts: &HistoryParts) -> Result<History, Error> {
        Ok(parts.history(&self.read)?)
    }

    /// The view of a conversation, after a fold if one is due. `reported` is the prompt size that
    /// came with its latest reply. A call that fails or is dropped leaves no trace.
    pub async fn view(
        &self,
        parts: &HistoryParts,
        reported: Option<usize>,
        summariser: Option<Arc<dyn Model>>,
        path: Option<PathBuf>,
    ) -> Result<Viewed, Error> {
        let (history, has_store) = (self.read(parts)?, path.is_some());
        let (failed, failures) = mpsc::channel();
        let store = self.open_store(path).await.unwrap_or_else(|why| {
            let _ = failed.send(format!("the store cannot be opened: {why}"));
            None
        });
        let secret = self.last_store().secret;
        let store = Arc::new(GuardedStore::new(store, secret, move |why| _ = failed.send(why)));
        let (history, receipt) =
            self.step(history, Counted::LastReply(reported), summariser, &store, has_store).await?;
        let store_failures = Vec::from_iter(failures.try_iter());
        if !store_failures.is_empty() {
            self.last_store().failed = Some(Instant::now());
        }
        Ok(Viewed { messages: history.view(), receipt, store_failures })
    }

    /// `history` with its fold and excerpts in force, and the account of a fold if this step made one.
    pub(crate) async fn step(
        &self,
        mut history: History,
        counted: Counted,
        summariser: Option<Arc<dyn Model>>,
        store: &Arc<GuardedStore>,
        has_store: bool,
    ) -> Result<(History, Option<Receipt>), Error> {
        let lookup = handle(&store.secret, &[self.fold_settings.as_bytes()]);
        let chain = Chain::new(self.scope, lookup, &self.strategy, &history);
        let (tracked, []) = self.tracker.find(store, chain, &mut history, []).await;

        let settings = self.compactor.session_settings(Summaries::AtTheFold);
        // We do not know which model a conversation is for, so none learns from another.
        let mut session = Session::new(settings, SharedModel::default());
        tracked.resume(&mut session);
        session.begin_step(SystemTime::now(), self.window, None.into());
        history.unclip_for(self.window);
        // A count belongs to the very view that it measured.
        let follows =
            tracked.last_step.as_ref().is_some_and(|last| has_one_reply_after(&history, last.len));
        match counted {
            Counted::LastReply(tokens) => {
                _ = session.counted(tokens.filter(|_| follows).unwrap_or(0))
            }
            Counted::Before(carried) => *session.carried() = carried,
        }

        let compactor = summariser.into_iter().fold(self.compactor.clone(), Compactor::summariser);
        let mut step = Step { session, history, compactor, tracked, has_store, receipt: None };
        run_step(&mut step).await?;
        if step.receipt.is_none() && store.is_working() {
            // The store may have been failing when the fold was made.
            step.tracked.save(&mut step.history).await;
        }
        step.tracked.save_excerpts(&step.history).await;
        step.tracked.ending(&step.history).remember(&mut step.session);
        if let Some(renewal) = step.tracked.renewal() {
            renewal.await;
        }
        Ok((step.history, step.receipt))
    }

    async fn open_store(
        &self,
        path: Option<PathBuf>,
    ) -> Result<Option<Arc<dyn Store>>, StoreError> {
        let is_resting = self.last_store().failed.is_some_and(|at| at.elapsed() < STORE_REST);
        let Some(path) = path.filter(|_| !is_resting) else { return Ok(None) };
        let store = SqliteStore::open(path)?;
        let secret = store.secret().await?;
        self.last_store().secret = secret;
        Ok(Some(Arc::new(store)))
    }

    fn last_store(&self) -> MutexGuard<'_, LastStore> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl FrontEnd for Step {
    type Error = Error;

    fn parts(&mut self) -> (&mut Session, &History) {
        (&mut self.session, &self.history)
    }

    async fn fold(&mut self, order: FoldOrder) -> Result<bool, Error> {
        let handle = self.has_store.then(|| self.tracked.next_handle());
        let options = CompactOptions::ordered(order, handle);
        let result = match self.compactor.compact(&mut self.history, &options).await {
            Ok(result) => result,
            // The ledger needs no model, and clips what the simple strategy cannot keep.
            Err(why) => {
                let mut result = Compactor::default().compact(&mut self.history, &options).await?;
                result.receipt.summary = SummarySource::Failed(why.to_string());
                result
            }
        };
        let Some(fold) = result.fold else { return Ok(false) };
        self.tracked.add_fold(fold, &self.history);
        self.tracked.save(&mut self.history).await;
        self.receipt = Some(result.receipt);
        Ok(true)
    }

    async fn excerpt(&mut self, order: ExcerptOrder) {
        self.tracked.excerpt_search(order, &self.history)(&mut self.history);
        self.receipt.iter_mut().for_each(|receipt| receipt.count_excerpts(&self.history));
    }
}
