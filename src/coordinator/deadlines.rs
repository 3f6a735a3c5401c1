//! Timers by key. Setting, cancelling and finding the earliest each cost O(log n).

use std::collections::{BTreeMap, BTreeSet};

use crate::runtime::clock::Moment;

pub struct Deadlines<K> {
    by_key: BTreeMap<K, Moment>,
    by_time: BTreeSet<(Moment, K)>,
}

impl<K: Clone + Ord> Deadlines<K> {
    pub fn new() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }

    /// Replaces the key's deadline, if it has one.
    pub fn set(&mut self, key: K, deadline: Moment) {
        if let Some(replaced) = self.by_key.insert(key.clone(), deadline) {
            self.by_time.remove(&(replaced, key.clone()));
        }
        self.by_time.insert((deadline, key));
    }

    pub fn cancel(&mut self, key: &K) {
        if let Some((key, deadline)) = self.by_key.remove_entry(key) {
            self.by_time.remove(&(deadline, key));
        }
    }

    pub fn contains(&self, key: &K) -> bool {
        self.by_key.contains_key(key)
    }

    pub fn earliest(&self) -> Option<Moment> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    pub fn pop_due(&mut self, now: Moment) -> Option<K> {
        if self.earliest()? > now {
            return None;
        }
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}
