//! A store that lasts as long as the process.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::{
    Conversation, FoldQuery, Found, Listing, Mark, MessageId, Store, StoreError, StoredFold,
    StoredMessage, Tip, Update,
};

/// Each message also points at an ancestor whose number is a multiple of this.
const STRIDE: usize = 64;

/// A [`Store`] in memory. Its clones share their contents.
#[derive(Clone)]
pub struct MemoryStore {
    secret: [u8; 32],
    contents: Arc<Mutex<Contents>>,
}

#[derive(Debug, Default)]
struct Contents {
    links: HashMap<MessageId, Link>,
    conversations: HashMap<String, Entry>,
    folds: HashMap<String, (StoredFold, SystemTime)>,
    /// The handles of the proxy's folds at each tip.
    lookups: HashMap<MessageId, Vec<String>>,
    facts: HashMap<String, (String, SystemTime)>,
}

#[derive(Debug)]
struct Link {
    number: usize,
    parent: MessageId,
    stride: MessageId,
    json: Box<str>,
}

#[derive(Clone, Debug)]
struct Entry {
    conversation: Conversation,
    checkpoints: Vec<Mark>,
    archive_of: Option<String>,
    updated: SystemTime,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self { secret: super::new_secret(), contents: Arc::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

/// The secret and the conversations stay out of logs.
impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn secret(&self) -> Result<[u8; 32], StoreError> {
        Ok(self.secret)
    }

    async fn conversation(&self, name: &str) -> Result<Option<Conversation>, StoreError> {
        Ok(self.lock().conversations.get(name).map(|entry| entry.conversation.clone()))
    }

    async fn checkpoints(
        &self,
        name: &str,
        from: usize,
        count: usize,
    ) -> Result<Vec<Mark>, StoreError> {
        let contents = self.lock();
        let all = contents.conversations.get(name).into_iter().flat_map(|entry| &entry.checkpoints);
        Ok(all.skip(from).take(count).cloned().collect())
    }

    async fn update(&self, update: Update) -> Result<(), StoreError> {
        let (mut contents, updated) = (self.lock(), SystemTime::now());
        let current = contents.conversations.get(&update.name).map(|entry| &entry.conversation);
        if !update.follows(current) {
            return Err(StoreError::Conflict);
        }
        let archive = update.archive.zip(current.cloned());
        contents.add_messages(&update.messages)?;
        if let Some((name, conversation)) = archive {
            let conversation = Conversation { version: 1, checkpoints: 0, ..conversation };
            let archive_of = Some(update.name.clone());
            contents
                .conversations
                .insert(name, Entry { conversation, checkpoints: Vec::new(), archive_of, updated });
        }
        contents.folds.extend(update.fold.map(|fold| (fold.handle.clone(), (fold, updated))));
        let new = || Entry {
            conversation: Conversation::default(),
            checkpoints: Vec::new(),
            archive_of: None,
            updated,
        };
        let entry = contents.conversations.entry(update.name).or_insert_with(new);
        entry.checkpoints.truncate(update.kept_checkpoints);
        entry.checkpoints.extend(update.new_checkpoints);
        let settings =
            update.settings.unwrap_or_else(|| std::mem::take(&mut entry.conversation.settings));
        let (version, checkpoints) = (update.version + 1, entry.checkpoints.len());
        (entry.conversation, entry.updated) =
            (Conversation { version, settings, head: update.head, checkpoints }, updated);
        Ok(())
    }

    async fn messages(
        &self,
        tip: Tip,
        from: usize,
        bytes: usize,
    ) -> Result<Vec<String>, StoreError> {
        let contents = self.lock();
        let (mut found, mut size) = (Vec::new(), 0);
        let mut next = from.max(1);
        while next <= tip.len {
            let last = next.next_multiple_of(STRIDE).min(tip.len);
            let back = std::iter::successors(contents.ancestor(tip.id, last), |link| {
                contents.links.get(&link.parent)
            });
            for link in back.take(last + 1 - next).collect::<Vec<_>>().into_iter().rev() {
                size += link.json.len();
                found.push(link.json.to_string());
                if size >= bytes {
                    return Ok(found);
                }
            }
            next = last + 1;
        }
        Ok(found)
    }

    async fn fold(&self, handle: &str) -> Result<Option<StoredFold>, StoreError> {
        Ok(self.lock().folds.get(handle).map(|(fold, _)| fold.clone()))
    }

    async fn add_fold(
        &self,
        fold: StoredFold,
        messages: Vec<StoredMessage>,
    ) -> Result<StoredFold, StoreError> {
        let mut contents = self.lock();
        if let Some((winner, _)) = contents.folds.get(&fold.handle) {
            return Ok(winner.clone());
        }
        contents.add_messages(&messages)?;
        contents.lookups.entry(fold.tip.id).or_default().push(fold.handle.clone());
        contents.folds.insert(fold.handle.clone(), (fold.clone(), SystemTime::now()));
        Ok(fold)
    }

    async fn find_fold(&self, query: &FoldQuery) -> Result<Found, StoreError> {
        let contents = self.lock();
        let mut at_tips = query.tips.iter().filter_map(|tip| contents.lookups.get(tip));
        let fold = at_tips.find_map(|handles| {
            let folds = handles.iter().filter_map(|handle| contents.folds.get(handle));
            folds
                .map(|(fold, _)| fold)
                .filter(|fold| fold.lookup.as_ref() == Some(&query.lookup))
                .max_by_key(|fold| fold.generation)
        });
        Ok(Found {
            handle: fold.map(|fold| fold.handle.clone()),
            fold: fold.filter(|fold| query.lacks(Some(&fold.handle)).is_some()).cloned(),
            facts: query.facts.iter().map(|key| contents.fact(key).cloned()).collect(),
        })
    }

    async fn fact(&self, key: &str) -> Result<Option<String>, StoreError> {
        Ok(self.lock().fact(key).cloned())
    }

    async fn set_fact(&self, key: &str, value: &str, lifetime: Duration) -> Result<(), StoreError> {
        self.lock().set_fact(key, value, lifetime);
        Ok(())
    }

    async fn claim(&self, key: &str, value: &str, lifetime: Duration) -> Result<bool, StoreError> {
        let mut contents = self.lock();
        let is_free = contents.fact(key).is_none();
        if is_free {
            contents.set_fact(key, value, lifetime);
        }
        Ok(is_free)
    }

    async fn list(&self) -> Result<Vec<Listing>, StoreError> {
        Ok(self.lock().list())
    }

    async fn forget(&self, name: &str) -> Result<bool, StoreError> {
        let mut contents = self.lock();
        let count = contents.conversations.len() + contents.folds.len();
        contents
            .conversations
            .retain(|own, entry| own != name && entry.archive_of.as_deref() != Some(name));
        let is_forgotten = |leaf: &String| contents.lineage(leaf).any(|fold| fold.handle == name);
        let leaves = contents
            .leaves()
            .map(|(fold, _)| fold.handle.clone())
            .filter(|leaf| !is_forgotten(leaf))
            .collect::<Vec<_>>();
        let is_known = contents.conversations.len() + contents.folds.len() < count
            || leaves.len() < contents.leaves().count();
        let removed = contents.sweep(leaves);
        contents.forget_summaries(&removed);
        Ok(is_known)
    }

    async fn prune(&self, cutoff: SystemTime) -> Result<usize, StoreError> {
        let mut contents = self.lock();
        let count = contents.list().len();
        contents.conversations.retain(|_, entry| entry.updated >= cutoff);
        let removed = contents.keep_leaves(|_, created| created >= cutoff);
        contents.forget_summaries(&removed);
        Ok(count - contents.list().len())
    }

    async fn prune_expired(&self) -> Result<usize, StoreError> {
        let mut contents = self.lock();
        let count = contents.list().len();
        contents.keep_leaves(|fold, _| fold.expires.is_none_or(|end| end > SystemTime::now()));
        Ok(count - contents.list().len())
    }
}

impl Contents {
    fn add_messages(&mut self, messages: &[StoredMessage]) -> Result<(), StoreError> {
        let mut added = HashSet::new();
        for StoredMessage { tip, parent, .. } in messages {
            if tip.len > 1 && !added.contains(parent) && !self.links.contains_key(parent) {
                return Err(StoreError::Conflict);
            }
            added.insert(tip.id);
        }
        for StoredMessage { tip, parent, message } in messages {
            let before = self.links.get(parent).filter(|before| before.number % STRIDE != 0);
            let stride = before.map_or(*parent, |before| before.stride);
            let link =
                || Link { number: tip.len, parent: *parent, stride, json: message.json().into() };
            self.links.entry(tip.id).or_insert_with(link);
        }
        Ok(())
    }

