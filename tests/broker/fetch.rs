use std::time::{Duration, Instant};

use kacrab_protocol::generated::FetchRequestData;
use penstock::wire::ErrorCode;
use rdkafka::consumer::Consumer;
use rdkafka::producer::BaseRecord;
use rdkafka::{Offset, TopicPartitionList};

use crate::rig::requests::{batch, fetch, fetched, values};
use crate::rig::{Broker, PATIENCE, numbered};

/// Longer than any test waits, so an answer proves that the fetch was woken.
const FOREVER_MS: i32 = 600_000;

fn waiting(request: FetchRequestData, min_bytes: i32, max_wait_ms: i32) -> FetchRequestData {
    FetchRequestData { min_bytes, max_wait_ms, ..request }
}

fn only(partition: i32, value: &str) -> [(i32, Vec<String>); 1] {
    [(partition, vec![value.to_owned()])]
}

#[test]
fn long_poll_is_woken_by_a_write_to_any_of_its_partitions() {
    let broker = Broker::running();
    broker.create_topic("news", 4, &[]);
    let (mut reader, mut writer) = (broker.connect(), broker.connect());
    let mut positions = [0, 1, 2, 3].map(|partition| (partition, 0));
    for partition in 0..4 {
        let poll = reader.send(&waiting(fetch("news", &positions), 1, FOREVER_MS));
        assert!(reader.stays_silent());
        writer.produce("news", partition, batch(&["flash"])).unwrap();
        let mut found = fetched(&reader.receive::<FetchRequestData>(poll));
        found.retain(|(_, values)| !values.is_empty());
        assert_eq!(found, only(partition, "flash"));
        positions[partition as usize].1 = 1;
    }
}

#[test]
fn long_poll_waits_for_its_minimum_or_its_time() {
    let broker = Broker::running();
    broker.create_topic("news", 1, &[]);
    let (mut reader, mut writer) = (broker.connect(), broker.connect());
    writer.produce("news", 0, batch(&["small"])).unwrap();

    let started = Instant::now();
    assert_eq!(fetched(&reader.call(&waiting(fetch("news", &[(0, 0)]), 1000, 300))), only(0, "small"));
    assert!(started.elapsed() >= Duration::from_millis(250));

    let poll = reader.send(&waiting(fetch("news", &[(0, 0)]), 1000, FOREVER_MS));
    assert!(reader.stays_silent());
    writer.produce("news", 0, batch(&[numbered(1, 1000)])).unwrap();
    assert_eq!(fetched(&reader.receive::<FetchRequestData>(poll))[0].1.len(), 2);
}

#[test]
fn session_mentions_only_the_partitions_that_changed() {
    let broker = Broker::running();
    broker.create_topic("news", 3, &[]);
    let (mut reader, mut writer) = (broker.connect(), broker.connect());
    let full = reader.call(&FetchRequestData { session_epoch: 0, ..fetch("news", &[(0, 0), (1, 0), (2, 0)]) });
    assert_eq!(fetched(&full).len(), 3);
    assert_ne!(full.session_id, 0);
    let next = |session_epoch, request| FetchRequestData { session_id: full.session_id, session_epoch, ..request };

    writer.produce("news", 1, batch(&["first"])).unwrap();
    assert_eq!(fetched(&reader.call(&next(1, FetchRequestData::default()))), only(1, "first"));
    assert_eq!(fetched(&reader.call(&next(2, fetch("news", &[(1, 1)])))), []);

    let poll = reader.send(&next(3, waiting(FetchRequestData::default(), 1, FOREVER_MS)));
    assert!(reader.stays_silent());
    writer.produce("news", 2, batch(&["second"])).unwrap();
    assert_eq!(fetched(&reader.receive::<FetchRequestData>(poll)), only(2, "second"));

    let skipped = reader.call(&next(9, FetchRequestData::default()));
    assert_eq!(ErrorCode::from(skipped.error_code), ErrorCode::InvalidFetchSessionEpoch);
}

#[test]
fn first_batch_is_sent_even_when_it_exceeds_the_limit() {
    let broker = Broker::running();
    broker.create_topic("wide", 1, &[]);
    let mut connection = broker.connect();
    for number in 0..2 {
        connection.produce("wide", 0, batch(&[numbered(number, 5000)])).unwrap();
    }
    let response = connection.call(&FetchRequestData { max_bytes: 10, ..fetch("wide", &[(0, 0)]) });
    assert_eq!(fetched(&response), only(0, &numbered(0, 5000)));
}

#[test]
fn offset_past_the_end_is_out_of_range() {
    let broker = Broker::running();
    broker.create_topic("short", 1, &[]);
    let mut connection = broker.connect();
    connection.produce("short", 0, batch(&["only"])).unwrap();
    assert!(values(&connection.fetch("short", 0, 1)).is_empty());
    assert_eq!(ErrorCode::from(connection.fetch("short", 0, 2).error_code), ErrorCode::OffsetOutOfRange);
}

#[test]
fn time_finds_the_first_offset_at_or_after_it_across_a_restart() {
    let mut broker = Broker::running();
    broker.create_topic("timed", 1, &[("retention.ms", "-1")]);
    let writer = broker.writer(&[("compression.codec", "zstd"), ("batch.num.messages", "3")]);
    for timestamp_ms in [100, 200, 500, 300, 900, 400] {
        writer.send(BaseRecord::to("timed").payload(&numbered(0, 500)[..]).timestamp(timestamp_ms));
    }
    writer.flush();

    let check = |broker: &Broker| {
        let consumer = broker.consumer("seekers", &[]);
        let offsets = [1, 200, 201, 501, 901].map(|timestamp_ms| {
            let mut times = TopicPartitionList::new();
            times.add_partition_offset("timed", 0, Offset::Offset(timestamp_ms)).unwrap();
            consumer.offsets_for_times(times, PATIENCE).unwrap().elements()[0].offset()
        });
        assert_eq!(offsets, [Offset::Offset(0), Offset::Offset(1), Offset::Offset(2), Offset::Offset(4), Offset::End]);
    };
    check(&broker);
    broker.stop();
    broker.start();
    check(&broker);
}
