//! The requests that tests send over a bare socket.

use std::time::SystemTime;

use bytes::Bytes;
use kacrab_protocol::generated::fetch_request::{FetchPartition, FetchTopic};
use kacrab_protocol::generated::fetch_response::PartitionData;
use kacrab_protocol::generated::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kacrab_protocol::generated::metadata_response::MetadataResponseTopic;
use kacrab_protocol::generated::produce_request::{PartitionProduceData, TopicProduceData};
use kacrab_protocol::generated::{
    FetchRequestData, FetchResponseData, ListOffsetsRequestData, MetadataRequestData, MetadataResponseData,
    ProduceRequestData, ProduceResponseData,
};
use penstock::wire::{BatchBuilder, ErrorCode, ProducerStamp, read_records};

use super::{Connection, PATIENCE};

pub fn batch(values: &[impl AsRef<[u8]>]) -> Bytes {
    builder(values).finish().unwrap().bytes().clone()
}

pub fn stamped_batch(stamp: ProducerStamp, values: &[&str]) -> Bytes {
    let mut builder = builder(values);
    builder.producer(stamp);
    builder.finish().unwrap().bytes().clone()
}

fn builder(values: &[impl AsRef<[u8]>]) -> BatchBuilder {
    let mut builder = BatchBuilder::new(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
    values.iter().for_each(|value| builder.push(None, Some(value.as_ref())));
    builder
}

pub fn produce(topic: &str, index: i32, batch: Bytes) -> ProduceRequestData {
    let partition_data = vec![PartitionProduceData { index, records: Some(batch), ..Default::default() }];
    ProduceRequestData {
        transactional_id: None,
        acks: -1,
        timeout_ms: PATIENCE.as_millis() as i32,
        topic_data: vec![TopicProduceData { name: topic.to_owned().into(), partition_data, ..Default::default() }],
        ..Default::default()
    }
}

/// The base offset that the only partition was given.
pub fn produced(response: &ProduceResponseData) -> Result<i64, ErrorCode> {
    let answer = &response.responses[0].partition_responses[0];
    if answer.error_code == 0 { Ok(answer.base_offset) } else { Err(answer.error_code.into()) }
}

/// A fetch outside any session that does not wait, from each `(partition, offset)`.
pub fn fetch(topic: &str, positions: &[(i32, i64)]) -> FetchRequestData {
    let partitions = positions.iter().map(|&(partition, fetch_offset)| FetchPartition {
        partition,
        fetch_offset,
        partition_max_bytes: 1 << 20,
        ..Default::default()
    });
    let topic = FetchTopic { topic: topic.to_owned().into(), partitions: partitions.collect(), ..Default::default() };
    FetchRequestData { topics: vec![topic], ..Default::default() }
}

/// The values in each partition that the response mentions, in the order of the partitions' numbers.
pub fn fetched(response: &FetchResponseData) -> Vec<(i32, Vec<String>)> {
    assert_eq!(ErrorCode::from(response.error_code), ErrorCode::None);
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    let mut found: Vec<_> = partitions.map(|partition| (partition.partition_index, values(partition))).collect();
    found.sort();
    found
}

pub fn values(partition: &PartitionData) -> Vec<String> {
    assert_eq!(ErrorCode::from(partition.error_code), ErrorCode::None);
    stored_values(partition.records.clone().unwrap())
}

/// `batches` must be whole and intact.
pub fn stored_values(batches: Bytes) -> Vec<String> {
    let records = read_records(batches).unwrap();
    records.into_iter().map(|record| String::from_utf8(record.value.unwrap().into()).unwrap()).collect()
}

impl Connection {
    pub fn produce(&mut self, topic: &str, partition: i32, batch: Bytes) -> Result<i64, ErrorCode> {
        produced(&self.call(&produce(topic, partition, batch)))
    }

    pub fn fetch(&mut self, topic: &str, partition: i32, offset: i64) -> PartitionData {
        self.call(&fetch(topic, &[(partition, offset)])).responses.remove(0).partitions.remove(0)
    }

    /// Of every topic.
    pub fn metadata(&mut self) -> MetadataResponseData {
        self.call(&MetadataRequestData { topics: None, ..Default::default() })
    }

    /// `None` if there is no such topic.
    pub fn partition_count(&mut self, topic: &str) -> Option<usize> {
        let mut topics = self.metadata().topics.into_iter();
        let found = topics.find(|found| found.name.as_ref().is_some_and(|name| name.as_str() == topic));
        found.map(|topic| topic.partitions.len())
    }

    /// A partition's leader can be announced a moment before it serves, so each is asked for its end.
    pub fn finds_all_serving(&mut self) -> bool {
        let metadata = self.metadata();
        let topics = metadata.topics.iter().map(latest_offsets).collect();
        let ends = self.call(&ListOffsetsRequestData { replica_id: -1, topics, ..Default::default() });
        !metadata.brokers.is_empty()
            && metadata.topics.iter().flat_map(|topic| &topic.partitions).all(|partition| partition.leader_id >= 0)
            && ends.topics.iter().flat_map(|topic| &topic.partitions).all(|partition| partition.error_code == 0)
    }
}

fn latest_offsets(topic: &MetadataResponseTopic) -> ListOffsetsTopic {
    let partitions = topic.partitions.iter().map(|partition| ListOffsetsPartition {
        partition_index: partition.partition_index,
        timestamp: -1,
        ..Default::default()
    });
    ListOffsetsTopic { name: topic.name.clone().unwrap(), partitions: partitions.collect(), ..Default::default() }
}
