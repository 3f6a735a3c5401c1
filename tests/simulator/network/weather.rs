//! The network's faults. Each ends by itself.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use penstock::runtime::clock::Moment;
use penstock::wire::NodeId;
use smallvec::{SmallVec, smallvec};

use crate::chance::Chance;
use crate::tally::Tally;

const LONGEST_LATENESS_MS: usize = 2000;

#[derive(Default)]
pub struct Weather {
    /// From one node to another, and until when.
    cuts: BTreeMap<(NodeId, NodeId), Moment>,
    /// One message in so many is mishandled, until then.
    storm: (u32, Moment),
    /// No cut lasts longer, and no late message is on its way.
    calm_from: Moment,
}

impl Weather {
    pub fn cut(&mut self, from: NodeId, to: NodeId, until: Moment) {
        self.cuts.insert((from, to), until);
        self.calm_from = self.calm_from.max(until);
    }

    pub fn storm(&mut self, rarity: u32, until: Moment) {
        self.storm = (rarity, until);
        self.calm_from = self.calm_from.max(until + Duration::from_millis(LONGEST_LATENESS_MS as u64));
    }

    pub fn calm_from(&self) -> Moment {
        self.calm_from
    }

    pub fn is_cut(&self, from: NodeId, to: NodeId, now: Moment) -> bool {
        self.cuts.get(&(from, to)).is_some_and(|until| now < *until)
    }

    /// How late each copy of a message arrives. Later messages overtake a late one.
    pub fn copies(
        &self,
        (from, to): (NodeId, NodeId),
        now: Moment,
        random: &mut Rng,
        tally: &Tally,
    ) -> SmallVec<[Duration; 2]> {
        if self.is_cut(from, to, now) {
            return smallvec![];
        }
        if now >= self.storm.1 || !random.one_in(self.storm.0) {
            return smallvec![Duration::ZERO];
        }
        let late = Duration::from_millis(random.magnitude(LONGEST_LATENESS_MS) as u64);
        let (what, copies) = match random.u8(..3) {
            0 => ("messages lost", smallvec![]),
            1 => ("messages delayed", smallvec![late]),
            _ => ("messages duplicated", smallvec![Duration::ZERO, late]),
        };
        tally.count(what);
        copies
    }
}
