//! One group under random members of both protocols, lost messages, changing topics and coordinator failovers.
//!
//! The members are models of well-behaved clients, and what they believe is what counts: no two may ever believe that
//! they own one partition. `PENSTOCK_SEED` picks the first seed, and `PENSTOCK_SEEDS` how many.

mod host;
mod leader;
mod member;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::rig::*;
use host::Host;
use member::{Kind, Member};

const STRIDE: Duration = Duration::from_millis(100);
const FAULTY_STRIDES: usize = 1_000;
const CALM_STRIDES: usize = 400;
const SEATS: usize = 5;

/// How often each thing that the test is about has happened.
type Tally = BTreeMap<&'static str, usize>;

struct World {
    host: Host,
    seats: [Option<Member>; SEATS],
    /// Newcomers speak one protocol for a while, so that the group migrates both ways.
    prefers_classic: bool,
    classic_kind: Kind,
    last_owners: BTreeMap<TopicPartition, usize>,
    births: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            prefers_classic: random.bool(),
            classic_kind: if random.bool() { Kind::Eager } else { Kind::Cooperative },
            host: Host::new(random),
            seats: Default::default(),
            last_owners: BTreeMap::new(),
            births: 0,
        }
    }

    fn disturb(&mut self) {
        let seat = self.host.random.usize(..SEATS);
        match (self.host.random.usize(..200), &mut self.seats[seat]) {
            (0..14, None) => self.start_member(seat),
            (0..6, Some(member)) => {
                member.leave(&mut self.host);
                self.seats[seat] = None;
            }
            (6, Some(_)) => {
                self.host.count("crashes");
                self.seats[seat] = None;
            }
            (7, Some(member)) => member.stall(&mut self.host),
            (8..10, Some(member)) => member.resubscribe(&mut self.host),
            (20..23, _) => self.host.fail_over(),
            (23, _) => self.host.change_topics(),
            (24, _) => self.prefers_classic ^= self.host.random.bool(),
            _ => {}
        }
    }

    /// The first two seats are those of static members.
    fn start_member(&mut self, seat: usize) {
        self.births += 1;
        let kind = if self.prefers_classic { self.classic_kind } else { Kind::Consumer };
        let instance_id = (seat < 2).then(|| format!("pod-{seat}").as_str().into());
        self.seats[seat] = Some(Member::new(self.births, kind, instance_id, &mut self.host));
    }

    fn stride(&mut self) {
        self.host.advance(STRIDE);
        self.seats.iter_mut().flatten().for_each(|member| member.check_lease(&mut self.host));
        for _ in 0..SEATS {
            if let Some(member) = &mut self.seats[self.host.random.usize(..SEATS)] {
                member.act(&mut self.host);
                self.check_owners();
            }
        }
    }

    fn check_owners(&mut self) {
        let mut owners = BTreeMap::new();
        for member in self.seats.iter().flatten() {
            for partition in &member.owned {
                let other = owners.insert(*partition, member.number);
                assert_eq!(other, None, "{partition:?} has two owners: member {} is the other", member.number);
                if self.last_owners.insert(*partition, member.number).is_some_and(|last| last != member.number) {
                    self.host.count("hand-overs");
                }
            }
        }
    }

    fn settle(&mut self) {
        self.host.is_faulty = false;
        (0..CALM_STRIDES / 2).for_each(|_| self.stride());
        // A classic group leaves it to its clients to notice some changes, and a static member's restart hides them.
        if self.host.groups.describe(&self.host.group_id).is_some() {
            self.seats.iter_mut().flatten().for_each(Member::ask_for_rebalance);
        }
        (0..CALM_STRIDES / 2).for_each(|_| self.stride());

        let members = self.seats.iter().flatten();
        let wanted: Partitions = members.clone().flat_map(|member| member.wanted(&self.host.image)).collect();
        let owned: Partitions = members.clone().flat_map(|member| member.owned.clone()).collect();
        let Host { groups, group_id, .. } = &self.host;
        assert_eq!(owned, wanted, "{:?} {:?}", groups.describe(group_id), groups.describe_consumer(group_id));
        let states: Vec<_> = self.host.groups.list(&ListFilter::new(&[], &[])).iter().map(|it| it.state).collect();
        assert_eq!(states, [if members.count() == 0 { "Empty" } else { "Stable" }]);
        self.host.fail_over();
    }
}

#[test]
fn partition_never_has_two_owners_and_no_acknowledged_commit_is_lost() {
    let number = |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    let (first, count) = (number("PENSTOCK_SEED", 0), number("PENSTOCK_SEEDS", 60));
    let mut tally = Tally::new();
    for seed in first..first + count {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..FAULTY_STRIDES {
            world.disturb();
            world.stride();
        }
        world.settle();
        for name in ["hand-overs", "commits found after a failover"] {
            assert!(world.host.tally.contains_key(name), "the run had no {name}");
        }
        world.host.tally.into_iter().for_each(|(name, times)| *tally.entry(name).or_default() += times);
    }
    println!("{tally:#?}");
    let faults = ["lost batches", "compactions", "lagging coordinators", "crashes", "lapses", "expulsions"];
    for name in faults.into_iter().chain(["upgrades", "downgrades", "pauses"]) {
        assert!(count < 10 || tally.contains_key(name), "the runs had no {name}");
    }
}
