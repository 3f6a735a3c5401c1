//! Which faults come when. The seed alone decides.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;

use crate::rig::{CLIENTS, Host};

pub const NODES: [Host; 3] = [1, 2, 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    /// SIGKILL for one, two or all nodes.
    Kill,
    /// SIGSTOP for one, two or all nodes.
    Pause,
    /// One node, or each, is cut off from the others. Clients still reach it.
    Partition,
    /// One node's packets to the others are dropped, or theirs to it.
    OneWay,
    /// Two nodes are cut off from each other, and both reach the third.
    Bridge,
    /// Nodes get the clients' requests, and their replies are dropped.
    LostReplies,
    /// The file systems of one, two or all nodes have no free block.
    FullDisk,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Kill(Vec<Host>),
    Pause(Vec<Host>),
    Fill(Vec<Host>),
    /// Packets from the first of each pair to the second.
    Drop(Vec<(Host, Host)>),
}

/// Faults that overlap. They begin `stagger` apart, hold, and end `stagger` apart in the same order.
#[derive(Debug, PartialEq)]
pub struct Step {
    pub faults: Vec<(Kind, Fault)>,
    pub stagger: Duration,
    pub hold: Duration,
    /// Often too short to catch up in, so that the next fault meets a cluster that is still recovering.
    pub rest: Duration,
}

pub struct Schedule {
    rng: Rng,
    kinds: Vec<Kind>,
    /// Every kind is dealt once before any is dealt again.
    deck: Vec<Kind>,
}

impl Schedule {
    pub fn new(seed: u64, kinds: &[Kind]) -> Self {
        Self { rng: Rng::with_seed(seed), kinds: kinds.to_vec(), deck: Vec::new() }
    }

    pub fn next_step(&mut self) -> Step {
        let count = self.rng.usize(1..=2);
        // The longest outlast the 1.4 s after which a node is taken for dead, and the 5 s after which its links close.
        let longest_hold_ms = [500, 3000, 8000][self.rng.usize(..3)];
        Step {
            faults: (0..count).map(|_| self.next_fault()).collect(),
            stagger: Duration::from_millis(self.rng.u64(..1500)),
            hold: Duration::from_millis(self.rng.u64(longest_hold_ms / 2..longest_hold_ms)),
            rest: Duration::from_millis(self.rng.u64(..4000)),
        }
    }

    fn next_fault(&mut self) -> (Kind, Fault) {
        if self.deck.is_empty() {
            self.deck.clone_from(&self.kinds);
        }
        let kind = self.deck.swap_remove(self.rng.usize(..self.deck.len()));
        let mut nodes = NODES;
        self.rng.shuffle(&mut nodes);
        let [a, b, c] = nodes;
        let victims = nodes[..[1, 1, 1, 2, 3][self.rng.usize(..5)]].to_vec();
        let both_ways = |pairs: &[(Host, Host)]| pairs.iter().flat_map(|&(x, y)| [(x, y), (y, x)]).collect();
        let fault = match kind {
            Kind::Kill => Fault::Kill(victims),
            Kind::Pause => Fault::Pause(victims),
            Kind::FullDisk => Fault::Fill(victims),
            Kind::Partition if victims.len() == NODES.len() => Fault::Drop(both_ways(&[(a, b), (a, c), (b, c)])),
            Kind::Partition => Fault::Drop(both_ways(&[(a, b), (a, c)])),
            Kind::OneWay if self.rng.bool() => Fault::Drop(vec![(a, b), (a, c)]),
            Kind::OneWay => Fault::Drop(vec![(b, a), (c, a)]),
            Kind::Bridge => Fault::Drop(both_ways(&[(a, b)])),
            Kind::LostReplies => Fault::Drop(victims.iter().map(|&node| (node, CLIENTS)).collect()),
        };
        (kind, fault)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Kill(nodes) => write!(f, "kill {nodes:?}"),
            Self::Pause(nodes) => write!(f, "pause {nodes:?}"),
            Self::Fill(nodes) => write!(f, "full disk on {nodes:?}"),
            Self::Drop(pairs) => {
                f.write_str("drop")?;
                pairs.iter().try_for_each(|&(from, to)| match to {
                    CLIENTS => write!(f, " {from}>clients"),
                    _ => write!(f, " {from}>{to}"),
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(seed: u64, kinds: &[Kind]) -> Vec<Step> {
        let mut schedule = Schedule::new(seed, kinds);
        (0..20).map(|_| schedule.next_step()).collect()
    }

    #[test]
    fn the_seed_decides_the_steps() {
        let all = Kind::value_variants();
        assert_eq!(steps(1, all), steps(1, all));
        assert_ne!(steps(1, all), steps(2, all));
    }

    #[test]
    fn each_chosen_kind_comes_before_any_comes_twice() {
        let chosen = [Kind::Kill, Kind::Bridge, Kind::FullDisk];
        let kinds: Vec<_> = steps(3, &chosen).into_iter().flat_map(|step| step.faults).map(|(kind, _)| kind).collect();
        for hand in kinds.chunks_exact(chosen.len()) {
            assert!(chosen.iter().all(|kind| hand.contains(kind)), "{hand:?}");
        }
    }
}
