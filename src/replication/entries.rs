//! The entries that a group has journaled and not yet applied, as the Raft library reads them.
//!
//! Batches never pass through the library. An entry here is an index, a term, and where its batches lie in the log.

use std::collections::VecDeque;

use raft::eraftpb::{ConfState, Entry, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};

use crate::storage::{EntryId, Span, Vote};
use crate::wire::{RaftIndex, ReplicaId};

/// What an entry carries: batches, or nothing for the no-op that begins a term.
pub type Body = Option<Span>;

pub(super) struct Entries {
    pub voters: Vec<ReplicaId>,
    pub vote: Vote,
    pub applied: EntryId,
    pub unapplied: VecDeque<(EntryId, Body)>,
}

impl Entries {
    fn slot(&self, index: u64) -> raft::Result<usize> {
        let slot = index.checked_sub(self.applied.index.next().0).ok_or(StorageError::Compacted)?;
        Ok(slot as usize)
    }

    pub fn last_index(&self) -> RaftIndex {
        self.unapplied.back().map_or(self.applied, |(id, _)| *id).index
    }
}

impl raft::Storage for Entries {
    fn initial_state(&self) -> raft::Result<RaftState> {
        // The commit index is not stored. What is applied was committed, and the library wants no less.
        let hard_state = HardState {
            term: self.vote.term.0,
            vote: self.vote.voted_for.map_or(raft::INVALID_ID, |replica| replica.0),
            commit: self.applied.index.0,
            ..HardState::default()
        };
        let conf_state =
            ConfState { voters: self.voters.iter().map(|voter| voter.0).collect(), ..ConfState::default() };
        Ok(RaftState { hard_state, conf_state })
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        _max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        let slots = self.slot(low)?..self.slot(high)?;
        if slots.end > self.unapplied.len() {
            return Err(StorageError::Unavailable.into());
        }
        Ok(self
            .unapplied
            .range(slots)
            .map(|(id, _)| Entry { index: id.index.0, term: id.term.0, ..Entry::default() })
            .collect())
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        if index == self.applied.index.0 {
            return Ok(self.applied.term.0);
        }
        Ok(self.unapplied.get(self.slot(index)?).ok_or(StorageError::Unavailable)?.0.term.0)
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.applied.index.next().0)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last_index().0)
    }

    fn snapshot(&self, _request_index: u64, _to: u64) -> raft::Result<Snapshot> {
        Err(StorageError::SnapshotTemporarilyUnavailable.into())
    }
}
