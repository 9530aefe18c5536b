//! A store that lasts as long as the process.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::{
    Conversation, FoldQuery, Found, Listing, Mark, MessageId, ProxyFold, Removal, Store,
    StoreError, StoredFold, StoredMessage, Tip, Update, summaries_prefix,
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

    async fn facts(&self, prefix: &str) -> Result<Vec<(String, String)>, StoreError> {
        let contents = self.lock();
        let keys = contents.facts.keys().filter(|key| key.starts_with(prefix));
        Ok(keys.filter_map(|key| Some((key.clone(), contents.fact(key)?.clone()))).collect())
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

    async fn renew_fold(
        &self,
        handle: &str,
        expires: Option<SystemTime>,
    ) -> Result<(), StoreError> {
        if let Some((fold, used)) = self.lock().folds.get_mut(handle) {
            *used = SystemTime::now();
            fold.expires = fold.expires.zip(expires).map(|(own, given)| own.max(given));
        }
        Ok(())
    }

    async fn named(&self) -> Result<Vec<Listing>, StoreError> {
        let listing = |(name, Entry { conversation, updated, .. }): (&String, &Entry)| {
            let head = &conversation.head;
            Listing::named(name.clone(), head.tip.len, head.fold.clone(), *updated)
        };
        Ok(self.lock().conversations.iter().map(listing).collect())
    }

    async fn proxy_folds(&self) -> Result<Vec<ProxyFold>, StoreError> {
        let without_text = |(fold, used): &(StoredFold, SystemTime)| {
            Some(ProxyFold {
                handle: fold.handle.clone(),
                parent: fold.parent.clone(),
                tip: fold.tip,
                format: fold.format,
                scope: fold.scope.clone(),
                lookup: fold.lookup.clone()?,
                used: *used,
                expires: fold.expires,
            })
        };
        Ok(self.lock().folds.values().filter_map(without_text).collect())
    }

    async fn remove(&self, removal: Removal) -> Result<usize, StoreError> {
        let mut contents = self.lock();
        Ok(match removal {
            Removal::Conversation(name) => contents.remove_conversations(|own, entry| {
                *own == name || entry.archive_of.as_ref() == Some(&name)
            }),
            Removal::ConversationsBefore(cutoff) => {
                contents.remove_conversations(|_, entry| entry.updated < cutoff)
            }
            Removal::Folds(handles) => {
                handles.iter().filter_map(|handle| contents.folds.remove(handle)).count()
            }
            Removal::Summaries(scopes) => {
                let prefixes = Vec::from_iter(scopes.iter().map(|own| summaries_prefix(own)));
                let is_summary = |key: &str| prefixes.iter().any(|start| key.starts_with(start));
                contents.facts.extract_if(|key, _| is_summary(key)).count()
            }
        })
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        self.lock().sweep();
        Ok(())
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

    fn marks(&self) -> impl Iterator<Item = &Mark> {
        let entries = self.conversations.values();
        entries.flat_map(|entry| entry.checkpoints.iter().chain([&entry.conversation.head]))
    }

    fn remove_conversations(&mut self, goes: impl Fn(&String, &Entry) -> bool) -> usize {
        let removed = self.conversations.extract_if(|name, entry| goes(name, entry)).count();
        let mut needed = HashSet::new();
        for newest in self.marks().filter_map(|mark| mark.fold.as_ref()) {
            self.lineage(newest)
                .take_while(|fold| needed.insert(fold.handle.clone()))
                .for_each(drop);
        }
        self.folds.retain(|handle, (fold, _)| fold.lookup.is_some() || needed.contains(handle));
        removed
    }

    fn sweep(&mut self) {
        let mut needed = HashSet::new();
        let folds = self.folds.values().map(|(fold, _)| fold.tip);
        for tip in self.marks().map(|mark| mark.tip).chain(folds) {
            let chain = std::iter::successors(Some(tip.id), |id| {
                self.links.get(id).map(|link| link.parent)
            });
            chain.take_while(|id| needed.insert(*id)).for_each(drop);
        }
        self.links.retain(|id, _| needed.contains(id));
        let now = SystemTime::now();
        let has_fold = |key: &str| match Vec::from_iter(key.split(' '))[..] {
            ["fold", handle, ..] => self.folds.contains_key(handle),
            _ => true,
        };
        self.facts.retain(|key, (_, expires)| *expires > now && has_fold(key));
        self.lookups.retain(|_, handles| {
            handles.retain(|handle| self.folds.contains_key(handle));
            !handles.is_empty()
        });
    }
}
