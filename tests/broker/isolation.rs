//! Transactions as a partition sees them, driven one request at a time.

use std::fs;
use std::time::SystemTime;

use kacrab_protocol::generated::describe_producers_request::TopicRequest;
use kacrab_protocol::generated::fetch_response::PartitionData;
use kacrab_protocol::generated::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kacrab_protocol::generated::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kacrab_protocol::generated::{
    DescribeProducersRequestData, EndTxnRequestData, FetchRequestData, FindCoordinatorRequestData,
    InitProducerIdRequestData, ListOffsetsRequestData, ProduceRequestData, WriteTxnMarkersRequestData,
};
use penstock::wire::{BatchBuilder, ErrorCode, Marker, ProducerId, ProducerStamp};

use crate::http::metric;
use crate::rig::requests::{batch, fetch, produce, produced};
use crate::rig::{Broker, Connection, PATIENCE, wait_for, wait_until};

const TOPIC: &str = "orders";
const TRANSACTIONAL_ID: &str = "billing";

/// A producer of the second protocol.
struct Producer {
    connection: Connection,
    id: ProducerId,
    epoch: i16,
}

impl Producer {
    fn start(broker: &Broker) -> Self {
        broker.create_topic(TOPIC, 1, &[]);
        let (mut connection, id) = (broker.connect(), || TRANSACTIONAL_ID.to_owned().into());
        let find = FindCoordinatorRequestData { key: id(), key_type: 1, ..Default::default() };
        let init = InitProducerIdRequestData {
            transactional_id: Some(id()),
            transaction_timeout_ms: 600_000,
            ..Default::default()
        };
        let granted = wait_for("a producer id", || {
            connection.call(&find);
            Some(connection.call(&init)).filter(|granted| granted.error_code == 0)
        });
        Self { connection, id: ProducerId(granted.producer_id), epoch: granted.producer_epoch }
    }

    fn request(&self, first_sequence: i32) -> ProduceRequestData {
        let mut builder = BatchBuilder::new(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
        builder.transactional(self.id, self.epoch);
        builder.producer(ProducerStamp { id: self.id, epoch: self.epoch, first_sequence });
        builder.push(None, Some(b"value"));
        let request = produce(TOPIC, 0, builder.finish().unwrap().bytes().clone());
        ProduceRequestData { transactional_id: Some(TRANSACTIONAL_ID.to_owned().into()), ..request }
    }

    fn write(&mut self, first_sequence: i32) -> Result<i64, ErrorCode> {
        produced(&self.connection.call(&self.request(first_sequence)))
    }

    fn end(&mut self, committed: bool) {
        let ended = self.connection.call(&EndTxnRequestData {
            transactional_id: TRANSACTIONAL_ID.to_owned().into(),
            producer_id: self.id.0,
            producer_epoch: self.epoch,
            committed,
            ..Default::default()
        });
        assert_eq!(ErrorCode::from(ended.error_code), ErrorCode::None);
        self.epoch = ended.producer_epoch;
    }

    /// An abort marker in its epoch, as an administrator writes it.
    fn abort_marker(&self) -> WritableTxnMarker {
        let topic =
            WritableTxnMarkerTopic { name: TOPIC.to_owned().into(), partition_indexes: vec![0], ..Default::default() };
        WritableTxnMarker {
            producer_id: self.id.0,
            producer_epoch: self.epoch,
            topics: vec![topic],
            ..Default::default()
        }
    }

    fn write_marker(&mut self, marker: WritableTxnMarker) -> ErrorCode {
        let response =
            self.connection.call(&WriteTxnMarkersRequestData { markers: vec![marker], ..Default::default() });
        response.markers[0].topics[0].partitions[0].error_code.into()
    }
}

fn committed_fetch(offset: i64) -> FetchRequestData {
    FetchRequestData { isolation_level: 1, ..fetch(TOPIC, &[(0, offset)]) }
}

fn read_committed(connection: &mut Connection, offset: i64) -> PartitionData {
    connection.call(&committed_fetch(offset)).responses.remove(0).partitions.remove(0)
}

fn aborted_from(partition: &PartitionData) -> Vec<i64> {
    partition.aborted_transactions.iter().flatten().map(|aborted| aborted.first_offset).collect()
}

fn list_offset(connection: &mut Connection, timestamp: i64, isolation_level: i8) -> i64 {
    let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: TOPIC.to_owned().into(), partitions, ..Default::default() }];
    let request = ListOffsetsRequestData { replica_id: -1, isolation_level, topics, ..Default::default() };
    connection.call(&request).topics[0].partitions[0].offset
}

#[test]
fn pipelined_batches_stay_behind_the_one_that_is_checked() {
    let broker = Broker::running();
    let mut producer = Producer::start(&broker);
    for first_offset in [0, 6] {
        let requests: Vec<_> = (0..5).map(|sequence| producer.request(sequence)).collect();
        let ids: Vec<_> = requests.iter().map(|request| producer.connection.send(request)).collect();
        for (id, offset) in ids.into_iter().zip(first_offset..) {
            assert_eq!(produced(&producer.connection.receive::<ProduceRequestData>(id)), Ok(offset));
        }
        producer.end(true);
    }
}

