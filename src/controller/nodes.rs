//! Nodes joining and leaving the cluster.

use rkyv::{Archive, Deserialize, Serialize};

use super::placement::Placement;
use super::revising::Draft;
use super::state::PartitionKey;
use super::{Controller, Decision};
use crate::cluster::{Assignment, Broker, FormatLevels, Image, MetadataRecord};
use crate::wire::{ErrorCode, NodeId, Refusal};

/// A node sends it at each start.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct Register(pub Broker);

/// The broker's data replicas stay assigned to it, as in Kafka.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct Unregister(pub NodeId);

impl Controller {
    pub(super) fn register(&self, node: Broker, view: &Image) -> Decision<Result<(), Refusal>> {
        if self.image.broker(node.id) == Some(&node) {
            return Decision::without_records(Ok(()));
        }
        if let Err(refusal) = check_folders(&node).and(self.check_levels(&node)).and_then(|()| self.check_roles(&node))
        {
            return Decision::without_records(Err(refusal));
        }
        let (mut placement, mut records) = (Placement::new(self, view), Vec::new());
        placement.directories.register(&node);
        // A replica in a failed folder stays offline, as in Kafka: refilling it might overflow the others.
        for (key, assignment) in self.assignments().filter(|_| !node.has_offline_directory) {
            if assignment.hosted().any(|(it, _)| it.node == node.id && node.directory_of(it.directory).is_none()) {
                records.extend(
                    Draft::new(key, assignment, &mut placement).leave_unknown_directories(node.id).into_record(),
                );
            }
        }
        records.insert(0, MetadataRecord::BrokerRegistered(node));
        Decision { records: placement.finish(records), reply: Ok(()) }
    }

    pub(super) fn unregister(&self, id: NodeId, view: &Image) -> Decision<Result<(), Refusal>> {
        if !self.image.broker(id).is_some_and(|node| node.is_broker) {
            return Decision::without_records(Err(not_registered(id)));
        }
        let (mut placement, mut records) = (Placement::new(self, view), vec![MetadataRecord::BrokerUnregistered(id)]);
        placement.exclude(id);
        for (key, assignment) in self.assignments() {
            if assignment.witness().is_some_and(|witness| witness.node == id) {
                records.extend(Draft::new(key, assignment, &mut placement).fit_witness().into_record());
            }
        }
        Decision { records: placement.finish(records), reply: Ok(()) }
    }

    /// The metadata log's too.
    fn assignments(&self) -> impl Iterator<Item = (PartitionKey, &Assignment)> {
        let topics = self.image.all_topics();
        topics.flat_map(|topic| topic.partitions().map(|(partition, assignment)| ((topic.id, partition), assignment)))
    }

    fn check_levels(&self, node: &Broker) -> Result<(), Refusal> {
        let FormatLevels { lowest, highest } = node.levels;
        let is_at_odds = |other: &&Broker| other.id != node.id && !other.levels.overlap(node.levels);
        let problem = match (self.image.format_level(), self.image.brokers().find(is_at_odds)) {
            (Some(level), _) if node.levels.includes(level) => return Ok(()),
            (Some(level), _) => format!("the cluster is at level {level}; run a release that reads it"),
            (None, Some(other)) => format!("node {} reads none of them; run the same release on both", other.id),
            (None, None) => return Ok(()),
        };
        let message = format!("node {} reads format levels {lowest} to {highest}, and {problem}", node.id);
        Err(Refusal::new(ErrorCode::UnsupportedVersion, message))
    }

    fn check_roles(&self, node: &Broker) -> Result<(), Refusal> {
        let holds_data = |assignment: &Assignment| {
            assignment.hosted().any(|(replica, is_witness)| replica.node == node.id && !is_witness)
        };
        let held =
            || self.image.topics().find(|topic| topic.partitions().any(|(_, assignment)| holds_data(assignment)));
        let problem = if !node.is_controller && self.image.voters().any(|voter| voter == node.id) {
            "is a voter of the metadata log; put controller back in \"process.roles\"".into()
        } else if !node.is_broker
            && let Some(topic) = held()
        {
            format!(
                "holds replicas, such as of topic {:?}; put broker back in \"process.roles\" and reassign them first",
                topic.name
            )
        } else {
            return Ok(());
        };
        let message = format!("node {} cannot give up a role: it {problem}", node.id);
        Err(Refusal::new(ErrorCode::InvalidRegistration, message))
    }
}

/// A partition that was placed on such a node would have no replica, and no node could read its record.
fn check_folders(node: &Broker) -> Result<(), Refusal> {
    let message = || format!("node {} has no data folder online; check \"log.dirs\"", node.id);
    if node.directories.is_empty() { Err(Refusal::new(ErrorCode::InvalidRegistration, message())) } else { Ok(()) }
}

pub(super) fn not_registered(id: NodeId) -> Refusal {
    let message = format!("broker {id} is not registered; describe the cluster to see which are");
    Refusal::new(ErrorCode::BrokerIdNotRegistered, message)
}
