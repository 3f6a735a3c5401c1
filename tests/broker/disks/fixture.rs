//! Records, transactions and offsets that [`fill`] wrote in an earlier version must all still be there.

use std::path::Path;

use penstock::wire::{ProducerId, ProducerStamp};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};

use super::data;
use crate::rig::requests::{batch, stamped_batch};
use crate::rig::{Broker, Fixtures, PATIENCE, numbered, poll_records};

const FIXTURES: Fixtures = Fixtures("records");
/// More than one block of an `.aborted` file takes.
const ABORT_COUNT: usize = 130;
const STAMP: ProducerStamp = ProducerStamp { id: ProducerId(1_000_000), epoch: 0, first_sequence: 0 };

/// An orderly stop leaves segments, indexes and checkpoints. A kill then leaves entries that are only in the journal.
fn fill() -> Broker {
    let mut broker = Broker::prepare();
    broker.set("penstock.memory", "128M").set("offsets.topic.num.partitions", 1);
    broker.set("transaction.state.log.num.partitions", 1).set("transaction.state.log.replication.factor", 1);
    broker.set("transaction.state.log.min.isr", 1).start();
    broker.create_topic("plain", 2, &[("retention.ms", "-1"), ("max.message.bytes", "50000")]);
    broker.create_topic("atomic", 1, &[("retention.ms", "-1")]);
    let mut connection = broker.connect();
    (0..5).for_each(|number| _ = connection.produce("plain", 0, batch(&[numbered(number, 30_000)])).unwrap());
    let producer: BaseProducer =
        broker.client_config(&[("transactional.id", "kept"), ("linger.ms", "0")], &[]).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for number in 0..=ABORT_COUNT {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<(), str>::to("atomic").payload(&number.to_string())).unwrap();
        producer.flush(PATIENCE).unwrap();
        if number < ABORT_COUNT { producer.abort_transaction(PATIENCE) } else { producer.commit_transaction(PATIENCE) }
            .unwrap();
    }
    broker.consumer("billing", &[]).commit(&position("plain", Offset::Offset(3)), CommitMode::Sync).unwrap();
    drop(producer);
    broker.stop();
    // Another number of shards begins new journals, with nothing but checkpoints.
    broker.set("penstock.shards", 3).start();
    assert_eq!(broker.connect().produce("plain", 1, stamped_batch(STAMP, &["journaled"])), Ok(0));
    broker.kill();
    broker
}

fn position(topic: &str, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, offset).unwrap();
    list
}

fn check(folder: &Path) {
    let mut broker = Broker::prepare_with_copy_of(folder);
    assert!(matches!(data(&broker, "verify", &[]), (true, said) if said.contains("no damage")), "{folder:?}");
    broker.set("offsets.retention.minutes", i32::MAX).start();
    let read: Vec<_> = broker.read_all("plain").into_iter().map(|record| record.value).collect();
    assert_eq!(read, Vec::from_iter((0..5).map(|number| numbered(number, 30_000)).chain(["journaled".into()])));
    let consumer = broker.consumer("billing", &[("isolation.level", "read_committed")]);
    let committed = consumer.committed_offsets(position("plain", Offset::Invalid), PATIENCE).unwrap();
    assert_eq!(committed.elements()[0].offset(), Offset::Offset(3));
    consumer.assign(&position("atomic", Offset::Beginning)).unwrap();
    assert_eq!(poll_records(&consumer, 1)[0].value, ABORT_COUNT.to_string());
    let mut connection = broker.connect();
    assert!(connection.produce("plain", 0, batch(&[numbered(0, 60_000)])).is_err(), "the topic's setting is lost");
    assert_eq!(connection.produce("plain", 0, batch(&["new"])), Ok(5));
}

#[test]
fn folder_of_this_version_opens_whole() {
    let broker = fill();
    check(&broker.data_folder());
    FIXTURES.keep_if_asked(&broker);
}

#[test]
fn folders_of_earlier_versions_open_whole() {
    FIXTURES.folders().iter().for_each(|folder| check(folder));
}
