//! Folds a journal's records into what still counts for each replica.

use std::collections::BTreeMap;
use std::iter;

use bytes::Bytes;

use super::StorageError;
use super::journal::record::{Checkpoint, DirectEntry, Entry, Framed, LogName, Place, Record, Shipment, Vote};
use super::journal::{self, FileNumber, Journal, JournalEnd, JournalHome};
use crate::runtime::disk::BlockingDisk;
use crate::wire::{RaftIndex, ReplicaId};

pub(super) struct Held<T> {
    pub file: FileNumber,
    pub fields: T,
    pub payload: Bytes,
}

pub(super) enum Step {
    Entry(Entry),
    Direct(DirectEntry),
    Shipment(Shipment),
}

impl Step {
    fn is_entry_after(&self, index: RaftIndex) -> bool {
        matches!(self, Self::Entry(Entry { id, .. }) | Self::Direct(DirectEntry { id, .. }) if id.index > index)
    }

    /// A checkpoint may be journaled after steps that it does not hold, so their order in the journal cannot tell.
    fn is_within(&self, checkpoint: &Checkpoint) -> bool {
        let applied = checkpoint.applied.index;
        let end = checkpoint.segments.last().map_or(checkpoint.marks.start, |segment| segment.end.next_offset);
        match self {
            Self::Entry(Entry { id, .. }) | Self::Direct(DirectEntry { id, .. }) => id.index <= applied,
            Self::Shipment(Shipment { after, next_offset, reaches, .. }) => {
                reaches.as_ref().map_or(*after, |(id, _)| id.index) <= applied && *next_offset <= end
            }
        }
    }
}

#[derive(Default)]
pub(super) struct History {
    pub checkpoint: Option<Held<Checkpoint>>,
    pub vote: Vote,
    /// What follows the checkpoint, and has not been cancelled.
    pub steps: Vec<Held<Step>>,
    pub last_block: Option<Held<Place>>,
    pub removing: Option<Held<LogName>>,
}

pub(super) type Histories = BTreeMap<ReplicaId, History>;

pub(super) fn replay(disk: &mut dyn BlockingDisk, home: &JournalHome) -> Result<(Histories, JournalEnd), StorageError> {
    let mut histories = Histories::new();
    let end = journal::read(disk, home, |file, framed| take(&mut histories, file, framed))?;
    Ok((histories, end))
}

/// Of a damaged journal. Any record may be missing from them.
pub(super) fn replay_remains(disk: &mut dyn BlockingDisk, home: &JournalHome) -> Result<Histories, StorageError> {
    let mut histories = Histories::new();
    journal::read_remains(disk, home, |file, framed| take(&mut histories, file, framed))?;
    Ok(histories)
}

fn take(histories: &mut Histories, file: FileNumber, Framed { replica, record, payload }: Framed) {
    match record {
        Record::Removed(_) => drop(histories.remove(&replica)),
        record => histories.entry(replica).or_default().apply(file, record, payload),
    }
}

impl History {
    fn apply(&mut self, file: FileNumber, record: Record, payload: Bytes) {
        match record {
            Record::Entry(entry) => {
                self.cancel_after(RaftIndex(entry.id.index.0.saturating_sub(1)));
                self.steps.push(Held { file, fields: Step::Entry(entry), payload });
            }
            Record::DirectEntry(entry) => {
                self.cancel_after(RaftIndex(entry.id.index.0.saturating_sub(1)));
                self.steps.push(Held { file, fields: Step::Direct(entry), payload });
            }
            Record::Shipment(shipment) => {
                self.cancel_after(shipment.after);
                self.steps.push(Held { file, fields: Step::Shipment(shipment), payload });
            }
            Record::Vote(vote) => self.vote = vote,
            Record::Checkpoint(fields) => {
                self.steps.retain(|step| !fields.is_reset && !step.fields.is_within(&fields));
                (self.checkpoint, self.last_block) = (Some(Held { file, fields, payload }), None);
            }
            Record::LastBlock(fields) => self.last_block = Some(Held { file, fields, payload }),
            Record::Removing(fields) => {
                *self = Self { removing: Some(Held { file, fields, payload }), ..Self::default() }
            }
            Record::Removed(_) => {}
        }
    }

    fn cancel_after(&mut self, index: RaftIndex) {
        while self.steps.pop_if(|step| step.fields.is_entry_after(index)).is_some() {}
    }

    pub fn name(&self) -> Option<&LogName> {
        let checkpointed = self.checkpoint.as_ref().map(|checkpoint| &checkpoint.fields.name);
        checkpointed.or(self.removing.as_ref().map(|removing| &removing.fields))
    }

    /// Journals records that replay to this history again.
    pub fn copy_to(self, replica: ReplicaId, journal: &mut Journal) {
        journal.pin(replica, journal.current_file());
        let mut push = |record: Record, payload: &[u8]| journal.push(replica, &record, iter::once(payload));
        if let Some(removing) = self.removing {
            return push(Record::Removing(removing.fields), &[]);
        }
        if let Some(checkpoint) = self.checkpoint {
            push(Record::Checkpoint(checkpoint.fields), &checkpoint.payload);
        }
        push(Record::Vote(self.vote), &[]);
        if let Some(last_block) = self.last_block {
            push(Record::LastBlock(last_block.fields), &last_block.payload);
        }
        for step in self.steps {
            match step.fields {
                Step::Entry(entry) => push(Record::Entry(entry), &step.payload),
                Step::Direct(entry) => push(Record::DirectEntry(entry), &step.payload),
                Step::Shipment(shipment) => push(Record::Shipment(shipment), &step.payload),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::EntryId;
    use crate::wire::Term;

    #[test]
    fn entry_cancels_the_earlier_ones_from_its_index_on() {
        let mut history = History::default();
        for (index, term) in [(1, 1), (2, 1), (3, 1), (2, 2)] {
            let id = EntryId { index: RaftIndex(index), term: Term(term) };
            history.apply(FileNumber::default(), Record::Entry(Entry { id, time_ms: 0, place: None }), Bytes::new());
        }
        let id = |step: &Held<Step>| match &step.fields {
            Step::Entry(entry) => (entry.id.index.0, entry.id.term.0),
            Step::Direct(_) | Step::Shipment(_) => unreachable!(),
        };
        let kept: Vec<_> = history.steps.iter().map(id).collect();
        assert_eq!(kept, [(1, 1), (2, 2)]);
    }
}
