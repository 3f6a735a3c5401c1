//! Creates, configures and removes this shard's replicas as the metadata log says.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Changes, Shard};
use crate::cluster::{Founding, Image, METADATA_TOPIC, Topic};
use crate::partition::Partition;
use crate::replication::Members;
use crate::runtime::clock::Now;
use crate::storage::LogName;
use crate::wire::{PartitionIndex, ReplicaId, TopicId};

impl Shard {
    /// `image` is the one that the changes led to. Removals come first, since a new replica may have an old one's name.
    pub fn place(&mut self, image: &Arc<Image>, changes: &Arc<Changes>, now: Now) {
        if self.is_sealed {
            return;
        }
        let is_first = self.image.replace(Arc::clone(image)).is_none();
        let count = self.replicas.len();
        changes.removed_replicas.iter().for_each(|replica| self.remove_replica(*replica, now));
        if !changes.removed_replicas.is_empty() {
            // Without a removal of its own there may be no round to wait for.
            let round =
                if self.replicas.len() < count { self.store.pending_round() } else { self.store.durable_round() };
            self.unsigned.push_back((round, changes.receipt.clone()));
        }
        if is_first || changes.is_restored {
            self.note_unclaimed(image);
        }
        self.show_image_to_coordinators(now);
        let mut topics: BTreeMap<_, _> = changes.topics.iter().rev().copied().collect();
        if changes.all_reconfigured {
            topics.extend(image.topics().map(|topic| (topic.id, PartitionIndex(0))));
            self.reset_throttles();
        }
        for (topic, from) in topics.into_iter().filter_map(|(id, from)| Some((image.any_topic(id)?, from))) {
            (from.0..topic.partition_count())
                .for_each(|partition| self.place_partition(topic, PartitionIndex(partition), now));
        }
        for (topic, partition) in
            changes.reassigned.iter().filter_map(|(id, partition)| Some((image.any_topic(*id)?, *partition)))
        {
            self.place_partition(topic, partition, now);
        }
    }

    pub(super) fn sign_receipts(&mut self) {
        while let Some((_, receipt)) = self.unsigned.pop_front_if(|(round, _)| *round <= self.store.durable_round()) {
            receipt.sign();
        }
    }

    /// The replicas here that hold a topic's data.
    pub fn replica_sizes(&self) -> Vec<(Arc<str>, PartitionIndex, u64)> {
        let size = |replica| {
            let (topic, log) = (self.replicas.get(replica)?.topic.as_ref()?, self.store.log(replica));
            (topic.id != TopicId::METADATA && !log.name().is_witness)
                .then(|| (Arc::clone(&topic.name), log.name().partition, log.size_bytes()))
        };
        self.replicas.ids().into_iter().filter_map(size).collect()
    }

    /// There are such only after the metadata log was forced onto a survivor that lacked their creation, or
    /// after this folder was away for so long that the controller has forgotten their removal.
    fn note_unclaimed(&mut self, image: &Image) {
        for replica in self.replicas.ids() {
            let name = self.store.log(replica).name();
            let assignment = image.assignment(name.topic_id, name.partition);
            if !assignment.is_some_and(|assignment| assignment.hosted().any(|(hosted, _)| hosted.id == replica)) {
                tracing::warn!(
                    "the metadata log does not know the replica in {:?}; it is kept, and not served",
                    name.folder()
                );
                self.unclaimed_folders.insert(name.folder());
            }
        }
    }

    fn place_partition(&mut self, topic: &Arc<Topic>, partition: PartitionIndex, now: Now) {
        let Some(assignment) =
            topic.assignment(partition).filter(|_| self.sharding.owner(&topic.name, partition) == self.id)
        else {
            return;
        };
        let directory = self.directory;
        for (replica, is_witness) in assignment.hosted().filter(|(replica, _)| replica.directory == directory) {
            if self.replicas.get(replica.id).is_none() {
                let (first_replicas, first_witness) = assignment.founders();
                let founders = Some(Members::new(0, first_replicas, first_witness))
                    .filter(|founders| founders.contains(replica.id));
                let name = LogName { topic: topic.name.to_string(), topic_id: topic.id, partition, is_witness };
                if !self.unclaimed_folders.is_empty() && self.unclaimed_folders.contains(&name.folder()) {
                    tracing::error!(
                        "cannot host {:?}: an unknown replica has its folder; use another topic name",
                        name.folder()
                    );
                    continue;
                }
                self.create_replica(replica.id, name, founders);
            }
            self.replicas.get_mut(replica.id).into_iter().for_each(|hosted| hosted.topic = Some(Arc::clone(topic)));
            self.limit_segment_age(replica.id, &topic.config.cleanup);
            let segment_bytes =
                if topic.id == TopicId::METADATA { self.metadata_segment_bytes() } else { topic.config.segment_bytes };
            let target = Members::of(assignment);
            self.run(replica.id, now, |partition, env| {
                partition.group.configure(target, segment_bytes);
                partition.group.tick(env);
            });
        }
    }

    /// Only into an empty journal: a founder that was replaced and removed must not come back without its votes.
    pub(super) fn create_founding_replica(&mut self, founding: &Founding) {
        if let Some(own) =
            founding.voters.iter().find(|voter| voter.directory == self.directory).filter(|_| self.replicas.len() == 0)
        {
            let name = LogName {
                topic: METADATA_TOPIC.into(),
                topic_id: TopicId::METADATA,
                partition: PartitionIndex(0),
                is_witness: false,
            };
            self.create_replica(own.id, name, Some(Members::new(0, &founding.voters, None)));
        }
    }

    fn create_replica(&mut self, replica: ReplicaId, name: LogName, founders: Option<Members>) {
        if name.topic_id == TopicId::METADATA {
            self.metadata_replica = Some(replica);
        }
        self.replicas.insert(Partition::create(&mut self.store, replica, name, founders));
    }

    fn remove_replica(&mut self, replica: ReplicaId, now: Now) {
        let Some(hosted) = self.replicas.remove(replica) else { return };
        self.restart_coordinator(replica, None, now);
        self.metadata_replica.take_if(|metadata| *metadata == replica);
        self.review_deletions(replica);
        self.produces.handle_removed(hosted.waiters);
        hosted.confirmations.iter().for_each(|(_, read)| self.confirmations.count_down(*read));
        hosted.watchers.finish();
        self.store.remove(replica);
    }
}
