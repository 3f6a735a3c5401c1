//! Has each leader move its log's start past what its topic no longer keeps.
//!
//! One timer serves the shard, and a check goes through its replicas a few on each turn. [`super::held_back`] shares it.

use super::Shard;
use crate::config::CleanupConfig;
use crate::runtime::clock::{Moment, Now};
use crate::storage::Command;
use crate::wire::{ReplicaId, TopicId};

const REPLICAS_PER_TURN: usize = 256;

#[derive(Default)]
pub(super) struct Retention {
    next_check: Option<Moment>,
    /// Those that the check in progress has yet to look at.
    unchecked: Vec<ReplicaId>,
}

impl Retention {
    pub fn has_work(&self) -> bool {
        !self.unchecked.is_empty()
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.next_check
    }
}

impl Shard {
    pub(super) fn advance_retention(&mut self, now: Now) {
        if self.is_sealed {
            self.retention = Retention::default();
            return;
        }
        let due = *self.retention.next_check.get_or_insert(now.moment + self.config.initial_task_delay);
        if due <= now.moment && !self.retention.has_work() {
            let next_check = Some(now.moment + self.config.retention_check_interval);
            self.retention = Retention { next_check, unchecked: self.replicas.ids() };
        } else if !self.retention.has_work() {
            return;
        }
        for _ in 0..REPLICAS_PER_TURN {
            let Some(replica) = self.retention.unchecked.pop() else { break };
            if let Some(command) = self.check_retention(replica, now) {
                self.run(replica, now, |partition, _| partition.group.propose_command(command));
            }
            self.check_hold(replica, now);
        }
        if !self.retention.has_work() {
            self.count_holds();
        }
    }

    fn check_retention(&self, replica: ReplicaId, now: Now) -> Option<Command> {
        let hosted = self.replicas.get(replica).filter(|hosted| hosted.partition.writing_epoch().is_some())?;
        let topic = hosted.topic.as_ref().filter(|topic| topic.id != TopicId::METADATA)?;
        let (log, limit) = (self.stores.log(replica), hosted.partition.last_stable_offset(self.stores.of(replica)));
        log.retained_from(&topic.config.cleanup, limit, now.wall_ms).map(Command::MoveStart)
    }

    /// Compaction leaves the open segment alone, so its greatest lag limits a segment's age too.
    pub(super) fn limit_segment_age(&mut self, replica: ReplicaId, config: &CleanupConfig) {
        let lag = config.max_compaction_lag.filter(|_| config.compacts);
        let limit = lag.map_or(config.segment_age, |lag| lag.min(config.segment_age));
        self.stores.of_mut(replica).limit_segment_age(replica, limit, config.segment_jitter.min(limit));
    }
}
