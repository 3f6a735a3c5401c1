//! What a start finds damaged beyond use is set aside in `damaged/generation-N`, and never deleted.
//!
//! The record of the loss is written before the manifest retires that generation. Its name says how far the rest has
//! come, so a start that is cut short is finished by the next.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rkyv::rancor::Error;
use rkyv::{Archive, Deserialize, Serialize};

use super::replay::replay;
use super::{DataFolder, Slot, StorageError, sealed};
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp};
use crate::runtime::mesh::ShardId;
use crate::wire::ReplicaId;

const DAMAGED: &str = "damaged";
pub(super) const OLD_JOURNALS: &str = "journals";
const BEGUN: &str = "penstock.loss.new";
const SET_ASIDE: &str = "penstock.loss";
const REPAIRED: &str = "penstock.loss.repaired";
const MOST_CAUSES: usize = 20;

/// What recovery cannot use.
#[derive(Debug)]
pub struct Harm {
    pub slot: Slot,
    pub scope: Scope,
    pub error: StorageError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Folder,
    /// Any record may be missing, so every replica in it is lost.
    Journal(ShardId),
    Replica(ReplicaId),
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(super) struct Loss {
    /// These two are of the journals that were set aside.
    pub shard_count: u16,
    pub salt: u64,
    pub journals: Vec<u16>,
    pub replicas: Vec<ReplicaId>,
    pub causes: Vec<String>,
}

impl Loss {
    pub fn of(folder: &DataFolder, harms: &[Harm]) -> Option<Self> {
        let (shard_count, salt) = (folder.manifest.shard_count, folder.manifest.salt);
        let causes = harms.iter().take(MOST_CAUSES).map(|harm| harm.error.to_string()).collect();
        let mut loss = Self { shard_count, salt, journals: Vec::new(), replicas: Vec::new(), causes };
        for harm in harms {
            match harm.scope {
                Scope::Folder => {}
                Scope::Journal(shard) => loss.journals.push(shard.0),
                Scope::Replica(replica) => loss.replicas.push(replica),
            }
        }
        (!harms.is_empty()).then_some(loss)
    }
}

impl DataFolder {
    pub(super) fn aside_folder(&self, generation: u64) -> PathBuf {
        self.root.join(DAMAGED).join(format!("generation-{generation}"))
    }

    /// Without a loss, it removes the record that an attempt which was cut short may have left.
    pub(super) fn begin_setting_aside(
        &self,
        disk: &mut dyn BlockingDisk,
        loss: Option<&Loss>,
    ) -> Result<(), StorageError> {
        let aside = self.aside_folder(self.manifest.generation);
        let Some(loss) = loss else {
            if names_in(disk, aside.clone())?.iter().any(|name| name == BEGUN) {
                disk.run(DiskOp::RemoveFile(aside.join(BEGUN)))?;
                disk.run(DiskOp::SyncFolder(aside))?;
            }
            return Ok(());
        };
        sealed::write(
            disk,
            &aside.join(BEGUN),
            &rkyv::to_bytes::<Error>(loss).expect("writing to memory cannot fail"),
        )?;
        for folder in aside.ancestors().take(3) {
            disk.run(DiskOp::SyncFolder(folder.to_owned()))?;
        }
        Ok(())
    }

    /// Moves the last generation aside, with the partition folders that no journal names any more.
    pub(super) fn finish_setting_aside(&self, disk: &mut dyn BlockingDisk) -> Result<(), StorageError> {
        let Some(last) = self.manifest.generation.checked_sub(1) else { return Ok(()) };
        let (aside, journals) = (self.aside_folder(last), self.generation_folder(last));
        if !names_in(disk, aside.clone())?.iter().any(|name| name == BEGUN) {
            return Ok(());
        }
        let mut known = BTreeSet::new();
        for shard in self.shards() {
            known
                .extend(replay(disk, &self.journal_home(shard))?.0.values().filter_map(|it| Some(it.name()?.folder())));
        }
        for name in self.unknown_partition_folders(disk, &known)? {
            disk.run(DiskOp::Rename { from: self.root.join(&name), to: aside.join(name) })?;
        }
        if_found(disk.run(DiskOp::Rename { from: journals.clone(), to: aside.join(OLD_JOURNALS) }))?;
        for folder in [aside.as_path()].into_iter().chain(journals.ancestors().skip(1).take(2)) {
            disk.run(DiskOp::SyncFolder(folder.to_owned()))?;
        }
        disk.run(DiskOp::Rename { from: aside.join(BEGUN), to: aside.join(SET_ASIDE) })?;
        disk.run(DiskOp::SyncFolder(aside))?;
        Ok(())
    }

    /// Those that were set aside and not repaired, each with its folder.
    pub(super) fn losses(&self, disk: &mut dyn BlockingDisk) -> Result<Vec<(PathBuf, Loss)>, StorageError> {
        let mut losses = Vec::new();
        for name in names_in(disk, self.root.join(DAMAGED))? {
            let aside = self.root.join(DAMAGED).join(&name);
            if name.starts_with("generation-") && names_in(disk, aside.clone())?.iter().any(|name| name == SET_ASIDE) {
                let parse = |fields: &[u8]| rkyv::from_bytes::<Loss, Error>(fields).ok();
                losses.push((aside.clone(), sealed::read(disk, &aside.join(SET_ASIDE), parse)?));
            }
        }
        Ok(losses)
    }

    /// A line for the log about each loss whose remains are still there.
    pub fn describe_losses(&self, disk: &mut dyn BlockingDisk) -> Vec<String> {
        let describe = |(aside, loss): (PathBuf, Loss)| {
            format!(
                "replicas were lost: {}. Those with peers are refilled; the others are offline until \"penstock data \
                 repair\" is run. What is left of them is in {aside:?}; remove it once none is offline",
                loss.causes.join("; ")
            )
        };
        self.losses(disk).map_or_else(|error| vec![error.to_string()], |all| all.into_iter().map(describe).collect())
    }

    pub(super) fn mark_losses_repaired(&self, disk: &mut dyn BlockingDisk) -> Result<(), StorageError> {
        for (aside, _) in self.losses(disk)? {
            disk.run(DiskOp::Rename { from: aside.join(SET_ASIDE), to: aside.join(REPAIRED) })?;
            disk.run(DiskOp::SyncFolder(aside))?;
        }
        Ok(())
    }
}

/// None if there is no such folder.
pub(super) fn names_in(disk: &mut dyn BlockingDisk, folder: PathBuf) -> Result<Vec<String>, DiskError> {
    Ok(if_found(disk.run(DiskOp::List(folder)))?.unwrap_or_default().names)
}

pub(super) fn if_found<T>(result: Result<T, DiskError>) -> Result<Option<T>, DiskError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}
