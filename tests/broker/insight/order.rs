//! Groups lag while their topic grows from 3 partitions to 6, and then lose their coordinator.

use std::collections::BTreeSet;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use rdkafka::producer::BaseRecord;

use super::readers::{Library, Reader};
use super::{ORDERED, awaited, kill_coordinator, three_nodes};
use crate::cli::Cli;
use crate::rig::{Broker, PATIENCE};

const KEYS: usize = 30;
/// Records of each key. The first lot outlasts the slow reading before the failover.
const BEFORE: usize = 1000;
const AFTER: usize = 10;

fn write(broker: &Broker, sequences: Range<usize>) {
    let writer = broker.writer(&[("batch.num.messages", "100"), ("partitioner", "murmur2")]);
    for (sequence, key) in sequences.flat_map(|sequence| (0..KEYS).map(move |key| (sequence, key))) {
        let value = format!("key-{key} {sequence} {}", ".".repeat(100));
        writer.send(BaseRecord::to("orders").key(&format!("order-{key}")[..]).payload(&value));
    }
    writer.flush();
}

/// What one group has been handed. A record may come again after the failover.
struct Tally {
    reader: Reader,
    sequences: Vec<BTreeSet<usize>>,
    /// Records that came before an earlier one of their key.
    early_count: usize,
}

impl Tally {
    fn take(&mut self, patience: Duration) -> Option<()> {
        let value = self.reader.values.recv_timeout(patience).ok()?;
        let mut numbers = value["key-".len()..].split(' ').map(|word| word.parse::<usize>().unwrap());
        let (seen, sequence) = (&mut self.sequences[numbers.next()?], numbers.next()?);
        self.early_count += usize::from(seen.insert(sequence) && sequence >= seen.len());
        Some(())
    }

    fn read_until_it_has_heard_of_the_growth(&mut self, cli: &Cli) {
        let line = format!("group describe {}", self.reader.group);
        awaited(cli, &line, |group| {
            (0..40).for_each(|_| _ = self.take(Duration::from_millis(2)));
            group["partitions"].as_array().unwrap().len() == 6
        });
    }

    fn read_the_rest(&mut self, cli: &Cli) {
        while self.sequences.iter().any(|seen| seen.len() < BEFORE + AFTER) {
            if self.take(PATIENCE).is_none() {
                let [state, history] =
                    ["describe", "history"].map(|it| cli.ok(&format!("group {it} {}", self.reader.group)));
                panic!("no more records come:\n{state}\n{history}");
            }
        }
    }
}

/// For each client and protocol, how many records came early.
fn early_counts(topic_flags: &str, reset: &str) -> Vec<(String, usize)> {
    let (mut cluster, cli) = three_nodes(&[]);
    cli.ok(&format!("topic create orders --partitions 3 --replicas 3 {topic_flags}"));
    write(cluster.any_broker(), 0..BEFORE);
    let mut tallies = Vec::new();
    for library in [Library::Java, Library::Librdkafka] {
        for protocol in ["classic", "consumer"] {
            let group = format!("{library:?}-{protocol}");
            cli.ok(&format!("group reset {group} --topic orders --to start --yes"));
            let mut settings = vec![("group.protocol", protocol), ("auto.offset.reset", reset)];
            settings.extend((protocol == "classic").then_some(("heartbeat.interval.ms", "200")));
            let reader = Reader::start(library, &cli.servers, (&group, "orders"), &settings);
            tallies.push(Tally { reader, sequences: vec![BTreeSet::new(); KEYS], early_count: 0 });
        }
    }
    tallies.iter_mut().for_each(|tally| tally.take(PATIENCE).expect("a first record"));
    cli.ok("topic alter orders --partitions 6 --yes");
    cluster.settled("orders");
    write(cluster.any_broker(), BEFORE..BEFORE + AFTER);

    let mut in_parallel = |work: fn(&mut Tally, &Cli)| {
        thread::scope(|scope| tallies.iter_mut().for_each(|tally| _ = scope.spawn(|| work(tally, &cli))));
    };
    in_parallel(Tally::read_until_it_has_heard_of_the_growth);
    kill_coordinator(&mut cluster, &cli, "Java-classic");
    in_parallel(Tally::read_the_rest);
    tallies.into_iter().map(|tally| (tally.reader.group.clone(), tally.early_count)).collect()
}

#[test]
fn lagging_groups_read_every_key_in_order_and_whole_across_growth_and_a_failover() {
    let counts = early_counts(ORDERED, "latest");
    assert!(counts.iter().all(|(_, count)| *count == 0), "{counts:?}");
}

/// With `latest`, they would also miss records.
#[test]
fn without_the_setting_each_of_them_reads_keys_out_of_order() {
    let counts = early_counts("--config penstock.ordered.growth=false", "earliest");
    assert!(counts.iter().all(|(_, count)| *count > 0), "{counts:?}");
}
