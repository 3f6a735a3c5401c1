//! Retention and DeleteRecords on one node.

use std::fs;

use bytes::Bytes;
use kacrab_protocol::generated::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kacrab_protocol::generated::{DeleteRecordsPartition, DeleteRecordsRequestData, DeleteRecordsTopic};
use kacrab_protocol::generated::{FindCoordinatorRequestData, ListOffsetsRequestData};
use penstock::wire::{BatchBuilder, ErrorCode};
use rdkafka::producer::BaseRecord;

use crate::rig::requests::{batch, values};
use crate::rig::{Broker, Connection, PATIENCE, numbered, wait_until};

pub const EARLIEST: i64 = -2;
const LATEST: i64 = -1;
const MAX_TIMESTAMP: i64 = -3;
const FOREVER: (&str, &str) = ("retention.ms", "-1");

fn brisk() -> Broker {
    let mut broker = Broker::prepare();
    broker.set("log.initial.task.delay.ms", 0).set("log.retention.check.interval.ms", 20).start();
    broker
}

fn batch_at(timestamp_ms: i64) -> Bytes {
    let mut builder = BatchBuilder::new(timestamp_ms);
    builder.push(None, Some(b"value"));
    builder.finish().unwrap().bytes().clone()
}

/// Of the first partition.
pub fn list_offset(connection: &mut Connection, topic: &str, timestamp: i64) -> i64 {
    let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: topic.to_owned().into(), partitions, ..Default::default() }];
    let mut response = connection.call(&ListOffsetsRequestData { replica_id: -1, topics, ..Default::default() });
    let answer = response.topics.remove(0).partitions.remove(0);
    assert_eq!(ErrorCode::from(answer.error_code), ErrorCode::None);
    answer.offset
}

/// The first partition's new start.
pub fn delete_before(connection: &mut Connection, topic: &str, offset: i64) -> Result<i64, ErrorCode> {
    let partitions = vec![DeleteRecordsPartition { offset, ..Default::default() }];
    let topics = vec![DeleteRecordsTopic { name: topic.to_owned().into(), partitions, ..Default::default() }];
    let request = DeleteRecordsRequestData { topics, timeout_ms: PATIENCE.as_millis() as i32, ..Default::default() };
    let answer = connection.call(&request).topics.remove(0).partitions.remove(0);
    if answer.error_code == 0 { Ok(answer.low_watermark) } else { Err(answer.error_code.into()) }
}

#[test]
fn expired_log_leaves_no_file_and_keeps_its_offsets() {
    let mut broker = Broker::running();
    broker.create_topic("orders", 1, &[("retention.ms", "1")]);
    broker.connect().produce("orders", 0, batch(&["a", "b", "c"])).unwrap();
    broker.stop();
    assert_eq!(broker.segments("orders", 0).len(), 1);

    broker.set("log.initial.task.delay.ms", 0).set("log.retention.check.interval.ms", 20).start();
    let folder = broker.data_folder().join("orders-0");
    wait_until("an empty folder", || fs::read_dir(&folder).unwrap().next().is_none());
    broker.kill();
    broker.start();
    let mut connection = broker.connect();
    assert_eq!([EARLIEST, LATEST, 0].map(|time| list_offset(&mut connection, "orders", time)), [3, 3, -1]);
    assert_eq!(connection.fetch("orders", 0, 2).error_code, ErrorCode::OffsetOutOfRange.code());
    assert_eq!(connection.produce("orders", 0, batch(&["d"])), Ok(3));
}

#[test]
fn segments_roll_and_expire_by_their_records_timestamps() {
    let broker = brisk();
    broker.create_topic("orders", 1, &[("retention.ms", "3600000"), ("segment.ms", "1000")]);
    let mut connection = broker.connect();
    for batch in [batch_at(1000), batch_at(2000), batch(&["recent"]), batch_at(3000)] {
        connection.produce("orders", 0, batch).unwrap();
    }
    wait_until("the old segment's end", || list_offset(&mut connection, "orders", EARLIEST) == 2);
    assert_eq!(values(&connection.fetch("orders", 0, 2)), ["recent", "value"]);
}

#[test]
fn records_without_timestamps_expire_by_the_time_of_their_append() {
    let broker = brisk();
    let mut connection = broker.connect();
    for (topic, retention_ms) in [("kept", "3600000"), ("gone", "1")] {
        broker.create_topic(topic, 1, &[("retention.ms", retention_ms)]);
        connection.produce(topic, 0, batch_at(-1)).unwrap();
    }
    wait_until("the expiry", || list_offset(&mut connection, "gone", EARLIEST) == 1);
    assert_eq!(list_offset(&mut connection, "kept", EARLIEST), 0);
}

