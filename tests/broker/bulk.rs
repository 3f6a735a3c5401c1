//! Large batches at a rate at which they go straight to their segments.

use std::fs::{self, File};
use std::thread;

use kacrab_protocol::generated::ProduceRequestData;
use rustix::fs::{Advice, fadvise};

use crate::http::metric;
use crate::rig::requests::{batch, produce, produced, stored_values, values};
use crate::rig::{Broker, Connection, numbered, wait_until};

/// About 300 KB, and no multiple of a disk block.
const LARGE_REPEATS: usize = 3000;
const REQUESTS_IN_FLIGHT: usize = 8;

/// Small batches come between the large ones, and must keep their place.
fn value(offset: usize) -> String {
    numbered(offset, 101).repeat(if offset % 4 == 3 { 1 } else { LARGE_REPEATS })
}

/// Kills the broker with requests on their way, once it writes directly. Returns the end of what it had acknowledged.
fn kill_under_load(broker: &mut Broker, start: usize) -> usize {
    let mut connection = broker.connect();
    let send = |connection: &mut Connection, offset| connection.send(&produce("bulk", 0, batch(&[value(offset)])));
    let mut acknowledged = start;
    thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            wait_until("direct writes", || metric(broker, "penstock_batches_direct_bytes_total") > 4 << 20);
        });
        let mut in_flight: Vec<_> =
            (start..start + REQUESTS_IN_FLIGHT).map(|offset| send(&mut connection, offset)).collect();
        while !watcher.is_finished() {
            let response = connection.receive::<ProduceRequestData>(in_flight.remove(0));
            assert_eq!(produced(&response), Ok(acknowledged as i64));
            in_flight.push(send(&mut connection, acknowledged + REQUESTS_IN_FLIGHT));
            acknowledged += 1;
        }
    });
    broker.kill();
    acknowledged
}

#[test]
fn kill_loses_no_record_that_went_straight_to_its_segment() {
    let mut broker = Broker::running();
    broker.create_topic("bulk", 1, &[("segment.bytes", "33554432")]);
    let mut end = 0;
    for shards in [2, 1] {
        let acknowledged = kill_under_load(&mut broker, end);
        broker.set("penstock.shards", shards).start();
        let stored = broker.read_all("bulk");
        end = stored.len();
        assert!(end >= acknowledged, "{end} records are left of {acknowledged}");
        assert_eq!((0..end).find(|offset| stored[*offset].value != value(*offset)), None);
    }
    broker.stop();
    let filed = broker.segments("bulk", 0).into_iter().flat_map(|path| stored_values(fs::read(path).unwrap().into()));
    assert!(filed.eq((0..end).map(value)), "the segments differ from what was fetched");
}

#[test]
fn records_in_no_cache_are_read_from_any_offset() {
    const RECORDS: usize = 60;
    let mut broker = Broker::running();
    // Each segment has whole huge pages and a remainder.
    broker.create_topic("bulk", 1, &[("segment.bytes", "5500000")]);
    let mut connection = broker.connect();
    for offset in 0..RECORDS {
        assert_eq!(connection.produce("bulk", 0, batch(&[value(offset)])), Ok(offset as i64));
    }
    broker.stop();
    broker.start();
    let mut connection = broker.connect();
    wait_until("the partition", || connection.finds_all_serving());
    for first in (0..RECORDS).step_by(7).rev() {
        for segment in broker.segments("bulk", 0) {
            fadvise(File::open(segment).unwrap(), 0, None, Advice::DontNeed).unwrap();
        }
        let read = values(&connection.fetch("bulk", 0, first as i64));
        assert!(
            !read.is_empty() && read.iter().zip(first..).all(|(read, offset)| *read == value(offset)),
            "at {first}"
        );
    }
}
