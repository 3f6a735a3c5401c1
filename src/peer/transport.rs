//! One shard's links to the other nodes.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use async_lock::Semaphore;
use bytes::{Bytes, BytesMut};
use futures_lite::future;

use super::admission::Admitted;
use super::complaints::Complaints;
use super::control::ControlLinks;
use super::data::DataLink;
use super::directory::{Directory, Route};
use super::relay::Relay;
use super::{Greeting, Incarnation, Lane, PeerMessage, PeerMetrics, codec};
use crate::config::BrokerConfig;
use crate::runtime::executor;
use crate::runtime::mesh::{Inbox, Mesh, ShardId};
use crate::runtime::reply::Reply;
use crate::runtime::workers::Workers;
use crate::security::Security;
use crate::wire::NodeId;

/// The part of a shard's memory that may wait for one link.
const QUEUE_SHARE: usize = 32;
/// A name server that hangs must leave workers for the disk.
const CONCURRENT_LOOKUPS: usize = 2;

pub type Pending<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + 'a>>;

/// The node that the transport serves, as one of its shards reaches it.
pub trait Host {
    fn deliver(&self, from: NodeId, messages: Vec<PeerMessage>) -> Pending<'_, ()>;
    fn greeting(&self) -> Pending<'_, Option<Greeting>>;
    /// `Err` says why the peer is turned away.
    fn check_greeting(&self, theirs: Greeting) -> Pending<'_, Result<(), String>>;
    /// Called on the first shard, once for each Control connection.
    fn link_up(&self, theirs: Greeting);
    fn link_down(&self, theirs: &Greeting);
    /// On the first shard: whether the heartbeats of this run of the node count.
    fn holds(&self, node: NodeId, incarnation: Incarnation) -> bool;
}

/// What the transports of all shards share.
pub struct Network {
    pub relay: Arc<Relay>,
    pub(super) config: Arc<BrokerConfig>,
    pub(super) security: Arc<Security>,
    pub(super) shards: Mesh<Errand>,
    pub(super) workers: Workers,
    pub(super) lookups: Arc<Semaphore>,
    pub(super) inbound_slots: Arc<Semaphore>,
    pub(super) complaints: Complaints,
    pub(super) queue_bytes: usize,
    pub(super) max_frame_bytes: usize,
}

impl Network {
    pub fn new(
        (config, security): (Arc<BrokerConfig>, Arc<Security>),
        shards: Mesh<Errand>,
        workers: Workers,
        shard_memory_bytes: usize,
        max_inbound_links: usize,
    ) -> Self {
        Self {
            relay: Arc::new(Relay::new(config.node_id)),
            max_frame_bytes: codec::max_frame_bytes(config.request_max_bytes),
            queue_bytes: shard_memory_bytes / QUEUE_SHARE,
            lookups: Semaphore::new(CONCURRENT_LOOKUPS).into(),
            inbound_slots: Semaphore::new(max_inbound_links).into(),
            complaints: Complaints::default(),
            config,
            security,
            shards,
            workers,
        }
    }

    pub(super) async fn tell(&self, shard: ShardId, task: Task) {
        self.shards.send(shard, Errand(task)).await;
    }
}

/// From one shard's transport to another's.
pub struct Errand(Task);

pub(super) enum Task {
    Adopt(Admitted),
    Reroute(NodeId, Route),
    /// Data frames for a node that cannot be dialed, to go over its Control link.
    Relay(NodeId, Vec<Bytes>, Reply<()>),
}

pub struct Transport {
    pub(super) shard: ShardId,
    pub(super) network: Arc<Network>,
    pub(super) metrics: PeerMetrics,
    pub(super) data: RefCell<BTreeMap<NodeId, Rc<DataLink>>>,
    /// This and the directory stay empty on all shards but the first.
    pub(super) control: ControlLinks,
    pub(super) directory: Directory,
    /// The host is made with a way to send, so it comes second.
    host: OnceCell<Box<dyn Host>>,
}

impl Transport {
    pub fn new(shard: ShardId, network: Arc<Network>, metrics: PeerMetrics) -> Rc<Self> {
        let (data, control, directory, host) = Default::default();
        Rc::new(Self { shard, network, metrics, data, control, directory, host })
    }

    /// Call it before the executor runs any other task.
    pub fn start(self: &Rc<Self>, host: Box<dyn Host>, errands: Inbox<Errand>) {
        assert!(self.host.set(host).is_ok(), "a transport starts once");
        executor::spawn(Rc::clone(self).run_errands(errands));
    }

    /// Drops the message if there is no way to the node, or too much waits for it.
    pub fn send(self: &Rc<Self>, node: NodeId, lane: Lane, message: PeerMessage) {
        match lane {
            Lane::Control => self.send_control(node, message),
            Lane::Data => self.data_link(node).outlet.push(message),
        }
    }

    pub(super) fn host(&self) -> &dyn Host {
        self.host.get().expect("the transport has started").as_ref()
    }

    /// Ours. A node that has stopped has none, and its process is about to end.
    pub(super) async fn greeting(&self) -> Greeting {
        match self.host().greeting().await {
            Some(greeting) => greeting,
            None => future::pending().await,
        }
    }

    async fn run_errands(self: Rc<Self>, errands: Inbox<Errand>) {
        while let Ok(Errand(task)) = errands.recv().await {
            match task {
                Task::Adopt(admitted) => executor::spawn(Rc::clone(&self).adopt(admitted)),
                Task::Reroute(node, route) => self.data_link(node).reroute(route),
                Task::Relay(node, parts, done) => {
                    let mut frames = BytesMut::from(Bytes::from(parts.concat()));
                    while let Ok(Some(message)) = codec::decode(&mut frames, self.network.max_frame_bytes) {
                        self.send_control(node, message);
                    }
                    done.send(());
                }
            }
            executor::yield_if_needed().await;
        }
    }
}
