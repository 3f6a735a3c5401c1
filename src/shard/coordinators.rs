//! The coordinators on one shard: the controller, and the groups of each partition of `__consumer_offsets` led here.

use std::collections::{BTreeMap, VecDeque};

use super::machine::{Reader, log_read};
use super::{Shard, ShardError};
use crate::controller::{Controller, Decision};
use crate::coordinator::group::Groups;
use crate::coordinator::{Backing, Coordinator, Handler, Outcome, StateMachine};
use crate::runtime::clock::{Moment, Now};
use crate::runtime::reply::Reply;
use crate::storage::{Read, Records, StorageError};
use crate::wire::{Offset, ReplicaId};

#[derive(Default)]
pub(super) struct Coordinators {
    pub controller: Option<Coordinator<Controller>>,
    pub groups: BTreeMap<ReplicaId, Coordinator<Groups>>,
    /// Those that lead and have more to load. One read a turn keeps the shard serving meanwhile.
    pub loading: VecDeque<ReplicaId>,
    /// No coordinator's timeout is earlier.
    next_timeout: Option<Moment>,
}

impl Coordinators {
    pub fn handle_committed(&mut self, replica: ReplicaId, high_watermark: Offset) {
        match (&mut self.controller, self.groups.get_mut(&replica)) {
            (Some(controller), _) if replica == ReplicaId::FOUNDING => controller.handle_committed(high_watermark),
            (_, Some(groups)) => groups.handle_committed(high_watermark),
            _ => {}
        }
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.next_timeout
    }

    fn note_timeout(&mut self, timeout: Option<Moment>) {
        self.next_timeout = self.next_timeout.into_iter().chain(timeout).min();
    }

    fn loading_at(&self, replica: ReplicaId) -> Option<Offset> {
        match &self.controller {
            Some(controller) if replica == ReplicaId::FOUNDING => controller.loading_at(),
            _ => self.groups.get(&replica)?.loading_at(),
        }
    }
}

/// Picks one coordinator out of a shard's.
type Pick<M> = fn(&mut Coordinators, ReplicaId) -> Option<&mut Coordinator<M>>;
const CONTROLLER: Pick<Controller> = |coordinators, _| coordinators.controller.as_mut();
const GROUPS: Pick<Groups> = |coordinators, replica| coordinators.groups.get_mut(&replica);

impl Shard {
    /// On any shard but the controller's, the reply is dropped.
    pub fn decide<T: 'static>(
        &mut self,
        decide: impl FnOnce(&mut Controller) -> Decision<T> + 'static,
        reply: Reply<T>,
        now: Now,
    ) {
        let handler: Handler<Controller> = Box::new(|controller, _| {
            let decision = decide(controller);
            Outcome { records: decision.records, ..Outcome::answer(reply, decision.reply) }
        });
        self.with_coordinator(CONTROLLER, ReplicaId::FOUNDING, |controller, backing| {
            controller.run(handler, backing, now)
        });
    }

    /// If the replica coordinates no groups here, the handler is dropped, and its reply with it.
    pub fn coordinate(&mut self, replica: ReplicaId, handler: Handler<Groups>, now: Now) {
        self.with_coordinator(GROUPS, replica, |groups, backing| groups.run(handler, backing, now));
    }

    fn with_coordinator<M: StateMachine, T>(
        &mut self,
        pick: Pick<M>,
        replica: ReplicaId,
        act: impl FnOnce(&mut Coordinator<M>, &mut Backing<'_>) -> T,
    ) -> Option<T> {
        let coordinator = pick(&mut self.coordinators, replica).filter(|_| !self.closing)?;
        let partition = &mut self.replicas.stir(replica)?.partition;
        let result = act(coordinator, &mut Backing { partition, store: &mut self.store });
        let timeout = coordinator.poll_timeout();
        self.coordinators.note_timeout(timeout);
        Some(result)
    }

    pub(super) fn advance_coordinators(&mut self, now: Now) -> Result<(), ShardError> {
        if self.coordinators.next_timeout.take_if(|timeout| *timeout <= now.moment).is_some() && !self.closing {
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
                Read::Done(records) => self.resume_load(replica, Ok(records), now)?,
                Read::Pending(id) => self.await_lookup(id, Reader::Load(replica)),
            }
        }
        Ok(())
    }

    pub(super) fn resume_load(
        &mut self,
        replica: ReplicaId,
        read: Result<Records, StorageError>,
        now: Now,
    ) -> Result<(), ShardError> {
        let Some(next) = self.coordinators.loading_at(replica) else { return Ok(()) };
        let batches = self.batches_to_replay(replica, next, read)?;
        let loaded = if replica == ReplicaId::FOUNDING {
            self.with_coordinator(CONTROLLER, replica, |controller, backing| controller.load(batches, backing, now))
        } else {
            self.with_coordinator(GROUPS, replica, |groups, backing| groups.load(batches, backing, now))
        };
        if let Some(loaded) = loaded {
            loaded.map_err(|error| self.unreadable_log(replica, &error))?;
            self.coordinators.loading.push_back(replica);
        }
        Ok(())
    }
}
