//! For agents that decide when to compact, and then keep the fold in place of its messages.

use ctxfold_core::recall::{PassageIndex, add_excerpts};
use ctxfold_core::{
    Changes, Handed, LedgerPlan, Outcome, accept_summary, chain_ids, handle, summary_instruction,
};

use super::{Call, PluginReply, SCOPE, notice};
use crate::driver::{When, compact_once};
use crate::store::{Chain, StoredFold, StoredMessage, Tip};
use crate::{Budget, CompactOptions, Compactor, Error, Fold, History, Message, Prompt, Summary};

/// These folds are found by their handles, and no request has this lookup.
const LOOKUP: &str = "plugin";

impl Call {
    pub(super) async fn compact(&self, mut handed: Handed) -> Result<PluginReply, Error> {
        let (compactor, budget) = self.prepare(&mut handed).await?;
        let history = &mut handed.history;
        let earlier = history.fold().and_then(|fold| Some((fold.handle()?.to_owned(), fold.cut())));
        let options = CompactOptions {
            handle: Some(self.new_handle(history).await?),
            summary: self.summary_from_cache(history, budget).await,
            focus: self.request.instructions.clone(),
            ..CompactOptions::new(budget)
        };
        let result = compact_once(&compactor, history, &options, When::Now).await?;
        let result = result.expect("a fold was requested");
        let Some((fold, replacement)) = result.fold.zip(handed.replacement()) else {
            let notice = Some("too little can be folded to gain anything".into());
            return Ok(PluginReply { notice, ..PluginReply::default() });
        };
        self.save(&fold, &handed.history, earlier).await?;
        Ok(PluginReply {
            changes: Changes { fold: Some(replacement), ..Changes::default() },
            notice: Some(notice(&result.receipt)),
            ..PluginReply::default()
        })
    }

    pub(super) async fn excerpts(&self, mut handed: Handed) -> Result<PluginReply, Error> {
        let (compactor, budget) = self.prepare(&mut handed).await?;
        handed.add_prompt(self.request.prompt.as_deref().unwrap_or_default())?;
        if let Some(order) = compactor.excerpt_order(&handed.history, &budget) {
            let index = &mut PassageIndex::default();
            add_excerpts(&mut handed.history, index, order.position, order.tokens);
        }
        let changes = Changes { excerpts: handed.insertions(handed.end()), fold: None };
        Ok(PluginReply { changes, ..PluginReply::default() })
    }

    /// Asks at the end of the conversation itself, all of which is in the provider's prompt cache. With
    /// `None`, a transcript of it may still do.
    async fn summary_from_cache(&self, history: &History, budget: Budget) -> Option<Summary> {
        let model = self.summariser.as_ref().filter(|_| self.request.can_continue)?;
        let keep = self.config.compaction.max_preserved_messages;
        let Ok(Outcome::Ready(plan)) = LedgerPlan::new(history, budget, keep, None) else {
            return None;
        };
        let (order, focus) = (plan.summary_order()?, self.request.instructions.as_deref());
        let text = summary_instruction(history, order, focus, &budget)?;
        let mut prompt = Prompt::new(vec![Message::user(model.format(), &text)]);
        prompt.max_output_tokens = Some(order.tokens);
        let reply = model.complete(&prompt, &mut |_| {}).await.ok()?;
        Some(Summary::new(accept_summary(&reply, history, order, None).ok()?, order.through))
    }

    /// Gives `handed` its folded messages back, and the size of what the agent sends beside them.
    async fn prepare(&self, handed: &mut Handed) -> Result<(Compactor, Budget), Error> {
        let stored = match handed.earlier_handle() {
            Some(handle) => self.store.fold(&handle).await?,
            None => None,
        };
        // Without its messages, an earlier fold is carried forward as text.
        let stored = stored.filter(|stored| stored.lookup.as_deref() == Some(LOOKUP));
        if let Some(StoredFold { format, tip, data, .. }) = stored {
            let fold = Fold::from_stored(format, &data)?;
            let chain = Chain { store: self.store.clone(), format, tip };
            if let Ok(originals) = chain.read(0..fold.cut()).await {
                handed.restore(fold, originals)?;
            }
        }
        let history = &mut handed.history;
        history.add_unlogged(self.request.tokens.unwrap_or(0).saturating_sub(history.tokens()));
        let compactor = Compactor::new(&self.config);
        let compactor = self.summariser.iter().cloned().fold(compactor, Compactor::summariser);
        let budget = self.window.map(|window| compactor.budget(window, None)).transpose()?;
        Ok((compactor, budget.unwrap_or_default()))
    }

    /// The same messages can be compacted again after a rewind, with another summary. Each time gets a
    /// handle of its own.
    async fn new_handle(&self, history: &History) -> Result<String, Error> {
        let (secret, ids) = (self.store.secret().await?, chain_ids(SCOPE, history));
        let mut name = handle(&secret, &[LOOKUP.as_bytes(), ids[history.len()].as_bytes()]);
        while self.store.fold(&name).await?.is_some() {
            name = handle(&secret, &[name.as_bytes()]);
        }
        Ok(name)
    }

    /// The agent holds no other copy in its context, so nothing expires. `earlier` is the handle and the
    /// cut of the fold before.
    async fn save(
        &self,
        fold: &Fold,
        history: &History,
        earlier: Option<(String, usize)>,
    ) -> Result<(), Error> {
        let ids = chain_ids(SCOPE, history);
        let tip = |len| Tip { id: ids[len], len };
        let (parent, from) = earlier.map_or((None, 0), |(handle, cut)| (Some(handle), cut));
        let link = |number: usize| {
            Some(StoredMessage::new(tip(number - 1), ids[number], history.message(number)?.clone()))
        };
        let handle = fold.handle().unwrap_or_default();
        let mut stored =
            StoredFold::new(handle, tip(history.len()), history.format(), fold.to_stored());
        (stored.parent, stored.scope) = (parent, SCOPE.into());
        stored.lookup = Some(LOOKUP.into());
        self.store.add_fold(stored, (from + 1..=history.len()).filter_map(link).collect()).await?;
        self.keep_origin(handle).await
    }
}
