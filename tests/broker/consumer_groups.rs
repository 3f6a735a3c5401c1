//! librdkafka with `group.protocol=consumer`.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use crate::rig::{Broker, poll_records, wait_until};

fn broker() -> Broker {
    let mut broker = Broker::prepare();
    broker.set("group.consumer.min.heartbeat.interval.ms", 100).set("group.consumer.heartbeat.interval.ms", 100);
    broker.set("group.consumer.assignment.interval.ms", 100).start();
    broker.create_topic("jobs", 4, &[]);
    broker
}

fn member(broker: &Broker, subscription: &str, settings: &[(&str, &str)]) -> BaseConsumer {
    let defaults = [
        ("group.id", "workers"),
        ("group.protocol", "consumer"),
        ("auto.offset.reset", "earliest"),
        ("enable.auto.commit", "false"),
        ("fetch.wait.max.ms", "50"),
    ];
    let consumer: BaseConsumer = broker.client_config(&defaults, settings).create().unwrap();
    consumer.subscribe(&[subscription]).unwrap();
    consumer
}

/// Lets the members take part in a rebalance until each has that many partitions.
fn wait_for_shares(members: &[&BaseConsumer], size: usize) {
    let has_share = |member: &&&BaseConsumer| {
        assert!(member.poll(Duration::from_millis(20)).is_none(), "the topics are empty");
        member.assignment().unwrap().count() == size
    };
    wait_until("equal shares", || members.iter().filter(has_share).count() == members.len());
}

fn partitions(member: &BaseConsumer) -> Vec<i32> {
    member.assignment().unwrap().elements().iter().map(|element| element.partition()).collect()
}

#[test]
fn group_resumes_where_it_committed_after_a_kill() {
    let mut broker = broker();
    let writer = broker.writer(&[]);
    (0..60).for_each(|number| writer.send_keyed("jobs", number, "job"));
    let (written, mut read) = (writer.flush(), Vec::new());
    for _ in 0..2 {
        let consumer = member(&broker, "jobs", &[]);
        read.extend(poll_records(&consumer, 30));
        consumer.commit_consumer_state(CommitMode::Sync).unwrap();
        drop(consumer);
        broker.kill();
        broker.start();
    }
    read.sort();
    assert_eq!(read, written);
}

#[test]
fn members_split_the_partitions_across_a_kill_and_a_static_one_gets_its_own_back() {
    let mut broker = broker();
    let first = member(&broker, "jobs", &[]);
    wait_for_shares(&[&first], 4);
    let second = member(&broker, "jobs", &[("group.instance.id", "pod")]);
    wait_for_shares(&[&first, &second], 2);
    let own = partitions(&second);
    assert!(partitions(&first).iter().all(|partition| !own.contains(partition)));

    drop(second);
    broker.kill();
    broker.start();
    let restarted = member(&broker, "jobs", &[("group.instance.id", "pod")]);
    wait_for_shares(&[&restarted], 2);
    assert_eq!(partitions(&restarted), own);
}

#[test]
fn pattern_takes_in_a_topic_that_is_created_later() {
    let broker = broker();
    let consumer = member(&broker, "^jobs.*", &[("group.remote.assignor", "range")]);
    wait_for_shares(&[&consumer], 4);
    broker.create_topic("other", 1, &[]);
    broker.create_topic("jobs-late", 2, &[]);
    wait_for_shares(&[&consumer], 6);
}

#[test]
fn classic_member_shares_with_a_newer_one_and_takes_over_when_it_leaves() {
    for strategy in ["range", "cooperative-sticky"] {
        let broker = broker();
        let old = broker.consumer("workers", &[("partition.assignment.strategy", strategy)]);
        old.subscribe(&["jobs"]).unwrap();
        wait_for_shares(&[&old], 4);
        let new = member(&broker, "jobs", &[]);
        wait_for_shares(&[&old, &new], 2);
        drop(new);
        wait_for_shares(&[&old], 4);
    }
}
