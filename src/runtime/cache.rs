//! A bounded cache that threads share.

use std::hash::Hash;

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
    held: Mutex<Held<K, V>>,
}

struct Held<K, V> {
    values: LruCache<K, V>,
    weight: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize, weigh: fn(&V) -> usize) -> Self {
        Self { capacity, weigh, held: Mutex::new(Held { values: LruCache::unbounded(), weight: 0 }) }
    }

    /// The value of `key`. Making one may take long, so other threads are not held up meanwhile.
    pub fn get_or_make(&self, key: K, make: impl FnOnce(&K) -> Result<V>) -> Result<V> {
        if let Some(value) = self.held.lock().values.get(&key) {
            return Ok(value.clone());
        }
        let value = make(&key)?;
        let mut held = self.held.lock();
        if held.values.put(key, value.clone()).is_none() {
            held.weight += (self.weigh)(&value);
        }
        while held.weight > self.capacity
            && held.values.len() > 1
            && let Some((_, oldest)) = held.values.pop_lru()
        {
            held.weight -= (self.weigh)(&oldest);
        }
        Ok(value)
    }
}

impl<K: Hash + Eq + Clone + Shareable, V: Clone + Shareable> Cache<K, V> {
    /// The value of each of `keys`. Those that are missing are made side by side.
    pub fn get_all<M: Shareable>(&self, keys: &[K], maker: &M, make: fn(&M, &K) -> Result<V>) -> Result<Vec<V>> {
        let get = |key: &K| self.get_or_make(key.clone(), |key| make(maker, key));
        #[cfg(not(target_family = "wasm"))]
        {
            let missing = keys.iter().filter(|key| !self.held.lock().values.contains(*key));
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
            let make = |&key: &usize| {
                made.push(key);
                Ok(key)
            };
            assert_eq!(cache.get_or_make(key, make), Ok(key));
        }
        assert_eq!(made, [4, 5, 3, 5, 20, 5]);
    }
}
