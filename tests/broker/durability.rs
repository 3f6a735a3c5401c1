use std::fs;

use penstock::wire::{BatchHeader, Offset};

use crate::http::metric;
use crate::rig::requests::{batch, fetch, stored_values, values};
use crate::rig::{Broker, Seen, numbered, wait_until};

const RECORDS_PER_BATCH: usize = 10;

/// Kills the broker while records are on their way, and returns those that it had acknowledged.
fn kill_under_load(broker: &mut Broker, next_number: &mut usize) -> Vec<Seen> {
    let writer = broker.writer(&[("linger.ms", "0"), ("batch.num.messages", "20")]);
    let (first_number, mut acknowledged) = (*next_number, Vec::new());
    wait_until("acknowledgements", || {
        acknowledged.extend(writer.acknowledged());
        while *next_number - first_number < acknowledged.len() + 1000 {
            writer.send_keyed("load", *next_number, &numbered(*next_number, 50 + *next_number % 7 * 300));
            *next_number += 1;
        }
        acknowledged.len() >= 5000
    });
    broker.kill();
    acknowledged.extend(writer.acknowledged());
    acknowledged
}

fn survive_kills(shard_counts: &[usize]) {
    let mut broker = Broker::running();
    broker.create_topic("load", 6, &[("segment.bytes", "1048576")]);
    let (mut next_number, mut promised) = (0, Vec::new());
    for shards in shard_counts {
        promised.extend(kill_under_load(&mut broker, &mut next_number));
        broker.set("penstock.shards", shards).start();
        let stored = broker.read_all("load");
        check_gapless_and_in_order(&stored);
        let lost = promised.iter().find(|record| stored.binary_search(record).is_err());
        assert_eq!(lost, None, "after a restart with {shards} shards");
        // What a consumer has seen is promised too.
        promised = stored;
    }
}

fn check_gapless_and_in_order(stored: &[Seen]) {
    let number = |record: &Seen| record.key.as_ref().unwrap().parse::<usize>().unwrap();
    for partition in stored.chunk_by(|left, right| left.partition == right.partition) {
        assert!(partition.iter().map(|record| record.offset).eq(0..partition.len() as i64), "offsets have a gap");
        assert!(partition.is_sorted_by(|left, right| number(left) < number(right)), "a record is repeated or late");
    }
}

#[test]
fn kill_under_load_loses_no_acknowledged_record() {
    survive_kills(&[2, 2, 2]);
}

#[test]
fn kill_under_load_loses_nothing_when_the_shard_count_changes() {
    survive_kills(&[3, 1, 2]);
}

/// Writes about five segments' worth, in batches of a size that is no multiple of a disk block.
fn fill_segments(broker: &Broker) -> Vec<String> {
    broker.create_topic("long", 1, &[("segment.bytes", "1048576")]);
    let written: Vec<_> = (0..1500).map(|number| numbered(number, 3001)).collect();
    let mut connection = broker.connect();
    for values in written.chunks(RECORDS_PER_BATCH) {
        connection.produce("long", 0, batch(values)).unwrap();
    }
    written
}

#[test]
fn sigterm_leaves_segments_of_exact_length_named_for_their_first_offset() {
    let mut broker = Broker::running();
    let written = fill_segments(&broker);
    let _idle_client = broker.connect();
    broker.stop();

    let (segments, mut stored) = (broker.segments("long", 0), Vec::new());
    assert!(segments.len() >= 4, "{segments:?}");
    for path in segments {
        let bytes = fs::read(&path).unwrap();
        assert!(bytes.len() <= 1 << 20, "{path:?}");
        assert_eq!(path.file_name().unwrap(), &format!("{:020}.log", stored.len())[..]);
        assert_eq!(BatchHeader::parse(&bytes).unwrap().base_offset, Offset(stored.len() as i64));
        stored.extend(stored_values(bytes.into()));
    }
    assert!(stored == written, "the segments hold {} records of {}", stored.len(), written.len());
}

#[test]
fn restarted_broker_reads_any_offset_from_its_segments_and_appends_behind_them() {
    let mut broker = Broker::running();
    let mut written = fill_segments(&broker);
    for end in [Broker::stop, Broker::kill] {
        end(&mut broker);
        broker.start();
        let mut connection = broker.connect();
        for offset in (0..1500).step_by(37) {
            let mut request = fetch("long", &[(0, offset as i64)]);
            request.topics[0].partitions[0].partition_max_bytes = 1;
            let found = values(&connection.call(&request).responses[0].partitions[0]);
            assert!(found == written[offset - offset % RECORDS_PER_BATCH..][..RECORDS_PER_BATCH], "offset {offset}");
        }
        assert_eq!(connection.produce("long", 0, batch(&["more"])), Ok(written.len() as i64));
        written.push("more".into());
        assert!(broker.read_all("long").iter().map(|record| &record.value).eq(&written));
    }
}

#[test]
fn segment_that_ends_in_the_middle_of_a_response_is_logged_and_counted() {
    let mut broker = Broker::running();
    fill_segments(&broker);
    broker.stop();
    let segment = broker.segments("long", 0).remove(0);
    fs::File::options().write(true).open(&segment).unwrap().set_len(300_000).unwrap();
    broker.start();

    let mut connection = broker.connect();
    connection.send(&fetch("long", &[(0, 0)]));
    connection.read_until_closed();
    broker.wait_for_line(&["long-0/00000000000000000000.log", "cut short"]);
    assert_eq!(metric(&broker, "penstock_read_errors_total"), 1);
}
