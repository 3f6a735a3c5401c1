//! The first shard's knowledge of where the other nodes are. It dials their Control links, and tells every shard the
//! route for its Data links.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures_lite::future;

use super::dial::Backoff;
use super::stream::LinkError;
use super::transport::Task;
use super::{Incarnation, Lane, Transport};
use crate::config::Endpoint;
use crate::runtime::bell::Bell;
use crate::runtime::clock::Now;
use crate::runtime::executor;
use crate::runtime::mesh::ShardId;
use crate::wire::NodeId;

/// A registered broker, at its inter-broker listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownBroker {
    pub id: NodeId,
    pub endpoint: Endpoint,
    pub is_controller: bool,
}

/// How Data reaches a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Route {
    /// In order of preference. With none, it goes over the Control link.
    pub endpoints: Vec<Endpoint>,
    /// The process that has a Control link with us.
    pub linked: Option<Incarnation>,
}

/// Keeps one Control link up.
struct Dialer {
    endpoint: Endpoint,
    meant: Option<NodeId>,
    found: Cell<Option<NodeId>>,
    /// Why it has no link.
    trouble: RefCell<Option<String>>,
    is_retired: Cell<bool>,
    hurry: Bell,
}

#[derive(Default)]
pub(super) struct Directory {
    voters: RefCell<Vec<Rc<Dialer>>>,
    brokers: RefCell<Vec<KnownBroker>>,
    broker_dialers: RefCell<Vec<Rc<Dialer>>>,
    pub changed: Bell,
}

impl Directory {
    pub fn link_came_up(&self, node: NodeId) {
        for dialer in self.voters.borrow().iter().chain(&*self.broker_dialers.borrow()) {
            if dialer.trouble.borrow().is_some() && dialer.node().is_none_or(|dialed| dialed == node) {
                dialer.hurry.ring();
            }
        }
        self.changed.ring();
    }

    fn routes(&self, linked: Vec<(NodeId, Incarnation)>) -> BTreeMap<NodeId, Route> {
        let mut routes = BTreeMap::<_, Route>::new();
        for (node, incarnation) in linked {
            routes.entry(node).or_default().linked = Some(incarnation);
        }
        for broker in &*self.brokers.borrow() {
            routes.entry(broker.id).or_default().endpoints.push(broker.endpoint.clone());
        }
        // A voter that has moved its inter-broker listener may be needed for the majority that records the move.
        for (node, voter) in self.voters.borrow().iter().filter_map(|voter| Some((voter.node()?, voter))) {
            let route = routes.entry(node).or_default();
            if route.endpoints.is_empty() || route.linked.is_some() {
                route.endpoints.push(voter.endpoint.clone());
            }
        }
        routes
    }
}

impl Dialer {
    fn node(&self) -> Option<NodeId> {
        self.meant.or(self.found.get())
    }
}

impl Transport {
    /// On the first shard, once.
    pub fn dial_quorum(self: &Rc<Self>) {
        let config = &self.network.config;
        let others = config.quorum.iter().filter(|voter| voter.id != Some(config.node_id));
        self.directory.voters.replace(others.map(|voter| self.start_dialer(&voter.endpoint, voter.id)).collect());
        executor::spawn(Rc::clone(self).spread_routes());
    }

    /// On the first shard, whenever they change. A node that is no broker dials none.
    pub fn set_brokers(self: &Rc<Self>, mut brokers: Vec<KnownBroker>) {
        let config = &self.network.config;
        brokers.retain(|broker| config.is_broker && broker.id != config.node_id);
        let mut former = self.directory.broker_dialers.take();
        let dialers = brokers.iter().filter(|broker| !broker.is_controller).map(|broker| {
            match former.iter().position(|old| old.meant == Some(broker.id) && old.endpoint == broker.endpoint) {
                Some(place) => former.swap_remove(place),
                None => self.start_dialer(&broker.endpoint, Some(broker.id)),
            }
        });
        self.directory.broker_dialers.replace(dialers.collect());
        former.iter().for_each(|dialer| dialer.is_retired.set(true));
        self.directory.brokers.replace(brokers);
        self.directory.changed.ring();
    }

    /// Each configured voter that this node has no link to, and why. On the first shard.
    pub fn unreached_voters(&self) -> Vec<String> {
        let describe = |dialer: &Rc<Dialer>| {
            let who = dialer.node().map_or(String::new(), |node| format!("node {node} at "));
            dialer.trouble.borrow().as_ref().map(|cause| format!("{who}{} ({cause})", dialer.endpoint))
        };
        self.directory.voters.borrow().iter().filter_map(describe).collect()
    }

    fn start_dialer(self: &Rc<Self>, endpoint: &Endpoint, meant: Option<NodeId>) -> Rc<Dialer> {
        let (endpoint, trouble) = (endpoint.clone(), Some(LinkError::Silent.to_string()).into());
        let (found, is_retired, hurry) = Default::default();
        let dialer = Rc::new(Dialer { endpoint, meant, found, trouble, is_retired, hurry });
        executor::spawn(Rc::clone(self).keep_dialing(Rc::clone(&dialer)));
        dialer
    }

    async fn keep_dialing(self: Rc<Self>, dialer: Rc<Dialer>) {
        let mut backoff = Backoff::default();
        while !dialer.is_retired.get() {
            let cause = match self.dial(&dialer.endpoint, Lane::Control, dialer.meant).await {
                Ok(connection) => {
                    dialer.found.set(Some(connection.peer.node));
                    dialer.trouble.take();
                    let up_since = Now::read().moment;
                    let cause = self.run_control_link(connection).await;
                    backoff.link_ended(up_since);
                    cause
                }
                Err(LinkError::Ourselves) => return drop(dialer.trouble.take()),
                Err(cause) => cause,
            };
            dialer.trouble.replace(Some(cause.to_string()));
            future::or(dialer.hurry.wait(), backoff.pause()).await;
        }
    }

    async fn spread_routes(self: Rc<Self>) {
        let mut told = BTreeMap::new();
        loop {
            let routes = self.directory.routes(self.control.linked());
            let nodes: BTreeSet<NodeId> = routes.keys().chain(told.keys()).copied().collect();
            for node in nodes.into_iter().filter(|node| routes.get(node) != told.get(node)) {
                for shard in ShardId::all(self.network.shards.shard_count()) {
                    self.network.tell(shard, Task::Reroute(node, routes.get(&node).cloned().unwrap_or_default())).await;
                }
            }
            told = routes;
            self.directory.changed.wait().await;
        }
    }
}
