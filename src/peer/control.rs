//! The first shard's Control links. A pair of nodes has one or two, whoever dialed: all are read, and the newest is written.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;

use super::stream::{Connection, LinkError, Outlet};
use super::{Incarnation, PeerMessage, Transport};
use crate::runtime::bell::Bell;
use crate::runtime::executor;
use crate::wire::NodeId;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Checks are counted and not timed, so that a pause of our own is not taken for the peer's silence.
const SILENT_CHECKS: u32 = 5;

struct ControlLink {
    incarnation: Incarnation,
    outlet: Outlet,
    displaced: Bell,
}

#[derive(Default)]
pub(super) struct ControlLinks(RefCell<BTreeMap<NodeId, Vec<Rc<ControlLink>>>>);

impl ControlLinks {
    /// Each node that has a link, and the process that its newest leads to.
    pub fn linked(&self) -> Vec<(NodeId, Incarnation)> {
        self.0.borrow().iter().filter_map(|(node, links)| Some((*node, links.last()?.incarnation))).collect()
    }

    /// Returns whether it is the node's only one.
    fn add(&self, node: NodeId, link: &Rc<ControlLink>) -> bool {
        let mut all = self.0.borrow_mut();
        let links = all.entry(node).or_default();
        links.push(Rc::clone(link));
        links.len() == 1
    }

    /// Returns whether it was the node's only one.
    fn remove(&self, node: NodeId, link: &Rc<ControlLink>) -> bool {
        let mut all = self.0.borrow_mut();
        let links = all.entry(node).or_default();
        links.retain(|other| !Rc::ptr_eq(other, link));
        links.is_empty() && all.remove(&node).is_some()
    }
}

impl Transport {
    pub(super) fn send_control(&self, node: NodeId, message: PeerMessage) {
        match self.control.0.borrow().get(&node).and_then(|links| links.last()) {
            Some(link) => link.outlet.push(message),
            None => drop(self.metrics.dropped_messages.inc()),
        }
    }

    pub(super) async fn run_control_link(&self, connection: Connection) -> LinkError {
        let (node, address) = (connection.peer.node, connection.address);
        let link = Rc::new(ControlLink {
            incarnation: connection.peer.incarnation,
            outlet: Outlet::new(self),
            displaced: Bell::default(),
        });
        if self.control.add(node, &link) {
            tracing::info!("linked to node {node} at {}", address.ip());
        }
        self.directory.link_came_up(node);
        self.host().link_up(connection.peer.clone());
        self.close_displaced(node);

        let has_heard = Cell::new(false);
        let traffic = future::or(link.outlet.write(&connection.socket), self.read(&connection, &has_heard));
        let displaced = async {
            link.displaced.wait().await;
            LinkError::Displaced
        };
        let ended = future::or(displaced, future::or(traffic, link.await_silence(&has_heard)));
        let cause = self.metrics.count_link(ended).await;

        link.outlet.clear();
        if self.control.remove(node, &link) {
            tracing::info!("lost the link to node {node} at {}: {cause}", address.ip());
        }
        self.directory.changed.ring();
        self.host().link_down(&connection.peer);
        self.close_displaced(node);
        cause
    }

    /// Keepalives would hold such a link open for ever, and its node would never shake hands again.
    fn close_displaced(&self, node: NodeId) {
        let links = self.control.0.borrow().get(&node).cloned().unwrap_or_default();
        links.iter().filter(|link| !self.host().holds(node, link.incarnation)).for_each(|link| link.displaced.ring());
    }
}

impl ControlLink {
    /// Heartbeats take only one of a pair's links, so each link also speaks for itself.
    async fn await_silence(&self, has_heard: &Cell<bool>) -> LinkError {
        let mut silent_checks = 0;
        while silent_checks < SILENT_CHECKS {
            executor::sleep(CHECK_INTERVAL).await;
            self.outlet.push_keepalive();
            silent_checks = if has_heard.take() { 0 } else { silent_checks + 1 };
        }
        LinkError::Silent
    }
}
