//! A bounded cache that forgets what was used longest ago.
//!
//! Conversations end, so what was used often says little. A cache that protects such entries
//! replaces them only slowly, and its memory takes hours to settle.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hashlink::LruCache;

/// Values by key, whose weights add up to a capacity at most. The newest always stays.
pub struct Cache<K, V>(Mutex<Entries<K, V>>);

struct Entries<K, V> {
    by_key: LruCache<K, (V, usize)>,
    weight: usize,
    capacity: usize,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    /// An empty one.
    pub fn new(capacity: usize) -> Self {
        Self(Mutex::new(Entries { by_key: LruCache::new_unbounded(), weight: 0, capacity }))
    }

    /// The value, if it is still there. This counts as a use.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.entries().by_key.get(key).map(|(value, _)| value.clone())
    }

    /// The value, which is made with a weight of 1 if it is missing.
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> V {
        let mut entries = self.entries();
        let value = entries.by_key.get(&key).map_or_else(make, |(value, _)| value.clone());
        entries.insert(key, value.clone(), 1);
        value
    }

    /// Keeps a value with a weight of 1.
    pub fn insert(&self, key: K, value: V) {
        self.insert_weighing(key, value, 1);
    }

    /// Keeps a value that takes `weight` of the capacity.
    pub fn insert_weighing(&self, key: K, value: V, weight: usize) {
        self.entries().insert(key, value, weight);
    }

    /// Forgets a value.
    pub fn remove(&self, key: &K) {
        let mut entries = self.entries();
        entries.weight -= entries.by_key.remove(key).map_or(0, |(_, weight)| weight);
    }

    fn entries(&self) -> MutexGuard<'_, Entries<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Eq + Hash, V> Entries<K, V> {
    fn insert(&mut self, key: K, value: V, weight: usize) {
        self.weight += weight;
        self.weight -= self.by_key.insert(key, (value, weight)).map_or(0, |(_, old)| old);
        while self.weight > self.capacity && self.by_key.len() > 1 {
            self.weight -= self.by_key.remove_lru().map_or(0, |(_, (_, freed))| freed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        let cache = Cache::new(10);
        let held = || String::from_iter(cache.entries().by_key.iter().map(|(key, _)| key));
        "abc".chars().for_each(|key| cache.insert_weighing(key, (), 3));
        cache.get(&'a');
        cache.insert_weighing('d', (), 3);
        assert_eq!(held(), "cad");

        cache.insert_weighing('c', (), 1);
        cache.remove(&'d');
        cache.insert_weighing('e', (), 6);
        assert_eq!(held(), "ace");
        cache.insert_weighing('f', (), 11);
        assert_eq!(held(), "f");
    }
}
