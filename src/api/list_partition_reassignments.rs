//! ListPartitionReassignments: the moves in progress. As on Kafka, a partition that does not exist is no error.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    ListPartitionReassignmentsRequestData, ListPartitionReassignmentsResponseData, ListPartitionReassignmentsTopics,
    OngoingPartitionReassignment, OngoingTopicReassignment,
};

use super::{Context, topic_changes};
use crate::cluster::{Assignment, Image, Operation, Topic};
use crate::controller::CatchUp;
use crate::wire::PartitionIndex;

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(
    context: &Context,
    request: ListPartitionReassignmentsRequestData,
) -> ListPartitionReassignmentsResponseData {
    if let Err(code) = context.access.cluster(Operation::Describe) {
        return ListPartitionReassignmentsResponseData {
            error_code: code.code(),
            error_message: None,
            ..Default::default()
        };
    }
    // A tool takes a move that is not listed for done, and it may have started that move through another node.
    let caught_up = context.ask_controller(CatchUp).await.map_err(topic_changes::no_controller);
    let image = context.image();
    let topics = match request.topics {
        _ if caught_up.is_err() => Vec::new(),
        None => image.topics().filter_map(|topic| list(topic, |_| true)).collect(),
        Some(asked) => list_asked(&image, &asked),
    };
    let (error_code, error_message) = topic_changes::error_fields(&caught_up);
    ListPartitionReassignmentsResponseData { error_code, error_message, topics, ..Default::default() }
}

fn list_asked(image: &Image, asked: &[ListPartitionReassignmentsTopics]) -> Vec<OngoingTopicReassignment> {
    let mut wanted = BTreeMap::<&str, BTreeSet<PartitionIndex>>::new();
    for ListPartitionReassignmentsTopics { name, partition_indexes, .. } in asked {
        let Some(topic) = image.topic(name.as_str()) else { continue };
        let is_moving = |index: &PartitionIndex| topic.assignment(*index).is_some_and(Assignment::is_being_reassigned);
        let moving = partition_indexes.iter().copied().map(PartitionIndex).filter(is_moving);
        wanted.entry(&topic.name).or_default().extend(moving);
    }
    wanted.iter().filter_map(|(name, indexes)| list(image.topic(name)?, |index| indexes.contains(&index))).collect()
}

fn list(topic: &Topic, is_wanted: impl Fn(PartitionIndex) -> bool) -> Option<OngoingTopicReassignment> {
    let describe = |(index, assignment): (PartitionIndex, &Assignment)| OngoingPartitionReassignment {
        partition_index: index.0,
        replicas: assignment.shown().map(|node| node.0).collect(),
        adding_replicas: assignment.adding().map(|node| node.0).collect(),
        removing_replicas: assignment.removing().map(|node| node.0).collect(),
        ..Default::default()
    };
    let partitions: Vec<_> = topic.reassignments().filter(|(index, _)| is_wanted(*index)).map(describe).collect();
    let name = || topic.name.to_string().into();
    (!partitions.is_empty()).then(|| OngoingTopicReassignment { name: name(), partitions, ..Default::default() })
}
