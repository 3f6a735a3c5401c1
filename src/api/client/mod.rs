//! The way in for one connection's requests.
//!
//! It may use the rest of `api`. No request is decoded, and no large response kept, that a budget does not pay for.

mod budgets;
mod metered;
mod session;
mod throttle;

use std::cell::RefCell;
use std::fmt::Display;
use std::net::IpAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_lock::OnceCell;
use budgets::Budgets;
use bytes::Bytes;
use kacrab_protocol::generated::ApiKey;
use session::Session;
pub(super) use throttle::Allowance;
use throttle::Throttle;

use super::access::Access;
use super::fetch::Sessions;
use super::produce::Refused;
use super::{
    ApiMetrics, Hangup, NodeCounters, Part, PendingProduce, Request, Response, api_versions, bounds, fetch, produce,
    sasl_authenticate, sasl_handshake, table,
};
use crate::cluster::{CLUSTER_NAME, Operation, ResourceKind};
use crate::config::{BrokerConfig, Listener};
use crate::runtime::budget::{Budget, Claim};
use crate::runtime::clock::Moment;
use crate::security::{Channel, Credentials, Security};
use crate::shard::{ConnectionId, LocalShard};

/// The requests of a login have no lists, so this bounds only their texts and tagged fields.
const LOGIN_MAX_ELEMENTS: usize = 1000;

/// What a request's sender may do, and how fast.
pub(super) type Terms<'a> = (&'a Access, &'a Allowance);

/// What the connections on one shard share.
pub struct Broker {
    pub(super) config: Arc<BrokerConfig>,
    pub(super) security: Arc<Security>,
    /// Set once the node may serve clients.
    pub ready: Arc<OnceCell<()>>,
    pub(super) shard: Rc<LocalShard>,
    pub(super) metrics: ApiMetrics,
    /// Of every shard of this node.
    pub counters: NodeCounters,
    pub(super) sessions: RefCell<Sessions>,
    pub(super) budgets: Budgets,
}

impl Broker {
    /// `memory_bytes` is the shard's whole share. `seed` must be random.
    pub fn new(
        (config, security): (Arc<BrokerConfig>, Arc<Security>),
        ready: Arc<OnceCell<()>>,
        shard: Rc<LocalShard>,
        counters: NodeCounters,
        memory_bytes: usize,
        seed: u64,
    ) -> Rc<Self> {
        let slots = config.fetch_session_slots.div_ceil(shard.sharding.shard_count.into());
        let sessions = RefCell::new(Sessions::new(slots, memory_bytes / 32, seed));
        let (metrics, budgets) = (counters.shard(shard.id).api.clone(), Budgets::new(memory_bytes));
        Rc::new(Self { config, security, ready, shard, metrics, counters, sessions, budgets })
    }

    /// By the names that the metrics give them.
    pub fn named_budgets(&self) -> impl Iterator<Item = (&'static str, Rc<Budget>)> {
        let Budgets { elements, answers, fetches, batches, growth, .. } = &self.budgets;
        let named = [
            ("decoded_requests", elements),
            ("responses", answers),
            ("fetches", fetches),
            ("fetched_batches", batches),
            ("recompression", growth),
        ];
        named.into_iter().map(|(name, budget)| (name, Rc::clone(budget)))
    }

    /// `None` for a listener that is PLAINTEXT.
    pub fn channel(&self, listener: usize) -> Option<&Arc<Channel>> {
        self.security.channel(&self.config.listeners[listener].name)
    }

    pub fn credentials(&self) -> Credentials {
        if self.ready.is_initialized() {
            Credentials::Stored(self.shard.published.image())
        } else {
            Credentials::OwnOnly
        }
    }

    pub fn report_refused_login(&self, listener: usize, host: IpAddr, cause: &dyn Display) {
        self.metrics.refused_logins.inc();
        self.security.audit.refused_login(&self.config.listeners[listener].name, host, cause);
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
    pub session: Session,
    throttle: Throttle,
    pub(super) id: ConnectionId,
    pub(super) refused: RefCell<Refused>,
}

impl Client {
    /// `user` is the one that a certificate names.
    pub fn new(broker: Rc<Broker>, listener: usize, host: IpAddr, user: Option<&str>) -> Self {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        Self {
            refused: RefCell::new(Refused::new(&broker.budgets.refusals)),
            session: Session::new(Rc::clone(&broker), listener, host, user),
            throttle: Throttle::default(),
            broker,
            listener,
            id: ConnectionId(CONNECTIONS.fetch_add(1, Ordering::Relaxed)),
        }
    }

