//! librdkafka's transactional producer. Each of its transactions writes one value to every partition of a topic.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::rig::{PATIENCE, Seen, wait_for, wait_until};

pub const TOPIC: &str = "ledger";
pub const PARTITIONS: i32 = 4;

const LAST: &str = "last";

pub struct Teller {
    pub producer: ThreadedProducer<DefaultProducerContext>,
    servers: String,
}

fn config(servers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", servers).set("reconnect.backoff.max.ms", "100");
    config
}

/// Repeats a step for as long as librdkafka says that it may be repeated.
fn persist(mut step: impl FnMut() -> KafkaResult<()>) -> KafkaResult<()> {
    wait_for("a transaction's step", || match step() {
        Err(KafkaError::Transaction(error)) if error.is_retriable() => None,
        outcome => Some(outcome),
    })
}

impl Teller {
    pub fn new(servers: &str, id: &str, timeout: Duration) -> Self {
        let mut config = config(servers);
        config.set("transactional.id", id).set("transaction.timeout.ms", timeout.as_millis().to_string());
        let producer: ThreadedProducer<_> = config.set("linger.ms", "0").create().unwrap();
        persist(|| producer.init_transactions(PATIENCE)).unwrap();
        Self { producer, servers: servers.into() }
    }

    pub fn begin(&self, value: &str) {
        self.producer.begin_transaction().unwrap();
        (0..PARTITIONS).for_each(|partition| self.send(TOPIC, partition, value));
    }

    pub fn send(&self, topic: &str, partition: i32, value: &str) {
        self.producer.send(BaseRecord::<(), _>::to(topic).partition(partition).payload(value)).unwrap();
    }

    pub fn flush(&self) {
        wait_until("acknowledgements", || self.producer.in_flight_count() == 0);
    }

    pub fn commit(&self) -> KafkaResult<()> {
        self.flush();
        persist(|| self.producer.commit_transaction(PATIENCE))
    }

    pub fn abort(&self) {
        self.flush();
        persist(|| self.producer.abort_transaction(PATIENCE)).unwrap();
    }

    /// Commits a last transaction, and gives what a `read_committed` consumer finds before it. Every partition must
    /// have the same.
    pub fn audit(&self) -> Vec<String> {
        self.begin(LAST);
        self.commit().unwrap();
        let consumer: BaseConsumer = config(&self.servers).set("group.id", "auditor").create().unwrap();
        let mut assignment = TopicPartitionList::new();
        (0..PARTITIONS).for_each(|index| assignment.add_partition_offset(TOPIC, index, Offset::Offset(0)).unwrap());
        consumer.assign(&assignment).unwrap();
        let mut partitions = vec![Vec::new(); PARTITIONS as usize];
        wait_until("the last transaction", || {
            for message in std::iter::from_fn(|| consumer.poll(Duration::from_millis(20))).flatten() {
                partitions[Seen::from(&message).partition as usize].push(Seen::from(&message).value);
            }
            partitions.iter().all(|values| values.last().is_some_and(|value| value == LAST))
        });
        let mut values = partitions.pop().unwrap();
        partitions.iter().for_each(|others| assert_eq!(*others, values));
        values.pop();
        values
    }
}
