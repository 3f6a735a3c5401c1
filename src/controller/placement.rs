//! Which nodes hold a partition, and under which replica ids.

use std::collections::BTreeMap;

use super::Controller;
use super::directories::Directories;
use crate::cluster::{Image, MetadataRecord, Replica, ReplicaSet};
use crate::wire::{DirectoryId, ErrorCode, NodeId, Refusal, ReplicaId};

/// A registered node.
#[derive(Clone, Copy)]
pub struct Host {
    pub id: NodeId,
    /// Numbered from 0. The nodes without a rack share one.
    rack: usize,
    is_broker: bool,
    is_live: bool,
}

/// Places the replicas of one decision. A refused call takes nothing.
pub struct Placement {
    hosts: BTreeMap<NodeId, Host>,
    /// The brokers that are live, and those that are not. Neighbours are in different racks as far as can be.
    live: Vec<Host>,
    down: Vec<Host>,
    pub directories: Directories,
    rack_count: usize,
    partition_count: usize,
    first_replica_id: ReplicaId,
    next_replica_id: ReplicaId,
}

impl Placement {
    pub fn new(controller: &Controller, view: &Image) -> Self {
        let (mut racks, mut hosts) = (BTreeMap::new(), BTreeMap::new());
        for broker in controller.image.brokers() {
            let (id, rack_count) = (broker.id, racks.len());
            let rack = *racks.entry(&broker.rack).or_insert(rack_count);
            hosts.insert(id, Host { id, rack, is_broker: broker.is_broker, is_live: view.is_live(id) });
        }
        let brokers = |is_live| alternate_racks(hosts.values().filter(|it| it.is_broker && it.is_live == is_live));
        Self {
            live: brokers(true),
            down: brokers(false),
            hosts,
            directories: Directories::new(&controller.image, view),
            rack_count: racks.len(),
            partition_count: controller.image.partition_count(),
            first_replica_id: controller.next_replica_id,
            next_replica_id: controller.next_replica_id,
        }
    }

