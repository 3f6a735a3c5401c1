//! Copies a folder's journals into a new generation, for another number of shards or without what is damaged.
//!
//! One rename of the manifest retires all the old journals at once.

use super::io::{Outbox, Requester};
use super::journal::{Journal, JournalEnd};
use super::loss::Loss;
use super::manifest::Manifest;
use super::recovery::inconsistent;
use super::replay::{Histories, History, replay};
use super::{DataFolder, Harm, Limits, Scope, Sharding, StorageError};
use crate::runtime::clock::Moment;
use crate::runtime::disk::{BlockingDisk, DiskOp};
use crate::runtime::mesh::ShardId;
use crate::wire::ReplicaId;

/// A generation in the making.
pub(super) struct Successor {
    pub folder: DataFolder,
    journals: Vec<Journal>,
    round_bytes: usize,
}

impl DataFolder {
    /// Makes one journal for each shard, unless the folder has just those. `salt` must be random.
    pub fn arrange(
        &self,
        disk: &mut dyn BlockingDisk,
        sharding: Sharding,
        salt: u64,
        limits: &Limits,
    ) -> Result<Self, StorageError> {
        self.rebuild(disk, sharding, salt, limits, Vec::new())
    }

    /// The same without what is harmed, which is set aside. Damage that the copy meets counts too.
    pub(super) fn rebuild(
        &self,
        disk: &mut dyn BlockingDisk,
        sharding: Sharding,
        salt: u64,
        limits: &Limits,
        mut harms: Vec<Harm>,
    ) -> Result<Self, StorageError> {
        self.tidy(disk)?;
        if self.sharding() == sharding && harms.is_empty() {
            return Ok(self.clone());
        }
        let mut next = Successor::new(disk, self, sharding, salt, limits)?;
        for shard in self.shards() {
            for (replica, history) in self.sound_histories(disk, shard, &mut harms)? {
                next.add(disk, replica, history)?;
            }
        }
        if let Some(at) = harms.iter().position(|harm| self.takes_only_metadata(harm.scope)) {
            disk.run(DiskOp::RemoveFolder(self.generation_folder(self.manifest.generation + 1)))?;
            return Err(StorageError::Irreplaceable(harms.swap_remove(at).error.into()));
        }
        next.succeed(disk, self, Loss::of(self, &harms))
    }

    /// Those of a journal's replicas that are not harmed. It adds what harm it finds.
    pub(super) fn sound_histories(
        &self,
        disk: &mut dyn BlockingDisk,
        shard: ShardId,
        harms: &mut Vec<Harm>,
    ) -> Result<Histories, StorageError> {
        let is_harmed = |harms: &[Harm], scope| harms.iter().any(|harm| harm.scope == scope);
        if is_harmed(harms, Scope::Journal(shard)) {
            return Ok(Histories::new());
        }
        let home = self.journal_home(shard);
        let mut histories = match replay(disk, &home) {
            Err(error) if error.is_loss() => {
                harms.push(Harm { slot: self.slot, scope: Scope::Journal(shard), error });
                Histories::new()
            }
            replayed => replayed?.0,
        };
        histories.retain(|replica, _| !is_harmed(harms, Scope::Replica(*replica)));
        for (replica, _) in histories.extract_if(.., |_, history| history.name().is_none()) {
            harms.push(Harm { slot: self.slot, scope: Scope::Replica(replica), error: inconsistent(&home, replica) });
        }
        Ok(histories)
    }

    /// Whether the cluster's only copy of the metadata log is in this scope.
    pub(super) fn takes_only_metadata(&self, scope: Scope) -> bool {
        let identity = self.identity();
        let Some([only]) = identity.founding.as_ref().map(|founding| &founding.voters[..]) else { return false };
        only.directory.folder() == identity.directory.folder()
            && (scope == Scope::Journal(ShardId::FIRST) || scope == Scope::Replica(only.id))
    }

    /// A crash may have left the generation before, or a start at the one after.
    pub(super) fn tidy(&self, disk: &mut dyn BlockingDisk) -> Result<(), StorageError> {
        let generation = self.manifest.generation;
        self.finish_setting_aside(disk)?;
        for other in generation.checked_sub(1).into_iter().chain([generation + 1]) {
            disk.run(DiskOp::RemoveFolder(self.generation_folder(other)))?;
        }
        Ok(())
    }
}

impl Successor {
    /// `current` must be tidy.
    pub fn new(
        disk: &mut dyn BlockingDisk,
        current: &DataFolder,
        sharding: Sharding,
        salt: u64,
        limits: &Limits,
    ) -> Result<Self, StorageError> {
        let (generation, shard_count) = (current.manifest.generation + 1, sharding.shard_count);
        let folder = DataFolder {
            manifest: Manifest { generation, shard_count, salt, ..current.manifest.clone() },
            ..current.clone()
        };
        let limits = limits.fit_disk(disk.run(DiskOp::Measure(current.root.clone()))?.space.total_bytes, shard_count);
        let new_journal =
            |shard| Journal::new(folder.journal_home(shard), limits.journal_file_bytes, &JournalEnd::default());
        Ok(Self { journals: folder.shards().map(new_journal).collect(), folder, round_bytes: limits.round_bytes })
    }

    /// A history without a name is left out.
    pub fn add(
        &mut self,
        disk: &mut dyn BlockingDisk,
        replica: ReplicaId,
        history: History,
    ) -> Result<(), StorageError> {
        let Some(name) = history.name() else { return Ok(()) };
        let journal = &mut self.journals[self.folder.sharding().owner(&name.topic, name.partition).index()];
        history.copy_to(replica, journal);
        if journal.pending_bytes() >= self.round_bytes { settle(disk, journal) } else { Ok(()) }
    }

    /// With a loss, the folder takes a new id in the same step.
    pub fn succeed(
        mut self,
        disk: &mut dyn BlockingDisk,
        current: &DataFolder,
        loss: Option<Loss>,
    ) -> Result<DataFolder, StorageError> {
        self.journals.iter_mut().try_for_each(|journal| settle(disk, journal))?;
        let mut next = self.folder;
        for folder in next.generation_folder(next.manifest.generation).ancestors().take(3) {
            disk.run(DiskOp::SyncFolder(folder.to_owned()))?;
        }
        current.begin_setting_aside(disk, loss.as_ref())?;
        if loss.is_some() {
            next.manifest.identity.directory = next.manifest.identity.directory.renewed();
        }
        next.manifest.write(disk, &next.root)?;
        next.tidy(disk)?;
        Ok(next)
    }
}

/// Writes all that a journal has pending.
pub(super) fn settle(disk: &mut dyn BlockingDisk, journal: &mut Journal) -> Result<(), StorageError> {
    let (mut outbox, now) = (Outbox::default(), Moment::default());
    while !journal.is_settled() {
        journal.advance(now, true, &mut outbox);
        while let Some((requester, op)) = outbox.pop() {
            disk.run(op)?;
            match requester {
                Requester::Round => journal.handle_round_written(now),
                Requester::Marker => journal.handle_marker_moved(),
                _ => journal.handle_spare_step_done(),
            }
        }
    }
    Ok(())
}
