//! Which brokers hold a new partition, and under which replica ids.

use super::Controller;
use crate::cluster::{MetadataRecord, Replica};
use crate::wire::{ErrorCode, NodeId, Refusal, ReplicaId};

/// Places the new partitions of one decision. A refused call takes nothing.
pub struct Placement {
    /// In order of id.
    brokers: Vec<NodeId>,
    partition_count: usize,
    next_replica_id: ReplicaId,
}

impl Placement {
    pub fn new(controller: &Controller) -> Self {
        Self {
            brokers: controller.image.brokers().map(|broker| broker.id).collect(),
            partition_count: controller.image.partition_count(),
            next_replica_id: controller.next_replica_id,
        }
    }

    /// The cluster's partitions, with those placed here.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    /// Deals partitions round the brokers, going on from where the last topic stopped so that small topics spread too.
    pub fn spread(&mut self, count: usize, replication_factor: usize) -> Result<Vec<Vec<Replica>>, Refusal> {
        let brokers = self.brokers.len();
        if replication_factor == 0 || replication_factor > brokers {
            let message = format!(
                "replication factor {replication_factor} cannot be reached with {brokers} registered broker(s); \
                 lower it or add brokers"
            );
            return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
        }
        let deal = |_| {
            let nodes = self.brokers.iter().cycle().skip(self.partition_count % brokers).take(replication_factor);
            self.add_partition(&nodes.copied().collect::<Vec<_>>())
        };
        Ok((0..count).map(deal).collect())
    }

    /// Follows a client's choice of brokers for each partition.
    pub fn assign(&mut self, lists: &[&[NodeId]], replication_factor: usize) -> Result<Vec<Vec<Replica>>, Refusal> {
        lists.iter().try_for_each(|nodes| self.check(nodes, replication_factor))?;
        Ok(lists.iter().map(|nodes| self.add_partition(nodes)).collect())
    }

    /// Closes a decision's records with the one that spends its replica ids.
    pub fn finish(self, mut records: Vec<MetadataRecord>) -> Vec<MetadataRecord> {
        if !records.is_empty() {
            records.push(MetadataRecord::ReplicaIdsTaken { below: self.next_replica_id });
        }
        records
    }

    fn check(&self, nodes: &[NodeId], replication_factor: usize) -> Result<(), Refusal> {
        // A list longer than the cluster fails within that many steps, so the inner search stays short.
        for (at, node) in nodes.iter().enumerate() {
            if self.brokers.binary_search(node).is_err() {
                return Err(bad_assignment(&format!("broker {node} is not registered; name only brokers that are")));
            }
            if nodes[..at].contains(node) {
                return Err(bad_assignment(&format!("a partition lists broker {node} twice; name it once")));
            }
        }
        match nodes.len() {
            0 => Err(bad_assignment("a partition lists no broker; name at least one")),
            count if count == replication_factor => Ok(()),
            count => Err(bad_assignment(&format!(
                "a partition lists {count} broker(s) where earlier ones have {replication_factor}; make them equal"
            ))),
        }
    }

    fn add_partition(&mut self, nodes: &[NodeId]) -> Vec<Replica> {
        let first = self.next_replica_id.0;
        self.next_replica_id.0 += nodes.len() as u64;
        self.partition_count += 1;
        nodes.iter().zip(first..).map(|(&node, id)| Replica { id: ReplicaId(id), node }).collect()
    }
}

pub fn bad_assignment(cause: &str) -> Refusal {
    Refusal::new(ErrorCode::InvalidReplicaAssignment, format!("the replica assignment is invalid: {cause}"))
}
