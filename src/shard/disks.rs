//! What a shard does when a data folder fills up or fails, and when a log turns out to be damaged.

use std::collections::BTreeSet;

use super::message::{Message, Report};
use super::{Shard, ShardError};
use crate::cluster::Leadership;
use crate::runtime::clock::Now;
use crate::storage::{Room, Slot, StorageError};
use crate::wire::{ErrorCode, Refusal, ReplicaId};

#[derive(Default)]
pub(super) struct Disks {
    /// Those that the agent was last told are full.
    full: BTreeSet<Slot>,
    /// Why the shard cannot go on.
    pub failure: Option<ShardError>,
}

impl Shard {
    pub(super) fn review_disk(&mut self, slot: Slot, now: Now) {
        while let Some((replica, damage)) = self.stores[slot].poll_damage() {
            let Some(hosted) = self.replicas.get_mut(replica) else { continue };
            hosted.partition.group.handle_damage();
            let has_peers = hosted.partition.group.has_peers();
            self.stores[slot].set_refillable(replica, has_peers);
            let remedy = if has_peers {
                "it will be refilled from another replica, if one is sound"
            } else {
                "it has no other replica: stop the node, and see what \"penstock data repair\" would drop"
            };
            tracing::error!("{damage}; {remedy}");
            self.metrics.disks.damage_found.inc();
            self.run(replica, now, |_, _| {});
        }
        let (store, full) = (&self.stores[slot], &mut self.disks.full);
        let is_full = store.room() > Room::Enough;
        if if is_full { full.insert(slot) } else { !full.is_empty() && full.remove(&slot) } {
            match is_full {
                true => tracing::error!(
                    "shard {} refuses writes to {:?}, whose disk is nearly full; reads and deletes go on. Free some space",
                    self.id,
                    store.root()
                ),
                false => tracing::info!("shard {} has room in {:?} again", self.id, store.root()),
            }
            self.metrics.disks.full.set(full.len() as i64);
            let directory = self.stores.directory(slot);
            self.messages.push_back(Message::Report(Report::Room { directory, shard: self.id, is_full }));
        }
    }

    /// Why a producer's batch cannot be taken, if the reason is a full disk.
    pub(super) fn check_room(&self, replica: ReplicaId) -> Result<(), Refusal> {
        if self.disks.full.is_empty() && !self.around.has_full_directory {
            return Ok(());
        }
        let leader = self.replicas.get(replica).filter(|hosted| hosted.partition.writing_epoch().is_some());
        let message = match leader {
            Some(_) if self.stores.of(replica).room() > Room::Enough => "the leader's disk is full",
            Some(hosted) if hosted.partition.group.lacks_room(&self.around) => "the followers' disks are full",
            _ => return Ok(()),
        };
        Err(Refusal::new(ErrorCode::KafkaStorageError, message))
    }

    /// An operation in this folder has failed. What it covered may be lost, so nothing more is written there.
    pub(super) fn handle_disk_failure(&mut self, slot: Slot, error: StorageError, now: Now) -> Result<(), ShardError> {
        if self.stores[slot].is_abandoned() {
            return Ok(());
        }
        if self.stores.online().count() == 1 || self.holds_only_metadata(slot) {
            return Err(error.into());
        }
        tracing::error!(
            "{error}. The replicas in {:?} are offline until the node starts again",
            self.stores[slot].root()
        );
        let directory = self.stores.directory(slot);
        self.messages.push_back(Message::Report(Report::Failed { directory, cause: error.to_string() }));
        self.abandon(slot, now);
        Ok(())
    }

    /// Another shard has found that the folder has failed.
    pub(super) fn follow_disk_failure(&mut self, slot: Slot, cause: &str, now: Now) {
        if self.stores.online().count() == 1 || self.holds_only_metadata(slot) {
            self.disks.failure = Some(StorageError::Folders(cause.into()).into());
        }
        self.abandon(slot, now);
    }

    fn holds_only_metadata(&self, slot: Slot) -> bool {
        let founding = self.agent.as_ref().and_then(|agent| agent.founding());
        founding.is_some_and(|founding| founding.voters.len() == 1)
            && self.metadata_replica.is_some_and(|replica| self.stores.slot_of(replica) == slot)
    }

    pub(super) fn abandon(&mut self, slot: Slot, now: Now) {
        for replica in self.replicas.ids() {
            let Some(hosted) = self.replicas.get(replica).filter(|hosted| hosted.slot == slot) else { continue };
            if let Some((topic, led)) = hosted.topic.as_ref().zip(hosted.announced.clone()) {
                let partition = self.stores.log(replica).name().partition;
                self.announcements.push((topic.id, partition, Leadership { leader: None, ..led }));
            }
            let unknown = "the disk failed before the batch was known to be committed";
            self.detach(replica, Refusal::new(ErrorCode::RequestTimedOut, unknown), now);
        }
        self.stores[slot].abandon();
        self.schedule.forget(slot);
        self.disks.full.remove(&slot);
        self.metrics.disks.full.set(self.disks.full.len() as i64);
        self.metrics.disks.offline.inc();
    }
}
