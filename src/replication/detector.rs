//! Failure detection: one heartbeat for each pair of nodes, whatever the number of groups.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Liveness, Presence};
use crate::peer::{Greeting, Heartbeat, Incarnation};
use crate::wire::NodeId;

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(200);

/// Silence is counted in our own ticks, so time during which we were not running is none.
const SILENT_TICKS: u32 = 7;

struct Peer {
    greeting: Greeting,
    links: u32,
    last: Option<Heartbeat>,
    silent_ticks: u32,
}

impl Peer {
    fn heard(&self) -> Option<&Heartbeat> {
        self.last.as_ref().filter(|_| self.silent_ticks < SILENT_TICKS)
    }
}

/// This node is one of its own peers, so that a cluster of one takes no other path.
pub struct Detector {
    own: (NodeId, Incarnation),
    peers: BTreeMap<NodeId, Peer>,
}

impl Detector {
    pub fn new(own: Greeting) -> Self {
        let mut detector = Self { own: (own.node, own.incarnation), peers: BTreeMap::new() };
        detector.handle_link_up(own);
        detector
    }

    /// Whether another process is alive under this one's node id. Silence alone frees the id only for a new run on
    /// the same data folder: one with another folder must wait until the links have ended, or a pause would let it in.
    pub fn is_taken(&self, greeting: &Greeting) -> bool {
        let peer = self.peers.get(&greeting.node).filter(|peer| peer.greeting.incarnation != greeting.incarnation);
        peer.is_some_and(|peer| {
            greeting.node == self.own.0
                || peer.greeting.directory.folder() != greeting.directory.folder()
                || peer.silent_ticks < SILENT_TICKS
        })
    }

    /// Returns whether it is the first link to this run of the node.
    pub fn handle_link_up(&mut self, greeting: Greeting) -> bool {
        let is_taken = self.is_taken(&greeting);
        match self.peers.get_mut(&greeting.node) {
            Some(peer) if peer.greeting.incarnation == greeting.incarnation => peer.links += 1,
            _ if is_taken => {}
            _ => {
                self.peers.insert(greeting.node, Peer { greeting, links: 1, last: None, silent_ticks: 0 });
                return true;
            }
        }
        false
    }

    /// A closed socket is a failure at once.
    pub fn handle_link_down(&mut self, greeting: &Greeting) {
        if let Some(peer) =
            self.peers.get_mut(&greeting.node).filter(|peer| peer.greeting.incarnation == greeting.incarnation)
        {
            peer.links -= 1;
            if peer.links == 0 {
                self.peers.remove(&greeting.node);
            }
        }
    }

    /// Returns whether the heartbeat counts: it is the newest from the linked run of that node.
    pub fn handle_heartbeat(&mut self, from: NodeId, heartbeat: Heartbeat) -> bool {
        let Some(peer) = self.peers.get_mut(&from).filter(|peer| peer.greeting.incarnation == heartbeat.incarnation)
        else {
            return false;
        };
        if peer.last.as_ref().is_some_and(|last| last.number >= heartbeat.number) {
            return false;
        }
        (peer.last, peer.silent_ticks) = (Some(heartbeat), 0);
        true
    }

    /// Call it once for each [`HEARTBEAT_INTERVAL`] that a timer has really waited.
    pub fn tick(&mut self) {
        let others = self.peers.iter_mut().filter(|(node, _)| **node != self.own.0);
        others.for_each(|(_, peer)| peer.silent_ticks = peer.silent_ticks.saturating_add(1));
    }

    /// The run of the node whose heartbeats count. A link to any other must be closed.
    pub fn linked_run(&self, node: NodeId) -> Option<Incarnation> {
        self.peers.get(&node).map(|peer| peer.greeting.incarnation)
    }

    pub fn linked(&self) -> impl Iterator<Item = NodeId> {
        self.peers.keys().copied()
    }

    /// The last heartbeat of a node that is not silent.
    pub fn heard(&self, node: NodeId) -> Option<&Heartbeat> {
        self.peers.get(&node)?.heard()
    }

    /// The nodes that we hear and that hear us, so that a cut in one direction looks the same from both ends.
    pub fn up(&self) -> impl Iterator<Item = (&Greeting, &Heartbeat)> {
        let heard = self.peers.values().filter_map(|peer| Some((&peer.greeting, peer.heard()?)));
        heard.filter(|(_, heartbeat)| heartbeat.hears == Some(self.own.1))
    }

    pub fn liveness(&self) -> Liveness {
        let presence = |greeting: &Greeting, heartbeat: &Heartbeat| Presence {
            directories: heartbeat.directories.clone(),
            incarnation: greeting.incarnation,
            is_serving: heartbeat.is_serving,
            is_leaving: heartbeat.is_leaving,
        };
        let founded = self.up().filter(|(_, heartbeat)| heartbeat.founding.is_some());
        founded.map(|(greeting, heartbeat)| (greeting.node, presence(greeting, heartbeat))).collect()
    }
}
