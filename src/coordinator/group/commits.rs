//! Committing, fetching and deleting offsets. The caller has checked the topics against the cluster's metadata.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::classic::Claim;
use super::groups::Groups;
use super::ids::{GroupId, TopicName};
use super::limits::{COMMIT_MAX_BYTES, TEXT_MAX_BYTES};
use super::membership::check_named;
use super::record::{CommittedOffset, GroupRecord, OffsetKey};
use crate::coordinator::Outcome;
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::wire::{ErrorCode, LeaderEpoch, Offset, PartitionIndex, TopicId};

/// What a record of a commit takes beside its texts, at most.
const COMMIT_OVERHEAD_BYTES: usize = 80;

#[derive(Clone, Debug)]
pub struct CommitRequest {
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedTopic {
    pub name: TopicName,
    /// If given, an offset that was committed to another topic of this name does not count.
    pub id: Option<TopicId>,
    pub partitions: Vec<PartitionIndex>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FetchedTopic {
    pub name: TopicName,
    /// The id that it was asked for by.
    pub id: Option<TopicId>,
    pub partitions: Vec<(PartitionIndex, Option<CommittedOffset>)>,
}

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

    /// The wanted offsets in the order asked, or with `None` all that the group has. An unknown group has none.
    pub fn fetch_offsets(&self, group_id: &GroupId, wanted: Option<Vec<WantedTopic>>) -> Vec<FetchedTopic> {
        let Some(wanted) = wanted else {
            let whole = self.offsets.topics_of(group_id).map(|(name, partitions)| FetchedTopic {
                name: name.clone(),
                id: None,
                partitions: partitions.iter().map(|(&index, committed)| (index, Some(committed.clone()))).collect(),
            });
            return whole.collect();
        };
        // Each is answered once: a repeat costs four bytes to ask for, and its metadata may take thousands.
        let mut seen = BTreeSet::new();
        let fetch = |WantedTopic { name, id, mut partitions }| {
            partitions.retain(|&index| seen.insert((name.clone(), index)));
            let is_same_topic = |found: &&CommittedOffset| id.zip(found.topic_id).is_none_or(|(id, own)| id == own);
            let find = |index| (index, self.offsets.get(group_id, &name, index).filter(is_same_topic).cloned());
            let partitions = partitions.into_iter().map(find).collect();
            FetchedTopic { name, id, partitions }
        };
        wanted.into_iter().map(fetch).collect()
    }

    /// Spares the topics that the group's members subscribe to.
    pub fn delete_offsets(
        &mut self,
        group_id: &GroupId,
        partitions: Vec<(TopicName, PartitionIndex)>,
        reply: Reply<PartitionCodes>,
    ) -> Outcome<GroupRecord> {
        let subscriptions = check_named(group_id)
            .and_then(|()| self.classic.get(group_id).ok_or(ErrorCode::GroupIdNotFound))
            .and_then(|group| group.subscriptions());
        let subscriptions = match subscriptions {
            Ok(subscriptions) => subscriptions,
            Err(code) => return Outcome::answer(reply, Err(code)),
        };
        let code =
            |topic| if subscriptions.include(topic) { ErrorCode::GroupSubscribedToTopic } else { ErrorCode::None };
        let mut outcome = Outcome::answer(reply, Ok(partitions.iter().map(|(topic, _)| code(topic)).collect()));
        for (topic, partition) in BTreeSet::from_iter(partitions) {
            if !subscriptions.include(&topic) && self.offsets.get(group_id, &topic, partition).is_some() {
                outcome.record(GroupRecord::Offset(OffsetKey { group_id: group_id.clone(), topic, partition }, None));
            }
        }
        outcome
    }

    /// Deletes every group's offsets for the topics that are gone. An offset from an old client may have no topic id.
    pub fn forget_topics(&mut self, is_gone: impl Fn(&str, Option<TopicId>) -> bool) -> Outcome<GroupRecord> {
        let entries = self.offsets.group_ids().flat_map(|group_id| self.offsets.entries_of(group_id));
        let gone = entries.filter(|(key, committed)| is_gone(key.topic.as_str(), committed.topic_id));
        Outcome {
            records: gone.map(|(key, _)| GroupRecord::Offset(key, None)).collect(),
            is_divisible: true,
            ..Outcome::default()
        }
    }

    fn commit(
        &mut self,
        group_id: &GroupId,
        request: CommitRequest,
        now: Now,
        outcome: &mut Outcome<GroupRecord>,
    ) -> PartitionCodes {
        if request.claim.generation.is_some() && !self.classic.contains_key(group_id) {
            return Err(ErrorCode::GroupIdNotFound);
        }
        self.check_room_for(group_id)?;
        self.change_classic(group_id, now, outcome, |group, step| group.admit_commit(&request.claim, step))?;

        let fitting = request.commits.iter().filter(|commit| self.metadata_fits(&commit.metadata));
        if fitting.map(|commit| commit.size_bytes(group_id)).sum::<usize>() > COMMIT_MAX_BYTES {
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

    /// Despite its name, Kafka applies `offset.metadata.max.bytes` to a count of UTF-16 units.
    fn metadata_fits(&self, metadata: &str) -> bool {
        metadata.len() <= TEXT_MAX_BYTES && metadata.encode_utf16().count() <= self.config.offset_metadata_max_bytes
    }
}

impl Commit {
    fn size_bytes(&self, group_id: &GroupId) -> usize {
        COMMIT_OVERHEAD_BYTES + group_id.as_str().len() + self.topic.as_str().len() + self.metadata.len()
    }

    fn into_record(self, group_id: &GroupId, retention_ms: Option<i64>, now: Now) -> GroupRecord {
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
