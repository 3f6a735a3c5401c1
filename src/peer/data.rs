//! A shard's Data link to one node. It only writes: answers come on the links that the node's own shards dial.

use std::cell::RefCell;
use std::rc::Rc;

use futures_lite::future;

use super::dial::Backoff;
use super::directory::Route;
use super::stream::{Connection, Outlet};
use super::transport::Task;
use super::{Lane, Transport};
use crate::runtime::bell::Bell;
use crate::runtime::clock::Now;
use crate::runtime::executor;
use crate::runtime::mesh::ShardId;
use crate::runtime::reply::Reply;
use crate::wire::NodeId;

pub(super) struct DataLink {
    node: NodeId,
    pub outlet: Outlet,
    route: RefCell<Route>,
    rerouted: Bell,
}

impl DataLink {
    pub fn reroute(&self, route: Route) {
        self.route.replace(route);
        self.rerouted.ring();
    }

    /// `None` if the route stops being `route` first.
    async fn while_routed<T>(&self, route: &Route, work: impl Future<Output = T>) -> Option<T> {
        let rerouted = async {
            while *self.route.borrow() == *route {
                self.rerouted.wait().await;
            }
            None
        };
        future::or(rerouted, async { Some(work.await) }).await
    }

    /// Returns when another address has become the better one, or the Control links show that the connection leads to
    /// a process that is gone or cut off. The kernel would need far longer to find that out, and to get over it.
    async fn await_staleness(&self, connection: &Connection, dialed: &Route) {
        let mut was_linked = dialed.linked.is_some();
        loop {
            self.rerouted.wait().await;
            let route = self.route.borrow();
            match route.linked {
                _ if route.endpoints.first() != dialed.endpoints.first() => return,
                Some(incarnation) if incarnation == connection.peer.incarnation => was_linked = true,
                None if !was_linked => {}
                _ => return,
            }
        }
    }
}

impl Transport {
    pub(super) fn data_link(self: &Rc<Self>, node: NodeId) -> Rc<DataLink> {
        if let Some(link) = self.data.borrow().get(&node) {
            return Rc::clone(link);
        }
        let (route, rerouted) = Default::default();
        let link = Rc::new(DataLink { node, outlet: Outlet::new(self), route, rerouted });
        self.data.borrow_mut().insert(node, Rc::clone(&link));
        drop(executor::spawn_urgent(Rc::clone(self).run_data_link(Rc::clone(&link))));
        link
    }

    async fn run_data_link(self: Rc<Self>, link: Rc<DataLink>) {
        // Its maker gives it a message or a route.
        future::or(link.outlet.wait(), link.rerouted.wait()).await;
        let mut backoff = Backoff::default();
        loop {
            let route = link.route.borrow().clone();
            if route == Route::default() && link.outlet.is_empty() {
                self.data.borrow_mut().remove(&link.node);
                return;
            }
            // While the node has a Control link, the connection is made before it is needed.
            let is_due = route.linked.is_some() && !route.endpoints.is_empty();
            if !is_due && link.while_routed(&route, link.outlet.wait()).await.is_none() {
                continue;
            }
            if route.endpoints.is_empty() {
                self.relay(&link).await;
            } else if self.connect_and_write(&link, &route, &mut backoff).await.is_none() {
                backoff = Backoff::default();
            }
        }
    }

    /// One attempt, and the pause after it. `None` if a new route has cut it short.
    async fn connect_and_write(&self, link: &DataLink, route: &Route, backoff: &mut Backoff) -> Option<()> {
        if let Some(connection) = link.while_routed(route, self.dial_any(link.node, route, backoff)).await? {
            let up_since = Now::read().moment;
            // The peer sends nothing here, so this is its close.
            let closed = async { drop(connection.socket.readable().await) };
            let written = async { drop(link.outlet.write(&connection.socket).await) };
            let ended = future::or(link.await_staleness(&connection, route), closed);
            self.metrics.count_link(future::or(written, ended)).await;
            backoff.link_ended(up_since);
        } else {
            link.outlet.clear();
        }
        link.while_routed(route, backoff.pause()).await
    }

    async fn dial_any(&self, node: NodeId, route: &Route, backoff: &Backoff) -> Option<Connection> {
        let mut first_failure = None;
        for endpoint in &route.endpoints {
            match self.dial(endpoint, Lane::Data, Some(node)).await {
                Ok(connection) => return Some(connection),
                Err(cause) => {
                    tracing::debug!("no link for data to node {node} at {endpoint}: {cause}");
                    first_failure.get_or_insert((endpoint, cause));
                }
            }
        }
        // A node without a Control link is reported as down.
        if let Some((endpoint, cause)) = first_failure.filter(|_| route.linked.is_some() && backoff.is_at_longest()) {
            self.network.complaints.warn(format!(
                "node {node} is up, but replication cannot reach it at {endpoint}: {cause}; \
                 check its \"advertised.listeners\""
            ));
        }
        None
    }

    async fn relay(&self, link: &DataLink) {
        if let Some(mut taken) = link.outlet.take() {
            let ((done, relayed), parts) = (Reply::pair(), std::mem::take(&mut taken.batch.parts));
            self.network.tell(ShardId::FIRST, Task::Relay(link.node, parts, done)).await;
            let _ = relayed.await;
        }
    }
}