    /// For a user who has logged in elsewhere, or with `None` for one who needed no login.
    pub fn vouched_for(broker: Rc<Broker>, listener: usize, host: IpAddr, user: Option<&str>) -> Self {
        let client = Self::new(broker, listener, host, user);
        client.session.skip_login();
        client
    }

    /// Returns once the batches are in their shards' queues, so that the next request's come behind them.
    /// `claim` pays for the request's frame.
    pub async fn start_produce(&self, request: Request, claim: Claim) -> Result<PendingProduce, Hangup> {
        let (access, _) = self.admit(&request)?;
        bounds::check_elements(&request, self.broker.budgets.element_limit)?;
        let allowance = self.allowance(&access, &request);
        allowance.timed(pin!(produce::start(self, (&access, &allowance), request, claim))).await
    }

    /// For any request but Produce. `claim` pays for its frame.
    pub async fn answer(&self, request: Request, claim: Claim) -> Result<Response, Hangup> {
        let (access, row) = self.admit(&request)?;
        if is_of_a_login(request.key) {
            return Box::pin(self.answer_login(request, row)).await;
        }
        let allowance = self.allowance(&access, &request);
        if request.key != ApiKey::Fetch {
            let started = Moment::read();
            let answer =
                allowance.timed(Box::pin(metered::answer(self, (&access, &allowance), request, claim)).as_mut()).await;
            self.broker.metrics.answered(row, started);
            return answer;
        }
        bounds::check_elements(&request, self.broker.budgets.element_limit)?;
        allowance.timed(pin!(fetch::handle(&self.broker, (&access, &allowance), request, claim))).await
    }

    /// For a frame that comes before the first login. Returns the whole frame of the reply.
    pub async fn answer_stranger(&self, frame: Bytes) -> Result<Bytes, Hangup> {
        if self.session.expects_bare_message() {
            let (reply, _) = self.session.step(&frame).await?.or(Err(Hangup::LoginRefused))?;
            return Ok([&(reply.len() as u32).to_be_bytes()[..], &reply].concat().into());
        }
        let request = Request::parse(frame)?;
        let (_, row) = self.admit(&request)?;
        match self.answer_login(request, row).await?.parts.pop() {
            Some(Part::Memory(reply)) => Ok(reply),
            _ => unreachable!("a generated response is one part in memory"),
        }
    }

    async fn answer_login(&self, request: Request, row: usize) -> Result<Response, Hangup> {
        if request.key != ApiKey::ApiVersions || api_versions::VERSIONS.contains(&request.version) {
            bounds::count_elements(&request, LOGIN_MAX_ELEMENTS)?;
        }
        let started = Moment::read();
        let answer = match request.key {
            ApiKey::SaslHandshake => sasl_handshake::handle(self, request),
            ApiKey::SaslAuthenticate => sasl_authenticate::handle(self, request).await,
            _ => api_versions::handle(self.listener(), request),
        };
        self.broker.metrics.answered(row, started);
        answer
    }

    /// How long the connection must not be read, for its quotas.
    pub fn take_pause(&self) -> Option<Duration> {
        self.throttle.take_pause()
    }

    /// It takes ClusterAction. Until this node's ACLs are current, only a super user has that, as in Kafka.
    pub fn may_be_peer(&self) -> Result<(), String> {
        let (image, who) = (self.broker.shard.published.image(), self.session.requester());
        let right @ (operation, kind, name) = (Operation::ClusterAction, ResourceKind::Cluster, CLUSTER_NAME);
        let is_ready = self.broker.ready.is_initialized();
        if image.is_super_user(&who) || (is_ready && image.allows(&who, operation, kind, name)) {
            return Ok(());
        }
        self.broker.metrics.refusals.inc();
        self.broker.security.audit.refused_request(&who, &"a link between nodes", right);
        let cure = if is_ready { "grant it that, or add it" } else { "that node is still starting, so add it" };
        Err(format!("{} has no ClusterAction; {cure} to super.users", who.principal()))
    }

    /// Gives the request's row in the table too.
    fn admit(&self, request: &Request) -> Result<(Access, usize), Hangup> {
        self.session.admit(request.key)?;
        let row = table::row(request, self.listener())?;
        self.broker.metrics.requests[row].inc();
        Ok((Access::new(Rc::clone(&self.broker), self.session.requester(), row), row))
    }

    fn allowance(&self, access: &Access, request: &Request) -> Allowance {
        self.throttle.allowance(&self.broker, &access.requester, &request.client_id)
    }

    pub fn listener(&self) -> &Listener {
        &self.broker.config.listeners[self.listener]
    }
}

/// These need no right, and count against no quota.
fn is_of_a_login(key: ApiKey) -> bool {
    matches!(key, ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate)
}
