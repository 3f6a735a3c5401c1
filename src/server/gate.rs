//! A bound on open connections that can move while they are open.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use event_listener::Event;

use crate::shard::Published;

pub(super) struct Gate {
    open: AtomicUsize,
    limit: AtomicUsize,
    /// The limit is never above this.
    ceiling: usize,
    changed: Event,
}

/// Counts against its gate until it is dropped.
pub(super) struct Admission(Arc<Gate>);

impl Gate {
    pub fn new(limit: usize, ceiling: usize) -> Self {
        Self { open: 0.into(), limit: limit.min(ceiling).into(), ceiling, changed: Event::new() }
    }

    pub async fn enter(self: &Arc<Self>) -> Admission {
        loop {
            let changed = self.changed.listen();
            let admit = |open| (open < self.limit.load(SeqCst)).then_some(open + 1);
            if self.open.fetch_update(SeqCst, SeqCst, admit).is_ok() {
                return Admission(Arc::clone(self));
            }
            changed.await;
        }
    }

    /// Keeps the limit at `max.connections`.
    pub async fn follow(self: Arc<Self>, published: Arc<Published>) {
        loop {
            let limit = published.image().config().max_connections;
            self.set_limit(limit);
            published.wait_until(|image| image.config().max_connections != limit).await;
        }
    }

    /// As in Kafka, a lower limit closes nothing.
    fn set_limit(&self, limit: usize) {
        self.limit.store(limit.min(self.ceiling), SeqCst);
        self.changed.notify(usize::MAX);
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, SeqCst);
        // All of them, since one that is woken may have just been given a place in the lobby.
        self.0.changed.notify(usize::MAX);
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::{block_on, poll_once};

    use super::*;

    #[test]
    fn lowered_limit_admits_nobody_until_enough_have_left_and_a_raised_one_stops_at_the_ceiling() {
        let gate = Arc::new(Gate::new(2, 3));
        let try_enter = || block_on(poll_once(gate.enter()));
        let [first, second] = [try_enter().unwrap(), try_enter().unwrap()];
        gate.set_limit(1);
        drop(first);
        assert!(try_enter().is_none());
        drop(second);
        gate.set_limit(100);
        assert_eq!([(); 5].map(|()| try_enter()).iter().flatten().count(), 3);
    }
}
