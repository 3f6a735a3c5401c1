//! The coordinators on one shard: the controller, and the groups of each partition of `__consumer_offsets` led here.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rand_chacha::rand_core::RngCore;

use super::reads::{Reader, log_read};
use super::{Shard, ShardError};
use crate::cluster::OFFSETS_TOPIC;
use crate::controller::Controller;
use crate::coordinator::group::Groups;
use crate::coordinator::{Backing, Coordinator, Handler, StateMachine};
use crate::runtime::clock::{Moment, Now};
use crate::storage::{Read, Records, StorageError};
use crate::wire::{LeaderEpoch, Offset, ProducerId, ReplicaId};

const METADATA_SEGMENT_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Coordinators {
    pub controller: Option<(ReplicaId, Coordinator<Controller>)>,
    groups: BTreeMap<ReplicaId, Coordinator<Groups>>,
    /// Those that have more to load. One read a turn keeps the shard serving meanwhile.
    pub loading: VecDeque<ReplicaId>,
    /// No coordinator's timeout is earlier.
    next_timeout: Option<Moment>,
}

/// Picks one coordinator out of a shard's.
type Pick<M> = fn(&mut Coordinators, ReplicaId) -> Option<&mut Coordinator<M>>;
pub(super) const CONTROLLER: Pick<Controller> = |coordinators, replica| {
    coordinators.controller.as_mut().filter(|(on, _)| *on == replica).map(|(_, controller)| controller)
};
const GROUPS: Pick<Groups> = |coordinators, replica| coordinators.groups.get_mut(&replica);

impl Coordinators {
    pub fn handle_committed(&mut self, replica: ReplicaId, high_watermark: Offset) {
        CONTROLLER(self, replica).into_iter().for_each(|controller| controller.handle_committed(high_watermark));
        if let Some(groups) = GROUPS(self, replica) {
            groups.handle_committed(high_watermark);
            let timeout = groups.poll_timeout();
            self.note_timeout(timeout);
        }
        if self.loading_at(replica).is_some() {
            self.loading.push_back(replica);
        }
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.next_timeout
    }

    fn note_timeout(&mut self, timeout: Option<Moment>) {
        self.next_timeout = self.next_timeout.into_iter().chain(timeout).min();
    }

    fn loading_at(&mut self, replica: ReplicaId) -> Option<Offset> {
        CONTROLLER(self, replica)
            .and_then(|controller| controller.loading_at())
            .or_else(|| GROUPS(self, replica)?.loading_at())
    }
}

impl Shard {
    /// If the replica coordinates no groups here, the handler is dropped, and its reply with it.
    pub fn coordinate(&mut self, replica: ReplicaId, handler: Handler<Groups>, now: Now) {
        self.with_coordinator(GROUPS, replica, |groups, backing| groups.run(handler, backing, now));
    }

    /// A marker has just been appended to this replica.
    pub fn handle_marker(&mut self, replica: ReplicaId, producer: ProducerId, is_commit: bool) {
        self.with_coordinator(GROUPS, replica, |groups, _| groups.handle_marker(producer, is_commit));
    }

    pub(super) fn show_image_to_coordinators(&mut self, now: Now) {
        for replica in self.coordinators.groups.keys().copied().collect::<Vec<_>>() {
            self.show_image(GROUPS, replica, now);
        }
    }

    fn show_image<M: StateMachine>(&mut self, pick: Pick<M>, replica: ReplicaId, now: Now) {
        if let Some(image) = self.image.clone() {
            self.with_coordinator(pick, replica, |coordinator, backing| coordinator.handle_image(&image, backing, now));
        }
    }

    pub(super) fn with_coordinator<M: StateMachine, T>(
        &mut self,
        pick: Pick<M>,
        replica: ReplicaId,
        act: impl FnOnce(&mut Coordinator<M>, &mut Backing<'_>) -> T,
    ) -> Option<T> {
        let coordinator = pick(&mut self.coordinators, replica).filter(|_| !self.is_sealed)?;
        let partition = &mut self.replicas.for_append(replica)?.partition;
        let result = act(coordinator, &mut Backing { partition, store: &mut self.store });
        let timeout = coordinator.poll_timeout();
        self.coordinators.note_timeout(timeout);
        Some(result)
    }

    /// A coordinator lives for one stretch in which its replica takes writes. Its state is dropped, never rolled back.
    pub(super) fn restart_coordinator(&mut self, replica: ReplicaId, epoch: Option<LeaderEpoch>, now: Now) {
        self.coordinators.groups.remove(&replica);
        if Some(replica) == self.metadata_replica {
            self.coordinators.controller = epoch.map(|_| {
                let controller = Controller::new(Arc::clone(&self.config), self.new_seed());
                (replica, Coordinator::new(controller, self.store.log(replica).start_offset(), METADATA_SEGMENT_BYTES))
            });
            self.coordinators.loading.extend(epoch.map(|_| replica));
            return self.handle_controller_epoch(epoch, now);
        }
        let topic = self.replicas.get(replica).and_then(|hosted| hosted.topic.as_ref());
        if let Some(topic) = topic.filter(|topic| epoch.is_some() && &*topic.name == OFFSETS_TOPIC) {
            let groups = Groups::new(self.config.groups.clone(), self.random.next_u64());
            self.coordinators.groups.insert(
                replica,
                Coordinator::new(groups, self.store.log(replica).start_offset(), topic.config.segment_bytes),
            );
            self.coordinators.loading.push_back(replica);
            self.show_image(GROUPS, replica, now);
        }
    }

    pub(super) fn advance_coordinators(&mut self, now: Now) -> Result<(), ShardError> {
        if self.coordinators.next_timeout.take_if(|timeout| *timeout <= now.moment).is_some() && !self.is_sealed {
            let timeouts = self
                .coordinators
                .groups
                .iter()
                .filter_map(|(replica, groups)| Some((*replica, groups.poll_timeout()?)));
            for (replica, timeout) in timeouts.collect::<Vec<_>>() {
                if timeout <= now.moment {
                    self.with_coordinator(GROUPS, replica, |groups, backing| groups.handle_timeout(backing, now));
                } else {
                    self.coordinators.note_timeout(Some(timeout));
                }
            }
        }
        if let Some(replica) = self.coordinators.loading.pop_front()
            && let Some(offset) = self.coordinators.loading_at(replica)
        {
            match self.store.read(replica, log_read(offset)) {
                Read::Done(records) => self.resume_load(replica, offset, Ok(records), now)?,
                Read::Pending(id) => self.await_lookup(id, Reader::Load(replica, offset)),
            }
        }
        Ok(())
    }

    pub(super) fn resume_load(
        &mut self,
        replica: ReplicaId,
        from: Offset,
        read: Result<Records, StorageError>,
        now: Now,
    ) -> Result<(), ShardError> {
        // The read may be for a coordinator that has since been dropped.
        if self.coordinators.loading_at(replica) != Some(from) {
            return Ok(());
        }
        let loaded = if Some(replica) == self.metadata_replica {
            let batches = self.batches_to_replay(replica, from, read)?;
            self.with_coordinator(CONTROLLER, replica, |controller, backing| controller.load(batches, backing, now))
        } else {
            let batches = read?.into_bytes();
            self.with_coordinator(GROUPS, replica, |groups, backing| groups.load(batches, backing, now))
        };
        loaded.transpose().map_err(|error| self.unreadable_log(replica, &error))?;
        // One that has read all that is committed goes on at the next commit.
        if self.coordinators.loading_at(replica).is_some_and(|next| next < self.store.log(replica).high_watermark()) {
            self.coordinators.loading.push_back(replica);
        }
        Ok(())
    }
}
