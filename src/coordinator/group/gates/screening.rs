//! Takes what is behind a gate out of a new assignment, under either protocol.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::rule::Standing;
use super::{Gates, StoredGates, TopicGates};
use crate::cluster::{Image, Split, Topic};
use crate::coordinator::group::assignment::Assignment;
use crate::coordinator::group::commits::Commit;
use crate::coordinator::group::consumer::{Partitions, TopicPartition};
use crate::coordinator::group::ids::{GroupId, MemberId};
use crate::coordinator::group::limits::COMMIT_MAX_BYTES;
use crate::coordinator::group::offsets::Offsets;
use crate::coordinator::group::record::GroupRecord;
use crate::coordinator::{Outcome, Room};
use crate::runtime::clock::Now;
use crate::wire::{Offset, PartitionIndex, TopicId};

/// What a group is lent for when it assigns.
pub struct Gatekeeper<'a> {
    pub group_id: &'a GroupId,
    pub gates: &'a mut Gates,
    pub offsets: &'a Offsets,
    pub image: Option<&'a Image>,
    pub room: &'a Room,
    pub now: Now,
}

/// One assignment on its way through.
struct Screening<'a> {
    keeper: &'a Gatekeeper<'a>,
    image: &'a Image,
    next: StoredGates,
    /// Those that get offset 0. Without it, `auto.offset.reset=latest` would skip what they took while withheld.
    started: BTreeMap<TopicPartition, Commit>,
    started_bytes: usize,
}

impl Gatekeeper<'_> {
    pub fn narrow_packed(&mut self, assignments: &mut BTreeMap<MemberId, Bytes>, outcome: &mut Outcome<GroupRecord>) {
        self.screen(outcome, |screening| {
            for bytes in assignments.values_mut() {
                let assignment = Assignment::read(bytes.clone());
                let image = screening.image;
                if let Some(narrowed) = assignment.and_then(|it| it.narrowed(image, |of, it| screening.admits(of, it)))
                {
                    *bytes = narrowed;
                }
            }
        });
    }

    /// The partitions of these topics that the coordinator's own assignor must leave out.
    pub fn withhold(
        &mut self,
        topics: impl Iterator<Item = TopicId>,
        outcome: &mut Outcome<GroupRecord>,
    ) -> Partitions {
        let mut withheld = Partitions::new();
        self.screen(outcome, |screening| {
            let image = screening.image;
            for topic in topics.filter(|id| !image.splits(*id).is_empty()).filter_map(|id| image.topic_by_id(id)) {
                let children = image.splits(topic.id).iter().flat_map(Split::children);
                withheld.extend(children.filter(|child| !screening.admits(topic, *child)).map(|it| (topic.id, it)));
            }
        });
        withheld
    }

    /// For an assignment that the coordinator must leave as it is.
    pub fn withhold_nothing(&mut self, outcome: &mut Outcome<GroupRecord>) {
        self.screen(outcome, |_| {});
    }

    fn screen(&mut self, outcome: &mut Outcome<GroupRecord>, narrow: impl FnOnce(&mut Screening<'_>)) {
        let Some(image) = self.image else { return };
        let mut next = self.gates.lifted_of(self.group_id);
        next.retain(|id, _| image.topic_by_id(TopicId(*id)).is_some());
        let mut screening = Screening { keeper: self, image, next, started: BTreeMap::new(), started_bytes: 0 };
        narrow(&mut screening);
        let Screening { next, started, .. } = screening;
        outcome.records.extend(started.into_values().map(|commit| commit.into_record(self.group_id, None, self.now)));
        if let count @ 1.. = next.values().map(TopicGates::withheld_count).sum::<usize>() {
            tracing::info!(
                "group {:?} is not given {count} new partition(s) yet; see `penstock group gates`",
                self.group_id
            );
        }
        self.gates.write(self.group_id, next, self.room, outcome);
        self.gates.schedule_review(self.group_id, self.now.moment);
    }

    pub(super) fn standing<'a>(&'a self, topic: &'a Topic) -> Option<Standing<'a>> {
        let stored = self.gates.of(self.group_id).get(&topic.id.0);
        Standing::of((self.group_id, stored), topic, self.image?, self.offsets)
    }

    /// Whether a new assignment would have any of these.
    pub(super) fn would_admit_any(&self, topic: &Topic, withheld: &BTreeSet<i32>) -> bool {
        let Some(standing) = self.standing(topic) else { return !withheld.is_empty() };
        let can_start = self.room.fits_growth(start_bytes(&standing));
        let mut withheld = withheld.iter().copied().map(PartitionIndex);
        withheld.any(|child| standing.awaited(child).is_none() && (can_start || !standing.lacks_offset(child)))
    }
}

impl Screening<'_> {
    fn admits(&mut self, topic: &Topic, partition: PartitionIndex) -> bool {
        // The leader's metadata is newer than the coordinator's, so the partition may have a gate.
        if partition.0 >= topic.partition_count() {
            let lowest = self.next.entry(topic.id.0).or_default().unknown_from.get_or_insert(partition.0);
            *lowest = partition.0.min(*lowest);
            return false;
        }
        let Some(standing) = self.keeper.standing(topic) else { return true };
        let is_admitted = self.start(&standing, partition) && standing.awaited(partition).is_none();
        if !is_admitted {
            self.next.entry(topic.id.0).or_default().withheld.insert(partition.0);
        }
        is_admitted
    }

    /// Returns false if the partition needs an offset, and there is no room for it.
    fn start(&mut self, standing: &Standing<'_>, partition: PartitionIndex) -> bool {
        let topic_id = standing.topic.id;
        if !standing.lacks_offset(partition) || self.started.contains_key(&(topic_id, partition)) {
            return true;
        }
        let size_bytes = self.started_bytes + start_bytes(standing);
        if size_bytes > COMMIT_MAX_BYTES || !self.keeper.room.fits_growth(size_bytes) {
            return false;
        }
        let (topic, offset, metadata) = (standing.name.clone(), Offset(0), "".into());
        self.started
            .insert((topic_id, partition), Commit { topic, topic_id, partition, offset, leader_epoch: None, metadata });
        self.started_bytes = size_bytes;
        true
    }
}

/// At most what one offset takes, in memory or in its batch.
fn start_bytes(standing: &Standing<'_>) -> usize {
    Offsets::new_bytes(standing.group_id, &standing.name, "", true)
}
