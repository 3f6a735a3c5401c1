//! Bounds what recovery reads back from segments: the direct entries that no checkpoint covers.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::storage::Limits;
use crate::storage::flusher::Flusher;
use crate::storage::log::Logs;
use crate::wire::ReplicaId;

#[derive(Default)]
pub(in crate::storage) struct Backlog {
    /// Each log's bytes since it was last asked for a checkpoint, and those logs, the longest unasked first.
    unasked: FxHashMap<ReplicaId, u64>,
    order: VecDeque<ReplicaId>,
    unasked_bytes: u64,
    /// Each with the count of checkpoints that covers it, and its bytes.
    asked: VecDeque<(ReplicaId, u64, u64)>,
    asked_bytes: u64,
}

impl Backlog {
    pub fn add(&mut self, replica: ReplicaId, size_bytes: u64) {
        *self.unasked.entry(replica).or_insert_with(|| {
            self.order.push_back(replica);
            0
        }) += size_bytes;
        self.unasked_bytes += size_bytes;
    }

    /// Checkpoints have fallen behind. The journal takes the entries then, and makes producers wait.
    pub(super) fn is_full(&self, limits: &Limits) -> bool {
        self.unasked_bytes + self.asked_bytes >= 2 * limits.direct_backlog_bytes
    }

    pub(super) fn advance(&mut self, logs: &Logs, flusher: &mut Flusher, limits: &Limits) {
        while let Some(replica) = self.order.pop_front_if(|_| self.unasked_bytes > limits.direct_backlog_bytes) {
            let size_bytes = self.unasked.remove(&replica).unwrap_or_default();
            self.unasked_bytes -= size_bytes;
            if let Some(log) = logs.get(&replica) {
                let count = log.checkpoint_count + 1 + u64::from(flusher.is_checkpointing(replica));
                flusher.request_checkpoint(replica);
                self.asked.push_back((replica, count, size_bytes));
                self.asked_bytes += size_bytes;
            }
        }
        let is_covered = |replica, count| logs.get(&replica).is_none_or(|log| log.checkpoint_count >= count);
        while let Some((.., size_bytes)) = self.asked.pop_front_if(|(replica, count, _)| is_covered(*replica, *count)) {
            self.asked_bytes -= size_bytes;
        }
    }
}
