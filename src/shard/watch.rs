//! How a long poll is woken: by the commits of its partitions, on whichever shards they are.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use event_listener::Event;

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
pub(super) struct Watchers(Vec<Arc<Watch>>);

impl Watchers {
    pub fn add(&mut self, watch: &Arc<Watch>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|watch| !watch.is_finished());
        }
        self.0.push(Arc::clone(watch));
    }

    pub fn count(&mut self, size_bytes: u64) {
        self.0.retain(|watch| {
            watch.count(size_bytes);
            !watch.is_finished()
        });
    }

    pub fn finish(&self) {
        self.0.iter().for_each(|watch| watch.finish());
    }
}
