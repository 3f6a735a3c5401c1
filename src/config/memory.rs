//! The shares of a shard's memory for what clients leave behind: groups, transactional ids and producers.

use super::broker::BrokerConfig;

pub const DEFAULT_SHARD_MEMORY_BYTES: u64 = 2 << 30;

/// A small broker still has room for ordinary use.
const LEAST_SHARE_BYTES: usize = 8 << 20;

impl BrokerConfig {
    pub fn groups_share_bytes(&self) -> usize {
        self.share_bytes(8)
    }

    pub fn transactions_share_bytes(&self) -> usize {
        self.share_bytes(16)
    }

    pub fn producers_share_bytes(&self) -> usize {
        self.share_bytes(8)
    }

    fn share_bytes(&self, divisor: u64) -> usize {
        let of_one = |memory_bytes| memory_bytes / self.shards.unwrap_or(1) as u64;
        let shard_bytes = self.memory_bytes.map_or(DEFAULT_SHARD_MEMORY_BYTES, of_one);
        ((shard_bytes / divisor) as usize).max(LEAST_SHARE_BYTES)
    }
}
