//! A node's data folder: claiming an empty one, and laying its journals out for the number of shards.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::io::{Outbox, Requester};
use super::journal::{Journal, JournalEnd, JournalHome};
use super::manifest::{self, Identity, Manifest};
use super::replay::replay;
use super::{Limits, StorageError};
use crate::cluster::{Founding, METADATA_TOPIC, check_topic_name};
use crate::runtime::clock::Moment;
use crate::runtime::disk::{BlockingDisk, DiskOp};
use crate::runtime::mesh::ShardId;
use crate::wire::{PartitionIndex, crc32c};

/// No partition's folder has this name, since theirs end in a number.
const JOURNALS: &str = "journals";

/// Which shard owns a partition. It is part of the folder's format, since a replica's records are in its owner's journal.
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

pub struct DataFolder {
    root: PathBuf,
    manifest: Manifest,
}

impl DataFolder {
    /// Opens a folder of ours, or claims an empty one under `identity`. Any other is refused, and left as it is.
    pub fn open(disk: &mut dyn BlockingDisk, root: PathBuf, identity: Identity) -> Result<Self, StorageError> {
        let names = disk.run(DiskOp::List(root.clone()))?.names;
        if names.iter().any(|name| name == manifest::NAME) {
            return Self::open_existing(disk, root);
        }
        if names.iter().any(|name| name == JOURNALS) {
            return Err(StorageError::damaged(&manifest::path(&root), 0, "the file is missing"));
        }
        let is_harmless = |name: &str| name == manifest::DRAFT_NAME || name == "lost+found" || name.starts_with('.');
        if let Some(name) = names.into_iter().find(|name| !is_harmless(name)) {
            return Err(StorageError::Foreign { path: root, name });
        }
        let manifest = Manifest { identity, generation: 0, shard_count: 0, salt: 0 };
        manifest.write(disk, &root)?;
        Ok(Self { root, manifest })
    }

    pub fn open_existing(disk: &mut dyn BlockingDisk, root: PathBuf) -> Result<Self, StorageError> {
        // After kill -9 the manifest may be visible and not yet durable.
        disk.run(DiskOp::SyncFolder(root.clone()))?;
        Ok(Self { manifest: Manifest::read(disk, &root)?, root })
    }

    /// Refuses anything that is named like a partition's folder and is not among those that the shards recovered.
    pub fn check_partition_folders(
        &self,
        disk: &mut dyn BlockingDisk,
        known: &BTreeSet<String>,
    ) -> Result<(), StorageError> {
        let could_be_taken = |name: &str| {
            name.rsplit_once('-')
                .is_some_and(|(topic, number)| check_topic_name(topic).is_ok() && number.parse::<u32>().is_ok())
        };
        let names = disk.run(DiskOp::List(self.root.clone()))?.names;
        match names.into_iter().find(|name| could_be_taken(name) && !known.contains(name)) {
            Some(name) => Err(StorageError::UnknownPartition { path: self.root.clone(), name }),
            None => Ok(()),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn manifest_path(&self) -> PathBuf {
        manifest::path(&self.root)
    }

    pub fn identity(&self) -> &Identity {
        &self.manifest.identity
    }

    /// Ties the folder to a cluster. [`Self::identity`] shows that from the next start on.
    pub fn store_founding(&self, disk: &mut dyn BlockingDisk, founding: &Founding) -> Result<(), StorageError> {
        let mut manifest = self.manifest.clone();
        manifest.identity.founding = Some(founding.clone());
        manifest.write(disk, &self.root)
    }

    pub fn sharding(&self) -> Sharding {
        Sharding { shard_count: self.manifest.shard_count }
    }

    pub(super) fn journal_home(&self, shard: ShardId) -> JournalHome {
        JournalHome {
            folder: self.generation_folder(self.manifest.generation).join(format!("shard-{shard}")),
            salt: self.manifest.salt,
        }
    }

    fn generation_folder(&self, generation: u64) -> PathBuf {
        self.root.join(JOURNALS).join(format!("generation-{generation}"))
    }

    /// Makes one journal for each shard, unless the folder has just those. The old ones are copied into the new, and
    /// the manifest's rename retires them all at once. `salt` must be random.
    pub fn arrange(
        self,
        disk: &mut dyn BlockingDisk,
        sharding: Sharding,
        salt: u64,
        limits: &Limits,
    ) -> Result<Self, StorageError> {
        let mut current = self;
        if current.sharding() != sharding {
            let manifest = Manifest {
                generation: current.manifest.generation + 1,
                shard_count: sharding.shard_count,
                salt,
                ..current.manifest.clone()
            };
            let next = Self { root: current.root.clone(), manifest };
            disk.run(DiskOp::RemoveFolder(next.generation_folder(next.manifest.generation)))?;
            current.copy_journals(disk, &next, limits)?;
            for folder in next.generation_folder(next.manifest.generation).ancestors().take(3) {
                disk.run(DiskOp::SyncFolder(folder.to_owned()))?;
            }
            next.manifest.write(disk, &next.root)?;
            current = next;
        }
        // A crash may have left the generation before, or a start at the one after.
        for other in [current.manifest.generation - 1, current.manifest.generation + 1] {
            disk.run(DiskOp::RemoveFolder(current.generation_folder(other)))?;
        }
        Ok(current)
    }

    fn copy_journals(&self, disk: &mut dyn BlockingDisk, next: &Self, limits: &Limits) -> Result<(), StorageError> {
        let new_journal =
            |shard| Journal::new(next.journal_home(shard), limits.journal_file_bytes, &JournalEnd::default());
        let mut journals: Vec<_> = ShardId::all(next.manifest.shard_count.into()).map(new_journal).collect();
        for shard in ShardId::all(self.manifest.shard_count.into()) {
            let home = self.journal_home(shard);
            for (replica, history) in replay(disk, &home)?.0 {
                let name = history.name().ok_or_else(|| {
                    StorageError::damaged(&home.folder, 0, format!("replica {replica} has no checkpoint"))
                })?;
                let journal = &mut journals[next.sharding().owner(&name.topic, name.partition).index()];
                history.copy_to(replica, journal);
                if journal.pending_bytes() >= limits.round_bytes {
                    settle(disk, journal)?;
                }
            }
        }
        journals.iter_mut().try_for_each(|journal| settle(disk, journal))
    }
}

/// Writes all that a journal has pending.
pub(super) fn settle(disk: &mut dyn BlockingDisk, journal: &mut Journal) -> Result<(), StorageError> {
    let (mut outbox, now) = (Outbox::default(), Moment::default());
    while !journal.is_settled() {
        journal.advance(now, true, &mut outbox);
        while let Some((ticket, op)) = outbox.pop() {
            disk.run(op)?;
            match ticket.0 {
                Requester::Round => journal.handle_round_written(now),
                Requester::Marker => journal.handle_marker_moved(),
                _ => journal.handle_spare_step_done(),
            }
        }
    }
    Ok(())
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
