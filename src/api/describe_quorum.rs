//! DescribeQuorum: the leader of the metadata log, and how far each node has read it.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaUuid;
use kacrab_protocol::generated::describe_quorum_request::{self, DescribeQuorumRequestData};
use kacrab_protocol::generated::describe_quorum_response::{
    DescribeQuorumResponseData, Listener, Node, PartitionData, ReplicaState, TopicData,
};

use super::mentions::REFUSED_MAX_MENTIONS;
use super::{Context, topic_changes};
use crate::cluster::{AdvertisedListener, Broker, Image, METADATA_TOPIC, Operation};
use crate::controller::{DescribeQuorum, QuorumProgress};
use crate::runtime::clock::Now;
use crate::wire::{ErrorCode, NodeId, Offset, PartitionIndex, TopicId};

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

const FIRST_WITH_NODES: i16 = 2;

pub async fn handle(context: &Context, request: DescribeQuorumRequestData) -> DescribeQuorumResponseData {
    if let Err(code) = context.access.cluster(Operation::Describe) {
        return DescribeQuorumResponseData { error_code: code.code(), ..Default::default() };
    }
    if !is_for_metadata_log(&request.topics) {
        return refuse(request.topics);
    }
    let progress = context.ask_controller(DescribeQuorum).await.map_err(topic_changes::no_controller);
    let (error_code, error_message) = topic_changes::error_fields(&progress);
    let mut response = DescribeQuorumResponseData { error_code, error_message, ..Default::default() };
    let Ok(progress) = progress else { return response };
    let image = context.image();
    let partitions = vec![describe(&image, &progress, context.version)];
    response.topics.push(TopicData { topic_name: METADATA_TOPIC.to_owned().into(), partitions, ..Default::default() });
    if context.version >= FIRST_WITH_NODES {
        response.nodes = image.voters().filter_map(|id| image.broker(id)).map(node).collect();
    }
    response
}

fn is_for_metadata_log(topics: &[describe_quorum_request::TopicData]) -> bool {
    let [topic] = topics else { return false };
    topic.topic_name.as_str() == METADATA_TOPIC && matches!(&topic.partitions[..], [only] if only.partition_index == 0)
}

fn refuse(asked: Vec<describe_quorum_request::TopicData>) -> DescribeQuorumResponseData {
    let unknown = |asked: &describe_quorum_request::PartitionData| PartitionData {
        partition_index: asked.partition_index,
        error_code: ErrorCode::UnknownTopicOrPartition.code(),
        error_message: Some(format!("only partition 0 of {METADATA_TOPIC} has a quorum; ask for it alone").into()),
        ..Default::default()
    };
    let mut room = REFUSED_MAX_MENTIONS;
    let topics = asked.into_iter().take(room).map(|asked| {
        let partitions: Vec<_> = asked.partitions.iter().take(room).map(unknown).collect();
        room -= partitions.len();
        TopicData { topic_name: asked.topic_name, partitions, ..Default::default() }
    });
    DescribeQuorumResponseData { topics: topics.collect(), ..Default::default() }
}

fn describe(image: &Image, progress: &QuorumProgress, version: i16) -> PartitionData {
    let now_ms = Now::read().wall_ms;
    let in_sync = image.leadership(TopicId::METADATA, PartitionIndex(0)).map_or(&[][..], |led| &led.isr);
    let state = |id: NodeId| {
        let is_leader = id == progress.leader;
        let read = progress.read_up_to.iter().find(|(node, _)| *node == id).map(|(_, offset)| *offset);
        let end = if is_leader { read.max(Some(progress.high_watermark)) } else { read };
        // A live node was heard within the last heartbeat. No time is kept for one that is down.
        let is_heard = is_leader || image.is_live(id);
        let directory = image
            .broker(id)
            .filter(|_| version >= FIRST_WITH_NODES)
            .and_then(|node| node.directories.first())
            .map_or(0, |first| first.0);
        // A voter on a new disk reads the log before its replica is filled and counts towards the majority.
        let is_filling = image.voters().any(|voter| voter == id) && !is_leader && !in_sync.contains(&id);
        let is_caught_up = is_heard && !is_filling && end >= Some(progress.high_watermark);
        ReplicaState {
            replica_id: id.0,
            replica_directory_id: KafkaUuid::from_parts(0, directory),
            log_end_offset: Offset::to_wire(end),
            last_fetch_timestamp: if is_heard { now_ms } else { -1 },
            last_caught_up_timestamp: if is_caught_up { now_ms } else { -1 },
            ..Default::default()
        }
    };
    let observers = progress.read_up_to.iter().map(|(id, _)| *id).filter(|id| image.voters().all(|voter| voter != *id));
    PartitionData {
        leader_id: progress.leader.0,
        leader_epoch: progress.epoch.0,
        high_watermark: progress.high_watermark.0,
        current_voters: image.voters().map(state).collect(),
        observers: observers.map(state).collect(),
        ..Default::default()
    }
}

fn node(voter: &Broker) -> Node {
    let listener = |listener: &AdvertisedListener| Listener {
        name: listener.name.clone().into(),
        host: listener.host.clone().into(),
        port: listener.port,
        ..Default::default()
    };
    Node {
        node_id: voter.id.0,
        listeners: voter.controller_listeners.iter().map(listener).collect(),
        ..Default::default()
    }
}
