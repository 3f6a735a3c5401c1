//! Each group's last rebalances: why they began, how long they took, and what moved.
//!
//! It may use the rest of `group`. A group's entries take turns at a fixed set of keys, so compaction bounds the log as
//! the ring bounds memory. Nothing that a group decides depends on them.

mod round;
mod shares;

use std::collections::BTreeMap;

use bytes::Bytes;

pub use self::round::{Round, Who, stated_reason};
pub use self::shares::Shares;
use super::ids::GroupId;
use super::limits::KEPT_REBALANCES;
use super::metrics::GroupMetrics;
use super::record::GroupRecord;
use crate::cluster::Image;
use crate::coordinator::{Charge, Outcome, Room};
use crate::runtime::clock::Now;
use crate::wire::insight::{Ending, Rebalance};

// What each takes in memory beside its text.
const RING_BYTES: usize = 768;
const ENTRY_BYTES: usize = 128;

/// A [`Rebalance`], which stays JSON until it is asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRebalance {
    /// It counts the group's rebalances.
    pub number: u64,
    pub json: Bytes,
}

/// A group of either protocol, as its history sees it.
pub trait Rebalancing {
    const PROTOCOL: &str;

    fn round(&mut self) -> &mut Option<Box<Round>>;

    /// Whether the log has the group. An entry without it would never be deleted.
    fn is_in_log(&self) -> bool;

    /// Its generation and its count of members, once each has its share.
    fn settled(&self) -> Option<(i32, usize)>;

    fn shares(&self) -> Shares;
}

#[derive(Default)]
struct Ring {
    slots: BTreeMap<i16, StoredRebalance>,
    charge: Charge,
}

impl Ring {
    fn newest_before(&self, number: u64) -> Option<&StoredRebalance> {
        self.slots.values().filter(|it| it.number < number).max_by_key(|it| it.number)
    }
}

#[derive(Default)]
pub struct History {
    rings: BTreeMap<GroupId, Ring>,
    pub metrics: GroupMetrics,
}

impl History {
    /// Call it after each change to a group. It writes the open round if that has news, or has ended.
    pub fn follow<G: Rebalancing>(
        &mut self,
        (group_id, group): (&GroupId, &mut G),
        (image, room): (Option<&Image>, &Room),
        now: Now,
        outcome: &mut Outcome<GroupRecord>,
    ) {
        // A transaction's batch may be aborted.
        if group.round().is_none() || !group.is_in_log() || outcome.transaction.is_some() {
            return;
        }
        let settled = group.settled();
        let Some(mut round) = group.round().take_if(|round| round.has_news || settled.is_some()) else { return };
        let ring = self.rings.get(group_id);
        let next = || {
            ring.and_then(|ring| ring.newest_before(u64::MAX)).map_or(0, |newest| (newest.number + 1) & i64::MAX as u64)
        };
        let number = *round.number.get_or_insert_with(next);
        let mut entry = round.entry(G::PROTOCOL);
        match settled {
            Some((generation, members)) => {
                let last = ring.and_then(|ring| ring.newest_before(number)).and_then(read);
                (entry.generation, entry.members) = (Some(generation), Some(members));
                round.finish(&mut entry, &group.shares(), last.as_ref(), image, now);
                entry.causes.first().into_iter().for_each(|cause| self.metrics.count_rebalance(cause.kind));
            }
            None => *group.round() = Some(round),
        }
        let json = serde_json::to_vec(&entry).unwrap_or_default().into_boxed_slice().into();
        self.write(group_id, StoredRebalance { number, json }, room, outcome);
    }

    /// It is applied at once, since the same request may end another round.
    fn write(&mut self, group_id: &GroupId, entry: StoredRebalance, room: &Room, outcome: &mut Outcome<GroupRecord>) {
        let slot = (entry.number % KEPT_REBALANCES) as i16;
        let slots = self.rings.get(group_id).into_iter().flat_map(|ring| ring.slots.keys());
        let given_up: Vec<_> =
            slots.filter(|other| **other != slot && room.is_half_full()).map(|it| (*it, None)).collect();
        let entry = Some(entry).filter(|entry| room.fits_new(RING_BYTES + entry.json.len()));
        for (slot, entry) in given_up.into_iter().chain([(slot, entry)]) {
            outcome.record(GroupRecord::Rebalance(group_id.clone(), slot, entry.clone()));
            self.apply(group_id.clone(), slot, entry, room);
        }
    }

    pub fn apply(&mut self, group_id: GroupId, slot: i16, entry: Option<StoredRebalance>, room: &Room) {
        let ring = self.rings.entry(group_id.clone()).or_default();
        match entry {
            Some(entry) => ring.slots.insert(slot, entry),
            None => ring.slots.remove(&slot),
        };
        let entries_bytes: usize = ring.slots.values().map(|entry| ENTRY_BYTES + entry.json.len()).sum();
        room.charge(&mut ring.charge, RING_BYTES + group_id.as_str().len() + entries_bytes);
        if ring.slots.is_empty() {
            self.rings.remove(&group_id);
        }
    }

    /// The oldest first. `open` is the group's round, if it is in one.
    pub fn of(&self, group_id: &GroupId, open: Option<&Round>) -> Vec<Rebalance> {
        let mut stored: Vec<_> = self.rings.get(group_id).into_iter().flat_map(|ring| ring.slots.values()).collect();
        stored.sort_by_key(|entry| entry.number);
        let show = |stored: &StoredRebalance| {
            let entry = read(stored)?;
            let is_cut_off = entry.ending == Ending::Running && open.is_none_or(|it| it.number != Some(stored.number));
            Some(Rebalance { ending: if is_cut_off { Ending::Interrupted } else { entry.ending }, ..entry })
        };
        stored.into_iter().filter_map(show).collect()
    }

    pub fn tombstones_of(&self, group_id: &GroupId) -> impl Iterator<Item = GroupRecord> {
        let slots = self.rings.get(group_id).into_iter().flat_map(|ring| ring.slots.keys());
        slots.map(|slot| GroupRecord::Rebalance(group_id.clone(), *slot, None))
    }
}

fn read(stored: &StoredRebalance) -> Option<Rebalance> {
    serde_json::from_slice(&stored.json).ok()
}
