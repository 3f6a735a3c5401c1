//! Runs the shard's Raft groups: on messages, on durable rounds, on changes of who is up, and on one shared timer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::Shard;
use crate::cluster::Leadership;
use crate::partition::{Partition, epoch_of};
use crate::peer::{GroupMessage, Say};
use crate::replication::{Env, Liveness, Presence};
use crate::runtime::clock::{Moment, Now};
use crate::storage::{RoundNumber, Slot, Store};
use crate::wire::{NodeId, ReplicaId};

const TICK: Duration = Duration::from_millis(50);
/// A journal round or a direct write that takes this long makes the shard give up its leaderships.
const STALL: Duration = Duration::from_secs(10);

pub(super) struct Schedule {
    /// For each store, the replicas to advance once a round is durable.
    awaiting_round: Vec<VecDeque<(RoundNumber, ReplicaId)>>,
    /// Those with something to retry. An idle group is not among them, and costs nothing.
    restless: Vec<ReplicaId>,
    next_tick: Moment,
    next_rebalance: Option<Moment>,
}

impl Schedule {
    pub fn new(store_count: usize) -> Self {
        let (restless, next_tick, next_rebalance) = Default::default();
        Self { awaiting_round: vec![VecDeque::new(); store_count], restless, next_tick, next_rebalance }
    }

    pub fn is_flushed(&self, slot: Slot) -> bool {
        self.awaiting_round[slot.0].is_empty()
    }

    pub fn forget(&mut self, slot: Slot) {
        self.awaiting_round[slot.0].clear();
    }
}

