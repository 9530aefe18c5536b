//! The front end for plugins, which hand over an agent's messages and apply what they get back.

mod exchange;
mod replacing;
mod summariser;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use ctxfold_core::session::Carried;
use ctxfold_core::{Changes, Handed};
pub use exchange::{PluginReply, PluginRequest};

use self::exchange::Action;
use self::summariser::{AgentsModel, WithDeadline};
use crate::receipt::grouped;
use crate::store::overview::Origin;
use crate::tracker::GuardedStore;
use crate::views::{Counted, Views};
use crate::{Config, Error, Model, Receipt, Store, StoreError, Strategy, SummarySource};

/// Who `store list` shows as the caller. It is part of every stored id, so it must not change.
const SCOPE: &str = "plugin";
/// What a configured summariser gets of the time that the plugin waits.
const SUMMARY_SHARE: f64 = 0.75;
const DEFAULT_SECONDS: u32 = 120;

/// One request, with all that answering it takes.
struct Call {
    request: PluginRequest,
    config: Config,
    window: Option<usize>,
    store: Arc<dyn Store>,
    summariser: Option<Arc<dyn Model>>,
}

impl PluginRequest {
    /// The reply. `summariser` is one that the user has configured, which beats the agent's own model.
    /// `window` is the user's, and counts if it is below the agent's.
    pub async fn answer(
        mut self,
        mut config: Config,
        window: Option<usize>,
        store: Arc<dyn Store>,
        summariser: Option<Arc<dyn Model>>,
    ) -> Result<PluginReply, Error> {
        // The other strategy may clip what it keeps, and a plugin can only keep a message or drop it.
        config.compaction.strategy = Strategy::Ledger;
        // The agent's size already leaves room for the reply.
        config.loop_control.reserved_context_size = None;
        let window = self.window.filter(|window| *window > 0).into_iter().chain(window).min();
        let mut handed = Handed::read(self.agent, self.messages.get())?;
        handed.history.offer_recall(self.recall_tool.as_deref());

        let (unanswered, mut prompts) = tokio::sync::mpsc::channel(1);
        let answers = std::mem::take(&mut self.summaries);
        let agents = self.model.clone().map(|name| AgentsModel::new(name, answers, unanswered));
        let allowed = Duration::from_secs(self.seconds.unwrap_or(DEFAULT_SECONDS).into());
        let own = summariser.map(|model| WithDeadline::new(model, allowed.mul_f64(SUMMARY_SHARE)));
        self.can_continue &= own.is_none();
        let summariser = own
            .map(|model| Arc::new(model) as Arc<dyn Model>)
            .or(agents.map(|model| Arc::new(model) as _))
            .filter(|_| config.proxy.summaries);

        let call = Call { request: self, config, window, store, summariser };
        let work = async {
            match call.request.action {
                Action::Compact => call.compact(handed).await,
                Action::Excerpts => call.excerpts(handed).await,
                Action::View => call.view(handed).await,
            }
        };
        // Nothing is stored before the summary is there, so the work can be dropped while it waits.
        tokio::select! {
            reply = work => reply,
            Some(prompt) = prompts.recv() => {
                Ok(PluginReply { summarise: Some(prompt), ..PluginReply::default() })
            }
        }
    }
}

impl Call {
    /// For an agent that keeps its whole history, and has each request changed.
    async fn view(&self, mut handed: Handed) -> Result<PluginReply, Error> {
        let calibration = handed.calibration();
        handed.history.add_unlogged(calibration.map_or(0, |known| known.unlogged));
        let meter = calibration.map(|known| known.meter).unwrap_or_default();
        let carried = Carried { meter, sent_at: handed.last_sent(), ..Carried::default() };

        let (failed, failures) = mpsc::channel();
        let (store, secret) = (Some(self.store.clone()), self.store.secret().await?);
        let store = Arc::new(GuardedStore::new(store, secret, move |why| _ = failed.send(why)));
        let views = Views::new(&self.config, self.window).for_caller(SCOPE);
        let counted = Counted::Before(carried);
        let receipt;
        (handed.history, receipt) = views
            .step(handed.history.clone(), counted, self.summariser.clone(), &store, true)
            .await?;
        // A fold that was not stored could not be recalled, and the next request would get another.
        if let Ok(why) = failures.try_recv() {
            return Err(StoreError::Other(why).into());
        }
        if let Some(handle) =
            receipt.as_ref().and(handed.history.fold()).and_then(|fold| fold.handle())
        {
            self.keep_origin(handle).await?;
        }
        Ok(PluginReply {
            changes: Changes { fold: handed.replacement(), excerpts: handed.insertions(0) },
            notice: receipt.as_ref().map(notice),
            summarise: None,
        })
    }

    async fn keep_origin(&self, handle: &str) -> Result<(), Error> {
        let (agent, folder) = (Some(self.request.agent.name().into()), self.request.folder.clone());
        let (key, value) = Origin { agent, folder }.as_fact(handle);
        // It goes when its fold does.
        Ok(self.store.set_fact(&key, &value, Duration::MAX).await?)
    }
}

/// One line for the user.
fn notice(receipt: &Receipt) -> String {
    let summary = match &receipt.summary {
        SummarySource::Model(name) => format!(", with a summary by {name}"),
        SummarySource::Given => ", with a summary by the agent's model".into(),
        SummarySource::Failed(why) => format!(", with no new summary: {why}"),
        _ => String::new(),
    };
    let [folded, before, after] =
        [receipt.folded, receipt.tokens_before, receipt.tokens_after].map(grouped);
    format!("folded messages 1 to {folded}, from about {before} tokens to {after}{summary}")
}