    fn ancestor(&self, of: MessageId, number: usize) -> Option<&Link> {
        let mut link = self.links.get(&of)?;
        while link.number > number {
            let stride = self.links.get(&link.stride).filter(|stride| stride.number >= number);
            link = stride.or_else(|| self.links.get(&link.parent))?;
        }
        Some(link)
    }

    fn fact(&self, key: &str) -> Option<&String> {
        self.facts
            .get(key)
            .filter(|(_, expires)| *expires > SystemTime::now())
            .map(|(value, _)| value)
    }

    fn set_fact(&mut self, key: &str, value: &str, lifetime: Duration) {
        let now = SystemTime::now();
        self.facts.retain(|_, (_, expires)| *expires > now);
        self.facts.insert(key.into(), (value.into(), super::expiry(lifetime)));
    }

    /// A fold and those before it.
    fn lineage<'a>(&'a self, handle: &str) -> impl Iterator<Item = &'a StoredFold> + use<'a> {
        let fold = |handle: &str| self.folds.get(handle).map(|(fold, _)| fold);
        std::iter::successors(fold(handle), move |child| fold(child.parent.as_deref()?))
    }

    /// The proxy's folds that no other follows.
    fn leaves(&self) -> impl Iterator<Item = &(StoredFold, SystemTime)> {
        let parents: HashSet<&String> =
            self.folds.values().filter_map(|(fold, _)| fold.parent.as_ref()).collect();
        self.folds
            .values()
            .filter(move |(fold, _)| fold.lookup.is_some() && !parents.contains(&fold.handle))
    }

