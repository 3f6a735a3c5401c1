//! Removes the folders of removed replicas.
//!
//! The journal brackets each removal. After a crash between the two records it is done again, and until the second is
//! durable no new replica of the same name may touch the folder, or doing it again would take that replica's files.

use std::collections::BTreeMap;
use std::iter;
use std::path::Path;

use super::io::{Outbox, Requester};
use super::journal::record::{LogName, Record, Removed};
use super::journal::{FileNumber, Journal, RoundNumber};
use crate::runtime::disk::DiskOp;
use crate::wire::ReplicaId;

pub(super) struct Removal {
    pub replica: ReplicaId,
    pub name: LogName,
    /// The journal file that the replica pins until it is gone.
    pub pin: FileNumber,
    /// The round that announces the removal.
    pub round: RoundNumber,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Idle,
    /// This many of the batch's folders are gone.
    Removing(usize),
    NamesFlushed,
    Journaled(RoundNumber),
}

#[derive(Default)]
pub(super) struct Removals {
    waiting: Vec<Removal>,
    batch: Vec<Removal>,
    stage: Stage,
    busy: bool,
    /// How many removals name each folder.
    folders: BTreeMap<String, usize>,
}

impl Removals {
    pub fn push(&mut self, removal: Removal) {
        *self.folders.entry(removal.name.folder()).or_default() += 1;
        self.waiting.push(removal);
    }

    pub fn holds_folder(&self, name: &LogName) -> bool {
        !self.is_idle() && self.folders.contains_key(&name.folder())
    }

    pub fn folders(&self) -> impl Iterator<Item = String> {
        self.folders.keys().cloned()
    }

    pub fn is_idle(&self) -> bool {
        self.folders.is_empty()
    }

    pub fn handle_step_done(&mut self) {
        self.busy = false;
    }

    /// Returns whether folders have become free. No batch starts unless `quiet`: no write to a removed log is in flight.
    pub fn advance(&mut self, journal: &mut Journal, root: &Path, quiet: bool, outbox: &mut Outbox) -> bool {
        let (durable, mut freed) = (journal.durable_round(), false);
        while !self.busy {
            self.stage = match self.stage {
                Stage::Idle if quiet && self.waiting.first().is_some_and(|removal| removal.round <= durable) => {
                    let count = self.waiting.partition_point(|removal| removal.round <= durable);
                    self.batch = self.waiting.drain(..count).collect();
                    Stage::Removing(0)
                }
                // A witness has no folder, and the name of one may be more than the file system takes.
                Stage::Removing(done) if self.batch.get(done).is_some_and(|removal| removal.name.is_witness) => {
                    Stage::Removing(done + 1)
                }
                Stage::Removing(done) => {
                    let (op, stage) = match self.batch.get(done) {
                        Some(removal) => {
                            (DiskOp::RemoveFolder(root.join(removal.name.folder())), Stage::Removing(done + 1))
                        }
                        None => (DiskOp::SyncFolder(root.to_owned()), Stage::NamesFlushed),
                    };
                    outbox.push(Requester::Removal, op);
                    self.busy = true;
                    stage
                }
                Stage::NamesFlushed => {
                    for removal in &self.batch {
                        journal.push(removal.replica, &Record::Removed(Removed), iter::empty());
                    }
                    Stage::Journaled(journal.pending_round())
                }
                Stage::Journaled(round) if round <= durable => {
                    self.finish_batch(journal);
                    freed = true;
                    Stage::Idle
                }
                Stage::Idle | Stage::Journaled(_) => break,
            };
        }
        freed
    }

    fn finish_batch(&mut self, journal: &mut Journal) {
        for removal in std::mem::take(&mut self.batch) {
            journal.unpin(removal.replica, removal.pin);
            let folder = removal.name.folder();
            if let Some(others) = self.folders.remove(&folder).map(|count| count - 1).filter(|others| *others > 0) {
                self.folders.insert(folder, others);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::journal::{JournalEnd, JournalHome};
    use crate::wire::{PartitionIndex, TopicId};

    fn first_op(is_witness: bool) -> DiskOp {
        let mut journal =
            Journal::new(JournalHome { folder: "journal".into(), salt: 1 }, 1 << 20, &JournalEnd::default());
        let name =
            LogName { topic: "x".repeat(249), topic_id: TopicId::METADATA, partition: PartitionIndex(0), is_witness };
        let (mut removals, mut outbox) = (Removals::default(), Outbox::default());
        removals.push(Removal {
            replica: ReplicaId(1),
            name,
            pin: journal.current_file(),
            round: journal.durable_round(),
        });
        removals.advance(&mut journal, Path::new("data"), true, &mut outbox);
        outbox.pop().unwrap().1
    }

    #[test]
    fn witness_has_no_folder_to_remove() {
        assert!(matches!(first_op(false), DiskOp::RemoveFolder(_)));
        assert!(matches!(first_op(true), DiskOp::SyncFolder(_)));
    }
}
