//! Where partitions start and end, and how far groups have read them.

use std::collections::BTreeMap;

use kacrab_protocol::generated::{
    ListOffsetsPartition, ListOffsetsRequestData, ListOffsetsResponseData, ListOffsetsTopic, OffsetCommitRequestData,
    OffsetCommitRequestPartition, OffsetCommitRequestTopic, OffsetFetchRequestData, OffsetFetchRequestGroup,
    OffsetFetchResponseGroup,
};

use super::error::unanswered;
use super::{Client, Error, Isolation, Result, TopicPartition, about, by_topic, check, text};
use crate::wire::{ErrorCode, Offset};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

pub type PerPartition<T> = BTreeMap<TopicPartition, Result<T>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub start: Offset,
    /// The offset after the last record.
    pub end: Offset,
}

impl Client {
    pub async fn starts(&self, partitions: &[TopicPartition]) -> PerPartition<Offset> {
        present(self.list_offsets(partitions, EARLIEST, Isolation::Uncommitted).await)
    }

    pub async fn ends(&self, partitions: &[TopicPartition], isolation: Isolation) -> PerPartition<Offset> {
        present(self.list_offsets(partitions, LATEST, isolation).await)
    }

    pub async fn bounds(&self, partitions: &[TopicPartition], isolation: Isolation) -> PerPartition<Bounds> {
        let (starts, ends) = tokio::join!(self.starts(partitions), self.ends(partitions, isolation));
        let both = |start: Result<Offset>, end: Result<Offset>| {
            let end = end?;
            Ok(Bounds { start: start?.min(end), end })
        };
        starts.into_iter().zip(ends.into_values()).map(|((key, start), end)| (key, both(start, end))).collect()
    }

    /// Of the first record at or after a time, if there is one.
    pub async fn offsets_at(&self, partitions: &[TopicPartition], time_ms: i64) -> PerPartition<Option<Offset>> {
        self.list_offsets(partitions, time_ms.max(0), Isolation::Uncommitted).await
    }

    async fn list_offsets(
        &self,
        partitions: &[TopicPartition],
        timestamp: i64,
        isolation: Isolation,
    ) -> PerPartition<Option<Offset>> {
        let build = |keys: &[TopicPartition]| ListOffsetsRequestData {
            replica_id: -1,
            isolation_level: isolation as i8,
            topics: by_topic(
                keys,
                |key| ListOffsetsPartition { partition_index: key.partition.0, timestamp, ..Default::default() },
                |name, partitions| ListOffsetsTopic { name, partitions, ..Default::default() },
            ),
            ..Default::default()
        };
        let read = |response: ListOffsetsResponseData| {
            let all = response.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it)));
            all.map(|(topic, it)| {
                let offset = check(it.error_code, None).map(|()| Offset::from_wire(it.offset));
                (TopicPartition::new(topic.name.as_str(), it.partition_index), offset)
            })
            .collect()
        };
        self.on_leaders(partitions.iter().cloned(), build, read).await
    }

    /// Each group's committed offsets, in the topics that the user may describe.
    pub async fn committed(&self, groups: &[String]) -> BTreeMap<String, Result<BTreeMap<TopicPartition, Offset>>> {
        let call = async |node, groups: &[String]| {
            let all = |id: &String| OffsetFetchRequestGroup { group_id: text(id), topics: None, ..Default::default() };
            let request = OffsetFetchRequestData { groups: groups.iter().map(all).collect(), ..Default::default() };
            let response = self.send(node, &request).await?;
            Ok(response.groups.iter().map(|group| (group.group_id.to_string(), read_committed(group))).collect())
        };
        self.on_coordinators(groups.iter().cloned(), call).await
    }

    /// Commits from outside the group, which its coordinator allows only while it has no members.
    pub async fn commit(&self, group: &str, offsets: &BTreeMap<TopicPartition, Offset>) -> Result<()> {
        let entry = |key: &TopicPartition| OffsetCommitRequestPartition {
            partition_index: key.partition.0,
            committed_offset: offsets[key].0,
            committed_metadata: Some(text("")),
            ..Default::default()
        };
        let topic = |name, partitions| OffsetCommitRequestTopic { name, partitions, ..Default::default() };
        let topics = by_topic(offsets.keys(), entry, topic);
        let request = OffsetCommitRequestData { group_id: text(group), topics, ..Default::default() };
        let call = async |node| {
            for topic in self.send(node, &request).await?.topics {
                for partition in topic.partitions {
                    let key = TopicPartition::new(topic.name.as_str(), partition.partition_index);
                    match ErrorCode::from(partition.error_code) {
                        ErrorCode::UnknownMemberId | ErrorCode::RebalanceInProgress => {
                            return check(ErrorCode::NonEmptyGroup.code(), None);
                        }
                        code => check(code.code(), None).map_err(about(key))?,
                    }
                }
            }
            Ok::<(), Error>(())
        };
        self.on_coordinator(group, call).await.map_err(about(format!("cannot commit the offsets of group {group:?}")))
    }
}

fn present(offsets: PerPartition<Option<Offset>>) -> PerPartition<Offset> {
    offsets.into_iter().map(|(key, offset)| (key, offset.and_then(|it| it.ok_or_else(unanswered)))).collect()
}

fn read_committed(group: &OffsetFetchResponseGroup) -> Result<BTreeMap<TopicPartition, Offset>> {
    let mut offsets = BTreeMap::new();
    if group.error_code != ErrorCode::GroupIdNotFound.code() {
        check(group.error_code, None)?;
    }
    for topic in &group.topics {
        for partition in &topic.partitions {
            let key = TopicPartition::new(topic.name.as_str(), partition.partition_index);
            check(partition.error_code, None).map_err(about(&key))?;
            offsets.extend(Offset::from_wire(partition.committed_offset).map(|offset| (key, offset)));
        }
    }
    Ok(offsets)
}

/// Fails with the first partition that has.
pub fn all_of<T>(outcomes: PerPartition<T>) -> Result<BTreeMap<TopicPartition, T>> {
    outcomes.into_iter().map(|(key, outcome)| outcome.map_err(about(&key)).map(|value| (key, value))).collect()
}
