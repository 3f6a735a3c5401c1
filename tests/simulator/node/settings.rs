//! What a node is started with: sizes so small that every path of storage runs often, and how slow its machine is.

use std::time::Duration;

use fastrand::Rng;
use penstock::storage::Limits;

use crate::chance::Chance;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub shard_count: u16,
    pub limits: Limits,
    /// The longest that a turn, or a hop between shards, waits for its core.
    pub core_delay: Duration,
    disk_delay: Duration,
    /// One disk operation in this many is overtaken by dozens of others.
    straggler_rarity: u32,
}

impl Settings {
    pub fn random(random: &mut Rng) -> Self {
        let limits = Limits {
            aborted_per_block: 2,
            journal_file_bytes: random.pick(&[8, 16, 32, 64, 256]) << 10,
            journal_files: random.u64(2..=5),
            round_bytes: random.pick(&[1, 8, 64]) << 10,
            segment_write_bytes: random.pick(&[4, 8, 16, 64]) << 10,
            direct_entry_bytes: random.pick(&[4, 4, 12]) << 10,
            journaled_bulk_bytes_per_ms: random.pick(&[0, 0, 0, 100]),
            direct_backlog_bytes: random.pick(&[32, 256, 4096]) << 10,
            segment_max_bytes: random.pick(&[2, 16, 64, 1024]) << 10,
            tail_cache_bytes: random.pick(&[16, 64, 256, 4096]) << 10,
            tail_age: Duration::from_millis(random.pick(&[10, 100, 60_000, 60_000])),
            index_interval_bytes: random.pick(&[64, 256, 1024, 8192]),
            removal_delay: Duration::from_millis(random.pick(&[0, 2, 500])),
            index_cache_bytes: random.pick(&[256, 4096, 1 << 20]),
            compaction_bytes: random.pick(&[1, 4, 64]) << 10,
            compaction_step_bytes: random.pick(&[500, 4096, 1 << 20]),
            internal_segment_bytes: random.pick(&[1, 4, 1024]) << 10,
            scrub_bytes_per_second: random.pick(&[0, 1 << 20, 100 << 20]),
            scrub_step_bytes: random.pick(&[3000, 256 << 10]),
            scrub_delay: Duration::from_millis(random.pick(&[0, 50, 600_000])),
        };
        Self {
            shard_count: random.u16(1..=3),
            limits,
            core_delay: Duration::from_micros(random.pick(&[5, 50, 300])),
            disk_delay: Duration::from_micros(random.pick(&[50, 200, 800])),
            straggler_rarity: random.pick(&[8, 40, 1000]),
        }
    }

    /// A cluster's run spans many seconds, and a slower disk keeps its writes in flight for more of them.
    pub fn random_in_cluster(random: &mut Rng) -> Self {
        Self { disk_delay: Duration::from_micros(random.pick(&[100, 1000, 4000])), ..Self::random(random) }
    }

    /// Only a segment that a checkpoint lists takes direct writes, so each must hold many batches.
    pub fn suit_bulk(&mut self) {
        let limits = &mut self.limits;
        (limits.direct_entry_bytes, limits.journaled_bulk_bytes_per_ms) = (4 << 10, 0);
        limits.segment_max_bytes = limits.segment_max_bytes.max(192 << 10);
        limits.tail_cache_bytes = limits.tail_cache_bytes.max(128 << 10);
        limits.journal_file_bytes = limits.journal_file_bytes.max(64 << 10);
    }

    pub fn scrub_at_once(&mut self) {
        (self.limits.scrub_bytes_per_second, self.limits.scrub_delay) = (100 << 20, Duration::ZERO);
    }

    pub fn disk_delay(&self, random: &mut Rng) -> Duration {
        let factor = if random.one_in(self.straggler_rarity) { 30 } else { 1 };
        random.delay(self.disk_delay * factor)
    }
}
