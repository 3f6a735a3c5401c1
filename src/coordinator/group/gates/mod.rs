//! Holds a topic's new partitions back from a group until it has read what their keys had in the old ones.
//!
//! It may use the rest of `group`. Whether a gate is shut follows from the metadata, the group's offsets and what an
//! operator has lifted. What is withheld is stored in the batch that stores the assignment, so that the next
//! coordinator knows to give it out. No new partition is given out before the group has an offset on it.

mod requests;
mod rule;
mod screening;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::screening::Gatekeeper;
use super::ids::GroupId;
use super::record::GroupRecord;
use crate::coordinator::{Charge, Deadlines, Outcome, Room};
use crate::runtime::clock::Moment;

/// It also gathers gates that open close together into one rebalance.
const REVIEW_INTERVAL: Duration = Duration::from_millis(500);
/// A review is followed by a millisecond more of rest for this many partitions.
const PARTITIONS_PER_MS_OF_REST: usize = 20;

// What each takes in memory.
const GROUP_BYTES: usize = 1536;
const TOPIC_BYTES: usize = 256;
const PARTITION_BYTES: usize = 16;

/// What is stored of one group's gates, by topic id.
pub type StoredGates = BTreeMap<u128, TopicGates>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TopicGates {
    /// Left out of the present assignment.
    withheld: BTreeSet<i32>,
    /// The lowest of those that were left out because the coordinator did not know them.
    unknown_from: Option<i32>,
    lifted: BTreeSet<i32>,
}

impl TopicGates {
    fn withheld_count(&self) -> usize {
        self.withheld.len() + usize::from(self.unknown_from.is_some())
    }
}

pub struct Gates {
    by_group: BTreeMap<GroupId, (StoredGates, Charge)>,
    /// Of the groups from which something is withheld.
    reviews: Deadlines<GroupId>,
}

impl Gates {
    pub fn new() -> Self {
        Self { by_group: BTreeMap::new(), reviews: Deadlines::new() }
    }

    pub fn apply(&mut self, group_id: GroupId, gates: Option<StoredGates>, room: &Room) {
        let Some(gates) = gates else { return drop(self.by_group.remove(&group_id)) };
        let of_topic = |it: &TopicGates| TOPIC_BYTES + PARTITION_BYTES * (it.withheld.len() + it.lifted.len());
        let mut charge = Charge::default();
        room.charge(&mut charge, GROUP_BYTES + group_id.as_str().len() + gates.values().map(of_topic).sum::<usize>());
        self.by_group.insert(group_id, (gates, charge));
    }

    pub fn tombstone_of(&self, group_id: &GroupId) -> Option<GroupRecord> {
        self.by_group.contains_key(group_id).then(|| GroupRecord::Gates(group_id.clone(), None))
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.reviews.earliest()
    }

    pub fn schedule_review(&mut self, group_id: &GroupId, now: Moment) {
        let count: usize = self.of(group_id).values().map(TopicGates::withheld_count).sum();
        if count > 0 {
            let rest = Duration::from_millis((count / PARTITIONS_PER_MS_OF_REST) as u64);
            self.reviews.set(group_id.clone(), now + REVIEW_INTERVAL + rest);
        }
    }

    fn of(&self, group_id: &GroupId) -> &StoredGates {
        static NONE: StoredGates = StoredGates::new();
        self.by_group.get(group_id).map_or(&NONE, |(gates, _)| gates)
    }

    /// What stays when nothing is withheld.
    fn lifted_of(&self, group_id: &GroupId) -> StoredGates {
        let lifted =
            |(id, it): (&u128, &TopicGates)| (*id, TopicGates { lifted: it.lifted.clone(), ..Default::default() });
        self.of(group_id).iter().map(lifted).collect()
    }

    /// It is applied at once, since the same request may assign again.
    fn write(&mut self, group_id: &GroupId, mut gates: StoredGates, room: &Room, outcome: &mut Outcome<GroupRecord>) {
        gates.retain(|_, topic| *topic != TopicGates::default());
        if gates != *self.of(group_id) {
            let gates = Some(gates).filter(|gates| !gates.is_empty());
            outcome.record(GroupRecord::Gates(group_id.clone(), gates.clone()));
            self.apply(group_id.clone(), gates, room);
        }
    }
}
