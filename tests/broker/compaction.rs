use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::producer::BaseRecord;
use rdkafka::{Offset, TopicPartitionList};

use crate::configs::{ALL_BROKERS, alter};
use crate::http::metric;
use crate::rig::{Broker, Seen, numbered, wait_until};

/// The open segment is closed and compacted too, so a test needs no further writes.
const PROMPT: &[(&str, &str)] =
    &[("cleanup.policy", "compact"), ("max.compaction.lag.ms", "200"), ("delete.retention.ms", "200")];

fn brisk() -> Broker {
    let mut broker = Broker::prepare();
    broker.set("log.cleaner.backoff.ms", 20);
    broker
}

/// Partition 0, until the consumer is told that it has reached the end.
fn read_to_end(broker: &Broker, topic: &str) -> Vec<Seen> {
    let (consumer, mut records) = (broker.consumer("reader", &[("enable.partition.eof", "true")]), Vec::new());
    let mut assignment = TopicPartitionList::new();
    assignment.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&assignment).unwrap();
    wait_until("the end of the partition", || {
        std::iter::from_fn(|| consumer.poll(Duration::from_millis(50))).any(|polled| {
            records.extend(polled.as_ref().ok().map(Seen::from));
            matches!(polled, Err(KafkaError::PartitionEOF(_)))
        })
    });
    records
}

/// The last of each key, in the log's order. An empty value stands for a tombstone.
fn newest(records: impl IntoIterator<Item = Seen>) -> Vec<Seen> {
    let by_key: BTreeMap<_, _> = records.into_iter().map(|record| (record.key.clone(), record)).collect();
    let mut newest: Vec<_> = by_key.into_values().filter(|record| !record.value.is_empty()).collect();
    newest.sort();
    newest
}

#[test]
fn newest_values_stay_in_every_codec_and_a_reader_passes_the_gap_at_the_end() {
    let mut broker = brisk();
    broker.start();
    broker.create_topic("table", 1, PROMPT);
    let mut written = Vec::new();
    for (round, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
        let writer = broker.writer(&[("compression.type", codec)]);
        (round * 20..200).for_each(|key| writer.send_keyed("table", key, &numbered(round, 100)));
        (0..200).step_by(7).for_each(|key| writer.send(BaseRecord::to("table").key(&key.to_string()[..])));
        written.extend(writer.flush());
    }
    let expected = newest(written);
    wait_until("compaction", || read_to_end(&broker, "table") == expected);
    assert!(metric(&broker, "penstock_compaction_passes_total") > 0);

    broker.stop();
    let stored = broker.segments("table", 0).into_iter().flat_map(|path| fs::read(path).unwrap()).collect::<Vec<_>>();
    assert_eq!(penstock::wire::read_records(stored.into()).unwrap().len(), expected.len());
    broker.start();
    assert_eq!(read_to_end(&broker, "table"), expected);
}

#[test]
fn kills_during_compaction_lose_nothing_and_leave_no_drafts() {
    let (mut broker, mut written) = (brisk(), Vec::new());
    broker.set("log.cleaner.io.max.bytes.per.second", 2_000_000).start();
    broker.create_topic("table", 1, PROMPT);
    let folder = broker.data_folder().join("table-0");
    let has_draft = || {
        let mut files = fs::read_dir(&folder).into_iter().flatten().flatten();
        files.any(|file| file.path().extension().is_some_and(|suffix| suffix == "compacted"))
    };
    for round in 0..3 {
        let writer = broker.writer(&[]);
        (0..2000).for_each(|number| writer.send_keyed("table", number % 700 + round, &numbered(number, 500)));
        written.extend(writer.flush());
        let expected = newest(written.clone());
        let passes = metric(&broker, "penstock_compaction_passes_total");
        wait_until("a pass", || has_draft() || metric(&broker, "penstock_compaction_passes_total") > passes);
        broker.kill();
        broker.start();
        assert_eq!(newest(read_to_end(&broker, "table")), expected);
    }
    let expected = newest(written);
    wait_until("compaction", || read_to_end(&broker, "table") == expected && !has_draft());
}

#[test]
fn raised_throttle_frees_the_pass_that_waits() {
    const RATE: &str = "log.cleaner.io.max.bytes.per.second";
    let mut broker = brisk();
    broker.set(RATE, 1).start();
    broker.create_topic("table", 1, PROMPT);
    let writer = broker.writer(&[]);
    (0..100).for_each(|number| writer.send_keyed("table", 0, &numbered(number, 1000)));
    let expected = newest(writer.flush());
    wait_until("a pass", || metric(&broker, "penstock_compaction_backlog") > 0);
    assert_eq!(read_to_end(&broker, "table").len(), 100);
    alter(&mut broker.connect(), ALL_BROKERS, &[(RATE, Some("100000000"))]).unwrap();
    wait_until("compaction", || read_to_end(&broker, "table") == expected);
}

#[test]
fn damaged_segment_is_named_and_left_as_it_is() {
    let mut broker = brisk();
    broker.set("log.cleaner.enable", false).start();
    broker.create_topic("table", 1, PROMPT);
    let writer = broker.writer(&[]);
    (0..100).for_each(|number| writer.send_keyed("table", 0, &numbered(number, 100)));
    writer.flush();
    broker.stop();
    let segment = broker.segments("table", 0).remove(0);
    let mut bytes = fs::read(&segment).unwrap();
    bytes[100] ^= 1;
    fs::write(&segment, &bytes).unwrap();

    broker.set("log.cleaner.enable", true).start();
    broker.wait_for_line(&["compaction is given up", "00000000000000000000.log is damaged at byte 0"]);
    assert_eq!(metric(&broker, "penstock_compaction_failures_total"), 1);
    assert_eq!(fs::read(&segment).unwrap(), bytes);
}

#[test]
fn offsets_topic_stays_small_and_gives_the_last_commit_after_a_restart() {
    let mut broker = brisk();
    broker.set("offsets.topic.num.partitions", 1).start();
    broker.create_topic("events", 100, &[]);
    let (consumer, mut offsets) = (broker.consumer("busy", &[]), TopicPartitionList::new());
    (0..100).for_each(|partition| offsets.add_partition("events", partition).set_metadata("m".repeat(1000)));
    for offset in 1..=100 {
        offsets.set_all_offsets(Offset::Offset(offset)).unwrap();
        consumer.commit(&offsets, rdkafka::consumer::CommitMode::Sync).unwrap();
    }
    wait_until("compaction", || {
        let sizes = broker.segments("__consumer_offsets", 0).into_iter().filter_map(|path| fs::metadata(path).ok());
        metric(&broker, "penstock_compaction_passes_total") > 0 && sizes.map(|it| it.len()).sum::<u64>() < 3 << 20
    });
    broker.kill();
    broker.start();
    let committed = broker.consumer("busy", &[]).committed_offsets(offsets, crate::rig::PATIENCE).unwrap();
    assert!(committed.elements().iter().all(|element| element.offset() == Offset::Offset(100)));
}
