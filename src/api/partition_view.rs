//! A partition as a client on one listener sees it. A broker that lacks that listener is out of the client's reach.

use crate::cluster::{AdvertisedListener, Image, Leadership, Replica, Topic};
use crate::wire::{LeaderEpoch, NodeId, PartitionIndex};

pub struct PartitionView<'a> {
    image: &'a Image,
    listener: &'a str,
    replicas: &'a [Replica],
    leadership: Option<&'a Leadership>,
}

impl<'a> PartitionView<'a> {
    pub fn new(image: &'a Image, listener: &'a str, topic: &'a Topic, partition: PartitionIndex) -> Self {
        let replicas = topic.replicas(partition).unwrap_or_default();
        Self { image, listener, replicas, leadership: image.leadership(topic.id, partition) }
    }

    pub fn has_announced_leader(&self) -> bool {
        self.leadership.is_some()
    }

    /// `None` also for a leader that is out of reach.
    pub fn leader(&self) -> Option<(NodeId, &'a AdvertisedListener)> {
        let leader = self.leadership?.leader;
        Some((leader, self.address(leader)?))
    }

    pub fn leader_id(&self) -> i32 {
        NodeId::to_wire(self.leader().map(|(leader, _)| leader))
    }

    pub fn leader_epoch(&self) -> i32 {
        LeaderEpoch::to_wire(self.leadership.map(|leadership| leadership.epoch))
    }

    pub fn replica_nodes(&self) -> Vec<i32> {
        self.replicas.iter().map(|replica| replica.node.0).collect()
    }

    pub fn isr_nodes(&self) -> Vec<i32> {
        self.leadership.iter().flat_map(|leadership| &leadership.isr).map(|node| node.0).collect()
    }

    pub fn offline_nodes(&self) -> Vec<i32> {
        let nodes = self.replicas.iter().map(|replica| replica.node);
        nodes.filter(|&node| self.address(node).is_none()).map(|node| node.0).collect()
    }

    fn address(&self, node: NodeId) -> Option<&'a AdvertisedListener> {
        self.image.broker(node)?.listener(self.listener)
    }
}
