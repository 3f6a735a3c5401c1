//! Who may commit and fetch a consumer group's offsets.

use super::group::ConsumerGroup;
use super::record::{Epoch, TopicPartition};
use crate::coordinator::group::classic::Claim;
use crate::coordinator::group::commits::CommitKind;
use crate::coordinator::group::ids::MemberId;
use crate::wire::ErrorCode;

impl ConsumerGroup {
    /// A commit may cross the heartbeat that raises the epoch. It holds for partitions that the member has had since.
    pub fn check_commit(
        &self,
        claim: &Claim,
        kind: CommitKind,
        mut partitions: impl Iterator<Item = TopicPartition>,
    ) -> Result<(), ErrorCode> {
        // Old transactional producers do not say which member they commit for.
        if (claim.generation.is_none() && self.is_empty())
            || (kind == CommitKind::Transactional && *claim == Claim::default())
        {
            return Ok(());
        }
        let id = self.members.identify(claim.member_id.as_ref(), None)?;
        if kind == CommitKind::BeforeEpochs && !self.is_classic(&id) {
            return Err(ErrorCode::UnsupportedVersion);
        }
        let progress = self.members.progress(&id);
        let holds = claimed_epoch(claim).zip(progress.epoch).is_some_and(|(claimed, own)| {
            let is_kept = |partition| progress.held_since(&partition).is_some_and(|since| since <= claimed);
            claimed == own || (claimed < own && partitions.all(is_kept))
        });
        if holds { Ok(()) } else { Err(self.stale(&id)) }
    }

    /// An administrator claims nothing, and may always fetch.
    pub fn check_fetch(&self, claim: &Claim) -> Result<(), ErrorCode> {
        if claim.member_id.is_none() && claim.generation.is_none() {
            return Ok(());
        }
        let id = self.members.identify(claim.member_id.as_ref(), None)?;
        let is_current = claimed_epoch(claim).is_some_and(|epoch| self.members.progress(&id).epoch == Some(epoch));
        if is_current { Ok(()) } else { Err(self.stale(&id)) }
    }

    fn stale(&self, id: &MemberId) -> ErrorCode {
        if self.is_classic(id) { ErrorCode::IllegalGeneration } else { ErrorCode::StaleMemberEpoch }
    }
}

/// A member's epoch travels where a classic member's generation does.
pub(super) fn claimed_epoch(claim: &Claim) -> Option<Epoch> {
    claim.generation.map(|generation| Epoch(generation.0))
}
