//! Metadata: the live brokers, and who leads each partition of the topics asked for. It may create those topics.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    MetadataRequestData, MetadataRequestTopic, MetadataResponseBroker, MetadataResponseData, MetadataResponsePartition,
    MetadataResponseTopic,
};

use super::mentions::{self, READ_MAX_MENTIONS};
use super::partition_view::PartitionView;
use super::routing::TopicKey;
use super::{Context, topic_changes};
use crate::cluster::{
    Image, METADATA_TOPIC, OFFSETS_TOPIC, Operation, ResourceKind, TRANSACTIONS_TOPIC, Topic, check_topic_name,
    is_internal_topic,
};
use crate::wire::{ErrorCode, NodeId, PartitionIndex, TopicId};

pub const VERSIONS: RangeInclusive<i16> = 0..=13;

const FIRST_WITH_LISTENER_NOT_FOUND: i16 = 6;
const FIRST_WITH_LOOKUP_BY_ID: i16 = 12;

pub async fn handle(context: &Context, request: MetadataRequestData) -> MetadataResponseData {
    // Version 0 has no null, so there an empty list means every topic.
    let mut asked = request.topics.filter(|topics| context.version > 0 || !topics.is_empty());
    let may_create = request.allow_auto_topic_creation && context.config().auto_create_topics;
    if let Some(asked) = &mut asked {
        if let Err(code) = check(asked, context.version) {
            return refuse(asked, code);
        }
        if may_create && !is_by_id(asked) {
            create_missing(context, asked).await;
        }
    }
    let image = context.image();
    let mut topics = match &asked {
        None => describe_all(context, &image),
        Some(asked) if is_by_id(asked) => describe_by_id(context, &image, asked),
        Some(asked) => describe_by_name(context, &image, asked, may_create),
    };
    if request.include_topic_authorized_operations {
        for topic in topics.iter_mut().filter(|topic| topic.error_code != ErrorCode::TopicAuthorizationFailed.code()) {
            let Some(name) = &topic.name else { continue };
            topic.topic_authorized_operations = context.access.operations(ResourceKind::Topic, name.as_str());
        }
    }
    let brokers = brokers(context, &image);
    // Clients send admin requests to the "controller", and any broker takes those.
    let controller = brokers.first().map(|broker| NodeId(broker.node_id));
    MetadataResponseData {
        brokers,
        cluster_id: image.cluster_id().map(|id| id.to_owned().into()),
        controller_id: NodeId::to_wire(controller),
        topics,
        cluster_authorized_operations: context.access.cluster_operations(request.include_cluster_authorized_operations),
        ..Default::default()
    }
}

fn check(asked: &mut Vec<MetadataRequestTopic>, version: i16) -> Result<(), ErrorCode> {
    mentions::check_length(asked, READ_MAX_MENTIONS).map_err(|refusal| refusal.code)?;
    let is_valid = if is_by_id(asked) {
        version >= FIRST_WITH_LOOKUP_BY_ID
    } else {
        asked.iter().all(|topic| topic.name.is_some())
    };
    if is_valid { Ok(()) } else { Err(ErrorCode::InvalidRequest) }
}

/// One id makes it a request by ids, and its names are then passed over.
fn is_by_id(asked: &[MetadataRequestTopic]) -> bool {
    asked.iter().any(|topic| !topic.topic_id.is_nil())
}

fn refuse(asked: &[MetadataRequestTopic], code: ErrorCode) -> MetadataResponseData {
    let refused = |topic: &MetadataRequestTopic| MetadataResponseTopic {
        error_code: code.code(),
        name: Some(topic.name.clone().unwrap_or_default()),
        topic_id: topic.topic_id,
        ..Default::default()
    };
    MetadataResponseData { topics: asked.iter().map(refused).collect(), error_code: code.code(), ..Default::default() }
}

fn names(asked: &[MetadataRequestTopic]) -> impl Iterator<Item = &str> {
    fn name(topic: &MetadataRequestTopic) -> Option<&str> {
        topic.name.as_ref().map(|name| name.as_str())
    }
    mentions::distinct(asked, name).into_iter().filter_map(|(topic, _)| name(topic))
}

async fn create_missing(context: &Context, asked: &[MetadataRequestTopic]) {
    // The share coordinator's topic needs that coordinator's settings, not the defaults.
    let is_creatable = |name: &str| match name {
        OFFSETS_TOPIC | TRANSACTIONS_TOPIC => true,
        METADATA_TOPIC => false,
        _ => !is_internal_topic(name) && check_topic_name(name).is_ok(),
    };
    let (image, quietly) = (context.image(), context.access.quietly());
    let is_allowed = |name: &&str| {
        quietly
            .topic(Operation::Describe, name)
            .and_then(|()| quietly.cluster_or_topic(Operation::Create, name))
            .is_ok()
    };
    let missing = names(asked).filter(|name| image.topic(name).is_none() && is_creatable(name));
    let missing: Vec<_> = missing.filter(is_allowed).collect();
    if !missing.is_empty() {
        // As on Kafka, a topic that could not be created is reported as unknown.
        drop(topic_changes::auto_create(context, &missing).await);
    }
}

