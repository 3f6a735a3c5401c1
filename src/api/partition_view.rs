//! A partition as a client on one listener sees it. A broker that is down, or lacks that listener, is out of reach.

use crate::cluster::{AdvertisedListener, Assignment, Image, Leadership, Topic};
use crate::wire::{LeaderEpoch, NodeId, PartitionIndex};

pub struct PartitionView<'a> {
    image: &'a Image,
    listener: &'a str,
    assignment: Option<&'a Assignment>,
    leadership: Option<&'a Leadership>,
}

impl<'a> PartitionView<'a> {
    pub fn new(image: &'a Image, listener: &'a str, topic: &'a Topic, partition: PartitionIndex) -> Self {
        let (assignment, leadership) = (topic.assignment(partition), image.leadership(topic.id, partition));
        Self { image, listener, assignment, leadership }
    }

    /// Whether it has a leader, within reach or not.
    pub fn has_live_leader(&self) -> bool {
        let leader = self.leadership.and_then(|leadership| leadership.leader);
        leader.is_some_and(|node| self.image.is_live(node) && self.image.broker(node).is_some())
    }

    /// `None` also for a leader that is out of reach.
    pub fn leader(&self) -> Option<(NodeId, &'a AdvertisedListener)> {
        let leader = self.leadership?.leader?;
        Some((leader, self.address(leader)?))
    }

    pub fn leader_id(&self) -> i32 {
        NodeId::to_wire(self.leader().map(|(leader, _)| leader))
    }

    pub fn leader_epoch(&self) -> i32 {
        LeaderEpoch::to_wire(self.leadership.map(|leadership| leadership.epoch))
    }

    pub fn replica_nodes(&self) -> Vec<i32> {
        self.shown().map(|node| node.0).collect()
    }

    /// A leader that is down cannot take itself out of what it announced.
    pub fn isr_nodes(&self) -> Vec<i32> {
        let announced = self.leadership.iter().flat_map(|leadership| &leadership.isr).copied();
        let counts = |&node: &NodeId| self.image.is_live(node) && self.shown().any(|shown| shown == node);
        announced.filter(counts).map(|node| node.0).collect()
    }

    pub fn offline_nodes(&self) -> Vec<i32> {
        let replica_on = |node| self.assignment?.data_replica_on(node, |_| false);
        let has_failed = |node| replica_on(node).is_some_and(|it| self.image.directory(it.directory).is_none());
        self.shown().filter(|&node| self.address(node).is_none() || has_failed(node)).map(|node| node.0).collect()
    }

    fn shown(&self) -> impl Iterator<Item = NodeId> {
        self.assignment.into_iter().flat_map(Assignment::shown)
    }

    fn address(&self, node: NodeId) -> Option<&'a AdvertisedListener> {
        self.image.broker(node).filter(|_| self.image.is_live(node))?.listener(self.listener)
    }
}
