//! The coordinators on one shard: the controller, and one for each partition of a coordinator's topic that is led here.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use rand_chacha::rand_core::RngCore;

use super::hosted::Hosted;
use super::produce::replicas_needed;
use super::reads::{Reader, log_read};
use super::{Shard, ShardError};
use crate::cluster::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::controller::Controller;
use crate::coordinator::group::Groups;
use crate::coordinator::transaction::{Effect, Transactions};
use crate::coordinator::{Backing, Coordinator, Driven, Handler, Room};
use crate::runtime::clock::{Moment, Now};
use crate::storage::{Read, Records, StorageError};
use crate::wire::{LeaderEpoch, Offset, ProducerId, ReplicaId, TopicId};

const RELOAD_DELAY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Coordinators {
    pub controller: Option<(ReplicaId, Coordinator<Controller>)>,
    groups: BTreeMap<ReplicaId, Coordinator<Groups>>,
    transactions: BTreeMap<ReplicaId, Coordinator<Transactions>>,
    groups_room: OnceCell<Room>,
    transactions_room: OnceCell<Room>,
    /// Those that have more to load. One read a turn keeps the shard serving meanwhile.
    loading: VecDeque<ReplicaId>,
    /// Those whose load has failed, each with when it begins again.
    failed: VecDeque<(Moment, ReplicaId)>,
    with_effects: BTreeSet<ReplicaId>,
    /// No coordinator's timeout is earlier.
    next_timeout: Option<Moment>,
}

/// Picks one coordinator out of a shard's.
type Pick<C> = fn(&mut Coordinators, ReplicaId) -> Option<&mut C>;
pub(super) const CONTROLLER: Pick<Coordinator<Controller>> = |coordinators, replica| {
    coordinators.controller.as_mut().filter(|(on, _)| *on == replica).map(|(_, controller)| controller)
};
pub(super) const GROUPS: Pick<Coordinator<Groups>> = |coordinators, replica| coordinators.groups.get_mut(&replica);
const TRANSACTIONS: Pick<Coordinator<Transactions>> =
    |coordinators, replica| coordinators.transactions.get_mut(&replica);
const ANY: Pick<dyn Driven> = |coordinators, replica| match &mut coordinators.controller {
    Some((on, controller)) if *on == replica => Some(controller),
    _ => match coordinators.groups.get_mut(&replica) {
        Some(groups) => Some(groups),
        None => Some(coordinators.transactions.get_mut(&replica)?),
    },
};

impl Coordinators {
    pub fn handle_committed(&mut self, replica: ReplicaId, high_watermark: Offset) {
        let Some(coordinator) = ANY(self, replica) else { return };
        coordinator.handle_committed(high_watermark);
        if coordinator.loading_at().is_some() {
            self.loading.push_back(replica);
        }
        self.note_needs_of(replica);
    }

    pub fn is_loading(&self, replica: ReplicaId) -> bool {
        self.groups.get(&replica).is_some_and(|groups| groups.loading_at().is_some())
            || self.transactions.get(&replica).is_some_and(|transactions| transactions.loading_at().is_some())
    }

    pub fn loaded_groups(&self, replica: ReplicaId) -> Option<&Groups> {
        self.groups.get(&replica).filter(|groups| groups.loading_at().is_none()).map(Coordinator::machine)
    }

    pub fn has_work(&self) -> bool {
        !self.loading.is_empty() || !self.with_effects.is_empty()
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.next_timeout.into_iter().chain(self.failed.front().map(|(due, _)| *due)).min()
    }

    pub fn poll_effect(&mut self) -> Option<(ReplicaId, Effect)> {
        while let Some(&replica) = self.with_effects.first() {
            match TRANSACTIONS(self, replica).and_then(Coordinator::poll_effect) {
                Some(effect) => return Some((replica, effect)),
                None => self.with_effects.remove(&replica),
            };
        }
        None
    }

    /// All but the controller.
    fn replicas(&self) -> Vec<ReplicaId> {
        self.groups.keys().chain(self.transactions.keys()).copied().collect()
    }

