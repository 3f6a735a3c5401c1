//! A consumer's connection to one leader: a fetch session over a fixed set of partitions.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use kacrab_protocol::generated::fetch_request::{FetchPartition, FetchRequestData, FetchTopic};
use kacrab_protocol::generated::fetch_response::{self, FetchResponseData};

use super::batch::{take_fetched, timestamp_ms};
use super::ledger::Ledger;
use super::producer::now_ms;
use crate::client::{Connection, Topic, succeeded};

// The defaults of Kafka's Java consumer.
const MAX_WAIT_MS: i32 = 500;
const MIN_BYTES: i32 = 1;
const MAX_BYTES: i32 = 50 << 20;
const PARTITION_MAX_BYTES: i32 = 1 << 20;

const NO_SESSION: i32 = 0;
/// The epoch of a full request, which asks for a new session.
const OPENING_EPOCH: i32 = 0;

pub struct Consumer {
    pub connection: Connection,
    session: Session,
}

struct Session {
    topic: Topic,
    id: i32,
    epoch: i32,
    positions: BTreeMap<i32, Position>,
    /// Before the first batch, when the session began.
    newest_timestamp_ms: i64,
}

#[derive(Default)]
struct Position {
    offset: i64,
    /// Whether the offset has changed since the broker last heard it.
    moved: bool,
}

impl Consumer {
    pub fn connect(address: &str, topic: &Topic, partitions: &[i32]) -> Result<Self> {
        Ok(Self { connection: Connection::open(address)?, session: Session::new(topic.clone(), partitions, now_ms()?) })
    }

    /// The age of the newest batch that it has read.
    pub fn lag(&self) -> Result<Duration> {
        Ok(Duration::from_millis((now_ms()? - self.session.newest_timestamp_ms).try_into().unwrap_or(0)))
    }

    /// Keeps one fetch in flight, once all that it has read is `lag` old.
    pub fn send(&mut self, lag: Duration) -> Result<()> {
        if self.connection.in_flight() == 0 && (lag.is_zero() || self.lag()? >= lag) {
            self.connection.queue(&self.session.next_request())?;
        }
        self.connection.flush()
    }

    pub fn receive(&mut self, ledger: &mut Ledger) -> Result<()> {
        self.connection.receive::<FetchRequestData>(|response| self.session.book(&response, ledger))
    }
}

impl Session {
    fn new(topic: Topic, partitions: &[i32], now_ms: i64) -> Self {
        let positions = partitions.iter().map(|&partition| (partition, Position::default())).collect();
        Self { topic, id: NO_SESSION, epoch: OPENING_EPOCH, positions, newest_timestamp_ms: now_ms }
    }

    fn next_request(&mut self) -> FetchRequestData {
        let mut topic = FetchTopic::default().with_topic(self.topic.name.clone()).with_topic_id(self.topic.id);
        for (&partition, position) in &mut self.positions {
            if std::mem::take(&mut position.moved) || self.id == NO_SESSION {
                let wanted = FetchPartition::default().with_partition(partition).with_fetch_offset(position.offset);
                topic.partitions.push(wanted.with_partition_max_bytes(PARTITION_MAX_BYTES));
            }
        }
        FetchRequestData {
            max_wait_ms: MAX_WAIT_MS,
            min_bytes: MIN_BYTES,
            max_bytes: MAX_BYTES,
            session_id: self.id,
            session_epoch: self.epoch,
            topics: if topic.partitions.is_empty() { Vec::new() } else { vec![topic] },
            ..Default::default()
        }
    }

    fn book(&mut self, response: &FetchResponseData, ledger: &mut Ledger) -> Result<()> {
        succeeded(response.error_code).context("a fetch failed")?;
        // A broker may decline a session. The next request is then a full one, and asks again.
        self.id = response.session_id;
        self.epoch = if self.id == NO_SESSION { OPENING_EPOCH } else { self.epoch % i32::MAX + 1 };
        for fetched in response.responses.iter().flat_map(|topic| &topic.partitions) {
            self.book_partition(fetched, ledger)
                .with_context(|| format!("a read of partition {} failed", fetched.partition_index))?;
        }
        Ok(())
    }

    fn book_partition(&mut self, fetched: &fetch_response::PartitionData, ledger: &mut Ledger) -> Result<()> {
        succeeded(fetched.error_code)?;
        let position = self.positions.get_mut(&fetched.partition_index).context("it was not asked for")?;
        let mut unread = fetched.records.as_deref().unwrap_or_default();
        while let (bytes, Some(batch)) = (unread, take_fetched(&mut unread)?) {
            self.newest_timestamp_ms = self.newest_timestamp_ms.max(timestamp_ms(bytes));
            *position = Position { offset: ledger.read(fetched.partition_index, batch)?, moved: true };
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use kacrab_protocol::generated::FetchableTopicResponse;

    use super::*;
    use crate::load::batch::{BatchFactory, BatchId};
    use crate::workload::WORKLOADS;

    /// The second request of a consumer of two partitions, whose first brought one record of partition 1.
    fn second_request(granted_session: i32) -> (i32, i32, Vec<(i32, i64)>) {
        let mut session = Session::new(Topic { name: Default::default(), id: Default::default() }, &[0, 1], 0);
        session.next_request();
        let batch =
            BatchFactory::new(&WORKLOADS[0].shape).unwrap().build(BatchId { producer_id: 1, base_sequence: 0 }, 0, 0);
        let fetched = fetch_response::PartitionData::default().with_partition_index(1).with_records(Some(batch));
        let topic = FetchableTopicResponse::default().with_partitions(vec![fetched]);
        let response = FetchResponseData::default().with_session_id(granted_session).with_responses(vec![topic]);
        session.book(&response, &mut Ledger::new(2)).unwrap();
        let request = session.next_request();
        let offsets = request.topics[0].partitions.iter().map(|one| (one.partition, one.fetch_offset)).collect();
        (request.session_id, request.session_epoch, offsets)
    }

    #[test]
    fn session_sends_only_the_partitions_that_moved() {
        assert_eq!(second_request(9), (9, 1, vec![(1, 1)]));
    }

    #[test]
    fn declined_session_leads_to_another_full_request() {
        assert_eq!(second_request(NO_SESSION), (NO_SESSION, OPENING_EPOCH, vec![(0, 0), (1, 1)]));
    }
}
