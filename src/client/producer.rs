//! An idempotent producer for one topic. A partition has one batch under way at a time, so retries keep the order.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kacrab_protocol::generated::{
    InitProducerIdRequestData, PartitionProduceData, ProduceRequestData, ProduceResponseData, TopicProduceData,
};

use super::{Client, Error, Node, Result, Retry, Topic, TopicPartition, about, by_topic, check};
use crate::wire::{BatchBuilder, Codec, ErrorCode, Header, PartitionIndex, ProducerId, ProducerStamp, partition_of};

/// Under a topic's default limit. It is halved whenever a topic refuses a batch as too large.
const BATCH_MAX_BYTES: usize = 512 << 10;
/// Records without a key stay on one partition for this long, as the Java client's do.
const STICKY_BYTES: usize = 16 << 10;
/// At most what a record takes beside its key, value and headers.
const RECORD_OVERHEAD_BYTES: usize = 20;
/// Keys are placed by a count of partitions that is no older than this.
const METADATA_MAX_AGE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Outgoing {
    /// `None` chooses by the key.
    pub partition: Option<PartitionIndex>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
}

impl Outgoing {
    pub fn size_bytes(&self) -> usize {
        let length = |field: &Option<Bytes>| field.as_ref().map_or(0, Bytes::len);
        let headers = self.headers.iter().map(|header| header.name.len() + length(&header.value) + 4);
        RECORD_OVERHEAD_BYTES + length(&self.key) + length(&self.value) + headers.sum::<usize>()
    }
}

pub struct Producer {
    client: Client,
    topic: Topic,
    described_at: Instant,
    codec: Codec,
    id: ProducerId,
    epoch: i16,
    next_sequences: Vec<i32>,
    batch_max_bytes: usize,
    unkeyed_bytes: usize,
    stored_count: u64,
}

impl Producer {
    pub async fn open(client: &Client, topic: &str, codec: Codec) -> Result<Self> {
        let topic = client.topic(topic).await?;
        let (id, epoch) = identity(client).await.map_err(about(format!("cannot write to topic {:?}", topic.name)))?;
        let count = topic.partitions.len().max(1);
        Ok(Self {
            client: client.clone(),
            topic,
            described_at: Instant::now(),
            codec,
            id,
            epoch,
            next_sequences: vec![0; count],
            batch_max_bytes: BATCH_MAX_BYTES,
            unkeyed_bytes: fastrand::usize(..count) * STICKY_BYTES,
            stored_count: 0,
        })
    }

    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// How many records have been acknowledged.
    pub fn stored_count(&self) -> u64 {
        self.stored_count
    }

    /// Returns when the in-sync replicas have them all. After an error, or if the future is dropped, the producer must
    /// not be used again: a batch may have taken its sequence numbers.
    pub async fn send(&mut self, records: Vec<Outgoing>) -> Result<()> {
        if self.described_at.elapsed() >= METADATA_MAX_AGE {
            self.find_new_partitions().await?;
        }
        let mut queues = BTreeMap::<PartitionIndex, VecDeque<Outgoing>>::new();
        for record in records {
            queues.entry(self.place(&record)).or_default().push_back(record);
        }
        while !queues.is_empty() {
            self.topic.select(&queues.keys().copied().collect::<Vec<_>>())?;
            self.round(&mut queues).await?;
            queues.retain(|_, queue| !queue.is_empty());
        }
        Ok(())
    }

    async fn find_new_partitions(&mut self) -> Result<()> {
        let topic = self.client.retry().run(async || self.client.topic(&self.topic.name).await).await?;
        // A broker that is behind may know fewer.
        if topic.partitions.len() > self.next_sequences.len() {
            self.next_sequences.resize(topic.partitions.len(), 0);
            self.topic = topic;
        }
        self.described_at = Instant::now();
        Ok(())
    }

    fn place(&mut self, record: &Outgoing) -> PartitionIndex {
        let count = self.next_sequences.len();
        match (record.partition, &record.key) {
            (Some(partition), _) => partition,
            (None, Some(key)) => PartitionIndex(partition_of(key, count as i32)),
            (None, None) => {
                let index = self.unkeyed_bytes / STICKY_BYTES % count;
                self.unkeyed_bytes += record.size_bytes().min(STICKY_BYTES);
                PartitionIndex(index as i32)
            }
        }
    }

