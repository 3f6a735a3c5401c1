//! What a node asks about its own replicas: moving one to another of its folders, and replacing one that it has lost.

use std::collections::BTreeSet;

use rkyv::{Archive, Deserialize, Serialize};

use super::placement::Placement;
use super::revising::Draft;
use super::{Controller, Decision, Verdicts};
use crate::cluster::Image;
use crate::wire::{DirectoryId, ErrorCode, NodeId, PartitionIndex, Refusal, ReplicaId, TopicId};

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct Relocate {
    pub node: NodeId,
    pub moves: Vec<(TopicId, PartitionIndex, DirectoryId)>,
}

pub type LostReplica = (TopicId, PartitionIndex, ReplicaId);

/// It does no harm twice. A partition's only replica is never replaced, or the partition would start again empty.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct ReplaceLost(pub Vec<LostReplica>);

impl Controller {
    pub(super) fn relocate(&self, Relocate { node, moves }: &Relocate, view: &Image) -> Decision<Verdicts<()>> {
        let (mut placement, mut seen, mut records) = (Placement::new(self, view), BTreeSet::new(), Vec::new());
        let decide = |&(topic, partition, directory): &(TopicId, PartitionIndex, DirectoryId)| {
            let assignment = self.image.topic_by_id(topic).and_then(|topic| topic.assignment(partition));
            let Some(assignment) = assignment.filter(|it| it.replicas().iter().any(|replica| replica.node == *node))
            else {
                return Err(Refusal::new(ErrorCode::ReplicaNotAvailable, "the broker has no replica of the partition"));
            };
            let Some(directory) = placement.directories.current(*node, directory) else {
                return Err(Refusal::new(ErrorCode::LogDirNotFound, "the broker has not registered that folder"));
            };
            if !seen.insert((topic, partition)) {
                return Err(Refusal::new(ErrorCode::InvalidRequest, "the request names this partition twice"));
            }
            let draft = Draft::new((topic, partition), assignment, &mut placement);
            records.extend(draft.move_to_directory(*node, directory).into_record());
            Ok(())
        };
        let reply = moves.iter().map(decide).collect();
        Decision { records: placement.finish(records), reply }
    }

    /// One of each partition: a second record would be made from the same state as the first.
    pub(super) fn replace_lost(&self, lost: &[LostReplica], view: &Image) -> Decision<()> {
        let (mut placement, mut seen) = (Placement::new(self, view), BTreeSet::new());
        let replace = |&(topic, partition, replica): &LostReplica| {
            let assignment = self.image.assignment(topic, partition).filter(|it| it.can_spare(replica))?;
            seen.insert((topic, partition))
                .then(|| Draft::new((topic, partition), assignment, &mut placement).replace_lost(replica))
        };
        let records = lost.iter().filter_map(replace).collect();
        Decision { records: placement.finish(records), reply: () }
    }
}
