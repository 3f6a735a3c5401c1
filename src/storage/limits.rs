//! The sizes that bound a shard's storage. The simulator shrinks them so that every path runs often.

use std::time::Duration;

use super::aborted::MAX_RANGES_PER_BLOCK;
use crate::wire::ReplicaId;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A journal file is left for the next once it holds this much. A round may run past it.
    pub journal_file_bytes: u64,
    /// Logs are checkpointed to keep the journal at this many files. At twice as many, producers wait.
    pub journal_files: u64,
    /// Producers wait while this much is queued for the next round.
    pub round_bytes: usize,
    /// Aborted transactions go to their file this many at a time.
    pub aborted_per_block: usize,
    /// The largest write to a segment.
    pub segment_write_bytes: u64,
    /// An entry of this size may go straight to its segment.
    pub direct_entry_bytes: u64,
    /// Such entries go through the journal all the same while they come no faster than this.
    pub journaled_bulk_bytes_per_ms: u64,
    /// Logs are checkpointed to keep what a restart reads back from segments at this size. It may reach twice that.
    pub direct_backlog_bytes: u64,
    /// A segment rolls at this size, whatever its topic allows. Kafka's tools keep a position in 32 bits.
    pub segment_max_bytes: u64,
    pub tail_cache_bytes: usize,
    /// How long bytes stay in the tail cache, and so the longest that they may take to reach their segment.
    pub tail_age: Duration,
    /// The distance between index entries, and so the most that a look-up scans.
    pub index_interval_bytes: u64,
    pub index_cache_bytes: usize,
    /// How long a segment stays once it is below its log's start, for the responses that are being sent from it.
    pub removal_delay: Duration,
    /// For the keys of one pass of compaction. The tail cache lends it.
    pub compaction_bytes: usize,
    /// What compaction reads, or gives another thread, at a time.
    pub compaction_step_bytes: usize,
    /// The same as `segment_max_bytes` for the coordinators' topics, but compaction merges past it. A coordinator
    /// loads its whole open segment, which is never compacted.
    pub internal_segment_bytes: u64,
    /// What the scrub reads in a second, unless damage is suspected. Zero turns it off.
    pub scrub_bytes_per_second: u64,
    pub scrub_step_bytes: usize,
    /// From the start to the scrub's first round of all logs.
    pub scrub_delay: Duration,
}

impl Limits {
    /// Shares of one shard's memory. What the journal holds is also in the tail cache, and is read back at a restart.
    pub fn for_memory(memory_bytes: usize) -> Self {
        let journal_files = 8;
        Self {
            journal_file_bytes: (memory_bytes as u64 / 8 / journal_files).clamp(1 << 20, 32 << 20),
            journal_files,
            round_bytes: (memory_bytes / 64).min(8 << 20),
            aborted_per_block: MAX_RANGES_PER_BLOCK,
            segment_write_bytes: 1 << 20,
            direct_entry_bytes: 96 << 10,
            journaled_bulk_bytes_per_ms: 32_000,
            direct_backlog_bytes: (memory_bytes as u64 / 8).min(256 << 20),
            segment_max_bytes: i32::MAX as u64,
            tail_cache_bytes: memory_bytes / 2,
            tail_age: Duration::from_secs(60),
            index_interval_bytes: 64 << 10,
            index_cache_bytes: memory_bytes / 32,
            removal_delay: Duration::from_secs(5),
            compaction_bytes: memory_bytes / 8,
            compaction_step_bytes: (memory_bytes / 256).min(1 << 20),
            internal_segment_bytes: 2 << 20,
            scrub_bytes_per_second: 0,
            scrub_step_bytes: 256 << 10,
            scrub_delay: Duration::from_secs(600),
        }
    }

    /// Keeps the journals to a quarter of a small disk, since deleting records does not shrink them.
    pub(super) fn fit_disk(self, total_bytes: u64, shard_count: u16) -> Self {
        let share_bytes = total_bytes / 4 / u64::from(shard_count) / (2 * self.journal_files);
        Self { journal_file_bytes: self.journal_file_bytes.min(share_bytes.max(1 << 20)), ..self }
    }

    /// A log's tail goes to its segment once this much is committed. A round waits behind that write, so while rounds
    /// are small it is too. Logs differ, or those that grow alike would all be written at once.
    pub(super) fn drain_bytes(&self, replica: ReplicaId, usual_round_bytes: u64) -> u64 {
        let most_bytes = (8 * usual_round_bytes).clamp(self.segment_write_bytes / 8, self.segment_write_bytes);
        most_bytes - most_bytes / 64 * (replica.0 % 17 + 2)
    }
}