    /// The cluster's partitions, with those placed here.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub fn live_broker_count(&self) -> usize {
        self.live.len()
    }

    pub fn host(&self, node: NodeId) -> Option<Host> {
        self.hosts.get(&node).copied()
    }

    /// Places nothing more on this node.
    pub fn exclude(&mut self, node: NodeId) {
        self.hosts.remove(&node);
        self.live.retain(|host| host.id != node);
        self.down.retain(|host| host.id != node);
    }

    /// Deals partitions round the brokers, going on from where the last topic stopped so that small topics spread too.
    pub fn spread(&mut self, count: usize, replication_factor: usize) -> Result<Vec<ReplicaSet>, Refusal> {
        let brokers = self.live.len() + self.down.len();
        let cause = if replication_factor == 0 || replication_factor > brokers {
            format!("with {brokers} registered broker(s); lower it or add brokers")
        } else if self.live.is_empty() {
            "while every broker is down; start one".into()
        } else {
            return Ok((0..count).map(|_| self.add_partition(&self.deal(replication_factor))).collect());
        };
        let message = format!("replication factor {replication_factor} cannot be reached {cause}");
        Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message))
    }

    /// Follows a client's choice of brokers for each partition.
    pub fn assign(&mut self, lists: &[&[NodeId]], replication_factor: usize) -> Result<Vec<ReplicaSet>, Refusal> {
        let check = |nodes: &&[NodeId]| match self.brokers(nodes)? {
            hosts if hosts.len() != replication_factor => Err(bad_assignment(&format!(
                "a partition lists {} broker(s) where earlier ones have {replication_factor}; make them equal",
                hosts.len()
            ))),
            hosts if hosts.iter().any(|host| host.is_live) => Ok(hosts),
            _ => Err(bad_assignment("all the brokers of a partition are down; start one, or name others")),
        };
        let lists = lists.iter().map(check).collect::<Result<Vec<_>, _>>()?;
        Ok(lists.iter().map(|hosts| self.add_partition(hosts)).collect())
    }

    /// Checks a client's choice of brokers for one partition.
    pub fn brokers(&self, nodes: &[NodeId]) -> Result<Vec<Host>, Refusal> {
        if nodes.is_empty() {
            return Err(bad_assignment("a partition lists no broker; name at least one"));
        }
        // A list longer than the cluster fails within that many steps, so the inner search stays short.
        let check = |(at, node): (usize, &NodeId)| match self.host(*node).filter(|host| host.is_broker) {
            None => Err(bad_assignment(&format!("broker {node} is not registered; name only brokers that are"))),
            Some(_) if nodes[..at].contains(node) => {
                Err(bad_assignment(&format!("a partition lists broker {node} twice; name it once")))
            }
            Some(host) => Ok(host),
        };
        nodes.iter().enumerate().map(check).collect()
    }

    /// A third node for the witness of two replicas: a live one, then the lowest `rank`, then one in a third rack.
    pub fn witness_host<R: Ord>(&self, replicas: &[Replica], rank: impl Fn(&Host) -> R) -> Option<Host> {
        let [first, second] = replicas else { return None };
        let racks = [first, second].map(|replica| self.host(replica.node).map(|host| host.rack));
        // Starting after the follower spreads witnesses as evenly as followers are spread.
        let ring = self.hosts.range(second.node..).chain(self.hosts.range(..second.node)).map(|(_, host)| *host);
        let others = ring.filter(|host| host.id != first.node && host.id != second.node);
        others.min_by_key(|host| (!host.is_live, rank(host), racks.contains(&Some(host.rack))))
    }

    /// `None` unless the node is registered.
    pub fn new_replica_on(&mut self, node: NodeId, is_witness: bool) -> Option<Replica> {
        let directory = self.directories.choose(node, is_witness)?;
        Some(self.new_replica(node, directory))
    }

    pub fn new_replica(&mut self, node: NodeId, directory: DirectoryId) -> Replica {
        let id = self.next_replica_id;
        self.next_replica_id.0 = id.0.saturating_add(1);
        Replica { id, node, directory }
    }

    /// Closes a decision's records with the one that spends its replica ids.
    pub fn finish(self, mut records: Vec<MetadataRecord>) -> Vec<MetadataRecord> {
        if self.next_replica_id != self.first_replica_id {
            records.push(MetadataRecord::ReplicaIdsTaken { below: self.next_replica_id });
        }
        records
    }

    /// The brokers of the next partition. Each follower is in one of the racks that hold the fewest of its replicas.
    fn deal(&self, replication_factor: usize) -> Vec<Host> {
        let (round, leader) = (self.partition_count / self.live.len(), self.partition_count % self.live.len());
        let mut pool = self.live.clone();
        pool.rotate_left(leader);
        let (mut chosen, mut in_rack) = (Vec::new(), vec![0; self.rack_count]);
        while chosen.len() < replication_factor {
            if pool.is_empty() {
                pool.clone_from(&self.down);
                pool.rotate_left(self.partition_count % self.down.len());
            }
            let fewest = pool.iter().map(|host| in_rack[host.rack]).min();
            let eligible: Vec<_> = (0..pool.len()).filter(|&at| Some(in_rack[pool[at].rack]) == fewest).collect();
            // Each round gives a leader another first follower, so that its partitions fail over to different nodes.
            let at = eligible[if chosen.len() == 1 { round % eligible.len() } else { 0 }];
            pool.rotate_left(at);
            let host = pool.remove(0);
            in_rack[host.rack] += 1;
            chosen.push(host);
        }
        chosen
    }

    fn add_partition(&mut self, hosts: &[Host]) -> ReplicaSet {
        self.partition_count += 1;
        let replicas: Vec<_> = hosts.iter().filter_map(|host| self.new_replica_on(host.id, false)).collect();
        let witness = self.witness_host(&replicas, |_| ()).and_then(|host| self.new_replica_on(host.id, true));
        ReplicaSet { replicas, witness }
    }
}

/// The first of each rack, then the second of each, and so on.
fn alternate_racks<'a>(hosts: impl Iterator<Item = &'a Host>) -> Vec<Host> {
    let mut seen = BTreeMap::<usize, usize>::new();
    let place = |host: &Host| {
        let in_rack = seen.entry(host.rack).or_default();
        *in_rack += 1;
        ((*in_rack, host.rack), *host)
    };
    hosts.map(place).collect::<BTreeMap<_, _>>().into_values().collect()
}

pub fn bad_assignment(cause: &str) -> Refusal {
    Refusal::new(ErrorCode::InvalidReplicaAssignment, format!("the replica assignment is invalid: {cause}"))
}
