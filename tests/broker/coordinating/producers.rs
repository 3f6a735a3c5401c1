use std::time::Duration;

use futures_lite::future::block_on;
use rdkafka::admin::AdminOptions;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};

use super::teller::{PARTITIONS, TOPIC, Teller};
use crate::rig::{Broker, PATIENCE};

fn running() -> Broker {
    let broker = Broker::running();
    broker.create_topic(TOPIC, PARTITIONS, &[]);
    broker
}

fn teller(broker: &Broker, id: &str) -> Teller {
    Teller::new(&broker.port.address.to_string(), id, PATIENCE)
}

#[test]
fn new_producer_aborts_what_the_old_one_left_open_and_fences_it() {
    let broker = running();
    let zombie = teller(&broker, "teller");
    zombie.begin("kept");
    zombie.commit().unwrap();
    zombie.begin("left open");
    zombie.flush();
    let heir = teller(&broker, "teller");
    assert!(matches!(zombie.commit(), Err(KafkaError::Transaction(error)) if error.is_fatal()));
    assert_eq!(heir.audit(), ["kept"]);
}

#[test]
fn abandoned_transaction_times_out_across_a_kill_and_lets_readers_on() {
    let mut broker = running();
    let gone = Teller::new(&broker.port.address.to_string(), "gone", Duration::from_secs(5));
    gone.begin("abandoned");
    gone.flush();
    broker.kill();
    broker.start();
    assert_eq!(teller(&broker, "other").audit(), [""; 0]);
}

#[test]
fn offsets_count_only_with_their_transaction() {
    let broker = running();
    let (teller, consumer) = (teller(&broker, "teller"), broker.consumer("readers", &[]));
    let position = |offset| {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(TOPIC, 0, Offset::Offset(offset)).unwrap();
        list
    };
    for (offset, commits) in [(1, true), (2, false)] {
        teller.begin("copy");
        let group = consumer.group_metadata().unwrap();
        teller.producer.send_offsets_to_transaction(&position(offset), &group, PATIENCE).unwrap();
        if commits { teller.commit().unwrap() } else { teller.abort() }
    }
    assert_eq!(consumer.committed_offsets(position(0), PATIENCE).unwrap(), position(1));
    assert_eq!(teller.audit(), ["copy"]);
}

#[test]
fn transaction_ends_although_one_of_its_topics_was_deleted() {
    let broker = running();
    broker.create_topic("doomed", PARTITIONS, &[]);
    let teller = teller(&broker, "teller");
    teller.begin("kept");
    (0..PARTITIONS).for_each(|partition| teller.send("doomed", partition, "lost"));
    teller.flush();
    block_on(broker.admin().delete_topics(&["doomed"], &AdminOptions::new())).unwrap().remove(0).unwrap();
    teller.commit().unwrap();
    assert_eq!(teller.audit(), ["kept"]);
}
