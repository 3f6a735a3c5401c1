//! Counts what a request allocates, as a guard on the hot path that needs no quiet machine.
//!
//! The broker runs in this process, under an allocator that counts for all threads. So there is only one test.

#[allow(dead_code, unused_imports, reason = "most of the rig is for a broker in a process of its own")]
#[path = "broker/rig/mod.rs"]
mod rig;

use std::alloc::System;
use std::{iter, thread};

use bytes::Buf;
use kacrab_protocol::generated::metadata_request::MetadataRequestTopic;
use kacrab_protocol::generated::produce_request::PartitionProduceData;
use kacrab_protocol::generated::{FetchRequestData, MetadataRequestData, ProduceRequestData};
use penstock::wire::{ProducerId, ProducerStamp};
use penstock::{config, server};
use rig::requests::{batch, fetch, fetched, produce, stamped_batch};
use rig::{Connection, Port, numbered, wait_for, wait_until};
use rustix::process::{Signal, getpid, kill_process};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tempfile::TempDir;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TOPIC: &str = "counted";
const PARTITIONS: i32 = 17;
const REQUESTS: usize = 101;

/// Returns the request's correlation id too. Its response is left unread.
fn count(connection: &mut Connection, frame: &[u8]) -> (usize, i32) {
    let region = Region::new(ALLOCATOR);
    connection.send_bytes(frame);
    wait_until("a response", || !connection.stays_silent());
    let change = region.change();
    (change.allocations + change.reallocations, (&frame[8..]).get_i32())
}

/// It leaves out timers and the growth of buffers.
fn median(sample: impl FnMut() -> usize) -> usize {
    let mut counts: Vec<_> = iter::repeat_with(sample).take(REQUESTS).collect();
    *counts.select_nth_unstable(REQUESTS / 2).1
}

/// Each request is a journal round of its own, and each of its batches a Raft entry.
fn to_produce(connection: &mut Connection, producer: i64, partitions: i32, records: usize) -> usize {
    let (value, mut sequences) = (numbered(0, 100), (0..).step_by(records));
    median(|| {
        let stamp = ProducerStamp { id: ProducerId(producer), epoch: 0, first_sequence: sequences.next().unwrap() };
        let batch = stamped_batch(stamp, &vec![value.as_str(); records]);
        let mut request = produce(TOPIC, 0, batch.clone());
        let others = (1..partitions).map(|index| PartitionProduceData {
            index,
            records: Some(batch.clone()),
            ..Default::default()
        });
        request.topic_data[0].partition_data.extend(others);
        let frame = connection.frame(&request);
        let (count, id) = count(connection, &frame);
        let response = connection.receive::<ProduceRequestData>(id);
        assert!(response.responses[0].partition_responses.iter().all(|partition| partition.error_code == 0));
        count
    })
}

/// From the tail cache, with `batches` from each partition.
fn to_fetch(connection: &mut Connection, partitions: i32, batches: i64) -> usize {
    let start = |partition| (partition, connection.fetch(TOPIC, partition, 0).high_watermark - batches);
    let positions: Vec<_> = (0..partitions).map(start).collect();
    median(|| {
        let frame = connection.frame(&fetch(TOPIC, &positions));
        let (count, id) = count(connection, &frame);
        let found = fetched(&connection.receive::<FetchRequestData>(id));
        assert!(found.iter().map(|(_, values)| values.len() as i64).eq((0..partitions).map(|_| batches)));
        count
    })
}

#[test]
fn produce_and_fetch_allocate_little_for_a_request_or_a_partition_and_less_than_once_for_a_record() {
    let (home, [port, controller_port]) =
        (TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), [(); 2].map(|()| Port::reserve()));
    let overrides = [
        format!("log.dirs={}", home.path().display()),
        format!("listeners=PLAINTEXT://{},CONTROLLER://{}", port.address, controller_port.address),
        format!("num.partitions={PARTITIONS}"),
        "controller.listener.names=CONTROLLER".into(),
        "penstock.http.listener=".into(),
        "penstock.shards=1".into(),
    ];
    let loaded = config::load(None, iter::empty(), &overrides, "localhost").unwrap();
    let broker = thread::spawn(|| server::serve(loaded));
    let connection = &mut wait_for("the broker", || Connection::open(port.address).ok());
    let topics = Some(vec![MetadataRequestTopic { name: Some(TOPIC.to_owned().into()), ..Default::default() }]);
    let creation = MetadataRequestData { topics, allow_auto_topic_creation: true, ..Default::default() };
    wait_until("the topic", || {
        connection.call(&creation);
        connection.produce(TOPIC, 0, batch(&["first"])).is_ok() && connection.finds_all_serving()
    });

    let others = PARTITIONS as usize - 1;
    let many_records = to_produce(connection, 1, 1, 50);
    let (one, all) = (to_produce(connection, 2, 1, 1), to_produce(connection, 3, PARTITIONS, 1));
    let (one_read, all_read) = (to_fetch(connection, 1, 1), to_fetch(connection, PARTITIONS, 1));
    let many_read = to_fetch(connection, 1, 50);
    // The limits leave room for the few allocations that depend on how the reactor was woken.
    let counts = [
        ("a Produce request", one, 60),
        ("each further partition in it", all.saturating_sub(one) / others, 4),
        ("49 further records in a batch", many_records.saturating_sub(one), 8),
        ("a Fetch request", one_read, 36),
        ("each further partition in it", all_read.saturating_sub(one_read) / others, 2),
        ("49 further batches of a partition", many_read.saturating_sub(one_read), 8),
    ];
    kill_process(getpid(), Signal::TERM).unwrap();
    broker.join().unwrap().unwrap();
    assert!(one > 0 && counts.iter().all(|(_, count, most)| count <= most), "what, count and limit: {counts:#?}");
}
