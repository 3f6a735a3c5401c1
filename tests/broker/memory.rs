//! Holds the broker to the bound in `docs/limits.md`, under clients that would each take several times as much.

use std::thread;
use std::time::SystemTime;

use bytes::Bytes;
use kacrab_protocol::generated::metadata_request::MetadataRequestTopic;
use kacrab_protocol::generated::produce_request::PartitionProduceData;
use kacrab_protocol::generated::{FetchRequestData, MetadataRequestData, ProduceRequestData};
use penstock::config::{BrokerConfig, Overrides, TopicConfig};
use penstock::runtime::host;
use penstock::wire::{self, ErrorCode, ProducerId, ProducerStamp};

use crate::rig::requests::{batch, fetch, produce, stamped_batch, values};
use crate::rig::{Broker, Connection, numbered, wait_until};

const MIB: usize = 1 << 20;
const MEMORY_BYTES: usize = 64 * MIB;
const REQUEST_MAX_BYTES: usize = 8 * MIB;
/// The terms that always apply, for one shard.
const USUAL_BYTES: usize = MEMORY_BYTES * 3 / 2 + 32 * MIB;
/// All the code of a release build. It is charged in place of what is resident of this build's.
const PROGRAM_BYTES: usize = 24 * MIB;
pub const CONNECTION_BYTES: usize = 48 << 10;
pub const TOPIC: &str = "greedy";

pub fn small_broker() -> Broker {
    // It raises the soft limit. These tests have hundreds of connections each, and run side by side.
    host::descriptor_limit();
    let mut broker = Broker::prepare();
    broker.set("penstock.shards", 1).set("penstock.memory", MEMORY_BYTES);
    // Or the kernel would take the responses that the tests leave unread.
    broker.set("socket.send.buffer.bytes", 16 << 10).set("socket.request.max.bytes", REQUEST_MAX_BYTES).start();
    broker.watch_memory();
    broker.create_topic(TOPIC, 1, &[]);
    broker
}

/// `extra_bytes` are the further terms that the test has brought into play.
#[track_caller]
pub fn assert_bounded(broker: &Broker, extra_bytes: usize) {
    let (peak_bytes, bound_bytes) = (PROGRAM_BYTES + broker.peak_memory_bytes(), USUAL_BYTES + extra_bytes);
    println!("{} MiB were resident, of {} MiB allowed", peak_bytes / MIB, bound_bytes / MIB);
    assert!(peak_bytes <= bound_bytes);
    assert!(broker.connect().produce(TOPIC, 0, batch(&["still served"])).is_ok());
}

pub fn metadata_of(names: impl Iterator<Item = String>) -> MetadataRequestData {
    let topics = names.map(|name| MetadataRequestTopic { name: Some(name.into()), ..Default::default() });
    MetadataRequestData { topics: Some(topics.collect()), allow_auto_topic_creation: false, ..Default::default() }
}

/// To partition 0.
fn produce_all(topic: &str, batches: impl Iterator<Item = Bytes>) -> ProduceRequestData {
    let mut request = produce(topic, 0, Bytes::new());
    let partition = |batch| PartitionProduceData { records: Some(batch), ..Default::default() };
    request.topic_data[0].partition_data = batches.map(partition).collect();
    request
}

fn codes(connection: &mut Connection, request: &ProduceRequestData) -> Vec<ErrorCode> {
    connection.call(request).responses[0].partition_responses.iter().map(|it| it.error_code.into()).collect()
}

fn zeros_in_zstd(size_bytes: usize) -> Bytes {
    let keys = [("compression.type", "zstd"), ("max.message.bytes", "100000000")];
    let overrides: Overrides = keys.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    let rules = TopicConfig::resolve(&BrokerConfig::default(), &overrides).batch_rules;
    let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    wire::validate(batch(&[vec![0; size_bytes]]), &rules, 12, now_ms).unwrap().bytes().clone()
}

#[test]
fn request_of_millions_of_tiny_elements_is_refused_before_it_is_decoded() {
    let broker = small_broker();
    let mut connection = broker.connect();
    // DescribeGroups, version 0, without a client id. Each id is empty.
    let count = 4_000_000u32;
    let body =
        [&[0, 15, 0, 0, 0, 0, 0, 1, 0xFF, 0xFF], &count.to_be_bytes()[..], &vec![0; 2 * count as usize]].concat();
    connection.send_bytes(&[&(body.len() as u32).to_be_bytes(), &body[..]].concat());
    assert!(connection.gets_closed());
    broker.wait_for_line(&["DescribeGroups", "16384 elements"]);

    let at_the_limit = metadata_of((0..16_384).map(|number| number.to_string()));
    assert_eq!(broker.connect().call(&at_the_limit).topics.len(), 16_384);
    assert_bounded(&broker, 0);
}

#[test]
fn large_responses_that_nobody_reads_are_not_kept() {
    const CLIENTS: usize = 200;
    let broker = small_broker();
    let request = metadata_of((0..40).map(|number| numbered(number, 30_000)));
    let mut clients: Vec<_> = (0..CLIENTS).map(|_| broker.connect()).collect();
    clients.iter_mut().for_each(|client| _ = client.send(&request));
    wait_until("a response to each", || clients.iter_mut().all(|client| !client.stays_silent()));
    broker.wait_for_line(&["not reading its responses"]);

    wait_until("a client that reads to be answered", || {
        let mut reader = broker.connect();
        reader.send(&request);
        reader.skips_a_response()
    });
    assert_bounded(&broker, CLIENTS * CONNECTION_BYTES);
}

