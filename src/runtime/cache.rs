//! A bounded cache that threads share.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::RandomState;
use lru::LruCache;
use parking_lot::Mutex;
#[cfg(not(target_family = "wasm"))]
use rayon::prelude::*;

use super::Shareable;
use crate::Result;

/// Keeps the most recently used values whose weights add up to its capacity, and always the newest.
pub(crate) struct Cache<K, V> {
    capacity: usize,
    weigh: fn(&V) -> usize,
    hasher: RandomState,
    held: Mutex<Held<K, V>>,
}

struct Held<K, V> {
    /// By the hash of the key. Should two keys ever have the same, each displaces the other.
    values: LruCache<u64, (K, V)>,
    weight: usize,
}

impl<K, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize, weigh: fn(&V) -> usize) -> Self {
        let held = Mutex::new(Held { values: LruCache::unbounded(), weight: 0 });
        Self { capacity, weigh, hasher: RandomState::default(), held }
    }

    /// The value of the key that `wanted` describes and `is_wanted` recognises. A description can borrow what a key
    /// must own, so a hit copies nothing.
    ///
    /// Making a key and its value may take long, so other threads are not held up meanwhile.
    pub fn get_or_make(
        &self,
        wanted: impl Hash,
        is_wanted: impl FnOnce(&K) -> bool,
        make: impl FnOnce() -> Result<(K, V)>,
    ) -> Result<V> {
        let hash = self.hasher.hash_one(wanted);
        if let Some((key, value)) = self.held.lock().values.get(&hash)
            && is_wanted(key)
        {
            return Ok(value.clone());
        }
        let (key, value) = make()?;
        let mut held = self.held.lock();
        held.weight += (self.weigh)(&value);
        if let Some((_, displaced)) = held.values.put(hash, (key, value.clone())) {
            held.weight -= (self.weigh)(&displaced);
        }
        while held.weight > self.capacity
            && held.values.len() > 1
            && let Some((_, (_, oldest))) = held.values.pop_lru()
        {
            held.weight -= (self.weigh)(&oldest);
        }
        Ok(value)
    }
}

impl<K: Hash + Eq + Clone + Shareable, V: Clone + Shareable> Cache<K, V> {
    /// The value of each of `keys`. Those that are missing are made side by side.
    pub fn get_all<M: Shareable>(&self, keys: &[K], maker: &M, make: fn(&M, &K) -> Result<V>) -> Result<Vec<V>> {
        let get = |key: &K| self.get_or_make(key, |it| it == key, || Ok((key.clone(), make(maker, key)?)));
        #[cfg(not(target_family = "wasm"))]
        {
            let missing = keys.iter().filter(|key| !self.held.lock().values.contains(&self.hasher.hash_one(key)));
            std::collections::HashSet::<&K>::from_iter(missing)
                .into_par_iter()
                .try_for_each(|key| get(key).map(drop))?;
        }
        keys.iter().map(get).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_go_when_the_weights_pass_the_capacity() {
        let cache = Cache::new(10, |&weight| weight);
        let mut made = Vec::new();
        for key in [4, 5, 4, 3, 4, 5, 20, 20, 5] {
            let make = || {
                made.push(key);
                Ok((key, key))
            };
            assert_eq!(cache.get_or_make(key, |&it| it == key, make), Ok(key));
        }
        assert_eq!(made, [4, 5, 3, 5, 20, 5]);
    }

    #[test]
    fn keys_with_one_hash_keep_their_own_values() {
        let cache = Cache::new(10, |&weight| weight);
        for key in [4, 5, 5, 4] {
            assert_eq!(cache.get_or_make("one hash", |&it| it == key, || Ok((key, key))), Ok(key));
            assert_eq!(cache.held.lock().weight, key);
        }
    }
}
