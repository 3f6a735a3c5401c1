//! Takes the barriers of a growth that keeps order, on the leaders of the old partitions.
//!
//! It may use the rest of `shard`. A barrier is taken only once this shard has known of the growth for the settling
//! time, a majority has confirmed the leader, and the transactions that were open then have ended. So no clock but the
//! shard's own counts, and a restart or a new leader only makes it later.

mod search;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(super) use self::search::Search;
use super::{Message, Report, Shard};
use crate::cluster::{Barrier, Topic};
use crate::controller::Parent;
use crate::runtime::clock::{Moment, Now};
use crate::wire::{LeaderEpoch, Offset, PartitionIndex, ReplicaId, TopicId};

const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
/// While no growth is unsettled.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);
/// A review is followed by a millisecond more of rest for this many parents.
const PARENTS_PER_MS_OF_REST: usize = 20;
const STEPS_PER_REVIEW: usize = 64;

/// One leader's attempt at one parent's barrier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Attempt {
    parent: Parent,
    replica: ReplicaId,
    epoch: LeaderEpoch,
}

enum Stage {
    /// A confirmation or a read is on its way.
    Busy,
    /// Until the last stable offset has come this far.
    Awaiting(Offset),
    Searching(Search),
    /// It is reported until the metadata shows it.
    Found(Barrier),
}

#[derive(Default)]
pub(super) struct Barriers {
    /// When each unsettled growth was first seen, by its topic.
    seen: BTreeMap<(TopicId, i32), Moment>,
    attempts: BTreeMap<Attempt, Stage>,
    next_review: Moment,
}

impl Shard {
    pub(super) fn barriers_timeout(&self) -> Option<Moment> {
        let has_work = self.image.as_ref().is_some_and(|image| image.has_splits()) && !self.is_sealed;
        has_work.then_some(self.barriers.next_review)
    }

    pub(super) fn advance_barriers(&mut self, now: Now) {
        let is_due = self.barriers_timeout().is_some_and(|due| due <= now.moment);
        let Some(image) = self.image.as_ref().filter(|_| is_due).map(Arc::clone) else { return };
        let (seen, mut attempts) =
            (std::mem::take(&mut self.barriers.seen), std::mem::take(&mut self.barriers.attempts));
        let (mut found, mut due, mut visits) = (Vec::new(), Vec::new(), 0);
        for (topic, split) in image.split_topics().flat_map(|(topic, all)| all.iter().map(move |it| (topic, it))) {
            let since = seen.get(&(topic.id, split.from())).copied().unwrap_or(now.moment);
            self.barriers.seen.extend((!split.is_settled()).then_some(((topic.id, split.from()), since)));
            let parents = (0..).map(PartitionIndex).zip(&split.barriers).filter(|(_, it)| **it != Barrier::Passed);
            for (partition, barrier) in parents.inspect(|_| visits += 1) {
                let Some((replica, epoch)) = self.leader_of(topic, partition) else { continue };
                let attempt = Attempt { parent: (topic.id, split.from(), partition), replica, epoch };
                match barrier {
                    Barrier::At(offset) if *offset <= self.stores.log(replica).start_offset() => {
                        found.push((attempt.parent, Barrier::Passed));
                    }
                    Barrier::Unsettled if since + topic.config.settling_time <= now.moment => {
                        self.barriers.attempts.extend(attempts.remove_entry(&attempt));
                        due.push(attempt);
                    }
                    _ => {}
                }
            }
        }
        let mut steps = STEPS_PER_REVIEW;
        for attempt in due {
            if steps > 0 {
                steps -= usize::from(self.step(attempt, now));
            }
            if let Some(Stage::Found(barrier)) = self.barriers.attempts.get(&attempt) {
                found.push((attempt.parent, *barrier));
            }
        }
        if !found.is_empty() {
            self.messages.push_back(Message::Report(Report::Barriers(found)));
        }
        let rest = Duration::from_millis((visits / PARENTS_PER_MS_OF_REST) as u64);
        let interval = if self.barriers.seen.is_empty() { IDLE_INTERVAL } else { REVIEW_INTERVAL };
        self.barriers.next_review = now.moment + interval + rest;
    }

    fn leader_of(&self, topic: &Topic, partition: PartitionIndex) -> Option<(ReplicaId, LeaderEpoch)> {
        let epoch = |replica| self.replicas.get(replica)?.partition.leader_epoch();
        let replica = topic.assignment(partition)?.data_replica_on(self.config.node_id, |it| epoch(it).is_some())?.id;
        Some((replica, epoch(replica)?))
    }

    /// Returns whether it had anything to do.
    fn step(&mut self, attempt: Attempt, now: Now) -> bool {
        let Some(stable_offset) = self.stable_offset_in(attempt) else { return false };
        match self.barriers.attempts.insert(attempt, Stage::Busy) {
            None => self.when_confirmed([attempt.replica], now, move |shard, _| {
                if shard.stable_offset_in(attempt).is_some() {
                    shard.move_on(attempt, Stage::Awaiting(shard.stores.log(attempt.replica).end_offset()));
                }
            }),
            Some(Stage::Awaiting(end)) if end <= stable_offset => self.search(Search::new(attempt, stable_offset)),
            Some(Stage::Searching(search)) => self.search(search),
            Some(stage) => {
                self.move_on(attempt, stage);
                return false;
            }
        }
        true
    }

    /// `None` unless the replica still leads in the attempt's epoch.
    fn stable_offset_in(&self, attempt: Attempt) -> Option<Offset> {
        let (partition, _) = self.replicas.leader(attempt.replica, Some(attempt.epoch)).ok()?;
        Some(partition.last_stable_offset(self.stores.of(attempt.replica)))
    }

    fn move_on(&mut self, attempt: Attempt, stage: Stage) {
        if let Some(slot) = self.barriers.attempts.get_mut(&attempt) {
            *slot = stage;
        }
    }
}
