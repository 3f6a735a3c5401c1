//! A consumer group whose members all join at once, each on its own connection, and read nothing.
//!
//! Members act as Kafka's Java consumer does with its defaults, and give a partition up the moment that they are told to.

mod classic;
mod consumer;
mod owners;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kacrab_protocol::KafkaString;

use crate::client::{Connection, Topic};
use crate::interrupt;
use crate::workload::{GroupProtocol, Shape};
use owners::Owners;

const GIVE_UP_AFTER: Duration = Duration::from_secs(300);
const REBALANCE_TIMEOUT_MS: i32 = 300_000;

/// What the members share. Partitions are numbered across the topics, in their order.
struct Group<'a> {
    id: KafkaString,
    topics: &'a [Topic],
    partitions_per_topic: usize,
    owners: Owners,
}

/// One protocol's side of a member. It has at most one request in flight.
trait Member: Sized {
    fn new(number: usize) -> Self;

    fn send(&mut self, connection: &mut Connection, group: &Group) -> Result<()>;

    /// Takes the response if it has come, and says how long to wait before the next request.
    fn receive(&mut self, connection: &mut Connection, group: &mut Group) -> Result<Option<Duration>>;

    /// Empties the group, so that no timer of its fires in a later round.
    fn disband(members: &[Self], connection: &mut Connection, group: &Group) -> Result<()>;
}

/// Forms a new group. Returns the time from the first request until every member holds its even share.
pub fn settle(protocol: GroupProtocol, address: &str, topics: &[Topic], shape: &Shape) -> Result<Duration> {
    let mut group = Group {
        id: format!("penstock-bench-{:08x}", fastrand::u32(..)).into(),
        topics,
        partitions_per_topic: shape.partitions / topics.len(),
        owners: Owners::new(shape.consumers, shape.partitions),
    };
    match protocol {
        GroupProtocol::Classic => group.settle::<classic::ClassicMember>(address, shape.consumers),
        GroupProtocol::Consumer => group.settle::<consumer::ConsumerMember>(address, shape.consumers),
    }
}

impl Group<'_> {
    fn settle<M: Member>(&mut self, address: &str, count: usize) -> Result<Duration> {
        let mut connections = (0..count).map(|_| Connection::open(address)).collect::<Result<Vec<_>>>()?;
        let mut members: Vec<_> = (0..count).map(M::new).collect();
        let began = Instant::now();
        // When each member sends next; never while it waits for a response.
        let mut due = vec![Some(began); count];
        while !self.owners.is_even() {
            ensure!(began.elapsed() < GIVE_UP_AFTER, "the group did not settle in {GIVE_UP_AFTER:?}");
            let next = due.iter().flatten().min().map(|at| at.saturating_duration_since(Instant::now()));
            let timeout = next.map_or(interrupt::CHECK_INTERVAL, |next| next.min(interrupt::CHECK_INTERVAL));
            for number in Connection::wait_for_any(&connections, timeout)? {
                connections[number].flush()?;
                let pause = members[number].receive(&mut connections[number], self);
                if let Some(pause) = pause.with_context(|| format!("member {number} failed"))? {
                    due[number] = Some(Instant::now() + pause);
                }
            }
            let now = Instant::now();
            for number in (0..count).filter(|&number| due[number].take_if(|at| *at <= now).is_some()) {
                members[number].send(&mut connections[number], self)?;
                connections[number].flush()?;
            }
        }
        let elapsed = began.elapsed();
        M::disband(&members, &mut Connection::open(address)?, self)?;
        Ok(elapsed)
    }

    fn topic_names(&self) -> Vec<KafkaString> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    /// The numbers of some partitions of the topic that `is_meant` picks.
    fn numbers(&self, is_meant: impl Fn(&Topic) -> bool, partitions: &[i32]) -> Result<Vec<usize>> {
        let topic = self.topics.iter().position(is_meant).context("it was given a topic that it did not ask for")?;
        let number = |&partition| {
            let index = usize::try_from(partition).ok().filter(|&index| index < self.partitions_per_topic);
            Ok(topic * self.partitions_per_topic + index.context("it was given a partition that does not exist")?)
        };
        partitions.iter().map(number).collect()
    }
}
