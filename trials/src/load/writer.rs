//! Producers that put every write and its outcome in the history.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};

use super::client::{self, Settings};
use super::crew::Shift;
use super::topic::PARTITIONS;
use super::{Topic, payload};
use crate::judge::{Outcome, RecordId, Write};

/// With a timeout, librdkafka would go on under a new epoch, and a duplicate could be its own doing.
pub const IDEMPOTENT: Settings = &[("enable.idempotence", "true"), ("message.timeout.ms", "0")];
/// It gives up quickly, which leaves many outcomes unknown.
pub const ACKS_ONE: Settings = &[("acks", "1"), ("retries", "0"), ("message.timeout.ms", "3000")];

const LAST_DRAIN: Duration = Duration::from_secs(2);
/// A producer is dropped within this time, with whatever it has on the way.
const LONGEST_SESSION_MS: u64 = 60_000;
/// After this much a writer only trickles, so that a slow round does not fill the disk.
const MOST_BYTES: usize = 400 << 20;
const TRICKLE: Pace = Pace { records: 1, record_bytes: 100, pause: Duration::from_millis(10) };
const BULK_RECORD_BYTES: usize = 16 << 10;
const MEAN_STAY_BYTES: usize = 40 << 20;

static SESSIONS: AtomicU64 = AtomicU64::new(0);

/// Bursts of records, with a pause after each.
#[derive(Clone, Copy)]
pub struct Pace {
    pub records: usize,
    pub record_bytes: usize,
    pub pause: Duration,
}

/// One instance of a producer.
pub struct Session {
    pub producer: ThreadedProducer<Reports>,
    /// Only an idempotent one has it.
    id: Option<u64>,
}

pub struct Reports {
    topic: Arc<Topic>,
    /// Where an acknowledgement counts as a success.
    shift: Option<Arc<Shift>>,
}

impl ClientContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = RecordId;

    fn delivery(&self, result: &DeliveryResult, record: RecordId) {
        let Ok(message) = result else { return };
        let offset = Some(message.offset()).filter(|&offset| offset >= 0);
        self.topic.history().writes[record].outcome = Outcome::Acknowledged(offset);
        self.shift.iter().for_each(|shift| shift.count_success());
    }
}

impl Session {
    pub fn open(topic: &Arc<Topic>, settings: Settings, shift: Option<&Arc<Shift>>) -> Result<Self> {
        let mut config = client::config(&topic.bootstrap, settings);
        config.set("request.timeout.ms", "2500").set("queue.buffering.max.kbytes", "32768");
        let producer = config.create_with_context(Reports { topic: Arc::clone(topic), shift: shift.cloned() })?;
        let id = config.get("enable.idempotence").map(|_| SESSIONS.fetch_add(1, Ordering::Relaxed));
        Ok(Self { producer, id })
    }

    pub fn send(&self, partition: i32, length: usize, transaction: Option<usize>) -> RecordId {
        let topic = &self.producer.context().topic;
        let record = {
            let writes = &mut topic.history().writes;
            writes.push(Write { partition, session: self.id, transaction, outcome: Outcome::Unknown });
            writes.len() - 1
        };
        let value = payload::encode(topic.number, record, length);
        let message = BaseRecord::<(), _, _>::with_opaque_to(&topic.name, record).partition(partition).payload(&value);
        if self.producer.send(message).is_err() {
            topic.history().writes[record].outcome = Outcome::Unsent;
        }
        record
    }
}

/// Writes to random partitions until the shift ends.
pub fn write(topic: &Arc<Topic>, settings: Settings, pace: Pace, mut rng: Rng, shift: &Arc<Shift>) -> Result<()> {
    let (mut sent_bytes, mut partition) = (0, rng.i32(0..PARTITIONS));
    while shift.goes_on() {
        let session = Session::open(topic, settings, Some(shift))?;
        let ends_at = Instant::now() + Duration::from_millis(rng.u64(LONGEST_SESSION_MS / 10..LONGEST_SESSION_MS));
        while shift.goes_on() && Instant::now() < ends_at {
            if let Some((code, words)) = session.producer.client().fatal_error() {
                println!("  a producer gave up with {code:?}: {words}");
                break;
            }
            let pace = if sent_bytes < MOST_BYTES { pace } else { TRICKLE };
            let burst_bytes = pace.records * pace.record_bytes;
            sent_bytes += burst_bytes;
            // The direct path goes by the rate at one shard, so bulk stays with a partition for a while.
            if pace.record_bytes < BULK_RECORD_BYTES || rng.usize(..MEAN_STAY_BYTES) < burst_bytes {
                partition = rng.i32(0..PARTITIONS);
            }
            for _ in 0..pace.records {
                session.send(partition, rng.usize(pace.record_bytes / 2..pace.record_bytes * 3 / 2), None);
            }
            shift.rest(pace.pause);
        }
        if !shift.goes_on() {
            client::drain(&session.producer, LAST_DRAIN);
        }
    }
    Ok(())
}
