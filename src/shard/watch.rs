//! How a long poll is woken: by the commits of its partitions, on whichever shards they are.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use event_listener::Event;

use crate::wire::Offset;

/// A partition keeps room for this many watches, however few it has.
const FEW_WATCHES: usize = 8;

pub struct Watch {
    missing_bytes: AtomicI64,
    satisfied: Event,
}

impl Watch {
    pub fn new(min_bytes: usize) -> Arc<Self> {
        Arc::new(Self { missing_bytes: AtomicI64::new(min_bytes as i64), satisfied: Event::new() })
    }

    /// Counts bytes that the fetch could return.
    pub(super) fn count(&self, size_bytes: u64) {
        if self.missing_bytes.fetch_sub(size_bytes as i64, Ordering::SeqCst) <= size_bytes as i64 {
            self.satisfied.notify(1);
        }
    }

    /// Ends the wait, however many bytes there are.
    pub fn finish(&self) {
        self.missing_bytes.store(0, Ordering::SeqCst);
        self.satisfied.notify(1);
    }

    pub fn is_finished(&self) -> bool {
        self.missing_bytes.load(Ordering::SeqCst) <= 0
    }

    pub async fn wait(&self) {
        let satisfied = self.satisfied.listen();
        if !self.is_finished() {
            satisfied.await;
        }
    }
}

/// The watches on one partition. Finished ones are dropped before the list grows, which bounds it.
#[derive(Default)]
pub(super) struct Watchers {
    /// Each with whether it reads only up to the last stable offset.
    watches: Vec<(Arc<Watch>, bool)>,
    /// Committed since the last stable offset last moved.
    withheld_bytes: u64,
    stable_offset: Offset,
}

impl Watchers {
    /// Returns whether the list had to grow.
    pub fn add(&mut self, watch: &Arc<Watch>, read_committed: bool, stable_offset: Offset) -> bool {
        // A Fetch may name one partition thousands of times.
        if self.watches.last().is_some_and(|(last, _)| Arc::ptr_eq(last, watch)) {
            return false;
        }
        let capacity = self.watches.capacity();
        if self.watches.len() == capacity {
            self.watches.retain(|(watch, _)| !watch.is_finished());
        }
        self.watches.push((Arc::clone(watch), read_committed));
        self.stable_offset = stable_offset;
        self.watches.capacity() > capacity
    }

    pub fn is_crowded(&self) -> bool {
        self.watches.capacity() > FEW_WATCHES
    }

    /// Gives back the room of those that have finished.
    pub fn tidy(&mut self) {
        self.watches.retain(|(watch, _)| !watch.is_finished());
        self.watches.shrink_to(2 * self.watches.len());
    }

    /// When the last stable offset moves, all that it held back counts, although a later transaction may hold back some.
    pub fn count(&mut self, size_bytes: u64, stable_offset: Offset) {
        self.withheld_bytes += size_bytes;
        let has_moved = std::mem::replace(&mut self.stable_offset, stable_offset) != stable_offset;
        let stable_bytes = if has_moved { std::mem::take(&mut self.withheld_bytes) } else { 0 };
        self.watches.retain(|(watch, read_committed)| {
            watch.count(if *read_committed { stable_bytes } else { size_bytes });
            !watch.is_finished()
        });
    }

    pub fn finish(&self) {
        self.watches.iter().for_each(|(watch, _)| watch.finish());
    }
}