fn describe_all(context: &Context, image: &Image) -> Vec<MetadataResponseTopic> {
    let quietly = context.access.quietly();
    let visible = image.topics().filter(|topic| quietly.topic(Operation::Describe, &topic.name).is_ok());
    visible.map(|topic| describe(context, image, topic)).collect()
}

fn describe_by_name(
    context: &Context,
    image: &Image,
    asked: &[MetadataRequestTopic],
    may_create: bool,
) -> Vec<MetadataResponseTopic> {
    let missing = |name: &str| MetadataResponseTopic {
        error_code: check_topic_name(name).err().map_or(ErrorCode::UnknownTopicOrPartition, |bad| bad.code).code(),
        name: Some(name.to_owned().into()),
        is_internal: is_internal_topic(name),
        ..Default::default()
    };
    let answer = |name: &str| {
        context.access.topic(Operation::Describe, name)?;
        match image.topic(name) {
            Some(topic) => Ok(describe(context, image, topic)),
            None if may_create => context.access.cluster_or_topic(Operation::Create, name).map(|()| missing(name)),
            None => Ok(missing(name)),
        }
    };
    let denied = |name: &str, code: ErrorCode| MetadataResponseTopic { error_code: code.code(), ..missing(name) };
    names(asked).map(|name| answer(name).unwrap_or_else(|code| denied(name, code))).collect()
}

fn describe_by_id(context: &Context, image: &Image, asked: &[MetadataRequestTopic]) -> Vec<MetadataResponseTopic> {
    let refused = |id: TopicId, code: ErrorCode| MetadataResponseTopic {
        error_code: code.code(),
        topic_id: id.to_wire(),
        ..Default::default()
    };
    let answer = |id| {
        let topic = TopicKey::Id(Some(id)).find_for(image, &context.access, Operation::Describe);
        topic.map_or_else(|code| refused(id, code), |topic| describe(context, image, topic))
    };
    let distinct = mentions::distinct(asked, |topic| topic.topic_id);
    distinct.iter().filter_map(|(topic, _)| TopicId::from_wire(topic.topic_id)).map(answer).collect()
}

fn describe(context: &Context, image: &Image, topic: &Topic) -> MetadataResponseTopic {
    let partition = |(index, _)| {
        describe_partition(index, &PartitionView::new(image, &context.listener().name, topic, index), context.version)
    };
    MetadataResponseTopic {
        name: Some(topic.name.to_string().into()),
        topic_id: topic.id.to_wire(),
        is_internal: topic.is_internal(),
        partitions: topic.partitions().map(partition).collect(),
        ..Default::default()
    }
}

fn describe_partition(index: PartitionIndex, view: &PartitionView, version: i16) -> MetadataResponsePartition {
    let (mut replica_nodes, mut isr_nodes, offline) = (view.replica_nodes(), view.isr_nodes(), view.offline_nodes());
    // A client of version 0 expects to find each replica among the brokers.
    let hides_replicas = version == 0 && !offline.is_empty();
    if hides_replicas {
        replica_nodes.retain(|node| !offline.contains(node));
        isr_nodes.retain(|node| !offline.contains(node));
    }
    let error = match view.leader() {
        None if view.has_live_leader() && version >= FIRST_WITH_LISTENER_NOT_FOUND => ErrorCode::ListenerNotFound,
        None => ErrorCode::LeaderNotAvailable,
        Some(_) if hides_replicas => ErrorCode::ReplicaNotAvailable,
        Some(_) => ErrorCode::None,
    };
    MetadataResponsePartition {
        error_code: error.code(),
        partition_index: index.0,
        leader_id: view.leader_id(),
        leader_epoch: view.leader_epoch(),
        replica_nodes,
        isr_nodes,
        offline_replicas: offline,
        ..Default::default()
    }
}

fn brokers(context: &Context, image: &Image) -> Vec<MetadataResponseBroker> {
    let reachable =
        image.live_brokers().filter_map(|broker| Some((broker, broker.listener(&context.listener().name)?)));
    let describe = reachable.map(|(broker, address)| MetadataResponseBroker {
        node_id: broker.id.0,
        host: address.host.clone().into(),
        port: address.port.into(),
        rack: broker.rack.clone().map(Into::into),
        ..Default::default()
    });
    describe.collect()
}