impl Shard {
    /// Does something to a replica, and then all that follows from it. `None` if it is not here, or does not run yet.
    pub(super) fn run<T>(
        &mut self,
        replica: ReplicaId,
        now: Now,
        act: impl FnOnce(&mut Partition, &mut Env<'_>) -> T,
    ) -> Option<T> {
        let hosted = self
            .replicas
            .get_mut(replica)
            .filter(|hosted| hosted.topic.is_some() || Some(replica) == self.metadata_replica)?;
        let store = &mut self.stores[hosted.slot];
        let mut env = Env { store, around: &mut self.around, now };
        let result = act(&mut hosted.partition, &mut env);
        let size_bytes = hosted.partition.advance(&mut env);

        let group = &mut hosted.partition.group;
        if let Some(round) = group.awaited_round().filter(|round| *round > hosted.awaited_round) {
            hosted.awaited_round = round;
            self.schedule.awaiting_round[hosted.slot.0].push_back((round, replica));
        }
        if !hosted.is_restless && group.is_restless(&self.around) {
            hosted.is_restless = true;
            self.schedule.restless.push(replica);
        }
        self.shipper.waiting.extend(std::iter::from_fn(|| group.poll_wanted()).map(|wanted| (replica, wanted)));
        let has_news = group.take_news();
        if size_bytes > 0 {
            hosted.watchers.count(size_bytes, hosted.partition.last_stable_offset(store));
            self.coordinators.handle_committed(replica, store.log(replica).high_watermark());
        }
        if !hosted.waiters.is_empty() {
            self.produces.review(hosted, store.log(replica).high_watermark());
        }
        if !hosted.confirmations.is_empty() {
            self.confirmations.review(hosted);
        }
        if has_news {
            self.review_deletions(replica);
            self.take_news(replica, now);
        }
        Some(result)
    }

    /// Announces what has changed about a leadership, and starts or drops its coordinator.
    fn take_news(&mut self, replica: ReplicaId, now: Now) {
        let Some(hosted) = self.replicas.get_mut(replica) else { return };
        let standing = hosted.partition.leader_epoch().zip(hosted.partition.group.standing());
        let leadership = standing.map(|(epoch, standing)| Leadership {
            leader: Some(self.config.node_id),
            replica,
            epoch,
            isr: standing.in_sync,
            settled_epoch: standing.settled_epoch,
            survivor: standing.forced_in.map(|term| (replica, epoch_of(term))),
        });
        if let Some(topic) = hosted.topic.as_ref().filter(|_| leadership != hosted.announced) {
            let before = std::mem::replace(&mut hosted.announced, leadership.clone());
            if before.is_none() {
                self.metrics.elections_won.inc();
            } else if leadership.is_none() {
                hosted.watchers.finish();
            }
            let word = leadership.or(before.map(|before| Leadership { leader: None, ..before }));
            self.announcements.extend(word.map(|word| (topic.id, self.stores.log(replica).name().partition, word)));
        }
        let writing_epoch = hosted.partition.writing_epoch();
        if std::mem::replace(&mut hosted.writing_epoch, writing_epoch) != writing_epoch {
            self.restart_coordinator(replica, writing_epoch, now);
        }
    }

    pub(super) fn handle_group_message(&mut self, node: NodeId, message: GroupMessage, payload: Bytes, now: Now) {
        let (replica, sender) = (message.to, message.from);
        if matches!(message.say, Say::Want { .. } | Say::Appended { .. }) {
            self.shipper.handle_answer(replica, sender);
        }
        if self.run(replica, now, |partition, env| partition.group.receive(node, message, payload, env)) == Some(false)
        {
            self.note_nonsense(node, format_args!("a message for replica {replica} that no sound peer sends, unless a data folder was restored from a copy"));
        }
    }

    pub fn handle_liveness(&mut self, liveness: Arc<Liveness>, now: Now) {
        self.around.has_full_directory = liveness.values().flat_map(|it| &it.directories).any(|it| it.is_full);
        for slot in self.stores.slots() {
            let has_failed = |own: &Presence| own.directory(self.stores.directory(slot)).is_none();
            if liveness.get(&self.config.node_id).is_some_and(has_failed) && !self.stores[slot].is_abandoned() {
                self.follow_disk_failure(slot, "every data folder has failed", now);
            }
        }
        let before = std::mem::replace(&mut self.around.liveness, liveness);
        self.run_all(now, |partition, env| partition.group.handle_liveness(&before, env));
    }

    fn run_all(&mut self, now: Now, act: impl Fn(&mut Partition, &mut Env<'_>)) {
        if !self.is_sealed {
            self.replicas.ids().into_iter().for_each(|replica| _ = self.run(replica, now, &act));
        }
    }

    pub(super) fn advance_groups(&mut self, now: Now) {
        for slot in self.stores.slots() {
            while let Some(released) = self.stores[slot].poll_released() {
                self.run(released.replica, now, |partition, _| partition.group.handle_released(released));
            }
            while self.can_propose(slot)
                && let Some(replica) = self.replicas.next_proposing(slot)
            {
                self.run(replica, now, |partition, _| partition.propose());
            }
            let durable = self.stores[slot].durable_round();
            while let Some((_, replica)) =
                self.schedule.awaiting_round[slot.0].pop_front_if(|(round, _)| *round <= durable)
            {
                self.run(replica, now, |_, _| {});
            }
        }
        if !self.is_sealed {
            self.advance_group_timers(now);
        }
    }

    /// While a round is in flight, batches gather, so that the next has one entry for each partition.
    pub(super) fn can_propose(&self, slot: Slot) -> bool {
        self.replicas.any_proposing(slot) && self.stores[slot].can_start_round()
    }

    fn busy_since(&self) -> Option<Moment> {
        self.stores.online().filter_map(Store::busy_since).min()
    }

    fn advance_group_timers(&mut self, now: Now) {
        let is_stalled = self.busy_since().is_some_and(|since| now.moment.since(since) >= STALL);
        if std::mem::replace(&mut self.around.is_stalled, is_stalled) != is_stalled {
            if is_stalled {
                tracing::warn!("shard {} has waited {STALL:?} for its disk, and gives up its leaderships", self.id);
            }
            self.run_all(now, |partition, env| partition.group.tick(env));
        }
        if self.schedule.next_tick <= now.moment && !self.schedule.restless.is_empty() {
            self.schedule.next_tick = now.moment + TICK;
            let mut longest_lag = Duration::ZERO;
            for replica in std::mem::take(&mut self.schedule.restless) {
                self.replicas.get_mut(replica).into_iter().for_each(|hosted| hosted.is_restless = false);
                self.run(replica, now, |partition, env| {
                    partition.group.tick(env);
                    longest_lag = longest_lag.max(partition.group.longest_lag(env.around, now.moment));
                });
            }
            self.metrics.follower_lag_seconds.set(longest_lag.as_secs_f64());
        }
        if let Some(interval) = self.config.leader_rebalance_interval
            && *self.schedule.next_rebalance.get_or_insert(now.moment + interval) <= now.moment
        {
            self.schedule.next_rebalance = Some(now.moment + interval);
            self.run_all(now, |partition, env| partition.group.prefer(env));
        }
    }

    pub(super) fn group_timeout(&self) -> Option<Moment> {
        let tick = (!self.schedule.restless.is_empty()).then_some(self.schedule.next_tick);
        let stall = self.busy_since().filter(|_| !self.around.is_stalled).map(|since| since + STALL);
        [tick, stall, self.schedule.next_rebalance].into_iter().flatten().min().filter(|_| !self.is_sealed)
    }
}
