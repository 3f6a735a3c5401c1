//! Checks a stopped node's data folder, and drops what is damaged from the logs that have no other replica.
//!
//! It may use the rest of `storage`. A survey changes nothing. A repair writes new segments as drafts and a new
//! generation of journals, and takes effect with the manifest's rename, so one that is cut short can be run again.

mod holes;
mod log;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use self::log::Examined;
use super::generation::Successor;
use super::journal::JournalHome;
use super::loss::{Loss, OLD_JOURNALS, names_in};
use super::replay::{Histories, replay_remains};
use super::{DataFolder, Harm, Limits, StorageError};
use crate::cluster::Founding;
use crate::runtime::disk::{BlockingDisk, DiskOp};
use crate::runtime::mesh::ShardId;
use crate::wire::{LeaderEpoch, Offset, ReplicaId, TopicId};

pub struct Finding {
    /// By the name of its folder. A journal is of many.
    pub partition: Option<String>,
    pub what: String,
    pub remedy: Remedy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The node fills it again from another replica when it runs.
    Refill,
    /// A repair drops the records at these offsets, and keeps those after them.
    Drop(Range<Offset>),
    /// A repair ends the log here. It is known to have reached the second offset, and may have gone further.
    Cut(Offset, Offset),
    /// Its replicas are findings of their own.
    Salvage,
    None,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Company {
    /// The replica is its group's only member.
    Alone,
    /// It has peers that cannot refill it. Damaged batches may be dropped, but its entries and votes are promised to them.
    Unaided,
    Peers,
}

/// Judges a replica by its id, its folder's name, its owner's state, and its entries without batches.
pub type Judge<'a> = &'a dyn Fn(ReplicaId, &str, &[u8], &mut dyn Iterator<Item = &[u8]>) -> Company;

pub struct Survey {
    folder: DataFolder,
    pub findings: Vec<Finding>,
    pub checked_logs: usize,
    pub checked_bytes: u64,
    harms: Vec<Harm>,
    /// The logs that a repair changes or brings back.
    mended: Vec<(ReplicaId, Examined)>,
    /// Every replica that a repair would keep, and their folders' names.
    kept: (BTreeSet<ReplicaId>, BTreeSet<String>),
}

impl Survey {
    pub fn new(disk: &mut dyn BlockingDisk, folder: &DataFolder, judge: Judge<'_>) -> Result<Self, StorageError> {
        let (findings, harms, mended, kept) = Default::default();
        let mut survey =
            Self { folder: folder.clone(), findings, checked_logs: 0, checked_bytes: 0, harms, mended, kept };
        for shard in folder.shards() {
            for (replica, history) in folder.sound_histories(disk, shard, &mut survey.harms)? {
                survey.kept.0.insert(replica);
                survey.kept.1.extend(history.name().map(|name| name.folder()));
                if let Some(log) = Examined::new(disk, replica, history, &[folder.root()], false, judge)? {
                    survey.take(replica, log);
                }
            }
        }
        if let Some(loss) = Loss::of(folder, &survey.harms) {
            survey.salvage(disk, &loss, &folder.generation_folder(folder.manifest.generation), folder.root(), judge)?;
        }
        for (aside, loss) in folder.losses(disk)? {
            survey.salvage(disk, &loss, &aside.join(OLD_JOURNALS), &aside, judge)?;
        }
        Ok(survey)
    }

    fn take(&mut self, replica: ReplicaId, mut log: Examined) {
        self.checked_logs += 1;
        self.checked_bytes += log.checked_bytes;
        self.findings.append(&mut log.findings);
        if log.is_mended() {
            self.mended.push((replica, log));
        }
    }