#[test]
fn batch_that_cannot_join_a_transaction_is_refused() {
    let broker = Broker::running();
    let mut producer = Producer::start(&broker);
    assert_eq!(producer.write(1), Err(ErrorCode::OutOfOrderSequenceNumber));

    let nameless = ProduceRequestData { transactional_id: None, ..producer.request(0) };
    assert_eq!(produced(&producer.connection.call(&nameless)), Err(ErrorCode::TransactionalIdAuthorizationFailed));
    let unknown = ProduceRequestData { transactional_id: Some("other".to_owned().into()), ..producer.request(0) };
    assert_eq!(produced(&producer.connection.call(&unknown)), Err(ErrorCode::InvalidProducerIdMapping));

    let (producer_id, producer_epoch) = (producer.id, producer.epoch);
    let marker = Marker { producer_id, producer_epoch, commits: true, coordinator_epoch: 0, decided_ms: None };
    assert_eq!(
        producer.connection.produce(TOPIC, 0, marker.batch(1000).bytes().clone()),
        Err(ErrorCode::InvalidRecord)
    );
    assert_eq!(producer.write(0), Ok(0));
}

#[test]
fn administrators_abort_wakes_the_reader_that_a_transaction_held_back() {
    let broker = Broker::running();
    let (mut producer, mut reader) = (Producer::start(&broker), broker.connect());
    assert_eq!((producer.write(0), reader.produce(TOPIC, 0, batch(&["plain"]))), (Ok(0), Ok(1)));
    let (latest, any_time) = (-1, 0);
    let listed = [(latest, 0), (latest, 1), (any_time, 0), (any_time, 1)];
    assert_eq!(listed.map(|(timestamp, isolation)| list_offset(&mut reader, timestamp, isolation)), [2, 0, 0, -1]);

    let topics = vec![TopicRequest { name: TOPIC.to_owned().into(), partition_indexes: vec![0], ..Default::default() }];
    let described = reader.call(&DescribeProducersRequestData { topics, ..Default::default() });
    let active = &described.topics[0].partitions[0].active_producers[0];
    assert_eq!((active.producer_id, active.last_sequence, active.current_txn_start_offset), (producer.id.0, 0, 0));

    let poll =
        reader.send(&FetchRequestData { min_bytes: 1, max_wait_ms: PATIENCE.as_millis() as i32, ..committed_fetch(0) });
    let marker = producer.abort_marker();
    let nobodys = WritableTxnMarker { producer_id: -1, ..marker.clone() };
    assert_eq!(producer.write_marker(nobodys), ErrorCode::InvalidProducerIdMapping);
    let without_a_new_epoch = WritableTxnMarker { transaction_version: 2, ..marker.clone() };
    assert_eq!(producer.write_marker(without_a_new_epoch), ErrorCode::InvalidProducerEpoch);
    assert!(reader.stays_silent());
    assert_eq!(producer.write_marker(marker), ErrorCode::None);
    let woken = reader.receive::<FetchRequestData>(poll).responses.remove(0).partitions.remove(0);
    assert_eq!((woken.last_stable_offset, aborted_from(&woken)), (3, vec![0]));
}

#[test]
fn aborted_transactions_outlive_restarts_and_their_loss_is_an_error() {
    const ABORTS: i64 = 140;
    let mut broker = Broker::running();
    let mut producer = Producer::start(&broker);
    for number in 0..ABORTS {
        assert_eq!(producer.write(0), Ok(2 * number));
        producer.end(false);
    }
    assert_eq!(producer.write(0), Ok(2 * ABORTS));
    for stop in [Broker::kill, Broker::stop] {
        stop(&mut broker);
        broker.start();
        let read = read_committed(&mut broker.connect(), 11);
        assert_eq!(aborted_from(&read), (5..ABORTS).map(|number| 2 * number).collect::<Vec<_>>());
        assert_eq!((read.last_stable_offset, read.high_watermark), (2 * ABORTS, 2 * ABORTS + 1));
    }

    fs::remove_file(broker.segments(TOPIC, 0)[0].with_extension("aborted")).unwrap();
    let mut reader = broker.connect();
    assert_eq!(ErrorCode::from(read_committed(&mut reader, 0).error_code), ErrorCode::KafkaStorageError);
    broker.wait_for_line(&["00000000000000000000.aborted"]);
    assert_eq!(reader.fetch(TOPIC, 0, 0).error_code, 0);
}

#[test]
fn write_that_no_coordinator_would_take_is_refused_without_asking_one() {
    let broker = Broker::running();
    broker.create_topic(TOPIC, 1, &[]);
    let mut producer = Producer { connection: broker.connect(), id: ProducerId(1), epoch: 0 };
    assert_eq!(producer.write(0), Err(ErrorCode::NotEnoughReplicas), "there is no coordinator");

    let long_id = ProduceRequestData { transactional_id: Some("x".repeat(32_768).into()), ..producer.request(0) };
    assert_eq!(produced(&producer.connection.call(&long_id)), Err(ErrorCode::InvalidRequest));
    let mut wide = producer.request(0);
    wide.topic_data[0].partition_data = vec![wide.topic_data[0].partition_data[0].clone(); 10_001];
    assert_eq!(produced(&producer.connection.call(&wide)), Err(ErrorCode::TransactionAbortable));
}

#[test]
fn transaction_that_outlasts_the_longest_timeout_shows_in_the_log_and_the_metrics_until_it_ends() {
    let mut broker = Broker::running();
    let mut producer = Producer::start(&broker);
    assert_eq!(producer.write(0), Ok(0));
    broker.kill();
    broker.set("transaction.max.timeout.ms", 1).set("log.retention.check.interval.ms", 10);
    broker.set("log.initial.task.delay.ms", 0).start();
    broker.wait_for_line(&["held back", "\"orders-0\" at offset 0"]);
    let shown = || ["penstock_held_back_partitions", "penstock_transaction_open"].map(|name| metric(&broker, name));
    wait_until("the transaction to show", || shown() == [1, 1]);

    producer.connection = broker.connect();
    producer.end(true);
    wait_until("its end to show", || shown() == [0, 0]);
    assert_eq!(metric(&broker, "penstock_transaction_commits_total"), 1);
}
