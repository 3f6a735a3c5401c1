//! The bounds on clients' connections, which can move while they are open.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use event_listener::Event;

use super::addresses::Addresses;
use super::pace::Pace;
use crate::config::{BrokerConfig, ConnectionConfig};
use crate::runtime::reply::Reply;
use crate::shard::Published;

pub(super) struct Gate {
    open: AtomicUsize,
    limit: AtomicUsize,
    /// The limit is never above this.
    ceiling: usize,
    changed: Event,
    pub addresses: Arc<Addresses>,
    pub pace: Pace,
}

/// Counts against its gate until it is dropped.
pub(super) struct Admission(Arc<Gate>);

impl Gate {
    pub fn new(limit: usize, ceiling: usize) -> Self {
        let (addresses, pace) = Default::default();
        Self { open: 0.into(), limit: limit.min(ceiling).into(), ceiling, changed: Event::new(), addresses, pace }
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

    /// Blocks while host names are looked up.
    pub fn configure(&self, config: &ConnectionConfig) {
        self.pace.set_rate(config.max_per_second);
        self.addresses.set_limits(config);
    }

    /// Keeps the bounds at the keys that are set at run time. Those of the start must be in force.
    pub async fn follow(self: Arc<Self>, published: Arc<Published>) {
        let mut in_force = published.image().config().connections.clone();
        loop {
            let bounds = |config: &BrokerConfig| (config.max_connections, config.connections.clone());
            let (limit, wanted) = bounds(published.image().config());
            self.set_limit(limit);
            if wanted != in_force {
                self.configure_aside(wanted.clone()).await;
                in_force = wanted;
            }
            let differs = |config: &BrokerConfig| config.max_connections != limit || config.connections != in_force;
            published.wait_until(|image| differs(image.config())).await;
        }
    }

    /// On a thread of its own, since a name server may take seconds, and the workers are for the disk.
    async fn configure_aside(self: &Arc<Self>, config: ConnectionConfig) {
        let (gate, (reply, configured)) = (Arc::clone(self), Reply::pair());
        let configure = move || {
            gate.configure(&config);
            reply.send(());
        };
        match std::thread::Builder::new().name("resolver".into()).spawn(configure) {
            Ok(_) => drop(configured.await),
            Err(error) => tracing::warn!("the new limits on connections are not in force: {error}; set them again"),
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