    /// `home` holds the partition folders of the lost replicas.
    fn salvage(
        &mut self,
        disk: &mut dyn BlockingDisk,
        loss: &Loss,
        journals: &Path,
        home: &Path,
        judge: Judge<'_>,
    ) -> Result<(), StorageError> {
        let describe = |cause: &String| Finding { partition: None, what: cause.clone(), remedy: Remedy::Salvage };
        self.findings.extend(loss.causes.iter().map(describe));
        let mut lost = Histories::new();
        for shard in ShardId::all(loss.shard_count.into()) {
            let is_lost = |replica: &ReplicaId| loss.journals.contains(&shard.0) || loss.replicas.contains(replica);
            let remains = replay_remains(disk, &JournalHome::new(journals, shard, loss.salt))?;
            lost.extend(remains.into_iter().filter(|(replica, _)| is_lost(replica) && !self.kept.0.contains(replica)));
        }
        let mut named = BTreeSet::new();
        // Of two replicas with one name, the later is the topic that exists.
        for (replica, history) in lost.into_iter().rev() {
            let Some(name) = history.name().filter(|name| !name.is_witness).map(|name| name.folder()) else { continue };
            if !named.insert(name.clone()) || self.kept.1.contains(&name) {
                continue;
            }
            // A repair that was cut short may have moved its folder back.
            let places = [home, self.folder.root()];
            if let Some(log) = Examined::new(disk, replica, history, &places, true, judge)? {
                self.kept.1.extend(log.is_mended().then_some(name));
                self.take(replica, log);
            }
        }
        named.extend(self.kept.1.iter().cloned());
        let unnamed =
            DataFolder { root: home.to_owned(), ..self.folder.clone() }.unknown_partition_folders(disk, &named)?;
        self.findings.extend(unnamed.into_iter().map(|name| Finding {
            what: format!("the journal has no checkpoint left of {:?}", home.join(&name)),
            partition: Some(name),
            remedy: Remedy::None,
        }));
        Ok(())
    }

    /// Whether a repair would change anything.
    pub fn has_remedy(&self) -> bool {
        !self.mended.is_empty()
    }

    /// Whether a repair would take back the metadata log's end.
    pub fn cuts_metadata(&self) -> bool {
        self.mended.iter().any(|(_, log)| log.name().topic_id == TopicId::METADATA)
    }

    pub fn repair(
        mut self,
        disk: &mut dyn BlockingDisk,
        limits: &Limits,
        random: &mut dyn FnMut() -> u64,
    ) -> Result<DataFolder, StorageError> {
        let current = &self.folder;
        if !self.cuts_metadata()
            && let Some(at) = self.harms.iter().position(|harm| current.takes_only_metadata(harm.scope))
        {
            return Err(StorageError::Unusable(self.harms.swap_remove(at).error.into()));
        }
        current.tidy(disk)?;
        let mut next = Successor::new(disk, current, current.sharding(), random(), limits)?;
        let replaced: BTreeSet<_> = self.mended.iter().map(|(replica, _)| *replica).collect();
        for shard in current.shards() {
            for (replica, history) in current.sound_histories(disk, shard, &mut self.harms)? {
                if !replaced.contains(&replica) {
                    next.add(disk, replica, history)?;
                }
            }
        }
        let mut dropped = Vec::new();
        for (replica, log) in self.mended {
            let (history, strays) = log.mend(disk, current.root(), random)?;
            if history.name().is_some_and(|name| name.topic_id == TopicId::METADATA) {
                // The controller then skips the ids that the lost records may have given out.
                let (founding, least_epoch) = (
                    &mut next.folder.manifest.identity.founding,
                    i32::try_from(history.vote.term.0).ok().map(LeaderEpoch),
                );
                *founding = founding.take().map(|founding| Founding { least_epoch, ..founding });
            }
            dropped.extend(strays);
            next.add(disk, replica, history)?;
        }
        let next = next.succeed(disk, current, Loss::of(current, &self.harms))?;
        next.mark_losses_repaired(disk)?;
        rename_dropped(disk, dropped)?;
        Ok(next)
    }
}

/// Segments past a log's new end keep their bytes, under names that Kafka's tools pass over.
fn rename_dropped(disk: &mut dyn BlockingDisk, folders: Vec<(PathBuf, Offset)>) -> Result<(), StorageError> {
    for (folder, end) in folders {
        for name in names_in(disk, folder.clone())? {
            let base_offset = name.strip_suffix(".log").and_then(|base| base.parse().ok()).map(Offset);
            if base_offset >= Some(end) {
                disk.run(DiskOp::Rename { from: folder.join(&name), to: folder.join(format!("{name}.dropped")) })?;
            }
        }
    }
    Ok(())
}
