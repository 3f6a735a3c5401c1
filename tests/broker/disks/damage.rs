//! Damage is named, never served for long, refilled where there are peers, and otherwise repaired on request.

use std::fs;
use std::path::PathBuf;

use penstock::wire::{ErrorCode, read_records};
use rdkafka::consumer::Consumer;
use rdkafka::{Offset, TopicPartitionList};

use super::{VALUE_BYTES, data, flip, write};
use crate::rig::requests::{fetch, values};
use crate::rig::{Broker, Cluster, numbered, poll_records, wait_until};

fn stopped_with_records() -> Broker {
    let mut broker = Broker::running();
    for topic in ["orders", "clicks"] {
        broker.create_topic(topic, 1, &[("segment.bytes", "1048576")]);
        write(&broker, topic, 0, 0..150);
    }
    broker.stop();
    broker
}

fn read_offsets(broker: &Broker, topic: &str, count: usize) -> Vec<i64> {
    let (consumer, mut assignment) = (broker.consumer("reader", &[("check.crcs", "true")]), TopicPartitionList::new());
    assignment.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&assignment).unwrap();
    poll_records(&consumer, count).into_iter().map(|record| record.offset).collect()
}

#[test]
fn damaged_batch_is_named_and_refused_until_a_repair_drops_just_it() {
    let mut broker = stopped_with_records();
    assert!(matches!(data(&broker, "verify", &[]), (true, said) if said.contains("no damage")));
    let segment = broker.segments("orders", 0).remove(0);
    flip(&segment, 20);

    broker.start();
    let mut connection = broker.connect();
    wait_until("a refusal", || connection.fetch("orders", 0, 20).error_code == ErrorCode::KafkaStorageError.code());
    broker.wait_for_line(&["orders-0/00000000000000000000.log is damaged at byte", "offsets 20 to 20", "data repair"]);
    assert_eq!(values(&connection.fetch("orders", 0, 18)).len(), 2);
    assert_eq!(values(&connection.fetch("orders", 0, 21))[0], numbered(21, VALUE_BYTES));
    assert_eq!(broker.read_all("clicks").len(), 150);
    write(&broker, "orders", 0, 150..151);
    assert!(matches!(data(&broker, "repair", &["--yes"]), (false, said) if said.contains("locked")));
    broker.kill();

    let before = fs::read(&segment).unwrap();
    assert!(matches!(data(&broker, "verify", &[]), (false, said) if said.contains("00000000000000000000.log")));
    let (succeeded, plan) = data(&broker, "repair", &[]);
    assert!(succeeded && plan.contains("DROPS offsets 20 to 20") && plan.contains("Nothing was changed"), "{plan}");
    assert_eq!(fs::read(&segment).unwrap(), before);
    assert!(data(&broker, "repair", &["--yes"]).0 && data(&broker, "verify", &[]).0);
    broker.start();
    assert_eq!(read_offsets(&broker, "orders", 150), Vec::from_iter((0..20).chain(21..151)));
}

#[test]
fn findings_are_listed_by_partition() {
    let broker = stopped_with_records();
    ["orders", "clicks"].into_iter().for_each(|topic| flip(&broker.segments(topic, 0)[0], 20));
    let (_, said) = data(&broker, "verify", &[]);
    assert!(said.find("clicks-0: ").unwrap() < said.find("orders-0: ").unwrap(), "{said}");
}

#[test]
fn repair_fails_on_damage_that_it_cannot_mend() {
    let broker = stopped_with_records();
    let segment = broker.segments("__cluster_metadata", 0).remove(0);
    fs::write(&segment, vec![0; fs::metadata(&segment).unwrap().len() as usize]).unwrap();
    assert!(matches!(data(&broker, "repair", &["--yes"]), (false, said) if said.contains("cannot mend")));
}

#[test]
fn segment_that_fails_while_it_is_sent_is_checked_without_waiting_for_the_scrub() {
    let mut broker = stopped_with_records();
    broker.set("penstock.scrub.bytes.per.second", 0).start();
    assert_eq!(broker.read_all("orders").len(), 150);
    let segment = fs::File::options().write(true).open(&broker.segments("orders", 0)[0]).unwrap();
    // The look-up of offset 0 reads less than this.
    segment.set_len(500_000).unwrap();
    wait_until("the damage to be named", || {
        let mut connection = broker.connect();
        connection.send(&fetch("orders", &[(0, 0)]));
        connection.stays_silent();
        broker.log().contains("00000000000000000000.log is damaged")
    });
}

