//! What a group's membership means for its offsets, whichever protocol it speaks.

use std::ops::Bound;

use super::classic::{Claim, ClassicGroup, Subscriptions};
use super::commits::{CommitKind, CommitRequest};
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
        let CommitRequest { claim, kind, .. } = request;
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
    pub fn admit_fetch(&self, _group_id: &GroupId, _claim: &Claim) -> Result<(), ErrorCode> {
        Ok(())
    }

    /// One that only commits offsets is an Empty classic group, as in Kafka.
    pub(super) fn note_offset_of(&mut self, group_id: &GroupId) {
        let blank = |group_id: &GroupId| ClassicGroup::new(group_id.clone());
        self.classic.entry(group_id.clone()).or_insert_with_key(blank).mark_stored();
    }

    pub(super) fn subscriptions_of(&self, group_id: &GroupId) -> Result<Subscriptions, ErrorCode> {
        self.classic.get(group_id).ok_or(ErrorCode::GroupIdNotFound)?.subscriptions()
    }

    pub(super) fn need_of(&self, group_id: &GroupId) -> Need {
        self.classic.get(group_id).map_or(Need::Unknown, ClassicGroup::need)
    }

    pub(super) fn first_group(&self, from: Bound<&GroupId>) -> Option<&GroupId> {
        self.classic.range((from, Bound::Unbounded)).next().map(|(group_id, _)| group_id)
    }

    /// The group has no members and no offsets.
    pub(super) fn erase_unused(&mut self, group_id: &GroupId, _now: Now, outcome: &mut Outcome<GroupRecord>) {
        // One that has just handed out a member id is about to be used.
        if self.classic.get(group_id).is_some_and(|group| group.poll_timeout().is_none()) {
            outcome.record(GroupRecord::ClassicGroup(group_id.clone(), None));
        }
    }
}
