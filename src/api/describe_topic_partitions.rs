//! DescribeTopicPartitions: topics and their partitions, a page at a time, in order of name.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use kacrab_protocol::generated::describe_topic_partitions_request::{DescribeTopicPartitionsRequestData, TopicRequest};
use kacrab_protocol::generated::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponseData, DescribeTopicPartitionsResponsePartition,
    DescribeTopicPartitionsResponseTopic,
};

use super::Context;
use super::access::Access;
use super::mentions::{self, READ_MAX_MENTIONS};
use super::partition_view::PartitionView;
use crate::cluster::{Image, Operation, ResourceKind, Topic, check_topic_name, is_internal_topic};
use crate::wire::{ErrorCode, PartitionIndex};

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(
    context: &Context,
    mut request: DescribeTopicPartitionsRequestData,
) -> DescribeTopicPartitionsResponseData {
    if let Err(code) = check(&mut request) {
        let topics = request.topics.iter().map(|topic| refused(topic.name.as_str(), code)).collect();
        return DescribeTopicPartitionsResponseData { topics, ..Default::default() };
    }
    let image = context.image();
    let start = request.cursor.as_ref().map_or(("", 0), |cursor| (cursor.topic_name.as_str(), cursor.partition_index));
    let limit = request.response_partition_limit.min(context.config().describe_partitions_limit).max(1);
    let page = Page { image: &image, access: &context.access, listener: &context.listener().name, start, limit };
    if request.topics.is_empty() {
        let (names, quietly) = (image.topics_from(start.0).map(|topic| &*topic.name), context.access.quietly());
        page.fill(names.filter(|name| quietly.topic(Operation::Describe, name).is_ok()))
    } else {
        let names: BTreeSet<_> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
        page.fill(names.range(start.0..).copied())
    }
}

fn check(request: &mut DescribeTopicPartitionsRequestData) -> Result<(), ErrorCode> {
    mentions::check_length(&mut request.topics, READ_MAX_MENTIONS).map_err(|refusal| refusal.code)?;
    let Some(cursor) = &request.cursor else { return Ok(()) };
    let is_cursors = |topic: &TopicRequest| topic.name == cursor.topic_name;
    let is_listed = request.topics.is_empty() || request.topics.iter().any(is_cursors);
    if is_listed && cursor.partition_index >= 0 { Ok(()) } else { Err(ErrorCode::InvalidRequest) }
}

struct Page<'a> {
    image: &'a Image,
    access: &'a Access,
    listener: &'a str,
    /// The topic and partition to begin at.
    start: (&'a str, i32),
    /// In partitions.
    limit: i32,
}

impl Page<'_> {
    fn fill<'a>(&self, names: impl Iterator<Item = &'a str>) -> DescribeTopicPartitionsResponseData {
        let (mut response, mut room) = (DescribeTopicPartitionsResponseData::default(), self.limit);
        for name in names {
            if room == 0 {
                response.next_cursor = cursor(name, 0);
                break;
            }
            if let Err(code) = self.access.topic(Operation::Describe, name) {
                response.topics.push(refused(name, code));
                continue;
            }
            let Some(topic) = self.image.topic(name) else {
                response.topics.push(missing(name, self.access.operations(ResourceKind::Topic, name)));
                continue;
            };
            let from = if name == self.start.0 { self.start.1.min(topic.partition_count()) } else { 0 };
            let end = from.saturating_add(room).min(topic.partition_count());
            response.topics.push(self.describe(topic, from..end));
            room -= end - from;
            if end < topic.partition_count() {
                response.next_cursor = cursor(name, end);
                break;
            }
        }
        response
    }

    fn describe(&self, topic: &Topic, partitions: Range<i32>) -> DescribeTopicPartitionsResponseTopic {
        let partition = |index| {
            let view = PartitionView::new(self.image, self.listener, topic, PartitionIndex(index));
            DescribeTopicPartitionsResponsePartition {
                partition_index: index,
                leader_id: view.leader_id(),
                leader_epoch: view.leader_epoch(),
                replica_nodes: view.replica_nodes(),
                isr_nodes: view.isr_nodes(),
                eligible_leader_replicas: Some(Vec::new()),
                last_known_elr: Some(Vec::new()),
                offline_replicas: view.offline_nodes(),
                ..Default::default()
            }
        };
        DescribeTopicPartitionsResponseTopic {
            name: Some(topic.name.to_string().into()),
            topic_id: topic.id.to_wire(),
            is_internal: topic.is_internal(),
            partitions: partitions.map(partition).collect(),
            topic_authorized_operations: self.access.operations(ResourceKind::Topic, &topic.name),
            ..Default::default()
        }
    }
}

fn cursor(name: &str, partition_index: i32) -> Option<Box<Cursor>> {
    Some(Box::new(Cursor { topic_name: name.to_owned().into(), partition_index, ..Default::default() }))
}

fn missing(name: &str, topic_authorized_operations: i32) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic {
        is_internal: is_internal_topic(name),
        topic_authorized_operations,
        ..refused(name, check_topic_name(name).err().map_or(ErrorCode::UnknownTopicOrPartition, |bad| bad.code))
    }
}

fn refused(name: &str, code: ErrorCode) -> DescribeTopicPartitionsResponseTopic {
    let name = Some(name.to_owned().into());
    DescribeTopicPartitionsResponseTopic { error_code: code.code(), name, ..Default::default() }
}