    fn list(&self) -> Vec<Listing> {
        let named = self.conversations.iter().map(|(name, Entry { conversation, updated, .. })| {
            Listing::new(
                name.clone(),
                conversation.head.tip.len,
                conversation.head.fold.clone(),
                *updated,
            )
        });
        let proxied = self.leaves().map(|(fold, created)| {
            Listing::new(fold.handle.clone(), fold.tip.len, Some(fold.handle.clone()), *created)
        });
        let mut listings: Vec<Listing> = named.chain(proxied).collect();
        listings.sort_by(|a, b| b.updated.cmp(&a.updated).then(a.name.cmp(&b.name)));
        listings
    }

    fn keep_leaves(&mut self, stays: impl Fn(&StoredFold, SystemTime) -> bool) -> HashSet<String> {
        let kept = self.leaves().filter(|(fold, created)| stays(fold, *created));
        self.sweep(kept.map(|(fold, _)| fold.handle.clone()).collect())
    }

    fn forget_summaries(&mut self, lookups: &HashSet<String>) {
        for prefix in lookups.iter().map(|lookup| super::summaries_prefix(lookup)) {
            self.facts.retain(|key, _| !key.starts_with(&prefix));
        }
    }

    /// Drops what neither a conversation nor one of `leaves` needs. Gives the dropped folds' lookups.
    fn sweep(&mut self, mut leaves: Vec<String>) -> HashSet<String> {
        let marks = || {
            self.conversations
                .values()
                .flat_map(|entry| entry.checkpoints.iter().chain([&entry.conversation.head]))
        };
        leaves.extend(marks().filter_map(|mark| mark.fold.clone()));
        let mut folds = HashSet::new();
        for leaf in &leaves {
            self.lineage(leaf).take_while(|fold| folds.insert(fold.handle.clone())).for_each(drop);
        }
        let mut links = HashSet::new();
        for tip in
            marks().map(|mark| mark.tip).chain(folds.iter().map(|handle| self.folds[handle].0.tip))
        {
            let chain = std::iter::successors(Some(tip.id), |id| {
                self.links.get(id).map(|link| link.parent)
            });
            chain.take_while(|id| links.insert(*id)).for_each(drop);
        }
        let removed = self.folds.extract_if(|handle, _| !folds.contains(handle));
        let removed = removed.filter_map(|(_, (fold, _))| fold.lookup).collect();
        let now = SystemTime::now();
        self.facts.retain(|_, (_, expires)| *expires > now);
        self.links.retain(|id, _| links.contains(id));
        self.lookups
            .values_mut()
            .for_each(|handles| handles.retain(|handle| folds.contains(handle)));
        self.lookups.retain(|_, handles| !handles.is_empty());
        removed
    }
}
