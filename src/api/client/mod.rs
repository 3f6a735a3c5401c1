//! The way in for one connection's requests.
//!
//! It may use the rest of `api`. No request is decoded, and no large response kept, that a budget does not pay for.

mod budgets;
mod metered;

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use budgets::Budgets;
use kacrab_protocol::generated::ApiKey;

use super::fetch::Sessions;
use super::produce::Refused;
use super::{ApiMetrics, Hangup, PendingProduce, Request, Response, bounds, fetch, produce, table};
use crate::config::{BrokerConfig, Listener};
use crate::runtime::budget::Claim;
use crate::shard::{ConnectionId, LocalShard};

/// What the connections on one shard share.
pub struct Broker {
    pub(super) config: Arc<BrokerConfig>,
    pub(super) shard: Rc<LocalShard>,
    pub(super) metrics: ApiMetrics,
    pub(super) sessions: RefCell<Sessions>,
    pub(super) budgets: Budgets,
}

impl Broker {
    /// `memory_bytes` is the shard's whole share. `seed` must be random.
    pub fn new(
        config: Arc<BrokerConfig>,
        shard: Rc<LocalShard>,
        metrics: ApiMetrics,
        memory_bytes: usize,
        seed: u64,
    ) -> Rc<Self> {
        let slots = config.fetch_session_slots.div_ceil(shard.sharding.shard_count.into());
        let sessions = RefCell::new(Sessions::new(slots, memory_bytes / 32, seed));
        Rc::new(Self { config, shard, metrics, sessions, budgets: Budgets::new(memory_bytes) })
    }

    /// Whether a Produce request waits for the memory that others' batches have grown to.
    pub fn has_waiting_writes(&self) -> bool {
        self.budgets.growth.has_waiters()
    }
}

pub struct Client {
    pub(super) broker: Rc<Broker>,
    /// Its place among the configured listeners.
    listener: usize,
    host: IpAddr,
    pub(super) id: ConnectionId,
    pub(super) refused: RefCell<Refused>,
}

impl Client {
    pub fn new(broker: Rc<Broker>, listener: usize, host: IpAddr) -> Self {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        Self {
            refused: RefCell::new(Refused::new(&broker.budgets.refusals)),
            broker,
            listener,
            host,
            id: ConnectionId(CONNECTIONS.fetch_add(1, Ordering::Relaxed)),
        }
    }

    /// Returns once the batches are in their shards' queues, so that the next request's come behind them.
    /// `claim` pays for the request's frame.
    pub async fn start_produce(&self, request: Request, claim: Claim) -> Result<PendingProduce, Hangup> {
        self.admit(&request)?;
        bounds::check_elements(&request, self.broker.budgets.element_limit)?;
        produce::start(self, request, claim).await
    }

    /// For any request but Produce. `claim` pays for its frame.
    pub async fn answer(&self, request: Request, claim: Claim) -> Result<Response, Hangup> {
        self.admit(&request)?;
        if request.key != ApiKey::Fetch {
            return Box::pin(metered::answer(self, request)).await;
        }
        bounds::check_elements(&request, self.broker.budgets.element_limit)?;
        fetch::handle(&self.broker, request, claim).await
    }

    fn admit(&self, request: &Request) -> Result<(), Hangup> {
        self.broker.metrics.requests[table::row(request, self.listener())?].inc();
        Ok(())
    }

    pub(super) fn listener(&self) -> &Listener {
        &self.broker.config.listeners[self.listener]
    }
}
