//! A cluster's metadata, and the messages of consumers, for the tests that need topics.

use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use kacrab_protocol::generated::consumer_protocol_assignment::TopicPartition as AssignedTopic;
use kacrab_protocol::generated::consumer_protocol_subscription::TopicPartition as OwnedTopic;
use kacrab_protocol::generated::{ConsumerProtocolAssignmentData, ConsumerProtocolSubscriptionData};

use super::rig::*;
use crate::cluster::{Image, MetadataRecord, ReplicaSet, TopicCreation, TopicGrowth, TopicRemoval};
use crate::config::BrokerConfig;

/// The topic with id 2 is named `t2`, and so on.
pub fn name_of(topic: TopicId) -> String {
    format!("t{}", topic.0)
}

pub fn id_of(name: &str) -> TopicId {
    TopicId(name[1..].parse().unwrap())
}

pub fn image_with(settings: &[(&str, &str)]) -> Image {
    let settings = [&[("group.initial.rebalance.delay.ms", "0")], settings].concat();
    Image::new(Arc::new(BrokerConfig::from_pairs(&settings).unwrap()))
}

/// The record that creates the topic or, if it exists, adds the partitions to it.
pub fn more_partitions(image: &Image, name: &str, count: usize) -> MetadataRecord {
    let partitions = vec![ReplicaSet { replicas: Vec::new(), witness: None }; count];
    let id = id_of(name);
    match image.topic(name).map(|topic| PartitionIndex(topic.partition_count())) {
        Some(from) => MetadataRecord::TopicGrown(TopicGrowth { id, from, partitions }),
        None => MetadataRecord::TopicCreated(TopicCreation {
            id,
            name: name.into(),
            overrides: Default::default(),
            partitions,
        }),
    }
}

pub fn removal(name: &str) -> MetadataRecord {
    MetadataRecord::TopicRemoved(TopicRemoval { id: id_of(name), name: name.into(), replicas: Vec::new() })
}

pub fn join_request(id: &str, names: &[impl AsRef<str>]) -> Heartbeat {
    Heartbeat {
        member_id: Some(id.into()),
        intent: Intent::Join,
        instance_id: None,
        rack: None,
        client_id: "client".into(),
        client_host: "/127.0.0.1".into(),
        requester: crate::cluster::Requester::anonymous([127, 0, 0, 1].into()),
        rebalance_timeout: Some(REBALANCE),
        names: Some(Arc::new(names.iter().map(|name| name.as_ref().into()).collect())),
        pattern: None,
        assignor: None,
        owned: Some(Partitions::new()),
        latest_image: None,
    }
}

/// The heartbeat of a member that has nothing new to say.
pub fn brief(full: &Heartbeat) -> Heartbeat {
    Heartbeat { rebalance_timeout: None, names: None, pattern: None, assignor: None, owned: None, ..full.clone() }
}

pub fn pack_subscription(names: &[impl AsRef<str>], owned: &Partitions) -> Bytes {
    let owned = by_topic(owned).into_iter();
    let subscription = ConsumerProtocolSubscriptionData {
        topics: names.iter().map(|name| name.as_ref().to_owned().into()).collect(),
        owned_partitions: owned
            .map(|(id, partitions)| OwnedTopic { topic: name_of(id).into(), partitions, ..Default::default() })
            .collect(),
        ..Default::default()
    };
    versioned(|bytes| subscription.write(bytes, 1).unwrap())
}

pub fn unpack_subscription(bytes: &Bytes) -> (Vec<TopicId>, Partitions) {
    let said = ConsumerProtocolSubscriptionData::read(&mut bytes.slice(2..), 1).unwrap();
    let owned = said.owned_partitions.iter().flat_map(|it| partitions(it.topic.as_str(), &it.partitions));
    (said.topics.iter().map(|name| id_of(name.as_str())).collect(), owned.collect())
}

pub fn pack_assignment(assigned: &Partitions, user_data: &'static str) -> Bytes {
    let topics = by_topic(assigned).into_iter();
    let assignment = ConsumerProtocolAssignmentData {
        assigned_partitions: topics
            .map(|(id, partitions)| AssignedTopic { topic: name_of(id).into(), partitions, ..Default::default() })
            .collect(),
        user_data: Some(user_data.into()),
        ..Default::default()
    };
    versioned(|bytes| assignment.write(bytes, 1).unwrap())
}

pub fn unpack_assignment(bytes: &Bytes) -> Partitions {
    let assignment = ConsumerProtocolAssignmentData::read(&mut bytes.slice(2..), 1).unwrap();
    assignment.assigned_partitions.iter().flat_map(|it| partitions(it.topic.as_str(), &it.partitions)).collect()
}

pub fn partitions(name: &str, indexes: &[i32]) -> Partitions {
    indexes.iter().map(|index| (id_of(name), PartitionIndex(*index))).collect()
}

fn versioned(write: impl FnOnce(&mut BytesMut)) -> Bytes {
    let mut bytes = BytesMut::new();
    bytes.put_i16(1);
    write(&mut bytes);
    bytes.freeze()
}
