//! One fetch, and what it brought of each partition.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, Bytes};
use kacrab_protocol::generated::fetch_request::{FetchPartition, FetchRequestData, FetchTopic};
use kacrab_protocol::generated::fetch_response::PartitionData;

use super::{Delivery, Isolation, Span};
use crate::client::error::unanswered;
use crate::client::{Client, Error, Node, PerPartition, Result, TopicPartition, by_topic, check};
use crate::wire::{BATCH_HEADER_BYTES, BatchHeader, ErrorCode, NodeId, Offset, ProducerId, Reader};

const MAX_WAIT_MS: i32 = 500;
const RESPONSE_MAX_BYTES: i32 = 8 << 20;
const PARTITION_MAX_BYTES: i32 = 1 << 20;
const DELIVERY_MAX_RECORDS: usize = 4096;

#[derive(Default)]
pub(super) struct Fetched {
    /// The batch of which a part has been taken.
    begun: Option<Reader>,
    batches: Bytes,
    /// The first offsets of aborted transactions that have not been reached, the last first.
    aborted: Vec<(Offset, ProducerId)>,
    aborting: BTreeSet<ProducerId>,
    /// The partition's start, if it has passed the offset that was asked for.
    moved_start: Option<Offset>,
}

pub(super) async fn fetch(
    client: Client,
    broker: NodeId,
    mut wanted: Vec<(TopicPartition, Offset)>,
    isolation: Isolation,
) -> PerPartition<Fetched> {
    // A full response serves the first partitions, so none may always come last.
    fastrand::shuffle(&mut wanted);
    let offsets: BTreeMap<_, _> = wanted.iter().map(|(key, offset)| (key, *offset)).collect();
    let entry = |key: &TopicPartition| FetchPartition {
        fetch_offset: offsets[&key].0,
        partition: key.partition.0,
        partition_max_bytes: PARTITION_MAX_BYTES,
        ..Default::default()
    };
    let topic = |topic, partitions| FetchTopic { topic, partitions, ..Default::default() };
    let request = FetchRequestData {
        max_wait_ms: MAX_WAIT_MS.min(client.broker_timeout_ms()),
        min_bytes: 1,
        max_bytes: RESPONSE_MAX_BYTES,
        isolation_level: isolation as i8,
        topics: by_topic(wanted.iter().map(|(key, _)| key), entry, topic),
        ..Default::default()
    };
    let response = client.send(Node::Broker(broker), &request).await;
    let response = response.and_then(|response| check(response.error_code, None).map(|()| response));
    let lacking = response.as_ref().err().cloned().unwrap_or_else(unanswered);
    let mut outcomes: PerPartition<_> = offsets.keys().map(|key| ((*key).clone(), Err(lacking.clone()))).collect();
    for topic in response.into_iter().flat_map(|response| response.responses) {
        for data in topic.partitions {
            let key = TopicPartition::new(topic.topic.as_str(), data.partition_index);
            outcomes.entry(key).and_modify(|outcome| *outcome = Fetched::read(data));
        }
    }
    let is_outside =
        |outcome: &Result<Fetched>| matches!(outcome, Err(Error { code: ErrorCode::OffsetOutOfRange, .. }));
    let outside: Vec<_> = outcomes.iter().filter(|(_, it)| is_outside(it)).map(|(key, _)| key.clone()).collect();
    for (key, start) in client.starts(&outside).await {
        let asked = offsets[&key];
        let outcome = start.and_then(|start| match start > asked {
            true => Ok(Fetched { moved_start: Some(start), ..Default::default() }),
            false => Err(Error::new(ErrorCode::OffsetOutOfRange, format!("offset {asked} is beyond its end"))),
        });
        outcomes.insert(key, outcome);
    }
    outcomes
}

impl Fetched {
    fn read(data: PartitionData) -> Result<Self> {
        check(data.error_code, None)?;
        let aborted = data.aborted_transactions.iter().flatten();
        let mut aborted: Vec<_> = aborted.map(|it| (Offset(it.first_offset), ProducerId(it.producer_id))).collect();
        aborted.sort_by(|left, right| right.cmp(left));
        Ok(Self { batches: data.records.unwrap_or_default(), aborted, ..Default::default() })
    }

    pub fn has_more(&self) -> bool {
        self.begun.is_some()
            || BatchHeader::parse(&self.batches).is_some_and(|header| header.size_bytes <= self.batches.len())
    }

    /// The span's next records, from one batch. The last batch of a response may be cut short, and is fetched again.
    pub fn take(&mut self, partition: &TopicPartition, span: Span) -> Result<Option<Delivery>> {
        let within = |offset: Offset| span.until.map_or(offset, |until| offset.min(until)).max(span.from);
        let delivery =
            |records, next, lost| Delivery { partition: partition.clone(), records, next: within(next), lost };
        if let Some(start) = self.moved_start.take() {
            return Ok(Some(delivery(Vec::new(), start, within(start) - span.from)));
        }
        let mut reader = match (self.begun.take(), BatchHeader::parse(&self.batches)) {
            (Some(reader), _) => reader,
            (None, Some(header)) if header.size_bytes <= self.batches.len() => {
                if self.is_hidden(&header) {
                    self.batches.advance(header.size_bytes);
                    return Ok(Some(delivery(Vec::new(), header.next_offset(), 0)));
                }
                Reader::open(&mut self.batches)?
            }
            (None, None) if self.batches.len() >= BATCH_HEADER_BYTES => {
                let message = format!("the batch at offset {} is damaged, or older than Kafka 0.11", span.from);
                return Err(Error::new(ErrorCode::CorruptMessage, message));
            }
            _ => return Ok(None),
        };
        let (mut records, mut next) = (reader.read(DELIVERY_MAX_RECORDS)?, reader.header().next_offset());
        if let Some(last) = records.get(DELIVERY_MAX_RECORDS - 1) {
            (next, self.begun) = (last.offset + 1, Some(reader));
        }
        records.retain(|record| (span.from..within(next)).contains(&record.offset));
        Ok(Some(delivery(records, next, 0)))
    }

    fn is_hidden(&mut self, header: &BatchHeader) -> bool {
        while let Some((_, producer)) = self.aborted.pop_if(|(first, _)| *first < header.next_offset()) {
            self.aborting.insert(producer);
        }
        let Some(producer) = header.producer.filter(|_| header.is_transactional()) else { return header.is_control() };
        if header.is_control() {
            self.aborting.remove(&producer.id);
        }
        header.is_control() || self.aborting.contains(&producer.id)
    }
}
