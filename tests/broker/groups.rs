use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use crate::rig::{Broker, Seen, poll_records, wait_until};

fn member(broker: &Broker, group: &str) -> BaseConsumer {
    let consumer = broker.consumer(group, &[]);
    consumer.subscribe(&["jobs"]).unwrap();
    consumer
}

fn write(broker: &Broker, count: usize) -> Vec<Seen> {
    let writer = broker.writer(&[]);
    (0..count).for_each(|number| writer.send_keyed("jobs", number, "job"));
    writer.flush()
}

/// Joins, reads `count` records, commits and leaves.
fn work(broker: &Broker, group: &str, count: usize) -> Vec<Seen> {
    let consumer = member(broker, group);
    let records = poll_records(&consumer, count);
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    records
}

/// Lets each member take part in a rebalance, and returns the partitions of each.
fn shares(members: &[&BaseConsumer]) -> Vec<Vec<i32>> {
    let share = |member: &&BaseConsumer| {
        assert!(member.poll(Duration::from_millis(20)).is_none(), "the topic is empty");
        member.assignment().unwrap().elements().iter().map(|element| element.partition()).collect()
    };
    members.iter().map(share).collect()
}

#[test]
fn group_resumes_where_it_committed_across_restarts() {
    let mut broker = Broker::running();
    broker.create_topic("jobs", 3, &[]);
    let written = write(&broker, 120);
    let mut read = work(&broker, "workers", 30);
    read.extend(work(&broker, "workers", 30));
    broker.stop();
    broker.start();
    read.extend(work(&broker, "workers", 30));
    broker.kill();
    broker.set("penstock.shards", 3).start();
    read.extend(work(&broker, "workers", 30));
    read.sort();
    assert_eq!(read, written);
}

#[test]
fn groups_keep_their_own_offsets() {
    let broker = Broker::running();
    broker.create_topic("jobs", 1, &[]);
    let written = write(&broker, 10);
    assert_eq!(work(&broker, "early", 7), written[..7]);
    assert_eq!(work(&broker, "late", 2), written[..2]);
    assert_eq!(work(&broker, "early", 3), written[7..]);
}

#[test]
fn members_split_the_partitions_and_take_over_from_one_that_leaves() {
    let broker = Broker::running();
    broker.create_topic("jobs", 4, &[]);
    let first = member(&broker, "workers");
    wait_until("one member to hold everything", || shares(&[&first])[0].len() == 4);

    let second = member(&broker, "workers");
    wait_until("an even split", || {
        let mut shares = shares(&[&first, &second]);
        shares.sort();
        shares == [[0, 1], [2, 3]]
    });

    drop(second);
    wait_until("the survivor to hold everything", || shares(&[&first])[0].len() == 4);
    assert_eq!(poll_records(&first, write(&broker, 40).len()).len(), 40);
}
