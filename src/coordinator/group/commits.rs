//! Committing offsets, at once or in a transaction. The caller has checked the topics against the cluster's metadata.

use std::sync::Arc;

use super::classic::Claim;
use super::groups::Groups;
use super::ids::{GroupId, TopicName};
use super::limits::{COMMIT_MAX_BYTES, TEXT_MAX_BYTES};
use super::offsets::Offsets;
use super::record::{CommittedOffset, GroupRecord, OffsetKey};
use crate::coordinator::Outcome;
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::wire::{ErrorCode, LeaderEpoch, Offset, PartitionIndex, ProducerId, TopicId};

/// What a record of a commit takes beside its texts, at most.
const COMMIT_OVERHEAD_BYTES: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitKind {
    Plain,
    /// From a client that knows neither member epochs nor GROUP_ID_NOT_FOUND.
    BeforeEpochs,
    Transactional,
}

#[derive(Clone, Debug)]
pub struct CommitRequest {
    pub kind: CommitKind,
    pub claim: Claim,
    /// Old clients may name a retention of their own.
    pub retention_ms: Option<i64>,
    pub commits: Vec<Commit>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub topic: TopicName,
    pub topic_id: TopicId,
    pub partition: PartitionIndex,
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
    pub metadata: Arc<str>,
}

/// One code for each partition of the request, in order, or one for the whole group.
pub type PartitionCodes = Result<Vec<ErrorCode>, ErrorCode>;

impl Groups {
    pub fn commit_offsets(
        &mut self,
        group_id: &GroupId,
        request: CommitRequest,
        now: Now,
        reply: Reply<PartitionCodes>,
    ) -> Outcome<GroupRecord> {
        let mut outcome = Outcome::default();
        let codes = self.commit(group_id, request, now, &mut outcome);
        outcome.reply(reply, codes);
        outcome
    }

    /// The offsets count once the producer's transaction commits. The caller has verified that it is open.
    pub fn stage_offsets(
        &mut self,
        group_id: &GroupId,
        (producer, epoch): (ProducerId, i16),
        request: CommitRequest,
        now: Now,
        reply: Reply<PartitionCodes>,
    ) -> Outcome<GroupRecord> {
        let mut outcome = Outcome { transaction: Some((producer, epoch)), ..Outcome::default() };
        let codes = self.commit(group_id, request, now, &mut outcome);
        outcome.reply(reply, codes);
        outcome
    }

    fn commit(
        &mut self,
        group_id: &GroupId,
        request: CommitRequest,
        now: Now,
        outcome: &mut Outcome<GroupRecord>,
    ) -> PartitionCodes {
        self.admit_commit(group_id, &request, now, outcome)?;
        let fitting = request.commits.iter().filter(|commit| self.metadata_fits(&commit.metadata));
        if fitting.map(|commit| commit.size_bytes(group_id)).sum::<usize>() > COMMIT_MAX_BYTES {
            return Err(ErrorCode::InvalidCommitOffsetSize);
        }
        if !self.has_room_for(group_id, &request) {
            self.room.report_refusal(format_args!("more offsets of group {group_id:?}"));
            return Err(ErrorCode::InvalidCommitOffsetSize);
        }
        let store = |commit: Commit| {
            if !self.metadata_fits(&commit.metadata) {
                return ErrorCode::OffsetMetadataTooLarge;
            }
            outcome.record(commit.into_record(group_id, request.retention_ms, now));
            ErrorCode::None
        };
        Ok(request.commits.into_iter().map(store).collect())
    }

    /// An offset that takes the place of one no smaller needs none.
    fn has_room_for(&self, group_id: &GroupId, request: &CommitRequest) -> bool {
        let commits = || request.commits.iter().filter(|commit| self.metadata_fits(&commit.metadata));
        let staged_bytes = |it: &Commit| match request.kind {
            CommitKind::Transactional => Offsets::staged_bytes(group_id, &it.topic, &it.metadata),
            CommitKind::Plain | CommitKind::BeforeEpochs => 0,
        };
        let most_bytes = |it: &Commit| Offsets::new_bytes(group_id, &it.topic, &it.metadata, true) + staged_bytes(it);
        // Nearly always, and it spares a look-up for each offset.
        if self.room.fits_new(request.commits.iter().map(most_bytes).sum()) {
            return true;
        }
        let (mut new_bytes, mut growth_bytes, mut last_new_topic) = (0, 0, None);
        for commit @ Commit { topic, partition, metadata, .. } in commits() {
            growth_bytes += staged_bytes(commit);
            if let Some(slot) = self.offsets.get(group_id, topic, *partition) {
                growth_bytes +=
                    metadata.len().saturating_sub(slot.committed.as_ref().map_or(0, |it| it.metadata.len()));
            } else {
                new_bytes +=
                    Offsets::new_bytes(group_id, topic, metadata, last_new_topic.replace(topic) != Some(topic));
            }
        }
        self.room.fits_new(new_bytes) && self.room.fits_growth(new_bytes + growth_bytes)
    }

    /// Despite its name, Kafka applies `offset.metadata.max.bytes` to a count of UTF-16 units.
    fn metadata_fits(&self, metadata: &str) -> bool {
        metadata.len() <= TEXT_MAX_BYTES && metadata.encode_utf16().count() <= self.config.offset_metadata_max_bytes
    }
}

impl Commit {
    fn size_bytes(&self, group_id: &GroupId) -> usize {
        COMMIT_OVERHEAD_BYTES + group_id.as_str().len() + self.topic.as_str().len() + self.metadata.len()
    }

    pub(super) fn into_record(self, group_id: &GroupId, retention_ms: Option<i64>, now: Now) -> GroupRecord {
        let key = OffsetKey { group_id: group_id.clone(), topic: self.topic, partition: self.partition };
        let expires_at_ms = retention_ms.map(|retention_ms| now.wall_ms.saturating_add(retention_ms));
        let committed = CommittedOffset {
            offset: self.offset,
            leader_epoch: self.leader_epoch.filter(|_| expires_at_ms.is_none()),
            metadata: self.metadata,
            committed_at_ms: now.wall_ms,
            expires_at_ms,
            topic_id: expires_at_ms.is_none().then_some(self.topic_id),
        };
        GroupRecord::Offset(key, Some(committed))
    }
}
