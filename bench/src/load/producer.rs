//! An idempotent producer's connection to one leader.

use std::collections::VecDeque;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use kacrab_protocol::generated::{PartitionProduceData, ProduceRequestData, ProduceResponseData, TopicProduceData};

use super::batch::{BatchFactory, BatchId, Placed};
use super::ledger::Ledger;
use super::stopwatch::Key;
use crate::client::{Connection, Leader, Topic, succeeded};
use crate::workload::Shape;

const ACKS_ALL: i16 = -1;
const TIMEOUT_MS: i32 = 30_000;

pub struct Producer {
    pub connection: Connection,
    topic: Topic,
    id: i64,
    epoch: i16,
    acks: i16,
    batches_per_request: usize,
    records_per_batch: u32,
    /// The next batch of each partition.
    cursors: Vec<Cursor>,
    /// The batches of each request in flight, oldest first.
    unacknowledged: VecDeque<Vec<Cursor>>,
    rng: fastrand::Rng,
}

#[derive(Clone, Copy)]
struct Cursor {
    partition: i32,
    sequence: i32,
}

impl Producer {
    pub fn connect(leader: &Leader, topic: &Topic, shape: &Shape, (id, epoch): (i64, i16)) -> Result<Self> {
        Ok(Self {
            connection: Connection::open(&leader.address)?,
            topic: topic.clone(),
            id,
            epoch,
            acks: shape.acks,
            batches_per_request: shape.batches_per_request.min(leader.partitions.len()),
            records_per_batch: shape.records_per_batch.try_into()?,
            cursors: leader.partitions.iter().map(|&partition| Cursor { partition, sequence: 0 }).collect(),
            unacknowledged: VecDeque::new(),
            rng: fastrand::Rng::with_seed(id as u64),
        })
    }

    /// Sends requests until this many are in flight.
    pub fn send(&mut self, in_flight: usize, factory: &mut BatchFactory) -> Result<()> {
        while self.connection.in_flight() < in_flight {
            self.send_one(factory).map(drop)?;
        }
        self.connection.flush()
    }

    /// Sends a request, whatever is in flight. Returns its batches.
    pub fn send_one(&mut self, factory: &mut BatchFactory) -> Result<impl Iterator<Item = Key>> {
        let batches = self.draw_batches();
        self.connection.queue(&self.request(&batches, factory)?)?;
        self.unacknowledged.push_back(batches);
        self.connection.flush()?;
        let producer_id = self.id;
        let key = move |batch: &Cursor| (batch.partition, BatchId { producer_id, base_sequence: batch.sequence });
        Ok(self.unacknowledged.back().into_iter().flatten().map(key))
    }

    pub fn receive(&mut self, ledger: &mut Ledger) -> Result<()> {
        self.connection.receive::<ProduceRequestData>(|response| {
            let batches = self.unacknowledged.pop_front().context("the broker answered a request twice")?;
            book(&response, batches, self.id, self.records_per_batch, ledger)
        })
    }

    /// Picks distinct partitions, by a shuffle that stops early, and uses up a batch's sequence numbers on each.
    fn draw_batches(&mut self) -> Vec<Cursor> {
        let draw = |slot| {
            let drawn = self.rng.usize(slot..self.cursors.len());
            self.cursors.swap(slot, drawn);
            let batch = self.cursors[slot];
            // Sequence numbers wrap from the largest to zero.
            self.cursors[slot].sequence = batch.sequence.wrapping_add_unsigned(self.records_per_batch) & i32::MAX;
            batch
        };
        (0..self.batches_per_request).map(draw).collect()
    }

    fn request(&self, batches: &[Cursor], factory: &mut BatchFactory) -> Result<ProduceRequestData> {
        let now_ms = now_ms()?;
        factory.reserve(batches.len());
        let build = |batch: &Cursor| {
            let records =
                factory.build(BatchId { producer_id: self.id, base_sequence: batch.sequence }, self.epoch, now_ms);
            PartitionProduceData::default().with_index(batch.partition).with_records(Some(records))
        };
        Ok(produce_request(&self.topic, batches.iter().map(build).collect()).with_acks(self.acks))
    }
}

pub fn now_ms() -> Result<i64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().try_into()?)
}

pub fn produce_request(topic: &Topic, batches: Vec<PartitionProduceData>) -> ProduceRequestData {
    let topic =
        TopicProduceData::default().with_name(topic.name.clone()).with_topic_id(topic.id).with_partition_data(batches);
    ProduceRequestData::default().with_acks(ACKS_ALL).with_timeout_ms(TIMEOUT_MS).with_topic_data(vec![topic])
}

fn book(
    response: &ProduceResponseData,
    mut batches: Vec<Cursor>,
    producer_id: i64,
    records: u32,
    ledger: &mut Ledger,
) -> Result<()> {
    for answer in response.responses.iter().flat_map(|topic| &topic.partition_responses) {
        let partition = answer.index;
        let slot = batches.iter().position(|batch| batch.partition == partition);
        let slot =
            slot.with_context(|| format!("a Produce response names partition {partition}, unlike its request"))?;
        let id = BatchId { producer_id, base_sequence: batches.swap_remove(slot).sequence };
        succeeded(answer.error_code)
            .and_then(|()| ledger.acknowledge(partition, Placed { id, base_offset: answer.base_offset, records }))
            .with_context(|| format!("a write to partition {partition} failed"))?;
    }
    ensure!(batches.is_empty(), "a Produce response leaves out partition {}", batches[0].partition);
    Ok(())
}
