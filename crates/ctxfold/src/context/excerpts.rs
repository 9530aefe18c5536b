//! A context's excerpts. Its folded messages are in the store, and so are the excerpts once chosen.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use ctxfold_core::recall::Matches;
use ctxfold_core::session::ExcerptOrder;
use ctxfold_core::{Excerpts, Fold};

use super::{Context, State};
use crate::store::{excerpts_key, excerpts_prefix};
use crate::{Store, StoreError};

impl Context {
    /// Carries out `order`, and saves the excerpts before they are in the view.
    pub(crate) async fn excerpt(&mut self, order: ExcerptOrder) -> Result<(), StoreError> {
        let place =
            self.history().excerpt_places().into_iter().find(|own| own.position == order.position);
        let Some((handle, place)) = self.fold().and_then(Fold::handle).zip(place) else {
            return Ok(());
        };
        let key = excerpts_key(&self.store.secret().await?, handle, &place);
        let excerpts = self.search(order).await?;
        // After a revert or a refusal, the store may have others for this very message.
        if !excerpts.text().is_empty() || self.store.fact(&key).await?.is_some() {
            self.store.set_fact(&key, excerpts.text(), Duration::MAX).await?;
        }
        self.state.history.show_excerpts(order.position, excerpts);
        Ok(())
    }

    async fn search(&mut self, order: ExcerptOrder) -> Result<Excerpts, StoreError> {
        if order.tokens == 0 {
            return Ok(Excerpts::default());
        }
        let (chain, history, index) =
            (self.state.chain(&self.store), &self.state.history, &mut self.index);
        let mut positions = index.unread(history);
        chain
            .visit(positions.clone(), |message| {
                positions.next().into_iter().for_each(|at| index.read(at, &message))
            })
            .await?;
        let Some(matches) = Matches::find(history, order.position, index) else {
            return Ok(Excerpts::default());
        };

        let released =
            Vec::from_iter(matches.positions().into_iter().filter(|at| *at < history.released()));
        let mut read = BTreeMap::new();
        for run in released.chunk_by(|before, next| before + 1 == *next) {
            read.extend(run.iter().zip(chain.read(run[0]..run[0] + run.len()).await?));
        }
        Ok(matches.write(history, order.tokens, |at| read.get(&at).or(history.message(at + 1))))
    }
}

impl State {
    /// Shows the excerpts that were stored for its messages under its fold.
    pub(super) async fn load_excerpts(&mut self, store: &Arc<dyn Store>) -> Result<(), StoreError> {
        let Some(handle) = self.history.fold().and_then(Fold::handle).map(String::from) else {
            return Ok(());
        };
        let stored = HashMap::<_, _>::from_iter(store.facts(&excerpts_prefix(&handle)).await?);
        let secret = store.secret().await?;
        for place in self.history.excerpt_places() {
            if let Some(text) = stored.get(&excerpts_key(&secret, &handle, &place)) {
                self.history.show_excerpts(place.position, Excerpts::from_text(text));
            }
        }
        Ok(())
    }
}