    /// Sends the front of each queue.
    async fn round(&mut self, queues: &mut BTreeMap<PartitionIndex, VecDeque<Outgoing>>) -> Result<()> {
        let mut batches = BTreeMap::new();
        for (partition, queue) in &*queues {
            batches.insert(TopicPartition::new(&self.topic.name, partition.0), self.batch(*partition, queue)?);
        }
        let build = |keys: &[TopicPartition]| ProduceRequestData {
            acks: -1,
            timeout_ms: self.client.broker_timeout_ms(),
            topic_data: by_topic(
                keys,
                |key| PartitionProduceData {
                    index: key.partition.0,
                    records: Some(batches[key].bytes.clone()),
                    ..Default::default()
                },
                |name, partition_data| TopicProduceData { name, partition_data, ..Default::default() },
            ),
            ..Default::default()
        };
        let mut failure = Ok(());
        for (key, outcome) in self.client.on_leaders(batches.keys().cloned(), build, read).await {
            let Batch { count, plain_bytes, .. } = batches[&key];
            match outcome {
                Ok(()) => {
                    queues.entry(key.partition).or_default().drain(..count);
                    let sequence = &mut self.next_sequences[key.partition.0 as usize];
                    *sequence = sequence.wrapping_add(count as i32) & i32::MAX;
                    self.stored_count += count as u64;
                }
                Err(Error { code: ErrorCode::MessageTooLarge | ErrorCode::RecordListTooLarge, .. }) if count > 1 => {
                    self.batch_max_bytes = self.batch_max_bytes.min(plain_bytes / 2);
                }
                Err(error) => failure = failure.and(Err(about(format!("cannot write to {key}"))(error))),
            }
        }
        failure
    }

    fn batch(&self, partition: PartitionIndex, queue: &VecDeque<Outgoing>) -> Result<Batch> {
        let mut builder = BatchBuilder::new(jiff::Timestamp::now().as_millisecond());
        let first_sequence = self.next_sequences[partition.0 as usize];
        builder.producer(ProducerStamp { id: self.id, epoch: self.epoch, first_sequence });
        let (mut count, mut plain_bytes) = (0, 0);
        for record in queue {
            if count > 0 && plain_bytes + record.size_bytes() > self.batch_max_bytes {
                break;
            }
            builder.push_with_headers(record.key.as_deref(), record.value.as_deref(), &record.headers);
            (count, plain_bytes) = (count + 1, plain_bytes + record.size_bytes());
        }
        let batch = builder.compress(self.codec).ok().and_then(BatchBuilder::finish);
        let batch = batch.ok_or_else(|| Error::new(ErrorCode::InvalidRecord, "cannot compress the records"))?;
        Ok(Batch { bytes: batch.bytes().clone(), count, plain_bytes })
    }
}

struct Batch {
    bytes: Bytes,
    count: usize,
    plain_bytes: usize,
}

async fn identity(client: &Client) -> Result<(ProducerId, i16)> {
    let (request, mut retry) = (InitProducerIdRequestData::default(), client.retry());
    loop {
        let response = client.ask(Node::Any, &request).await?;
        match check(response.error_code, None) {
            Ok(()) => return Ok((ProducerId(response.producer_id), response.producer_epoch)),
            Err(error) if Retry::may_pass(&error) && retry.pause().await => {}
            // Whoever may write to any topic gets an id.
            Err(error) if super::is_denied(&error) => {
                return Err(Error::new(error.code, "not authorized; this user needs an ACL to write to it"));
            }
            Err(error) => return Err(error),
        }
    }
}

fn read(response: ProduceResponseData) -> Vec<(TopicPartition, Result<()>)> {
    let all = response.responses.iter().flat_map(|topic| topic.partition_responses.iter().map(move |it| (topic, it)));
    all.map(|(topic, it)| {
        let of_record = it.record_errors.first().and_then(|error| error.batch_index_error_message.as_ref());
        let outcome = match ErrorCode::from(it.error_code) {
            ErrorCode::DuplicateSequenceNumber => Ok(()),
            _ => check(it.error_code, of_record.or(it.error_message.as_ref())),
        };
        (TopicPartition::new(topic.name.as_str(), it.index), outcome)
    })
    .collect()
}