    fn note_needs_of(&mut self, replica: ReplicaId) {
        let Some(coordinator) = ANY(self, replica) else { return };
        let (timeout, has_effects) = (coordinator.poll_timeout(), coordinator.has_effects());
        self.next_timeout = self.next_timeout.into_iter().chain(timeout).min();
        self.with_effects.extend(has_effects.then_some(replica));
    }

    fn loading_at(&mut self, replica: ReplicaId) -> Option<Offset> {
        ANY(self, replica)?.loading_at()
    }
}

impl Shard {
    /// If the replica coordinates no groups here, the handler is dropped, and its reply with it.
    pub fn coordinate(&mut self, replica: ReplicaId, handler: Handler<Groups>, now: Now) {
        self.with_coordinator(GROUPS, replica, |groups, backing| groups.run(handler, backing, now));
    }

    /// The same for transactions.
    pub fn coordinate_transactions(&mut self, replica: ReplicaId, handler: Handler<Transactions>, now: Now) {
        self.with_coordinator(TRANSACTIONS, replica, |transactions, backing| transactions.run(handler, backing, now));
    }

    /// Whether the replica coordinates transactions here, with the replicas in sync that `min.insync.replicas` asks for.
    pub fn takes_producers(&self, replica: ReplicaId) -> bool {
        self.coordinators.transactions.contains_key(&replica) && !self.lacks_replicas(replica)
    }

    /// Whether it leads, with fewer replicas in sync than `min.insync.replicas` asks for.
    pub(super) fn lacks_replicas(&self, replica: ReplicaId) -> bool {
        self.replicas.get(replica).is_some_and(|Hosted { topic, partition, .. }| {
            topic.as_ref().is_some_and(|topic| replicas_needed(topic, partition, self.stores.of(replica)).is_err())
        })
    }

    /// A marker has just been appended to this replica.
    pub fn handle_marker(&mut self, replica: ReplicaId, producer: ProducerId, is_commit: bool) {
        self.with_coordinator(GROUPS, replica, |groups, _| groups.handle_marker(producer, is_commit));
    }

    pub(super) fn show_image_to_coordinators(&mut self, now: Now) {
        self.coordinators.replicas().into_iter().for_each(|replica| self.show_image(replica, now));
    }

    fn show_image(&mut self, replica: ReplicaId, now: Now) {
        if let Some(image) = self.image.clone() {
            self.with_coordinator(ANY, replica, |coordinator, backing| coordinator.handle_image(&image, backing, now));
        }
    }

