//! Views for callers that keep their own histories and give the whole of one at every step.

mod trails;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ctxfold_core::{Budget, Fold, History, Message, Noted, Resent, Role, chain_ids};

use self::trails::{Trail, Trails};
use crate::cache::Cache;
use crate::{CompactOptions, Compactor, Error, Model, Receipt, SummarySource};

/// Each takes about 300 bytes, whatever the message's size.
const REMEMBERED_MESSAGES: usize = 100_000;

/// Serves any number of conversations at once, and tells them apart by their messages alone.
pub struct Views {
    compactor: Compactor,
    budget: Budget,
    memo: Cache<[u8; 32], Noted>,
    trails: Mutex<Trails>,
}

/// What to send at one step.
#[derive(Debug)]
pub struct Viewed {
    /// The view.
    pub messages: Vec<Message>,
    /// The account of a compaction, if this step made one.
    pub receipt: Option<Receipt>,
}

impl Views {
    /// Views that `compactor` keeps within `budget`.
    pub fn new(compactor: Compactor, budget: Budget) -> Self {
        let memo = Cache::new(REMEMBERED_MESSAGES);
        Self { compactor, budget, memo, trails: Mutex::default() }
    }

    /// The conversation, with no fold.
    pub fn read(&self, resent: &Resent) -> Result<History, Error> {
        Ok(resent.history(&self.memo)?)
    }

    /// The view of a conversation, after a fold if one is due. `reported` is the prompt size that
    /// came with its latest reply. A call that fails or is dropped leaves no trace.
    pub async fn view(
        &self,
        resent: &Resent,
        reported: Option<usize>,
        summariser: Option<Arc<dyn Model>>,
    ) -> Result<Viewed, Error> {
        let mut history = self.read(resent)?;
        let ids = chain_ids("", &history);
        let (len, mut trail, fold) = locked(&self.trails).find(&ids);
        if let Some(fold) = fold {
            history.apply(fold)?;
        }
        // A count belongs to the very view that it measured.
        if let Some((size, reported)) = trail.sent.zip(reported)
            && has_one_reply_after(&history, len)
        {
            trail.meter.measure_size(size, reported);
        }

        let options = CompactOptions::new(self.budget.calibrated(&trail.meter));
        let (mut made, mut receipt) = (None, None);
        if self.compactor.is_due(&history, &options.budget) {
            (made, receipt) = self.fold(&mut history, &options, summariser).await?;
        }

        let mut messages = history.view();
        let trail = Trail { sent: Some(history.size_of(&messages)), ..trail };
        let earlier = locked(&self.trails).leave(ids[history.len()], trail, made);
        if let Some(fold) = earlier {
            (messages, receipt) = (history.view_with(&fold), None);
        }
        Ok(Viewed { messages, receipt })
    }

    async fn fold(
        &self,
        history: &mut History,
        options: &CompactOptions,
        summariser: Option<Arc<dyn Model>>,
    ) -> Result<(Option<Arc<Fold>>, Option<Receipt>), Error> {
        let compactor = summariser.into_iter().fold(self.compactor.clone(), Compactor::summariser);
        let result = match compactor.compact(history, options).await {
            Ok(result) => result,
            // The ledger needs no model, and clips what the simple strategy cannot keep.
            Err(why) => {
                let mut result = Compactor::default().compact(history, options).await?;
                result.receipt.summary = SummarySource::Failed(why.to_string());
                result
            }
        };
        let receipt = result.fold.is_some().then_some(result.receipt);
        Ok((result.fold, receipt))
    }
}

/// Whether the latest reply, which may be several items, comes straight after `len` messages.
fn has_one_reply_after(history: &History, len: usize) -> bool {
    let is_reply = |number| history.message(number).is_some_and(|m| m.role() == Role::Assistant);
    is_reply(len + 1) && !(len + 1..=history.len()).skip_while(|n| is_reply(*n)).any(is_reply)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
