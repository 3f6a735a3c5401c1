//! A controller whose every decision goes through the log's bytes, as it does in a broker.

mod access;
mod nodes;
mod placement;
mod reassignment;
mod reconfiguration;
mod relocation;
mod restarts;
mod snapshots;
mod splits;
mod topics;

use std::sync::Arc;

use super::*;
use crate::cluster::{Assignment, Broker, Change, Founding, Image, Leadership, MetadataRecord, Replica};
use crate::config::{BrokerConfig, Edit, Overrides};
use crate::wire::{DirectoryId, ErrorCode, LeaderEpoch, NodeId, Offset, PartitionIndex, Refusal, ReplicaId};

type Log = Vec<(Vec<u8>, Option<Vec<u8>>)>;

const FIRST: PartitionIndex = PartitionIndex(0);

struct Rig {
    controller: Controller,
    view: Image,
    log: Log,
}

impl Rig {
    /// Always with the same seed, and with every node live.
    fn load(log: Log) -> Self {
        let config = Arc::<BrokerConfig>::default();
        let mut rig =
            Self { controller: Controller::new(config.clone(), [7; 32]), view: Image::new(config), log: Log::new() };
        rig.view.set_live((1..10).map(NodeId));
        rig.commit(log.iter().map(|(key, value)| MetadataRecord::decode(key, value.as_deref()).unwrap()).collect());
        rig
    }

    fn founded(voters: &[i32]) -> Self {
        let voter =
            |&id: &i32| Replica { id: ReplicaId(id as u64), node: NodeId(id), directory: node(id).directories[0] };
        let founding = Founding {
            least_epoch: None,
            cluster_id: "first".into(),
            id: 1,
            voters: voters.iter().map(voter).collect(),
        };
        let mut rig = Self::load(Log::new());
        let records = rig.controller.found(&founding);
        rig.commit(records);
        rig
    }

    /// Node 1 is the only voter.
    fn with(nodes: impl IntoIterator<Item = Broker>) -> Self {
        let mut rig = Self::founded(&[1]);
        nodes.into_iter().for_each(|node| rig.register(node).unwrap());
        rig
    }

    /// Brokers 1 to `count`.
    fn with_brokers(count: i32) -> Self {
        Self::with((1..=count).map(node))
    }

    /// With a topic "a" of one partition.
    fn with_partition(brokers: i32, replicas: &[i32]) -> Self {
        let mut rig = Self::with_brokers(brokers);
        rig.create(assigned(&[(0, replicas)])).unwrap();
        rig
    }

    /// Gives the replicas that the records remove from partitions.
    fn commit(&mut self, records: Vec<MetadataRecord>) -> Vec<ReplicaId> {
        let mut all_removed = Vec::new();
        for record in records {
            self.controller.replay(&record);
            self.log.push(record.encode());
            if let Change::Reassigned { removed, .. } = self.view.apply(&record) {
                all_removed.extend(removed);
            }
        }
        all_removed
    }

    fn ask<C: Command>(&mut self, command: C) -> C::Answer {
        let Decision { records, reply } = self.controller.execute(&command.encode(), &self.view, &progress());
        self.commit(records);
        C::decode_answer(&reply).unwrap()
    }

    fn set_live(&mut self, ids: &[i32]) {
        self.view.set_live(nodes(ids));
    }

    fn keep_house(&mut self) -> Vec<ReplicaId> {
        let records = self.controller.housekeeping(&self.view);
        self.commit(records)
    }

    /// Every partition's leader announces that its group matches the target, and housekeeping runs.
    fn settle(&mut self) -> Vec<ReplicaId> {
        for topic in self.controller.image.all_topics() {
            for (partition, assignment) in topic.partitions() {
                self.view.announce(topic.id, partition, settled_at(assignment.epoch()));
            }
        }
        self.keep_house()
    }

