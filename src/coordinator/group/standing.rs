//! What a group's membership means for its offsets, whichever protocol it speaks.

use std::ops::Bound;

use super::classic::{Claim, ClassicGroup, Subscriptions};
use super::commits::{CommitKind, CommitRequest};
use super::consumer::ConsumerGroup;
use super::groups::Groups;
use super::ids::GroupId;
use super::record::GroupRecord;
use crate::coordinator::Outcome;
use crate::runtime::clock::Now;
use crate::wire::ErrorCode;

/// Which of a group's offsets may expire.
#[derive(Clone, Copy)]
pub enum Need {
    /// None: nobody knows what the members read.
    Unknown,
    /// Those of the topics that no member subscribes to.
    Subscribed,
    /// All. If the group has had members, the retention runs from when the last left, at the earliest.
    Over { since_ms: Option<i64> },
}

impl Groups {
    pub(super) fn admit_commit(
        &mut self,
        group_id: &GroupId,
        request: &CommitRequest,
        now: Now,
        outcome: &mut Outcome<GroupRecord>,
    ) -> Result<(), ErrorCode> {
        let CommitRequest { claim, kind, commits, .. } = request;
        if let Some(group) = self.consumer.get(group_id) {
            return group.check_commit(claim, *kind, commits.iter().map(|commit| (commit.topic_id, commit.partition)));
        }
        if claim.generation.is_some() && !self.classic.contains_key(group_id) {
            let knows_not_found = *kind == CommitKind::Plain;
            return Err(if knows_not_found { ErrorCode::GroupIdNotFound } else { ErrorCode::IllegalGeneration });
        }
        self.check_room_for(group_id)?;
        self.change_classic(group_id, now, outcome, |group, step| match kind {
            CommitKind::Transactional => group.admit_staging(claim),
            CommitKind::Plain | CommitKind::BeforeEpochs => group.admit_commit(claim, step),
        })
    }

    /// Whether the asker may read the group's offsets. A classic group shows them to anyone.
    pub fn admit_fetch(&self, group_id: &GroupId, claim: &Claim) -> Result<(), ErrorCode> {
        self.consumer.get(group_id).map_or(Ok(()), |group| group.check_fetch(claim))
    }

    /// One that only commits offsets is an Empty classic group, as in Kafka.
    pub(super) fn note_offset_of(&mut self, group_id: &GroupId) {
        if self.consumer.contains_key(group_id) {
            return;
        }
        let blank = |group_id: &GroupId| ClassicGroup::new(group_id.clone());
        let group = self.classic.entry(group_id.clone()).or_insert_with_key(blank);
        group.mark_stored();
        group.pay(&self.room);
    }

    pub(super) fn subscriptions_of(&self, group_id: &GroupId) -> Result<Subscriptions, ErrorCode> {
        match self.consumer.get(group_id) {
            Some(group) => Ok(group.subscriptions()),
            None => self.classic.get(group_id).ok_or(ErrorCode::GroupIdNotFound)?.subscriptions(),
        }
    }

    pub(super) fn need_of(&self, group_id: &GroupId) -> Need {
        match self.consumer.get(group_id).map(ConsumerGroup::emptied_at_ms) {
            Some(None) => Need::Subscribed,
            Some(since_ms) => Need::Over { since_ms },
            None => self.classic.get(group_id).map_or(Need::Unknown, ClassicGroup::need),
        }
    }

    pub(super) fn first_group(&self, from: Bound<&GroupId>) -> Option<&GroupId> {
        let classic = self.classic.range((from, Bound::Unbounded)).next().map(|(group_id, _)| group_id);
        let consumer = self.consumer.range((from, Bound::Unbounded)).next().map(|(group_id, _)| group_id);
        classic.into_iter().chain(consumer).min()
    }

    /// The group has no members and no offsets.
    pub(super) fn erase_unused(&mut self, group_id: &GroupId, now: Now, outcome: &mut Outcome<GroupRecord>) {
        // One that has just handed out a member id is about to be used.
        if self.classic.get(group_id).is_none_or(|group| group.poll_timeout().is_none()) {
            self.erase(group_id, now, outcome);
        }
    }

    /// Writes tombstones for all that a group without members has, but its offsets. The group's own come last.
    pub(super) fn erase(&mut self, group_id: &GroupId, now: Now, outcome: &mut Outcome<GroupRecord>) {
        outcome.records.extend(self.history.tombstones_of(group_id).chain(self.gates.tombstone_of(group_id)));
        if self.change_consumer(group_id, now, outcome, ConsumerGroup::erase).is_none() {
            outcome.record(GroupRecord::ClassicGroup(group_id.clone(), None));
        }
    }
}
