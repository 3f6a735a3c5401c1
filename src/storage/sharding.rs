//! Which shard owns a partition.

use crate::cluster::METADATA_TOPIC;
use crate::runtime::mesh::ShardId;
use crate::wire::{PartitionIndex, crc32c};

/// It is part of the folder's format, since a replica's records are in its owner's journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sharding {
    pub shard_count: u16,
}

/// What picks a partition's shard on any node. It goes by name, so a recreated topic's folder stays with one shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct ShardKey {
    topic_hash: u32,
    partition: u32,
}

impl ShardKey {
    /// The metadata log is on the first shard.
    pub const METADATA: Self = Self { topic_hash: 0, partition: 0 };

    pub fn new(topic: &str, partition: PartitionIndex) -> Self {
        if topic == METADATA_TOPIC {
            return Self::METADATA;
        }
        Self { topic_hash: crc32c(topic.as_bytes()).max(1), partition: partition.0.unsigned_abs() }
    }
}

impl Sharding {
    pub fn owner(self, topic: &str, partition: PartitionIndex) -> ShardId {
        if self.shard_count == 1 { ShardId::FIRST } else { self.owner_of(ShardKey::new(topic, partition)) }
    }

    /// Each run of `shard_count` partitions covers every shard, and the runs are rotated so that every n-th partition
    /// does too.
    pub fn owner_of(self, ShardKey { topic_hash, partition }: ShardKey) -> ShardId {
        let count = u32::from(self.shard_count);
        let run = topic_hash.wrapping_add(partition / count).wrapping_mul(0x9E37_79B1);
        let rotation = ((run ^ (run >> 15)).wrapping_mul(0x85EB_CA6B) >> 16) % count;
        ShardId(((partition % count + rotation) % count) as u16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners(shard_count: u16, partitions: impl Iterator<Item = i32>) -> Vec<u16> {
        partitions.map(|partition| Sharding { shard_count }.owner("orders", PartitionIndex(partition)).0).collect()
    }

    #[test]
    fn each_run_of_partitions_covers_every_shard() {
        for run in owners(5, 0..50).chunks_mut(5) {
            run.sort_unstable();
            assert_eq!(run, [0, 1, 2, 3, 4]);
        }
    }

    #[test]
    fn every_third_partition_is_spread_over_three_shards() {
        let owners = owners(3, (0..900).step_by(3));
        assert!((0..3).all(|shard| owners.iter().filter(|owner| **owner == shard).count() > 70));
    }
}
