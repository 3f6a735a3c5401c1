//! Producers that commit one transaction after another, by the protocol of Java 4 (KIP-890).

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{EndTxnRequestData, ErrorCode, PartitionProduceData, ProduceRequestData};
use kacrab_protocol::record::RecordBatch;

use super::producer::produce_request;
use super::{Load, records};
use crate::client::{Cluster, Connection, Leader, PATIENCE, Topic, succeeded};
use crate::interrupt;
use crate::workload::{Shape, TRANSACTION_BATCHES, TRANSACTION_RECORDS};

// Bits of a batch's attributes.
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

/// For a single broker, which leads every partition and coordinates every transaction.
pub struct Transactions {
    topic: Topic,
    leader: Leader,
    value: Bytes,
    producers: Vec<Producer>,
    committed: u64,
}

struct Producer {
    connection: Connection,
    transactional_id: KafkaString,
    id: i64,
    epoch: i16,
    /// The open transaction's batches that are not acknowledged. With none left, its commit is in flight.
    unwritten: Vec<PartitionProduceData>,
}

impl Transactions {
    pub fn connect(cluster: &mut Cluster, topic: &KafkaString, shape: &Shape) -> Result<Self> {
        let (topic, leader) = cluster.locate_on_one_broker(topic, shape.partitions)?;
        let connect = |number| {
            let transactional_id = KafkaString::from(format!("{}-{number}", topic.name));
            let (id, epoch) = cluster.init_transactional_producer(&transactional_id)?;
            let connection = Connection::open(&leader.address)?;
            Ok(Producer { connection, transactional_id, id, epoch, unwritten: Vec::new() })
        };
        let producers = (0..shape.producers).map(connect).collect::<Result<_>>()?;
        let value = std::iter::repeat_with(|| fastrand::u8(..)).take(shape.record_bytes).collect();
        Ok(Self { topic, leader, value, producers, committed: 0 })
    }

    /// Moves every producer on that has been answered.
    fn turn(&mut self) -> Result<()> {
        let connections = self.producers.iter().map(|producer| &producer.connection);
        for number in Connection::wait_for_any(connections, interrupt::CHECK_INTERVAL)? {
            self.committed += u64::from(self.producers[number].receive(&self.topic)?);
        }
        Ok(())
    }
}

impl Load for Transactions {
    fn run_until(&mut self, deadline: Instant, acknowledged_records: u64) -> Result<()> {
        while Instant::now() < deadline && self.acknowledged_records() < acknowledged_records {
            for producer in self.producers.iter_mut().filter(|producer| producer.connection.in_flight() == 0) {
                producer.begin(&self.topic, &self.leader.partitions, &self.value)?;
            }
            self.turn()?;
        }
        Ok(())
    }

    fn acknowledged_records(&self) -> u64 {
        self.committed * TRANSACTION_RECORDS
    }

    fn completed_records(&self) -> u64 {
        self.acknowledged_records()
    }

    /// Without the batches' headers, which add 3%.
    fn sent_bytes_per_record(&self) -> f64 {
        self.value.len() as f64
    }

    fn finish(mut self) -> Result<u64> {
        let deadline = Instant::now() + PATIENCE;
        while self.producers.iter().any(|producer| producer.connection.in_flight() > 0) {
            ensure!(Instant::now() < deadline, "a transaction did not end in {PATIENCE:?}");
            self.turn()?;
        }
        let (mut connection, mut read) = (Connection::open(&self.leader.address)?, 0);
        for range in self.leader.end_offsets(&self.topic)? {
            records::read(&mut connection, &self.topic, range, |batch| {
                read += if batch.attributes & CONTROL == 0 { batch.records.len() as u64 } else { 0 };
                Ok(())
            })?;
        }
        ensure!(read == self.acknowledged_records(), "{} transactions left {read} records", self.committed);
        Ok(read)
    }
}

impl Producer {
    fn begin(&mut self, topic: &Topic, partitions: &[i32], value: &Bytes) -> Result<()> {
        let partitions = fastrand::choose_multiple(partitions, TRANSACTION_BATCHES.len());
        let batch = |(&partition, count)| {
            let plain = records::batch_of(std::iter::repeat_n((None, value.clone()), count))?;
            // Each transaction has a new epoch, in which sequences start again.
            let (producer_id, producer_epoch) = (self.id, self.epoch);
            let batch =
                RecordBatch { attributes: TRANSACTIONAL, producer_id, producer_epoch, base_sequence: 0, ..plain };
            records::for_partition(partition, &batch)
        };
        self.unwritten = partitions.into_iter().zip(TRANSACTION_BATCHES).map(batch).collect::<Result<_>>()?;
        self.send(topic)
    }

    fn send(&mut self, topic: &Topic) -> Result<()> {
        let transactional_id = self.transactional_id.clone();
        if self.unwritten.is_empty() {
            let request = EndTxnRequestData::default().with_transactional_id(transactional_id).with_committed(true);
            self.connection.queue(&request.with_producer_id(self.id).with_producer_epoch(self.epoch))?;
        } else {
            let request = produce_request(topic, self.unwritten.clone());
            self.connection.queue(&request.with_transactional_id(Some(transactional_id)))?;
        }
        self.connection.flush()
    }

    /// Returns whether the transaction has committed. What is refused for the moment goes again, with no pause.
    fn receive(&mut self, topic: &Topic) -> Result<bool> {
        self.connection.flush()?;
        if self.unwritten.is_empty() {
            let Some(response) = self.connection.take::<EndTxnRequestData>()? else { return Ok(false) };
            if is_done(response.error_code).context("a commit failed")? {
                (self.id, self.epoch) = (response.producer_id, response.producer_epoch);
                return Ok(true);
            }
        } else {
            let Some(response) = self.connection.take::<ProduceRequestData>()? else { return Ok(false) };
            for answer in response.responses.iter().flat_map(|topic| &topic.partition_responses) {
                if is_done(answer.error_code).context("a write failed")? {
                    self.unwritten.retain(|batch| batch.index != answer.index);
                }
            }
        }
        self.send(topic).map(|()| false)
    }
}

fn is_done(error_code: i16) -> Result<bool> {
    let error = ErrorCode::from(error_code);
    if error.is_retriable() || error == ErrorCode::ConcurrentTransactions {
        return Ok(false);
    }
    succeeded(error_code).map(|()| true)
}