#[test]
fn partition_whose_folder_is_missing_still_takes_writes() {
    let mut broker = stopped_with_records();
    fs::remove_dir_all(broker.data_folder().join("orders-0")).unwrap();
    broker.start();
    write(&broker, "orders", 0, 150..152);
    broker.stop();
    broker.wait_for_line(&["orders-0", "went missing"]);
    assert!(data(&broker, "repair", &["--yes"]).0);
    broker.start();
    assert_eq!(read_offsets(&broker, "orders", 2), [150, 151]);
}

/// The record must be in a round that others follow.
fn flip_in_journal(broker: &Broker, number: usize) {
    let value = numbered(number, VALUE_BYTES);
    let shards = fs::read_dir(broker.data_folder().join("journals/generation-1")).unwrap();
    let mut files =
        shards.flat_map(|shard| fs::read_dir(shard.unwrap().path()).unwrap()).map(|file| file.unwrap().path());
    let holds = |path: &PathBuf| {
        path.extension().is_some_and(|suffix| suffix == "journal")
            && fs::read(path).unwrap().windows(value.len()).any(|window| window == value.as_bytes())
    };
    flip(&files.find(holds).expect("a journal has the record"), number);
}

#[test]
fn damaged_journal_with_the_only_metadata_stops_the_start_until_it_is_repaired() {
    let mut broker = Broker::prepare();
    broker.set("penstock.shards", 1).start();
    broker.create_topic("orders", 1, &[]);
    write(&broker, "orders", 0, 0..10);
    broker.kill();
    flip_in_journal(&broker, 6);
    let refusal = broker.refusal();
    assert!(refusal.contains(".journal is damaged at byte") && refusal.contains("data repair"), "{refusal}");
    let (succeeded, said) = data(&broker, "repair", &["--yes"]);
    assert!(succeeded && said.contains("DROPS offsets 6 to 9"), "{said}");
    broker.start();
    write(&broker, "orders", 0, 6..7);
    assert_eq!(broker.read_all("orders").len(), 7);
    broker.create_topic("later", 1, &[]);
    write(&broker, "later", 0, 0..1);
}

fn replicated(count: usize) -> (Cluster, i32) {
    let mut cluster = Cluster::of_three();
    cluster.create_topic("orders", 1, 3);
    let leader = cluster.settled("orders")[0].leader_id;
    write(cluster.node(leader), "orders", 0, 0..count);
    (cluster, leader)
}

fn wait_for_a_sound_copy(cluster: &mut Cluster, node: i32, count: usize) {
    let expected: Vec<_> = (0..count).map(|number| numbered(number, VALUE_BYTES)).collect();
    wait_until("a sound copy", || {
        let fetched = cluster.node(node).connect().fetch("orders", 0, 0);
        let records = read_records(fetched.records.unwrap_or_default()).unwrap_or_default();
        records.iter().map(|record| record.value.as_deref().unwrap()).eq(expected.iter().map(String::as_bytes))
    });
}

#[test]
fn damaged_segment_is_refilled_from_a_peer() {
    let (mut cluster, node) = replicated(30);
    cluster.node(node).stop();
    flip(&cluster.node(node).segments("orders", 0)[0], 7);
    cluster.node(node).launch();
    cluster.wait_for_brokers();
    wait_for_a_sound_copy(&mut cluster, node, 30);
    cluster.node(node).wait_for_line(&["00000000000000000000.log is damaged", "refilled"]);
    cluster.settled("orders");
    cluster.node(node).stop();
    assert!(data(cluster.node(node), "verify", &[]).0);
}

#[test]
fn replicas_of_a_damaged_journal_are_refilled() {
    let (mut cluster, node) = replicated(10);
    cluster.node(node).kill();
    flip_in_journal(cluster.node(node), 4);
    cluster.node(node).launch();
    cluster.wait_for_brokers();
    cluster.node(node).wait_for_line(&["replicas were lost", ".journal is damaged at byte"]);
    wait_for_a_sound_copy(&mut cluster, node, 10);
    assert_eq!(cluster.settled("orders")[0].isr_nodes.len(), 3);
}
