//! Consumers that put all that they are given in the history.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::crew::Shift;
use super::topic::PARTITIONS;
use super::writer::{IDEMPOTENT, Session};
use super::{Topic, client, payload};
use crate::judge::{Isolation, Outcome, Place, Reading};
use crate::wait::{self, PATIENCE};

const POLL_TIMEOUT: Duration = Duration::from_millis(50);
const LAST_RECORD_BYTES: usize = 32;

struct Reader<'a> {
    topic: &'a Topic,
    consumer: BaseConsumer,
    reading: Reading,
}

impl<'a> Reader<'a> {
    fn open(topic: &'a Topic, isolation: Isolation) -> Result<Self> {
        let settings = [
            // The library wants one, though nothing is committed.
            ("group.id", "readers"),
            ("enable.auto.commit", "false"),
            ("isolation.level", isolation.name()),
            ("auto.offset.reset", "error"),
            ("check.crcs", "true"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.error.backoff.ms", "50"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        let consumer: BaseConsumer = client::config(&topic.bootstrap, &settings).create()?;
        let mut partitions = TopicPartitionList::new();
        // Not `Beginning`, which would hide a start that has moved.
        (0..PARTITIONS).try_for_each(|index| partitions.add_partition_offset(&topic.name, index, Offset::Offset(0)))?;
        consumer.assign(&partitions)?;
        Ok(Self { topic, consumer, reading: Reading::new(isolation) })
    }

    /// Returns the place of the record that came, if one did.
    fn poll(&mut self) -> Result<Option<Place>> {
        use RDKafkaErrorCode::{AutoOffsetReset, BadCompression, BadMessage, LogTruncation};
        match self.consumer.poll(POLL_TIMEOUT) {
            Some(Ok(message)) => {
                let place = Place { partition: message.partition(), offset: message.offset() };
                let record = message.payload().and_then(|value| payload::decode(self.topic.number, value));
                self.reading.seen.push((place, record));
                return Ok(Some(place));
            }
            Some(Err(error @ KafkaError::MessageConsumption(AutoOffsetReset | LogTruncation))) => {
                self.reading.lost_position = Some(error.to_string());
            }
            Some(Err(error @ KafkaError::MessageConsumption(BadMessage | BadCompression))) => {
                bail!("a consumer was sent a damaged batch: {error}");
            }
            Some(Err(_)) | None => {}
        }
        Ok(None)
    }

    /// Puts the reading in the history, also if `read` fails.
    fn run(mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let result = read(&mut self);
        self.topic.history().readings.push(self.reading);
        result
    }
}

/// Follows the topic until the shift ends.
pub fn follow(topic: &Topic, isolation: Isolation, shift: &Shift) -> Result<()> {
    Reader::open(topic, isolation)?.run(|reader| {
        while shift.goes_on() && reader.reading.lost_position.is_none() {
            if reader.poll()?.is_some() {
                shift.count_success();
            }
        }
        Ok(())
    })
}

impl Topic {
    /// Reads the whole topic at both isolation levels, once its other clients have stopped.
    ///
    /// It writes a last record to each partition and reads up to that. A `read_committed` consumer gets there only
    /// when every transaction before it has ended.
    pub fn read_back(self: &Arc<Self>) -> Result<()> {
        self.history().readings.iter_mut().for_each(|reading| reading.is_complete = false);
        let ends = self.write_last_records()?;
        Isolation::BOTH.into_iter().try_for_each(|isolation| {
            Reader::open(self, isolation)?
                .run(|reader| read_up_to(reader, ends.clone()))
                .with_context(|| format!("cannot read {} back at {}", self.name, isolation.name()))
        })
    }

    fn write_last_records(self: &Arc<Self>) -> Result<BTreeMap<i32, i64>> {
        let session = Session::open(self, IDEMPOTENT, None)?;
        let records: Vec<_> = (0..PARTITIONS).map(|index| session.send(index, LAST_RECORD_BYTES, None)).collect();
        let mut ends = BTreeMap::new();
        wait::until_clear(|| {
            for write in records.iter().map(|&record| self.history().writes[record]) {
                let Outcome::Acknowledged(Some(offset)) = write.outcome else {
                    return Ok(Some(format!("{}-{} takes no write", self.name, write.partition)));
                };
                ends.insert(write.partition, offset);
            }
            Ok(None)
        })?;
        Ok(ends)
    }
}

fn read_up_to(reader: &mut Reader, mut ends: BTreeMap<i32, i64>) -> Result<()> {
    let began = Instant::now();
    while !ends.is_empty() {
        wait::check_interrupt()?;
        ensure!(reader.reading.lost_position.is_none(), "the consumer's position left the log");
        ensure!(began.elapsed() < PATIENCE, "after {PATIENCE:?}, these partitions' ends were not reached: {ends:?}");
        let Some(Place { partition, offset }) = reader.poll()? else { continue };
        match ends.get(&partition) {
            Some(&end) if offset >= end => drop(ends.remove(&partition)),
            Some(_) => {}
            // A write with an unknown outcome may land later still, where the other complete reading does not look.
            None => drop(reader.reading.seen.pop()),
        }
    }
    reader.reading.is_complete = true;
    Ok(())
}