    pub(super) fn with_coordinator<C: ?Sized, T>(
        &mut self,
        pick: Pick<C>,
        replica: ReplicaId,
        act: impl FnOnce(&mut C, &mut Backing<'_>) -> T,
    ) -> Option<T> {
        let coordinator = pick(&mut self.coordinators, replica).filter(|_| !self.is_sealed)?;
        let partition = &mut self.replicas.for_append(replica)?.partition;
        let result = act(coordinator, &mut Backing { partition, store: self.stores.of_mut(replica) });
        self.coordinators.note_needs_of(replica);
        Some(result)
    }

    /// A coordinator lives for one stretch in which its replica takes writes. Its state is dropped, never rolled back.
    pub(super) fn restart_coordinator(&mut self, replica: ReplicaId, epoch: Option<LeaderEpoch>, now: Now) {
        self.coordinators.groups.remove(&replica);
        if self.coordinators.transactions.remove(&replica).is_some() {
            self.cancel_markers_of(replica);
        }
        // A node has two while a folder that was away hands its replica over.
        if epoch.is_some() && self.stores.log(replica).name().topic_id == TopicId::METADATA {
            self.metadata_replica = Some(replica);
        }
        if Some(replica) == self.metadata_replica {
            self.coordinators.controller = epoch.map(|_| {
                let start = self.stores.log(replica).start_offset();
                (replica, Coordinator::new(self.new_controller(start, now), start, self.metadata_segment_bytes()))
            });
            self.coordinators.loading.extend(epoch.map(|_| replica));
            return self.handle_controller_epoch(epoch, now);
        }
        let topic = self.replicas.get(replica).and_then(|hosted| hosted.topic.as_ref());
        let Some((topic, epoch)) = topic.zip(epoch) else { return };
        let (start, segment_bytes) = (self.stores.log(replica).start_offset(), topic.config.segment_bytes);
        match &*topic.name {
            OFFSETS_TOPIC => {
                let room = self.coordinators.groups_room.get_or_init(|| Room::new(self.config.groups_share_bytes()));
                let groups = Groups::new(self.config.groups.clone(), self.random.next_u64()).within(room.clone());
                let groups = groups.counting(self.metrics.groups.clone());
                self.coordinators.groups.insert(replica, Coordinator::new(groups, start, segment_bytes));
            }
            TRANSACTIONS_TOPIC => {
                let metrics = self.metrics.transactions.clone();
                let make_room = || Room::new(self.config.transactions_share_bytes());
                let room = self.coordinators.transactions_room.get_or_init(make_room).clone();
                let transactions = Transactions::new(self.config.transactions, epoch, metrics, now).within(room);
                self.coordinators.transactions.insert(replica, Coordinator::new(transactions, start, segment_bytes));
            }
            _ => return,
        }
        self.coordinators.loading.push_back(replica);
        self.show_image(replica, now);
    }

    pub(super) fn advance_coordinators(&mut self, now: Now) -> Result<(), ShardError> {
        let is_due = |timeout: Moment| timeout <= now.moment;
        if self.coordinators.next_timeout.take_if(|timeout| is_due(*timeout)).is_some() && !self.is_sealed {
            for replica in self.coordinators.replicas() {
                if ANY(&mut self.coordinators, replica).and_then(|it| it.poll_timeout()).is_some_and(is_due) {
                    self.with_coordinator(ANY, replica, |coordinator, backing| {
                        coordinator.handle_timeout(backing, now)
                    });
                } else {
                    self.coordinators.note_needs_of(replica);
                }
            }
        }
        while let Some((_, replica)) = self.coordinators.failed.pop_front_if(|(due, _)| is_due(*due)) {
            let epoch = self.replicas.get(replica).and_then(|hosted| hosted.writing_epoch);
            if epoch.is_none() || ANY(&mut self.coordinators, replica).is_some() {
                continue;
            }
            match self.stores.log(replica).is_damaged() {
                true => self.coordinators.failed.push_back((now.moment + RELOAD_DELAY, replica)),
                false => self.restart_coordinator(replica, epoch, now),
            }
        }
        if let Some(replica) = self.coordinators.loading.pop_front()
            && let Some(offset) = self.coordinators.loading_at(replica)
        {
            match self.stores.of_mut(replica).read(replica, log_read(offset)) {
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
        let batches = match self.metadata_replica == Some(replica) {
            // After a hand-over that was given up, the last controller's move of the start may have come late.
            true if from < self.stores.log(replica).start_offset() => {
                let epoch = self.replicas.get(replica).and_then(|hosted| hosted.writing_epoch);
                self.restart_coordinator(replica, epoch, now);
                return Ok(());
            }
            true => self.batches_to_replay(replica, from, read),
            false => read.map(Records::into_bytes).map_err(Into::into),
        };
        let loaded = batches.and_then(|batches| {
            let loaded =
                self.with_coordinator(ANY, replica, |coordinator, backing| coordinator.load(batches, backing, now));
            loaded.transpose().map_err(|error| self.unreadable_log(replica, &error))
        });
        if let Err(error) = loaded {
            self.restart_coordinator(replica, None, now);
            self.coordinators.failed.retain(|(_, other)| *other != replica);
            self.coordinators.failed.push_back((now.moment + RELOAD_DELAY, replica));
            return self.replay_failed(replica, from, error);
        }
        if CONTROLLER(&mut self.coordinators, replica)
            .is_some_and(|it| it.loading_at().is_none() && it.machine().is_restoring())
        {
            return Err(ShardError::PartialSnapshot);
        }
        // One that has read all that is committed goes on at the next commit.
        if self.coordinators.loading_at(replica).is_some_and(|next| next < self.stores.log(replica).high_watermark()) {
            self.coordinators.loading.push_back(replica);
        }
        Ok(())
    }
}
