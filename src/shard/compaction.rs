//! Decides which of the shard's logs is compacted next, and on what terms.
//!
//! Each replica compacts its own log. Only the leader moves the purge mark, below which tombstones and markers may go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rand_chacha::rand_core::RngCore;

use super::Shard;
use crate::cluster::Topic;
use crate::config::CleanerConfig;
use crate::runtime::clock::{Moment, Now};
use crate::storage::{Outcome, Report, Secret, Store, Task, Terms, Worked};
use crate::wire::{ReplicaId, TopicId};

const REPLICAS_PER_TURN: usize = 64;
/// A backoff of zero would keep the shard turning.
const LEAST_BACKOFF: Duration = Duration::from_millis(10);
/// A pass that has failed is tried again after this many backoffs or, if it met damage, after this long.
const BACKOFFS_AFTER_FAILURE: u32 = 4;
const REST_AFTER_DAMAGE: Duration = Duration::from_secs(3600);

/// A round looks at every replica, and then compacts those that are due, the dirtiest first.
#[derive(Default)]
pub(super) struct Compaction {
    round_began: Option<Moment>,
    unchecked: Vec<ReplicaId>,
    /// Each with its dirty ratio. They are taken from the back.
    due: Vec<(f64, ReplicaId)>,
    resting_until: BTreeMap<ReplicaId, Moment>,
}

impl Compaction {
    fn is_in_round(&self) -> bool {
        !self.unchecked.is_empty() || !self.due.is_empty()
    }
}

impl Shard {
    fn cleaner(&self) -> CleanerConfig {
        self.image.as_ref().map_or(self.config.cleaner, |image| image.config().cleaner)
    }

    /// The stores make one pass at a time between them.
    fn compacting(&self) -> Option<(ReplicaId, bool)> {
        self.stores.iter().find_map(Store::compacting)
    }

    pub(super) fn has_compaction_work(&self) -> bool {
        self.stores.iter().any(Store::has_compaction_work)
            || (self.compaction.is_in_round() && self.compacting().is_none())
    }

    /// When the next round begins, if the last is over.
    pub(super) fn compaction_timeout(&self) -> Option<Moment> {
        let cleaner = self.cleaner();
        let is_idle = cleaner.is_enabled && !self.is_sealed && self.compacting().is_none();
        self.compaction.round_began.filter(|_| is_idle).map(|began| began + cleaner.backoff.max(LEAST_BACKOFF))
    }

    fn is_round_due(&self, now: Now) -> bool {
        self.compaction_timeout().is_some_and(|due| due <= now.moment)
    }

    /// To be run off the reactor, and answered with [`Self::handle_worked`].
    pub fn poll_task(&mut self) -> Option<Task> {
        self.stores.iter_mut().find_map(Store::poll_task)
    }

    pub fn handle_worked(&mut self, worked: Worked) {
        self.stores
            .iter_mut()
            .find(|store| store.compacting().is_some())
            .expect("a pass outlasts its tasks")
            .handle_worked(worked);
    }

    /// Nothing that changes a pass's terms may come between this and the turn's checkpoints, which swap segments.
    pub(super) fn advance_compaction(&mut self, now: Now) {
        match self.compacting() {
            Some((replica, purges))
                if self.compacted_topic(replica).is_none() || (purges && !self.may_purge(replica)) =>
            {
                self.stores.iter_mut().for_each(|store| store.abandon_compaction(replica))
            }
            Some(_) => {}
            None => self.choose_next(now),
        }
        let share = |rate: u64| (rate / u64::from(self.sharding.shard_count)).max(1);
        let rate = self.cleaner().max_bytes_per_second.map(share);
        let report = self.stores.iter_mut().find_map(|store| store.advance_compaction(rate, now));
        if let Some(report) = report {
            self.handle_pass_report(report, now);
        }
        let backlog = self.compaction.due.len() + usize::from(self.compacting().is_some());
        self.metrics.compaction.backlog.set(backlog as i64);
    }

