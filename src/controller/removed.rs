//! The replicas that were removed, and may still be on a disk.
//!
//! A node deletes data only on a record that names its replica, so each snapshot names these again, until their data
//! folder has durably removed them.

use std::collections::BTreeMap;

use super::Controller;
use crate::cluster::{MetadataRecord, TopicRemoval};
use crate::wire::{DirectoryId, Offset, ReplicaId};

/// For all folders that are away together. Past this the oldest are forgotten, and a folder that returns keeps them.
pub(super) const MAX_AWAITED_REPLICAS: usize = 500_000;
const REPLICAS_PER_RECORD: usize = 4096;

#[derive(Clone, Default)]
struct Awaited {
    /// Oldest first.
    replicas: imbl::Vector<ReplicaId>,
    /// This many of them are named before this offset of the log.
    named: Option<(usize, Offset)>,
}

#[derive(Clone, Default)]
pub(super) struct Removed(BTreeMap<DirectoryId, Awaited>);

impl Removed {
    fn push(&mut self, directory: DirectoryId, replica: ReplicaId) {
        self.0.entry(directory.folder()).or_default().replicas.push_back(replica);
    }

    pub fn into_records(self) -> impl Iterator<Item = MetadataRecord> {
        self.0.into_iter().flat_map(|(directory, awaited)| {
            let mut replicas = awaited.replicas.into_iter();
            std::iter::from_fn(move || {
                let replicas: Vec<_> = replicas.by_ref().take(REPLICAS_PER_RECORD).collect();
                (!replicas.is_empty()).then_some(MetadataRecord::ReplicasRemoved { directory, replicas })
            })
        })
    }
}

impl Controller {
    /// Before the record is applied, while the image still says where the replicas are.
    pub(super) fn note_removed(&mut self, record: &MetadataRecord) {
        match record {
            MetadataRecord::TopicRemoved(TopicRemoval { replicas, .. }) => {
                replicas.iter().for_each(|(_, replica)| self.removed.push(replica.directory, replica.id));
            }
            MetadataRecord::Reassigned(moved) if !moved.removed.is_empty() => {
                let hosted = self.image.assignment(moved.topic, moved.partition).into_iter().flat_map(|it| it.hosted());
                for (replica, _) in hosted.filter(|(replica, _)| moved.removed.contains(&replica.id)) {
                    self.removed.push(replica.directory, replica.id);
                }
            }
            MetadataRecord::ReplicasRemoved { directory, replicas } => {
                replicas.iter().for_each(|replica| self.removed.push(*directory, *replica));
            }
            _ => {}
        }
    }

    /// `progress` says, by [`DirectoryId::folder`] for each that is online, below which offset it has carried out every removal. No record is
    /// written: the next controller is told the same.
    pub fn forget_removed(&mut self, log_end: Offset, progress: &BTreeMap<DirectoryId, Offset>) {
        let folders = &mut self.removed.0;
        for (directory, Awaited { replicas, named }) in folders.iter_mut() {
            match (progress.get(directory), *named.get_or_insert((replicas.len(), log_end))) {
                (Some(done), (count, end)) if *done >= end => (*replicas, *named) = (replicas.skip(count), None),
                (Some(_), _) => {}
                (None, _) => *named = None,
            }
        }
        let mut away: Vec<_> = folders.iter_mut().filter(|(directory, _)| !progress.contains_key(directory)).collect();
        let total: usize = away.iter().map(|(_, awaited)| awaited.replicas.len()).sum();
        let mut excess = total.saturating_sub(MAX_AWAITED_REPLICAS);
        away.sort_by_key(|(_, awaited)| awaited.replicas.front().copied());
        for (_, awaited) in away {
            let count = excess.min(awaited.replicas.len());
            (awaited.replicas, excess) = (awaited.replicas.skip(count), excess - count);
        }
        folders.retain(|_, awaited| !awaited.replicas.is_empty());
    }
}
