//! librdkafka, pointed at a test's broker.

use std::sync::Mutex;
use std::time::Duration;

use futures_lite::future::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, DeliveryResult};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use super::{Broker, PATIENCE, wait_until};

type Settings<'a> = &'a [(&'a str, &'a str)];

/// A record at its place, as a consumer read it or as a producer was told that it is stored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seen {
    pub partition: i32,
    pub offset: i64,
    pub key: Option<String>,
    pub value: String,
}

impl From<&BorrowedMessage<'_>> for Seen {
    fn from(message: &BorrowedMessage<'_>) -> Self {
        let text = |bytes| str::from_utf8(bytes).unwrap().to_owned();
        let (key, value) = (message.key().map(text), text(message.payload().unwrap_or_default()));
        Self { partition: message.partition(), offset: message.offset(), key, value }
    }
}

impl Broker {
    pub fn client_config(&self, defaults: Settings, settings: Settings) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.port.address.to_string());
        for (key, value) in defaults.iter().chain(settings) {
            config.set(*key, *value);
        }
        config
    }

    pub fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client_config(&[], &[]).create().unwrap()
    }

    pub fn writer(&self, settings: Settings) -> Writer {
        let config = self.client_config(&[("enable.idempotence", "true")], settings);
        Writer(config.create_with_context(Deliveries::default()).unwrap())
    }

    pub fn consumer(&self, group: &str, settings: Settings) -> BaseConsumer {
        let defaults = [
            ("group.id", group),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.commit", "false"),
            ("check.crcs", "true"),
            ("fetch.wait.max.ms", "50"),
            ("heartbeat.interval.ms", "100"),
        ];
        self.client_config(&defaults, settings).create().unwrap()
    }

    pub fn create_topic(&self, name: &str, partitions: i32, configs: Settings) {
        self.try_create_topic(name, partitions, configs).unwrap();
    }

    /// Returns once the new partitions serve.
    pub fn try_create_topic(&self, name: &str, partitions: i32, configs: Settings) -> Result<(), RDKafkaErrorCode> {
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        topic.config = configs.to_vec();
        let mut results = block_on(self.admin().create_topics([&topic], &AdminOptions::new())).unwrap();
        results.remove(0).map_err(|(_, code)| code)?;
        self.wait_for_partitions(name, Some(partitions as usize));
        Ok(())
    }

    /// `None` waits for the topic to be gone.
    pub fn wait_for_partitions(&self, topic: &str, count: Option<usize>) {
        let mut connection = self.connect();
        wait_until("the topic's partitions", || {
            connection.partition_count(topic) == count && connection.finds_all_serving()
        });
    }

    /// Every record of the topic, by partition and then in the order read.
    pub fn read_all(&self, topic: &str) -> Vec<Seen> {
        let consumer = self.consumer("reader", &[]);
        let (mut assignment, mut total) = (TopicPartitionList::new(), 0);
        for partition in 0..self.connect().partition_count(topic).unwrap() as i32 {
            let (start, end) = consumer.fetch_watermarks(topic, partition, PATIENCE).unwrap();
            total += (end - start) as usize;
            assignment.add_partition_offset(topic, partition, Offset::Offset(start)).unwrap();
        }
        consumer.assign(&assignment).unwrap();
        let mut records = poll_records(&consumer, total);
        records.sort_by_key(|record| record.partition);
        records
    }
}

/// Polls until exactly `count` records have come.
pub fn poll_records(consumer: &BaseConsumer, count: usize) -> Vec<Seen> {
    let mut records = Vec::new();
    wait_until("records", || {
        let ready = std::iter::from_fn(|| consumer.poll(Duration::from_millis(50)));
        records.extend(ready.take(count - records.len()).map(|message| Seen::from(&message.unwrap())));
        records.len() == count
    });
    records
}

#[derive(Default)]
struct Deliveries(Mutex<Vec<Result<Seen, KafkaError>>>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.0.lock().unwrap().push(result.as_ref().map(Seen::from).map_err(|(error, _)| error.clone()));
    }
}

/// A producer that keeps the broker's acknowledgements.
pub struct Writer(BaseProducer<Deliveries>);

impl Writer {
    pub fn send(&self, record: BaseRecord<str, str>) {
        self.0.send(record).map_err(|(error, _)| error).unwrap();
    }

    /// The key decides the partition.
    pub fn send_keyed(&self, topic: &str, key: usize, value: &str) {
        self.send(BaseRecord::to(topic).key(&key.to_string()[..]).payload(value));
    }

    /// The acknowledgements that have come since the last call. A failed delivery fails the test.
    pub fn acknowledged(&self) -> Vec<Seen> {
        self.0.poll(Duration::from_millis(1));
        let deliveries = std::mem::take(&mut *self.0.context().0.lock().unwrap());
        deliveries.into_iter().map(Result::unwrap).collect()
    }

    /// Waits for every acknowledgement, and returns them by partition and offset.
    pub fn flush(&self) -> Vec<Seen> {
        self.0.flush(PATIENCE).unwrap();
        let mut records = self.acknowledged();
        records.sort();
        records
    }
}
