//! Bounds what recovery reads of bulk data: the direct entries that no checkpoint covers, and a journal of references.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::storage::Limits;
use crate::storage::flusher::Flusher;
use crate::storage::journal::{FileNumber, Journal};
use crate::storage::log::Logs;
use crate::wire::ReplicaId;

/// So few checkpoints cost next to nothing beside the direct writes that fill a journal file.
const FEW_LOGS: usize = 64;

#[derive(Default)]
pub(in crate::storage) struct Backlog {
    /// Each log's bytes since it was last asked for a checkpoint, and those logs, the longest unasked first.
    unasked: FxHashMap<ReplicaId, u64>,
    order: VecDeque<ReplicaId>,
    unasked_bytes: u64,
    /// Each with the count of checkpoints that covers it, and its bytes.
    asked: VecDeque<(ReplicaId, u64, u64)>,
    asked_bytes: u64,
    /// The journal's current file, and the bytes that it refers to.
    referenced: (FileNumber, u64),
}

impl Backlog {
    pub fn add(&mut self, replica: ReplicaId, size_bytes: u64) {
        *self.unasked.entry(replica).or_insert_with(|| {
            self.order.push_back(replica);
            0
        }) += size_bytes;
        self.unasked_bytes += size_bytes;
        self.referenced.1 += size_bytes;
    }

    /// Checkpoints have fallen behind. The journal takes the entries then, and makes producers wait.
    pub(super) fn is_full(&self, limits: &Limits) -> bool {
        self.unasked_bytes + self.asked_bytes >= 2 * limits.direct_backlog_bytes
    }

    /// Bulk logs are checkpointed often, so only idle ones hold on to a file of references. A few are made to let go.
    pub(super) fn shorten_journal(&mut self, journal: &Journal, flusher: &mut Flusher, limits: &Limits) {
        let current = journal.current_file();
        if current != self.referenced.0 {
            let (_, referenced_bytes) = std::mem::replace(&mut self.referenced, (current, 0));
            let is_of_references = referenced_bytes >= limits.journal_files * limits.journal_file_bytes;
            if is_of_references && journal.pinning_before(current).nth(FEW_LOGS).is_none() {
                journal.pinning_before(current).for_each(|replica| flusher.request_checkpoint(replica));
            }
        }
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