#[test]
fn reader_at_the_start_of_a_log_that_is_cut_by_size_gets_the_right_records_or_is_out_of_range() {
    const VALUE_BYTES: usize = 100_000;
    let broker = brisk();
    broker.create_topic("orders", 1, &[("segment.bytes", "1048576"), ("retention.bytes", "2000000")]);
    let (mut connection, mut position) = (broker.connect(), 0);
    for number in 0..80 {
        connection.produce("orders", 0, batch(&[numbered(number, 10) + &".".repeat(VALUE_BYTES - 10)])).unwrap();
        let fetched = connection.fetch("orders", 0, position);
        if fetched.error_code == ErrorCode::OffsetOutOfRange.code() {
            position = list_offset(&mut connection, "orders", EARLIEST);
        } else {
            assert!(values(&fetched)[0].starts_with(&format!("{position}.")));
        }
    }
    // Ten records fill a segment, and twenty the limit.
    wait_until("the oldest segments' removal", || broker.segments("orders", 0)[0].ends_with(format!("{:020}.log", 60)));
    assert_eq!(broker.read_all("orders").len(), 20);
}

#[test]
fn start_inside_a_batch_survives_a_kill_and_hides_its_first_records_from_searches() {
    let mut broker = Broker::running();
    broker.create_topic("orders", 1, &[FOREVER]);
    let writer = broker.writer(&[("linger.ms", "60000"), ("batch.num.messages", "4")]);
    for timestamp_ms in [90, 20, 30, 25, 10, 50, 40, 50] {
        writer.send(BaseRecord::to("orders").payload("value").timestamp(timestamp_ms));
    }
    writer.flush();
    assert_eq!(delete_before(&mut broker.connect(), "orders", 2), Ok(2));
    broker.kill();
    broker.start();

    let mut connection = broker.connect();
    let mut search = |times: [i64; 5]| times.map(|time| list_offset(&mut connection, "orders", time));
    assert_eq!(search([EARLIEST, 0, 31, 51, MAX_TIMESTAMP]), [2, 2, 5, -1, 5]);
    assert_eq!(Vec::from_iter(broker.read_all("orders").iter().map(|record| record.offset)), [2, 3, 4, 5, 6, 7]);
}

#[test]
fn search_by_time_goes_on_past_a_segment_whose_only_match_is_deleted() {
    let mut broker = Broker::running();
    broker.create_topic("orders", 1, &[FOREVER, ("segment.ms", "100")]);
    for timestamp_ms in [10, 90, 20, 30, 500, 40] {
        broker.connect().produce("orders", 0, batch_at(timestamp_ms)).unwrap();
    }
    broker.stop();
    broker.start();
    let mut connection = broker.connect();
    assert_eq!(delete_before(&mut connection, "orders", 2), Ok(2));
    assert_eq!([25, 80, MAX_TIMESTAMP].map(|time| list_offset(&mut connection, "orders", time)), [3, 4, 4]);
    assert_eq!(delete_before(&mut connection, "orders", 5), Ok(5));
    assert_eq!([25, 80, MAX_TIMESTAMP].map(|time| list_offset(&mut connection, "orders", time)), [5, -1, 5]);
}

#[test]
fn deletion_is_refused_outside_the_log_and_for_topics_that_keep_their_records() {
    let broker = Broker::running();
    broker.create_topic("orders", 1, &[]);
    broker.create_topic("prices", 1, &[("cleanup.policy", "compact")]);
    let mut connection = broker.connect();
    connection.call(&FindCoordinatorRequestData { key: "billing".to_owned().into(), ..Default::default() });
    connection.produce("orders", 0, batch(&["a", "b"])).unwrap();
    for (topic, offset, answer) in [
        ("orders", 3, Err(ErrorCode::OffsetOutOfRange)),
        ("orders", -2, Err(ErrorCode::OffsetOutOfRange)),
        ("prices", 0, Err(ErrorCode::PolicyViolation)),
        ("__consumer_offsets", 0, Err(ErrorCode::InvalidTopicException)),
        ("__cluster_metadata", 1, Err(ErrorCode::UnknownTopicOrPartition)),
        ("orders", -1, Ok(2)),
        ("orders", 1, Ok(2)),
    ] {
        assert_eq!(delete_before(&mut connection, topic, offset), answer, "{topic} before {offset}");
    }
}
