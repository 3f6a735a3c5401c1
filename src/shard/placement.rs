//! Creates and removes this shard's replicas as the metadata log says, and announces those that lead.

use std::sync::Arc;

use smallvec::smallvec;

use super::Shard;
use super::metadata::Changes;
use crate::cluster::{Image, Leadership, OFFSETS_TOPIC, Topic};
use crate::coordinator::Coordinator;
use crate::coordinator::group::Groups;
use crate::partition::Partition;
use crate::runtime::clock::Now;
use crate::storage::LogName;
use crate::wire::{PartitionIndex, ReplicaId};

impl Shard {
    /// `image` is the one that the changes led to. Removals come first, since a new topic may have an old one's name.
    pub fn place(&mut self, image: &Arc<Image>, changes: &Arc<Changes>, now: Now) {
        if self.closing {
            return;
        }
        changes.removed_replicas.iter().for_each(|replica| self.remove_replica(*replica));
        if !changes.removed_topics.is_empty() {
            for replica in self.coordinators.groups.keys().copied().collect::<Vec<_>>() {
                self.forget_removed_topics(replica, image, changes, now);
            }
        }
        for (id, from) in &changes.grown {
            let Some(topic) = image.topic_by_id(*id) else { continue };
            for partition in (from.0..topic.partition_count()).map(PartitionIndex) {
                if self.sharding.owner(&topic.name, partition) == self.id
                    && let Some(replica) = topic.replica_on(partition, self.config.node_id)
                    && self.adopt_replica(replica, topic, partition)
                {
                    self.forget_removed_topics(replica, image, changes, now);
                }
            }
        }
    }

    /// Returns whether the replica has become a coordinator.
    fn adopt_replica(&mut self, replica: ReplicaId, topic: &Arc<Topic>, partition: PartitionIndex) -> bool {
        if self.replicas.get_mut(replica).is_none() {
            let name = LogName { topic: topic.name.to_string(), topic_id: topic.id, partition };
            self.replicas.insert(Partition::create(&mut self.store, replica, name));
        }
        if self.replicas.get_mut(replica).is_none_or(|hosted| hosted.topic.replace(Arc::clone(topic)).is_some()) {
            return false;
        }
        let coordinates = &*topic.name == OFFSETS_TOPIC;
        if coordinates {
            let groups = Groups::new(self.config.groups.clone(), self.random.u64(..));
            let coordinator =
                Coordinator::new(groups, self.store.log(replica).start_offset(), topic.config.segment_bytes);
            self.coordinators.groups.insert(replica, coordinator);
        }
        self.take_up_leadership(replica);
        coordinates
    }

    /// Call it when a replica is elected and when the metadata log names it. It acts on whichever comes second.
    pub(super) fn take_up_leadership(&mut self, replica: ReplicaId) {
        let Some(hosted) = self.replicas.get_mut(replica) else { return };
        let Some(epoch) = hosted.partition.leader_epoch() else { return };
        if let Some(topic) = &hosted.topic {
            let (leader, partition) = (self.config.node_id, self.store.log(replica).name().partition);
            self.announcements.push((topic.id, partition, Leadership { leader, epoch, isr: smallvec![leader] }));
        }
        if replica == ReplicaId::FOUNDING || self.coordinators.groups.contains_key(&replica) {
            self.coordinators.loading.push_back(replica);
        }
    }

    fn remove_replica(&mut self, replica: ReplicaId) {
        let Some(hosted) = self.replicas.remove(replica) else { return };
        self.coordinators.groups.remove(&replica);
        self.produces.handle_removed(hosted.waiters);
        hosted.watchers.finish();
        hosted.partition.remove(&mut self.store);
    }

    /// After a restart the changes hold every removal, so offsets that a crash left behind go too.
    fn forget_removed_topics(&mut self, replica: ReplicaId, image: &Arc<Image>, changes: &Arc<Changes>, now: Now) {
        let (image, changes) = (Arc::clone(image), Arc::clone(changes));
        let forget = move |groups: &mut Groups, _| {
            groups.forget_topics(|name, id| match id {
                Some(id) => changes.removed_topics.contains(&id),
                None => image.topic(name).is_none(),
            })
        };
        self.coordinate(replica, Box::new(forget), now);
    }
}