#[test]
fn consumers_that_stop_reading_cannot_keep_the_batches_that_have_left_the_cache() {
    const CLIENTS: usize = 600;
    let broker = small_broker();
    let (mut writer, value) = (broker.connect(), "x".repeat(1_000_000));
    let large = batch(&[&value]);
    let stall = |_| {
        let (offset, mut consumer) = (writer.produce(TOPIC, 0, large.clone()).unwrap(), broker.connect());
        consumer.send(&fetch(TOPIC, &[(0, offset)]));
        consumer
    };
    let _stalled: Vec<_> = (0..CLIENTS).map(stall).collect();

    let last = writer.produce(TOPIC, 0, large.clone()).unwrap();
    wait_until("a consumer that reads to be served", || values(&broker.connect().fetch(TOPIC, 0, last)) == [&*value]);
    broker.wait_for_line(&["not reading its responses"]);
    assert_bounded(&broker, CLIENTS * CONNECTION_BYTES);
}

#[test]
fn long_polls_that_find_no_room_are_answered_early() {
    let broker = small_broker();
    let poll = FetchRequestData { max_wait_ms: 600_000, min_bytes: 1, ..fetch(TOPIC, &vec![(0, 0); 4000]) };
    let [mut held, mut early] = [broker.connect(), broker.connect()];
    let id = held.send(&poll);
    assert!(held.stays_silent());
    assert_eq!(early.call(&poll).responses[0].partitions.len(), 4000);
    assert!(held.stays_silent());
    early.produce(TOPIC, 0, batch(&["news"])).unwrap();
    assert_eq!(values(&held.receive::<FetchRequestData>(id).responses[0].partitions[0]), ["news"]);
    assert_bounded(&broker, 0);
}

#[test]
fn long_polls_that_move_on_leave_nothing_with_their_partitions() {
    const CLIENTS: usize = 150;
    const PARTITIONS: i32 = 1200;
    let broker = small_broker();
    broker.create_topic("wide", PARTITIONS, &[]);
    let mut clients: Vec<_> = (0..CLIENTS).map(|_| broker.connect()).collect();
    wait_until("the partitions", || clients[0].finds_all_serving());
    let mut poll_together = |first: i32| {
        let positions: Vec<_> = (first..first + 30).map(|partition| (partition, 0)).collect();
        let poll = FetchRequestData { max_wait_ms: 300, min_bytes: 1, ..fetch("wide", &positions) };
        let ids: Vec<_> = clients.iter_mut().map(|client| client.send(&poll)).collect();
        clients.iter_mut().zip(ids).for_each(|(client, id)| _ = client.receive::<FetchRequestData>(id));
    };
    (0..150).step_by(30).for_each(&mut poll_together);
    let before_bytes = broker.peak_memory_bytes();
    (150..PARTITIONS).step_by(30).for_each(&mut poll_together);
    // A list that had room for them all would take over 4 KiB. A slow machine can only make the lists shorter.
    let each_bytes = (broker.peak_memory_bytes() - before_bytes) / (PARTITIONS as usize - 150);
    assert!(each_bytes < 3 << 10, "{each_bytes} bytes were left with each partition");
}

#[test]
fn batches_that_expand_are_stored_in_turn_or_refused() {
    const EXPANDED_MAX_BYTES: usize = 32 * 1_048_588;
    let broker = small_broker();
    broker.create_topic("plain", 1, &[("compression.type", "uncompressed")]);
    let growing = produce_all("plain", std::iter::repeat_n(zeros_in_zstd(1_000_000), 8));
    thread::scope(|scope| {
        for mut connection in (0..24).map(|_| broker.connect()) {
            let growing = &growing;
            scope.spawn(move || assert_eq!(codes(&mut connection, growing), [ErrorCode::None; 8]));
        }
    });
    assert_bounded(&broker, 4 * REQUEST_MAX_BYTES);

    let bombs = produce_all(TOPIC, std::iter::repeat_n(zeros_in_zstd(EXPANDED_MAX_BYTES + MIB), 8));
    assert_eq!(codes(&mut broker.connect(), &bombs), [ErrorCode::MessageTooLarge; 8]);
    assert_bounded(&broker, 4 * REQUEST_MAX_BYTES + 3 * EXPANDED_MAX_BYTES);
}

#[test]
fn shard_that_is_full_of_producers_refuses_new_ones_and_forgets_none_that_may_retry() {
    const ROOM: i64 = 32_768;
    let broker = small_broker();
    let mut connection = broker.connect();
    let by = |id, first_sequence| stamped_batch(ProducerStamp { id: ProducerId(id), epoch: 0, first_sequence }, &["v"]);
    for first in (0..ROOM).step_by(4096) {
        let request = produce_all(TOPIC, (first..first + 4096).map(|id| by(id, 0)));
        assert_eq!(codes(&mut connection, &request), [ErrorCode::None; 4096]);
    }
    assert_eq!(connection.produce(TOPIC, 0, by(ROOM, 0)), Err(ErrorCode::NotEnoughReplicas));
    broker.wait_for_line(&["refusing new producers"]);
    assert_eq!(connection.produce(TOPIC, 0, by(0, 0)), Ok(0), "a retry is still known");
    assert_eq!(connection.produce(TOPIC, 0, by(0, 1)), Ok(ROOM));
    assert_bounded(&broker, 0);

    let expiry = [("producer.id.expiration.ms", Some("1"))];
    crate::configs::alter(&mut connection, crate::configs::ALL_BROKERS, &expiry).unwrap();
    wait_until("the silent to give way", || connection.produce(TOPIC, 0, by(ROOM, 0)).is_ok());
}