    fn register(&mut self, node: Broker) -> Result<(), Refusal> {
        self.ask(Register(node))
    }

    fn create(&mut self, topic: NewTopic) -> Result<CreatedTopic, ErrorCode> {
        only(self.ask(CreateTopics { topics: vec![topic], is_dry_run: false }))
    }

    fn grow(&mut self, name: &str, count: i32, assignment: Option<&[&[i32]]>) -> Result<(), ErrorCode> {
        let assignment = assignment.map(|lists| lists.iter().map(|list| nodes(list)).collect());
        let growths = vec![NewPartitions { name: name.into(), count, assignment }];
        only(self.ask(GrowTopics { growths, is_dry_run: false })).map(drop)
    }

    fn remove(&mut self, name: &str) -> Result<RemovedTopic, ErrorCode> {
        only(self.ask(RemoveTopics(vec![TopicRef::Name(name.into())])))
    }

    /// Moves the first partition of topic "a".
    fn reassign(&mut self, target: Option<&[i32]>) -> Result<(), ErrorCode> {
        let moves = vec![Move { topic: "a".into(), partition: FIRST, target: target.map(nodes) }];
        only(self.ask(Reassign { moves, may_change_factor: true }))
    }

    /// Of the first partition of topic "a".
    fn assignment(&self) -> Assignment {
        self.view.topic("a").unwrap().assignment(FIRST).unwrap().clone()
    }

    fn witness_node(&self) -> Option<i32> {
        self.assignment().witness().map(|witness| witness.node.0)
    }

    /// The brokers of each partition.
    fn placed(&self, name: &str) -> Vec<Vec<i32>> {
        let partitions = self.controller.image.topic(name).unwrap().partitions();
        partitions.map(|(_, assignment)| assignment.shown().map(|node| node.0).collect()).collect()
    }
}

fn only<T>(mut results: Vec<Result<T, Refusal>>) -> Result<T, ErrorCode> {
    assert_eq!(results.len(), 1);
    results.remove(0).map_err(|refusal| refusal.code)
}

fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

fn spread(name: &str, partitions: i32, replication_factor: i16) -> NewTopic {
    let layout = Layout::Spread { partitions: Some(partitions), replication_factor: Some(replication_factor) };
    NewTopic { name: name.into(), layout, overrides: Overrides::new() }
}

fn assigned(lists: &[(i32, &[i32])]) -> NewTopic {
    let lists = lists.iter().map(|(partition, list)| (PartitionIndex(*partition), nodes(list)));
    NewTopic { name: "a".into(), layout: Layout::Assigned(lists.collect()), overrides: Overrides::new() }
}

fn node(id: i32) -> Broker {
    in_directory(id, 10 * id as u64)
}

fn in_directory(id: i32, directory: u64) -> Broker {
    Broker { id: NodeId(id), ..Broker::of(&BrokerConfig::default(), DirectoryId(directory)) }
}

fn in_rack(id: i32, rack: &str) -> Broker {
    Broker { rack: Some(rack.into()), ..node(id) }
}

fn controller_only(id: i32) -> Broker {
    Broker { is_broker: false, ..node(id) }
}

fn settled_at(epoch: u32) -> Leadership {
    Leadership {
        replica: ReplicaId(1),
        survivor: None,
        leader: Some(NodeId(1)),
        epoch: LeaderEpoch(1),
        isr: Default::default(),
        settled_epoch: Some(epoch),
    }
}

fn set_min_isr(resource: Resource, count: i32) -> ResourceEdits {
    ResourceEdits {
        resource,
        edits: vec![("min.insync.replicas".into(), Edit::Set(count.to_string()))],
        is_replacement: false,
    }
}

fn progress() -> QuorumProgress {
    let read_up_to = vec![(NodeId(2), Offset(3))];
    QuorumProgress { leader: NodeId(1), epoch: LeaderEpoch(1), high_watermark: Offset(5), read_up_to }
}
