//! Creates, configures and removes this shard's replicas as the metadata log says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Changes, Message, Report, Shard};
use crate::cluster::{Founding, Image, METADATA_TOPIC, Replica, Topic};
use crate::controller::LostReplica;
use crate::partition::Partition;
use crate::replication::Members;
use crate::runtime::clock::Now;
use crate::storage::{LogName, RoundNumber, Slot};
use crate::wire::{DirectoryId, ErrorCode, PartitionIndex, Refusal, ReplicaId, TopicId};

pub struct ReplicaSize {
    pub directory: DirectoryId,
    pub topic: Arc<str>,
    pub partition: PartitionIndex,
    pub size_bytes: u64,
    /// It is being filled in place of one in another folder here, and lacks this many offsets.
    pub future_lag: Option<i64>,
}

/// This node's replicas that it cannot host.
#[derive(Default)]
struct Missed {
    lost: Vec<LostReplica>,
    /// Those that have no peers, and whose folder is not here.
    away: BTreeSet<(Arc<str>, PartitionIndex)>,
}

impl Shard {
    /// `image` is the one that the changes led to. Removals come first, since a new replica may have an old one's name.
    pub fn place(&mut self, image: &Arc<Image>, changes: &Arc<Changes>, now: Now) {
        if self.is_sealed {
            return;
        }
        let is_first = self.image.replace(Arc::clone(image)).is_none();
        let slots: BTreeSet<_> =
            changes.removed_replicas.iter().filter_map(|it| self.remove_replica(*it, now)).collect();
        if !changes.removed_replicas.is_empty() {
            let rounds = slots.into_iter().map(|slot| (slot, self.stores[slot].pending_round())).collect();
            self.unsigned.push_back((rounds, changes.receipt.clone()));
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
        let mut missed = Missed::default();
        for (topic, from) in topics.into_iter().filter_map(|(id, from)| Some((image.any_topic(id)?, from))) {
            (from.0..topic.partition_count())
                .for_each(|partition| self.place_partition(topic, PartitionIndex(partition), &mut missed, now));
        }
        for (topic, partition) in
            changes.reassigned.iter().filter_map(|(id, partition)| Some((image.any_topic(*id)?, *partition)))
        {
            self.place_partition(topic, partition, &mut missed, now);
        }
        let Missed { lost, away } = missed;
        if let Some((topic, partition)) = away.first() {
            let (count, example) = (away.len(), format!("{topic}-{partition}"));
            tracing::error!(
                "{count} partition(s), such as {example:?}, are offline: their only replica is in a data folder that this \
                 node does not have; check \"log.dirs\", and that each disk is mounted"
            );
        }
        if !lost.is_empty() {
            self.messages.push_back(Message::Report(Report::Lost(lost)));
        }
    }

    /// A folder that has failed is no longer among those that a receipt speaks for.
    pub(super) fn sign_receipts(&mut self) {
        let is_durable = |(slot, round): &(Slot, RoundNumber)| {
            *round <= self.stores[*slot].durable_round() || self.stores[*slot].is_abandoned()
        };
        while let Some((_, receipt)) = self.unsigned.pop_front_if(|(rounds, _)| rounds.iter().all(is_durable)) {
            receipt.sign();
        }
    }

    /// The replicas here that hold a topic's data.
    pub fn replica_sizes(&self) -> Vec<ReplicaSize> {
        let size = |replica| {
            let (hosted, log) = (self.replicas.get(replica)?, self.stores.log(replica));
            let topic =
                hosted.topic.as_ref().filter(|topic| topic.id != TopicId::METADATA && !log.name().is_witness)?;
            let assignment = topic.assignment(log.name().partition)?;
            let is_forerunner = |old: &Replica| old.node == self.config.node_id && self.replicas.get(old.id).is_some();
            let mut leaving = assignment.leaving().iter().filter(|it| !it.is_witness).map(|it| it.replica);
            let is_target = assignment.replicas().iter().any(|it| it.id == replica);
            let forerunner = leaving.find(is_forerunner).filter(|_| is_target).map(|old| self.stores.log(old.id));
            Some(ReplicaSize {
                directory: self.stores.directory(hosted.slot),
                topic: Arc::clone(&topic.name),
                partition: log.name().partition,
                size_bytes: log.size_bytes(),
                future_lag: forerunner.map(|old| (old.end_offset() - log.end_offset()).max(0)),
            })
        };
        self.replicas.ids().into_iter().filter_map(size).collect()
    }

    /// There are such only after the metadata log was forced onto a survivor that lacked their creation, or
    /// after this folder was away for so long that the controller has forgotten their removal.
    fn note_unclaimed(&mut self, image: &Image) {
        for replica in self.replicas.ids() {
            let name = self.stores.log(replica).name();
            let assignment = image.assignment(name.topic_id, name.partition);
            if !assignment.is_some_and(|assignment| assignment.hosted().any(|(hosted, _)| hosted.id == replica)) {
                tracing::warn!(
                    "the metadata log does not know the replica in {:?}; it is kept, and not served",
                    name.folder()
                );
                self.unclaimed_folders.insert((self.stores.slot_of(replica), name.folder()));
            }
        }
    }

    fn place_partition(&mut self, topic: &Arc<Topic>, partition: PartitionIndex, missed: &mut Missed, now: Now) {
        let Some(assignment) =
            topic.assignment(partition).filter(|_| self.sharding.owner(&topic.name, partition) == self.id)
        else {
            return;
        };
        for (replica, is_witness) in assignment.hosted() {
            let Some(slot) = self.stores.find(replica.directory) else {
                if replica.node == self.config.node_id && !is_witness && !assignment.can_spare(replica.id) {
                    missed.away.insert((Arc::clone(&topic.name), partition));
                }
                continue;
            };
            if self.replicas.get(replica.id).is_none() {
                let (first_replicas, first_witness) = assignment.founders();
                let founders = Some(Members::new(0, first_replicas, first_witness))
                    .filter(|founders| founders.contains(replica.id));
                let name = LogName { topic: topic.name.to_string(), topic_id: topic.id, partition, is_witness };
                if replica.directory != self.stores.directory(slot) {
                    let fate = if assignment.can_spare(replica.id) { "is being replaced" } else { "is offline" };
                    tracing::error!("the replica in {:?} was lost with its journal, and {fate}", name.folder());
                    missed.lost.push((topic.id, partition, replica.id));
                    continue;
                }
                if !self.unclaimed_folders.is_empty() && self.unclaimed_folders.contains(&(slot, name.folder())) {
                    tracing::error!(
                        "cannot host {:?}: an unknown replica has its folder; use another topic name",
                        name.folder()
                    );
                    continue;
                }
                self.create_replica(replica.id, slot, name, founders);
            }
            self.replicas.get_mut(replica.id).into_iter().for_each(|hosted| hosted.topic = Some(Arc::clone(topic)));
            self.limit_segment_age(replica.id, &topic.config.cleanup);
            let segment_bytes =
                if topic.id == TopicId::METADATA { self.metadata_segment_bytes() } else { topic.config.segment_bytes };
            self.run(replica.id, now, |partition, env| {
                partition.group.configure(Members::of(assignment), assignment.leaving(), segment_bytes);
                partition.group.tick(env);
            });
        }
    }

    /// Only into empty journals: a founder that was replaced and removed must not come back without its votes.
    pub(super) fn create_founding_replica(&mut self, founding: &Founding) {
        let slot_of = |voter: &Replica| {
            self.stores.find(voter.directory).filter(|it| self.stores.directory(*it) == voter.directory)
        };
        let own = founding.voters.iter().find_map(|voter| Some((voter.id, slot_of(voter)?)));
        if let Some((replica, slot)) = own.filter(|_| self.replicas.len() == 0) {
            let name = LogName {
                topic: METADATA_TOPIC.into(),
                topic_id: TopicId::METADATA,
                partition: PartitionIndex(0),
                is_witness: false,
            };
            self.create_replica(replica, slot, name, Some(Members::new(0, &founding.voters, None)));
        }
    }

    fn create_replica(&mut self, replica: ReplicaId, slot: Slot, name: LogName, founders: Option<Members>) {
        if name.topic_id == TopicId::METADATA && self.coordinators.controller.is_none() {
            self.metadata_replica = Some(replica);
        }
        self.stores.note_home(replica, slot);
        self.replicas.insert(Partition::create(&mut self.stores[slot], replica, name, founders), slot);
    }

    /// Returns where it was, if it was here.
    fn remove_replica(&mut self, replica: ReplicaId, now: Now) -> Option<Slot> {
        let slot =
            self.detach(replica, Refusal::new(ErrorCode::UnknownTopicOrPartition, "the topic was deleted"), now)?;
        self.stores[slot].remove(replica);
        Some(slot)
    }

    /// Answers all that waits for a replica, and forgets it. Its log is left to the caller.
    pub(super) fn detach(&mut self, replica: ReplicaId, refusal: Refusal, now: Now) -> Option<Slot> {
        let hosted = self.replicas.remove(replica)?;
        self.restart_coordinator(replica, None, now);
        self.metadata_replica.take_if(|metadata| *metadata == replica);
        self.review_deletions(replica);
        self.produces.handle_removed(hosted.waiters, &refusal);
        hosted.confirmations.iter().for_each(|(_, read)| self.confirmations.count_down(*read));
        hosted.watchers.finish();
        self.stores.forget_home(replica);
        Some(hosted.slot)
    }
}
