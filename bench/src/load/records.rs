//! Writes and reads single records through the protocol library, for loads that care what is in them.

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use kacrab_protocol::generated::fetch_request::{FetchPartition, FetchRequestData, FetchTopic};
use kacrab_protocol::generated::{PartitionProduceData, ProduceResponseData};
use kacrab_protocol::record::{Record, RecordBatch, decode_batches};

use super::producer::{now_ms, produce_request};
use crate::client::{Connection, Topic, succeeded};

const READ_COMMITTED: i8 = 1;
const FETCH_BYTES: i32 = 8 << 20;
const FETCH_WAIT_MS: i32 = 10_000;

/// A batch of keys and values, from no producer in particular.
pub fn batch_of(records: impl Iterator<Item = (Option<Bytes>, Bytes)>) -> Result<RecordBatch> {
    let record = |(offset_delta, (key, value))| Record {
        attributes: 0,
        timestamp_delta: 0,
        offset_delta,
        key,
        value: Some(value),
        headers: Vec::new(),
    };
    let (records, now_ms): (Vec<_>, _) = ((0..).zip(records).map(record).collect(), now_ms()?);
    Ok(RecordBatch {
        base_offset: 0,
        partition_leader_epoch: -1,
        magic: 2,
        attributes: 0,
        last_offset_delta: i32::try_from(records.len())? - 1,
        first_timestamp: now_ms,
        max_timestamp: now_ms,
        producer_id: -1,
        producer_epoch: -1,
        base_sequence: -1,
        records,
    })
}

pub fn for_partition(partition: i32, batch: &RecordBatch) -> Result<PartitionProduceData> {
    let mut bytes = BytesMut::new();
    batch.encode(&mut bytes)?;
    Ok(PartitionProduceData::default().with_index(partition).with_records(Some(bytes.freeze())))
}

/// Writes to partition 0, and waits for the acknowledgement.
pub fn write(connection: &mut Connection, topic: &Topic, batch: &RecordBatch) -> Result<()> {
    let ProduceResponseData { responses, .. } =
        connection.call(&produce_request(topic, vec![for_partition(0, batch)?]))?;
    let answer = responses.iter().flat_map(|topic| &topic.partition_responses).next();
    succeeded(answer.context("a Produce response leaves out its partition")?.error_code).context("a write failed")
}

/// Shows `visit` every batch of a partition below `end`, at `read_committed`. Fails if a transaction was aborted.
pub fn read(
    connection: &mut Connection,
    topic: &Topic,
    (partition, end): (i32, i64),
    mut visit: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut offset = 0;
    while offset < end {
        let wanted = FetchPartition::default().with_partition(partition).with_fetch_offset(offset);
        let wanted = FetchTopic::default()
            .with_topic(topic.name.clone())
            .with_topic_id(topic.id)
            .with_partitions(vec![wanted.with_partition_max_bytes(FETCH_BYTES)]);
        let response = connection.call(&FetchRequestData {
            max_wait_ms: FETCH_WAIT_MS,
            min_bytes: 1,
            isolation_level: READ_COMMITTED,
            topics: vec![wanted],
            ..Default::default()
        })?;
        let fetched = response.responses.into_iter().flat_map(|topic| topic.partitions).next();
        let fetched = fetched.context("a Fetch response leaves out its partition")?;
        succeeded(fetched.error_code).context("a read failed")?;
        ensure!(fetched.aborted_transactions.unwrap_or_default().is_empty(), "partition {partition} holds an abort");
        let batches = decode_batches(&mut fetched.records.unwrap_or_default())?;
        let last = batches.last().with_context(|| format!("partition {partition} gives nothing at offset {offset}"))?;
        offset = last.base_offset + i64::from(last.last_offset_delta) + 1;
        batches.iter().try_for_each(&mut visit)?;
    }
    Ok(())
}
