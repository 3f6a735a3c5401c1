//! Reads a fetch's partitions from their shards, keeps the whole within its limits, and waits for more if it must.

use std::sync::Arc;
use std::time::Duration;

use super::{Outcome, PartitionKey, Position};
use crate::api::Broker;
use crate::api::access::Access;
use crate::api::routing::{Scatter, route};
use crate::cluster::Operation;
use crate::runtime::executor;
use crate::shard::{Fetch, Want, Watch};
use crate::storage::Records;
use crate::wire::{Codec, ErrorCode};

const FIRST_VERSION_WITH_STORAGE_ERRORS: i16 = 6;
const FIRST_VERSION_WITH_ZSTD: i16 = 10;
const FIRST_VERSION_WITH_FOLLOWERS: i16 = 11;

/// How long a Fetch waits for other responses to leave, before it is answered without batches.
const ROOM_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Plan<'a> {
    pub broker: &'a Broker,
    pub access: &'a Access,
    pub version: i16,
    pub positions: &'a [(PartitionKey, Position)],
    pub max_bytes: usize,
    pub read_committed: bool,
}

/// Finishes a watch however its fetch ends, so that the partitions let go of it.
struct Watching(Arc<Watch>);

impl Drop for Watching {
    fn drop(&mut self) {
        self.0.finish();
    }
}

impl Plan<'_> {
    /// One outcome for each position. An error in any ends the wait, as in Kafka.
    pub async fn read_or_wait(&self, min_bytes: usize, max_wait: Duration) -> Vec<Outcome> {
        if min_bytes > 0 && !max_wait.is_zero() && !self.positions.is_empty() {
            let watching = Watching(Watch::new(min_bytes));
            let outcomes = self.read(self.room_bytes(), Some(Arc::clone(&watching.0))).await;
            let found_bytes: usize = outcomes.iter().flatten().map(|fetched| fetched.records.size_bytes()).sum();
            if outcomes.iter().any(Result::is_err) || (watching.0.is_finished() && found_bytes >= min_bytes) {
                return outcomes;
            }
            drop(outcomes);
            executor::timeout(max_wait, watching.0.wait()).await;
        }
        self.read(self.room_bytes(), None).await
    }

    /// Other fetches may have taken the room while this one was being read.
    pub fn has_room_for(&self, outcomes: &[Outcome]) -> bool {
        let memory_bytes: usize = outcomes.iter().flatten().map(|fetched| fetched.records.memory_bytes()).sum();
        memory_bytes <= self.broker.budgets.batches_room_bytes()
    }

    /// Reads one batch in place of too many, and gives it only if the budget is not spent.
    pub async fn shrink(&self, too_large: Vec<Outcome>) -> Vec<Outcome> {
        drop(too_large);
        let budget = &self.broker.budgets.batches;
        executor::timeout(ROOM_PATIENCE, budget.overdraw(0)).await;
        let mut outcomes = self.read(0, None).await;
        if budget.spare_bytes() == 0 {
            budget.note_missed();
            outcomes.iter_mut().flatten().for_each(|fetched| fetched.records = Records::default());
        }
        outcomes
    }

    fn room_bytes(&self) -> usize {
        self.max_bytes.min(self.broker.budgets.batches_room_bytes())
    }

    async fn read(&self, max_bytes: usize, watch: Option<Arc<Watch>>) -> Vec<Outcome> {
        let (wants, mut outcomes) = self.route();
        let (follower_will_do, read_committed) = (self.version >= FIRST_VERSION_WITH_FOLLOWERS, self.read_committed);
        let sending = wants.send(self.broker, move |shard, wants, reply, now| {
            shard.fetch(Fetch { wants, max_bytes, follower_will_do, read_committed, watch }, reply, now)
        });
        let mut answers = sending.await;
        answers.collect(|place, outcome| outcomes[place] = outcome.map_err(|code| self.known_code(code))).await;
        self.keep_within(max_bytes, &mut outcomes);
        outcomes
    }

    fn route(&self) -> (Scatter<usize, Want>, Vec<Outcome>) {
        let (image, mut wants) = (self.broker.shard.published.image(), Scatter::new());
        let mut outcomes = Vec::with_capacity(self.positions.len());
        let expected = self.positions.len().div_ceil(self.broker.shard.sharding.shard_count.into());
        for run in self.positions.chunk_by(|((first, _), _), ((second, _), _)| first == second) {
            let topic = run[0].0.0.find_for(&image, self.access, Operation::Read).and_then(|topic| {
                match topic.config.batch_rules.codec {
                    Some(Codec::Zstd) if self.version < FIRST_VERSION_WITH_ZSTD => {
                        Err(ErrorCode::UnsupportedCompressionType)
                    }
                    _ => Ok(topic),
                }
            });
            for ((_, partition), Position { offset, max_bytes, leader_epoch, last_fetched_epoch }) in
                run.iter().cloned()
            {
                let routed = topic.and_then(|topic| route(self.broker, topic, partition));
                if let Ok((shard, replica)) = routed {
                    wants.push(
                        shard,
                        outcomes.len(),
                        Want { replica, offset, max_bytes, leader_epoch, last_fetched_epoch },
                        expected,
                    );
                }
                outcomes.push(Err(routed.err().unwrap_or(ErrorCode::NotLeaderOrFollower)));
            }
        }
        (wants, outcomes)
    }

    /// Each shard filled the limit by itself, and let its own first batch exceed it. Only the first of all may.
    fn keep_within(&self, max_bytes: usize, outcomes: &mut [Outcome]) {
        let mut taken_bytes = 0;
        for ((_, position), outcome) in self.positions.iter().zip(outcomes) {
            let Ok(fetched) = outcome else { continue };
            let size_bytes = fetched.records.size_bytes();
            if taken_bytes > 0 && size_bytes > position.max_bytes.min(max_bytes.saturating_sub(taken_bytes)) {
                fetched.records = Records::default();
            } else {
                taken_bytes += size_bytes;
            }
        }
    }

    fn known_code(&self, code: ErrorCode) -> ErrorCode {
        match code {
            ErrorCode::KafkaStorageError if self.version < FIRST_VERSION_WITH_STORAGE_ERRORS => {
                ErrorCode::NotLeaderOrFollower
            }
            code => code,
        }
    }
}
