//! Deciding what a forget or a prune removes. It is the same for every kind of store.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::copies::{Likeness, Original};
use super::lineage::Lineage;
use super::{Listing, ProxyFold, Removal, Store, StoreError};

/// One write removes no more folds than this, so that it holds up no request for long.
const FOLDS_AT_ONCE: usize = 64;

/// What a forget did.
#[derive(Debug, Default)]
pub struct Forgotten {
    /// How many entries of the listing went.
    pub entries: usize,
    /// The names of those that were copies of the one that was named.
    pub copies: Vec<String>,
    /// The names of other proxied conversations that have some of the same text, and stay.
    pub related: Vec<String>,
}

pub(super) async fn list<S: Store + ?Sized>(store: &S) -> Result<Vec<Listing>, StoreError> {
    let (mut entries, folds) = (store.named().await?, store.proxy_folds().await?);
    let lineage = Lineage::new(&folds);
    entries.extend(folds.iter().filter(|fold| lineage.is_newest(fold)).map(Listing::proxied));
    entries.sort_by(|a, b| b.updated.cmp(&a.updated).then(a.name.cmp(&b.name)));
    Ok(entries)
}

/// [`Store::forget`], with an account of what it did.
pub async fn forget<S: Store + ?Sized>(store: &S, name: &str) -> Result<Forgotten, StoreError> {
    let entries = store.remove(Removal::Conversation(name.into())).await?;
    let (mut forgotten, folds) =
        (Forgotten { entries, ..Forgotten::default() }, store.proxy_folds().await?);
    let lineage = Lineage::new(&folds);
    if let Some(own) = lineage.root_of(name) {
        let (original, mut doomed) = (Original::read(store, &lineage, own).await?, Vec::new());
        for root in Vec::from_iter(lineage.roots().filter(|root| root.handle != own.handle)) {
            let names = lineage.newest_from(root).into_iter().map(|fold| fold.handle.clone());
            match original.likeness(store, &lineage, root).await? {
                Likeness::Copy => {
                    doomed.extend(lineage.tree(root));
                    forgotten.copies.extend(names);
                }
                Likeness::Related => forgotten.related.extend(names),
                Likeness::None => {}
            }
        }
        // Last, so that a forget which is cut short can be given the same name again.
        doomed.extend(lineage.tree(own));
        forgotten.entries += remove_with_summaries(store, &lineage, &doomed).await?;
    }
    store.sweep().await.map(|()| forgotten)
}

/// Removes all that one caller sent through the proxy, and says how many entries went.
pub async fn forget_caller(store: &dyn Store, caller: &str) -> Result<usize, StoreError> {
    let folds = store.proxy_folds().await?;
    let lineage = Lineage::new(&folds);
    let doomed = lineage.unneeded(|fold| fold.scope != caller);
    let entries = remove_with_summaries(store, &lineage, &doomed).await?;
    store.sweep().await.map(|()| entries)
}

pub(super) async fn prune<S: Store + ?Sized>(
    store: &S,
    cutoff: SystemTime,
) -> Result<usize, StoreError> {
    let named = store.remove(Removal::ConversationsBefore(cutoff)).await?;
    let folds = store.proxy_folds().await?;
    let lineage = Lineage::new(&folds);
    let doomed = lineage.unneeded(|fold| fold.used >= cutoff);
    let proxied = remove_with_summaries(store, &lineage, &doomed).await?;
    store.sweep().await.map(|()| named + proxied)
}

/// A conversation lasts as long as the fold that it used last, which need not be its newest: it may
/// have gone back to an earlier one.
pub(super) async fn prune_expired<S: Store + ?Sized>(store: &S) -> Result<usize, StoreError> {
    let (folds, now) = (store.proxy_folds().await?, SystemTime::now());
    let lineage = Lineage::new(&folds);
    let doomed = lineage.unneeded(|fold| {
        let is_superseded = lineage.children(fold).iter().any(|child| child.used >= fold.used);
        !is_superseded && fold.expires.is_none_or(|end| end > now)
    });
    let entries = remove(store, &lineage, &doomed).await?;
    store.sweep().await.map(|()| entries)
}

/// A waiting summary does not name its conversation, so all go that have the same caller.
/// Another conversation that loses one is summarised again.
async fn remove_with_summaries<S: Store + ?Sized>(
    store: &S,
    lineage: &Lineage<'_>,
    doomed: &[&ProxyFold],
) -> Result<usize, StoreError> {
    // A store of format 2 has its summaries, unencrypted, under their folds' lookups.
    let names =
        BTreeSet::from_iter(doomed.iter().flat_map(|fold| [&fold.scope, &fold.lookup]).cloned());
    for names in Vec::from_iter(names).chunks(FOLDS_AT_ONCE) {
        store.remove(Removal::Summaries(names.to_vec())).await?;
    }
    remove(store, lineage, doomed).await
}

/// Says how many entries of the listing went.
async fn remove<S: Store + ?Sized>(
    store: &S,
    lineage: &Lineage<'_>,
    doomed: &[&ProxyFold],
) -> Result<usize, StoreError> {
    for folds in doomed.chunks(FOLDS_AT_ONCE) {
        store
            .remove(Removal::Folds(folds.iter().map(|fold| fold.handle.clone()).collect()))
            .await?;
    }
    Ok(doomed.iter().filter(|fold| lineage.is_newest(fold)).count())
}
