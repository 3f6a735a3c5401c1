//! What a shard asks its driver to pass on.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::receipt::Receipt;
use crate::cluster::{Barrier, Change, Founding, Image, Leadership};
use crate::controller::{LostReplica, Parent};
use crate::peer::Header;
use crate::replication::Liveness;
use crate::runtime::mesh::ShardId;
use crate::wire::{DirectoryId, PartitionIndex, ReplicaId, TopicId};

pub type Announcement = (TopicId, PartitionIndex, Leadership);

/// They must be carried out in order.
pub enum Message {
    /// For [`super::Shard::place`] on every shard.
    Place(Arc<Image>, Arc<Changes>),
    /// For [`super::Shard::handle_liveness`] on every shard.
    Liveness(Arc<Liveness>),
    /// For [`super::Shard::handle_announcements`] on the first shard.
    Announce(Vec<Announcement>),
    /// For [`super::Shard::handle_report`] on the first shard.
    Report(Report),
    /// For [`super::Shard::handle_calls`] on that shard.
    Calls(ShardId, Vec<Header>),
    /// For [`super::Shard::handle_published`] on every shard, and then for requests to read.
    Publish(Arc<Image>),
    /// To be stored in the manifest, and then given to [`super::Shard::handle_founding_stored`].
    StoreFounding(Founding),
    /// An answer that must not leave before the messages ahead of it have been carried out.
    Then(Box<dyn FnOnce()>),
}

/// What a shard has learnt that the whole cluster must know.
pub enum Report {
    Room {
        directory: DirectoryId,
        shard: ShardId,
        is_full: bool,
    },
    Failed {
        directory: DirectoryId,
        cause: String,
    },
    /// The metadata log puts these there, and the journal that had them was damaged.
    Lost(Vec<LostReplica>),
    Barriers(Vec<(Parent, Barrier)>),
}

/// What a stretch of the metadata log changed.
#[derive(Default)]
pub struct Changes {
    /// Topics whose partitions from this one on are new, or have other settings.
    pub(super) topics: BTreeSet<(TopicId, PartitionIndex)>,
    pub(super) reassigned: BTreeSet<(TopicId, PartitionIndex)>,
    pub(super) all_reconfigured: bool,
    /// It asks nothing of replicas, but the coordinators need the new image.
    is_for_groups: bool,
    pub(super) removed_topics: BTreeSet<TopicId>,
    pub(super) removed_replicas: Vec<ReplicaId>,
    pub(super) receipt: Receipt,
    /// A snapshot stood in for some of the stretch.
    pub(super) is_restored: bool,
}

impl Changes {
    pub(super) fn note(&mut self, change: Change) {
        match change {
            Change::None => {}
            Change::PartitionsAdded { topic, from } => drop(self.topics.insert((topic.id, from))),
            Change::TopicReconfigured(topic) => drop(self.topics.insert((topic, PartitionIndex(0)))),
            Change::AllReconfigured => self.all_reconfigured = true,
            Change::ForGroups => self.is_for_groups = true,
            Change::Reassigned { topic, partition, removed } => {
                self.reassigned.insert((topic, partition));
                self.removed_replicas.extend(removed);
            }
            Change::ReplicasRemoved(replicas) => self.removed_replicas.extend(replicas),
            Change::TopicRemoved { id, replicas, .. } => {
                self.removed_topics.insert(id);
                self.removed_replicas.extend(replicas.iter().map(|(_, replica)| replica.id));
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.topics.is_empty()
            && self.reassigned.is_empty()
            && self.removed_topics.is_empty()
            && self.removed_replicas.is_empty()
            && !self.all_reconfigured
            && !self.is_for_groups
    }
}
