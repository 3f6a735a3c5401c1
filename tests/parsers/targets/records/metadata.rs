//! The controller and the image, with records from their log or with commands from a peer.

use std::sync::{Arc, LazyLock};

use penstock::cluster::{Barrier, Broker, Founding, Image, MetadataRecord, check_topic_name};
use penstock::config::{BrokerConfig, Edit, Overrides};
use penstock::controller::{
    Command, Controller, CreateTopics, Decision, GrowTopics, Layout, Move, NewPartitions, NewProducerId, NewTopic,
    QuorumProgress, Reassign, Reconfigure, Register, RemoveTopics, Resource, ResourceEdits, SetBarriers, TopicRef,
    Unregister,
};
use penstock::wire::{DirectoryId, LeaderEpoch, NodeId, Offset, PartitionIndex, ReplicaId, TopicId};

use super::{Encoded, check_reads_back};
use crate::targets::Verdict;
use crate::targets::rig::Node;

pub const TOPIC: &str = "order-events";
pub const ORDERED: &str = "in-order";

static CONFIG: LazyLock<Arc<BrokerConfig>> = LazyLock::new(Arc::default);
pub static IMAGE: LazyLock<Arc<Image>> = LazyLock::new(|| Arc::new(Cluster::with_history().view));

struct Cluster {
    controller: Controller,
    view: Image,
    log: Vec<Encoded>,
}

impl Cluster {
    fn new() -> Self {
        let mut view = Image::new(CONFIG.clone());
        view.set_live((1..=4).map(NodeId));
        Self { controller: Controller::new(CONFIG.clone(), [7; 32]), view, log: Vec::new() }
    }

    fn with_history() -> Self {
        let mut cluster = Self::new();
        cluster.execute(&commands()).unwrap();
        cluster
    }

    fn commit(&mut self, records: Vec<MetadataRecord>) {
        for record in records {
            check_reads_back::<Controller>(&record);
            self.controller.replay(&record);
            self.view.apply(&record);
            self.log.push(record.encode());
        }
    }

    fn execute(&mut self, commands: &[impl AsRef<[u8]>]) -> Verdict {
        let (leader, epoch, mut verdict) = (NodeId(1), LeaderEpoch(1), Ok(()));
        let quorum = QuorumProgress { leader, epoch, high_watermark: Offset(0), read_up_to: Vec::new() };
        let records = self.controller.found(&founding());
        self.commit(records);
        for command in commands {
            let Decision { records, reply } = self.controller.execute(command.as_ref(), &self.view, &quorum);
            self.commit(records);
            if reply.is_empty() {
                verdict = Err("it is no command".into());
            }
        }
        let records = self.controller.housekeeping(&self.view);
        self.commit(records);
        verdict
    }

    /// A snapshot must build an image whose snapshot is the same.
    fn check_snapshot(&self) {
        let (snapshot, mut rebuilt) =
            (self.view.clone().into_records().collect::<Vec<_>>(), Image::new(CONFIG.clone()));
        snapshot.iter().for_each(|record| _ = rebuilt.apply(record));
        assert_eq!(rebuilt.into_records().collect::<Vec<_>>(), snapshot);
        assert!(self.view.all_topics().all(|topic| check_topic_name(&topic.name).is_ok()));
    }
}

pub fn founding() -> Founding {
    let voters = vec![Node::replica(1, ReplicaId::FOUNDING)];
    Founding { cluster_id: "a-long-cluster-id".into(), id: 4, voters, least_epoch: None }
}

pub fn commands() -> Vec<Vec<u8>> {
    static ORDERED_ID: LazyLock<TopicId> = LazyLock::new(|| {
        let mut cluster = Cluster::new();
        cluster.execute(&changes()).unwrap();
        cluster.view.topic(ORDERED).unwrap().id
    });
    let barrier = SetBarriers(vec![((*ORDERED_ID, 1, PartitionIndex(0)), Barrier::At(Offset(5)))]);
    [changes(), vec![barrier.encode()]].concat()
}

fn changes() -> Vec<Vec<u8>> {
    let register = |node: i32| Register(Broker { id: NodeId(node), ..Broker::of(&CONFIG, DirectoryId(node as u64)) });
    let overrides = Overrides::from([("retention.ms".into(), "5000".into())]);
    let topic = |name: &str, layout| NewTopic { name: name.into(), layout, overrides: overrides.clone() };
    let topics = vec![
        topic(TOPIC, Layout::Spread { partitions: Some(2), replication_factor: Some(2) }),
        NewTopic {
            overrides: Overrides::from([("penstock.ordered.growth".into(), "true".into())]),
            ..topic(ORDERED, Layout::Spread { partitions: Some(1), replication_factor: Some(1) })
        },
        topic("brief", Layout::Assigned(vec![(PartitionIndex(0), vec![NodeId(1)])])),
    ];
    let set = |resource, key: &str, value: &str| ResourceEdits {
        resource,
        edits: vec![(key.into(), Edit::Set(value.into()))],
        is_replacement: false,
    };
    let resources = vec![
        set(Resource::Topic(TOPIC.into()), "cleanup.policy", "compact"),
        set(Resource::Broker(None), "log.retention.ms", "60000"),
        set(Resource::Group("billing".into()), "consumer.session.timeout.ms", "50000"),
    ];
    let growths = [TOPIC, ORDERED].map(|name| NewPartitions { name: name.into(), count: 3, assignment: None }).into();
    let target = Some([3, 2, 1].map(NodeId).into());
    let moves = vec![Move { topic: TOPIC.into(), partition: PartitionIndex(0), target }];
    let mut commands: Vec<_> = (1..=3).map(|node| register(node).encode()).collect();
    commands.extend([
        CreateTopics { topics, is_dry_run: false }.encode(),
        GrowTopics { growths, is_dry_run: false }.encode(),
        Reconfigure { resources, is_dry_run: false }.encode(),
        Reassign { moves, may_change_factor: true }.encode(),
        RemoveTopics(vec![TopicRef::Name("brief".into())]).encode(),
        NewProducerId.encode(),
        register(5).encode(),
        Unregister(NodeId(5)).encode(),
    ]);
    commands
}

pub fn execute(commands: &[&[u8]]) -> Verdict {
    let mut cluster = Cluster::new();
    let verdict = cluster.execute(commands);
    cluster.check_snapshot();
    verdict
}

pub fn log() -> Vec<Encoded> {
    let mut cluster = Cluster::with_history();
    let part = MetadataRecord::SnapshotPart(Box::new(MetadataRecord::FormatLevelRaised(1)));
    let removed = MetadataRecord::ReplicasRemoved { directory: DirectoryId(1), replicas: vec![ReplicaId(2000)] };
    let ended = MetadataRecord::SnapshotEnded { began: Offset(9) };
    cluster.commit(vec![removed, MetadataRecord::SnapshotBegan, part, ended]);
    cluster.log
}

/// The controller then decides the same commands again, from whatever state the records gave it.
pub fn load(records: Vec<MetadataRecord>) -> Verdict {
    let mut cluster = Cluster::new();
    cluster.commit(records);
    cluster.execute(&commands())?;
    cluster.check_snapshot();
    Ok(())
}
