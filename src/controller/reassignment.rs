//! Moving partitions to other brokers, and calling a move off.

use std::collections::BTreeSet;

use rkyv::{Archive, Deserialize, Serialize};

use super::limits::{self, REQUEST_MAX_PARTITIONS};
use super::placement::Placement;
use super::revising::Draft;
use super::state::PartitionKey;
use super::{Controller, Decision, Verdicts};
use crate::cluster::{Assignment, Image, MetadataRecord, unknown_partition};
use crate::wire::{ErrorCode, NodeId, PartitionIndex, Refusal};

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct Reassign {
    pub moves: Vec<Move>,
    pub may_change_factor: bool,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct Move {
    pub topic: String,
    pub partition: PartitionIndex,
    /// The preferred leader comes first. `None` cancels the reassignment in progress.
    pub target: Option<Vec<NodeId>>,
}

impl Controller {
    pub(super) fn reassign(&self, command: &Reassign, view: &Image) -> Decision<Verdicts<()>> {
        if let Err(refusal) = limits::check_request("partitions", command.moves.len(), REQUEST_MAX_PARTITIONS) {
            return Decision::without_records(vec![Err(refusal); command.moves.len()]);
        }
        let (mut placement, mut seen, mut records) = (Placement::new(self, view), BTreeSet::new(), Vec::new());
        let decide = |Move { topic, partition, target }: &Move| {
            let topic = self.topic_named(topic)?;
            let assignment = topic.assignment(*partition).ok_or_else(|| unknown_partition(topic, *partition))?;
            let key = (topic.id, *partition);
            if !seen.insert(key) {
                let message = "the request names this partition twice; name it once";
                return Err(Refusal::new(ErrorCode::InvalidRequest, message));
            }
            records.extend(match target {
                Some(nodes) => start(key, assignment, nodes, command.may_change_factor, &mut placement)?,
                None => cancel(key, assignment, &mut placement)?,
            });
            Ok(())
        };
        let reply = command.moves.iter().map(decide).collect();
        Decision { records: placement.finish(records), reply }
    }
}

fn start(
    key: PartitionKey,
    assignment: &Assignment,
    nodes: &[NodeId],
    may_change_factor: bool,
    placement: &mut Placement,
) -> Result<Option<MetadataRecord>, Refusal> {
    let (old, new) = (assignment.replicas().len(), placement.brokers(nodes)?.len());
    if old != new && !may_change_factor {
        let message = format!(
            "the replication factor would go from {old} to {new}, which the request forbids; name {old} broker(s)"
        );
        return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
    }
    Ok(Draft::new(key, assignment, placement).reassign(nodes).into_record())
}

fn cancel(
    key: PartitionKey,
    assignment: &Assignment,
    placement: &mut Placement,
) -> Result<Option<MetadataRecord>, Refusal> {
    if !assignment.is_being_reassigned() {
        let message = "the partition has no reassignment to cancel; list those in progress";
        return Err(Refusal::new(ErrorCode::NoReassignmentInProgress, message));
    }
    Ok(Draft::new(key, assignment, placement).cancel().into_record())
}