    fn choose_next(&mut self, now: Now) {
        self.compaction.round_began.get_or_insert(now.moment);
        if !self.compaction.is_in_round() && self.is_round_due(now) {
            self.compaction.resting_until.retain(|_, until| now.moment < *until);
            (self.compaction.round_began, self.compaction.unchecked) = (Some(now.moment), self.replicas.ids());
        }
        for _ in 0..REPLICAS_PER_TURN {
            if let Some(replica) = self.compaction.unchecked.pop() {
                self.check_compaction(replica, now);
                if self.compaction.unchecked.is_empty() {
                    self.compaction.due.sort_by(|one, other| one.0.total_cmp(&other.0));
                }
            } else if self.compaction.due.pop().is_none_or(|(_, replica)| self.begin_pass(replica, now)) {
                break;
            }
        }
    }

    fn check_compaction(&mut self, replica: ReplicaId, now: Now) {
        let Some(topic) = self.compacted_topic(replica).cloned() else { return };
        let terms = self.terms(replica, &topic, now);
        self.stores.of_mut(replica).close_overdue_segment(replica, &terms);
        if let Some(command) = self.stores.of(replica).purge_due(replica, &terms).filter(|_| terms.may_purge) {
            self.run(replica, now, |partition, _| partition.group.propose_command(command));
        }
        if !self.compaction.resting_until.contains_key(&replica) {
            self.compaction
                .due
                .extend(self.stores.of(replica).compaction_due(replica, &terms).map(|ratio| (ratio, replica)));
        }
    }

    fn begin_pass(&mut self, replica: ReplicaId, now: Now) -> bool {
        let Some(topic) = self.compacted_topic(replica).cloned() else { return false };
        let mut secret = Secret { hash_key: [0; 16], generation: self.random.next_u64() };
        self.random.fill_bytes(&mut secret.hash_key);
        let terms = self.terms(replica, &topic, now);
        self.stores.of_mut(replica).begin_compaction(replica, &terms, secret)
    }

    fn compacted_topic(&self, replica: ReplicaId) -> Option<&Arc<Topic>> {
        let topic = self.replicas.get(replica)?.topic.as_ref()?;
        (topic.config.cleanup.compacts && topic.id != TopicId::METADATA && !self.is_sealed).then_some(topic)
    }

    fn terms<'a>(&self, replica: ReplicaId, topic: &'a Topic, now: Now) -> Terms<'a> {
        let partition = &self.replicas.get(replica).expect("the replica is hosted").partition;
        Terms {
            config: &topic.config,
            stable_offset: partition.last_stable_offset(self.stores.of(replica)),
            may_purge: self.may_purge(replica),
            now_ms: now.wall_ms,
        }
    }

    /// A full copy and a coordinator's load may have passed a record, and be yet to reach its tombstone or marker.
    fn may_purge(&self, replica: ReplicaId) -> bool {
        self.replicas.get(replica).is_some_and(|hosted| !hosted.partition.group.is_copying())
            && !self.coordinators.is_loading(replica)
    }

    fn handle_pass_report(&mut self, report: Report, now: Now) {
        let (Report { replica, outcome, .. }, metrics) = (&report, &self.metrics.compaction);
        metrics.read_bytes.inc_by(report.read_bytes);
        metrics.written_bytes.inc_by(report.written_bytes);
        match outcome {
            Outcome::Completed { is_cut_short } => {
                metrics.passes.inc();
                // A round that is due finds the log again. Passes that never catch up must not keep it from the others.
                if *is_cut_short && !self.is_round_due(now) {
                    self.compaction.due.insert(0, (0.0, *replica));
                }
            }
            Outcome::Abandoned => {}
            Outcome::Failed(error) => {
                metrics.failures.inc();
                let is_damaged = self.replicas.get(*replica).is_some() && self.stores.log(*replica).is_damaged();
                let rest = match error.is_loss() || is_damaged {
                    true => REST_AFTER_DAMAGE,
                    false => self.cleaner().backoff.saturating_mul(BACKOFFS_AFTER_FAILURE),
                };
                tracing::error!("a compaction is given up, and will be tried again in {rest:?}: {error}");
                self.compaction.resting_until.insert(*replica, now.moment + rest);
            }
        }
    }
}
