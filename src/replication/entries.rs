//! The entries that a group holds in memory, as the Raft library reads them.
//!
//! They are those that are not applied yet, and on a leader those that a follower is about to need. A leader's batches
//! never pass through the library: an entry here is an index, a term, and where its batches lie in the log.

use std::collections::VecDeque;
use std::sync::Arc;

use raft::eraftpb::{ConfState, Entry, EntryType, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};

use super::members::{Members, Role};
use crate::peer::EntryKind;
use crate::storage::{Command, EntryBody, EntryId, FileNumber, Span, Store, Vote};
use crate::wire::{Offset, RaftIndex, ReplicaId};

/// What one append carries, unless its first entry is larger.
const APPEND_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(super) enum Body {
    /// The no-op that begins a term, or what a witness keeps of batches.
    Empty,
    Batches(Span),
    Members(Arc<Members>),
    Command(Command),
}

/// In the journal, these bytes come before the body.
const MEMBERS_TAG: u8 = 1;
const COMMAND_TAG: u8 = 2;

impl Body {
    pub fn kind(&self) -> EntryKind {
        match self {
            Self::Empty | Self::Batches(_) => EntryKind::Batches,
            Self::Members(_) => EntryKind::Members,
            Self::Command(_) => EntryKind::Command,
        }
    }

    /// A body that is not batches, as it is sent.
    pub fn decode(kind: EntryKind, bytes: &[u8]) -> Option<Self> {
        match kind {
            EntryKind::Batches => bytes.is_empty().then_some(Self::Empty),
            EntryKind::Members => Some(Self::Members(Members::decode(bytes)?.into())),
            EntryKind::Command => Command::decode(bytes).map(Self::Command),
        }
    }

    /// The same, as it is journaled.
    pub fn recover(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [] => Some(Self::Empty),
            [MEMBERS_TAG, rest @ ..] => Self::decode(EntryKind::Members, rest),
            [COMMAND_TAG, rest @ ..] => Self::decode(EntryKind::Command, rest),
            _ => None,
        }
    }

    pub fn span(&self) -> Option<Span> {
        if let Self::Batches(span) = self { Some(*span) } else { None }
    }

    pub fn journal(&self, store: &mut Store, replica: ReplicaId, id: EntryId, time_ms: i64) -> FileNumber {
        let own = match self {
            Self::Batches(span) => return store.journal_entry(replica, id, time_ms, EntryBody::Batches(*span)),
            Self::Empty => Vec::new(),
            Self::Members(members) => [vec![MEMBERS_TAG], members.encode()].concat(),
            Self::Command(command) => [vec![COMMAND_TAG], command.encode()].concat(),
        };
        store.journal_entry(replica, id, time_ms, EntryBody::Own(&own))
    }
}

pub(super) struct Held {
    pub id: EntryId,
    pub body: Body,
    /// The log's end after this entry.
    pub end: Offset,
    /// The journal holds it in this file or a later one.
    pub file: FileNumber,
}

pub(super) struct Entries {
    /// As of `applied`.
    pub members: Arc<Members>,
    pub vote: Vote,
    pub applied: EntryId,
    /// The entry before the first that is held, and the log's end after it.
    base: (EntryId, Offset),
    held: VecDeque<Held>,
}

impl Entries {
    pub fn new(members: Arc<Members>, vote: Vote, applied: EntryId, end: Offset) -> Self {
        Self { members, vote, applied, base: (applied, end), held: VecDeque::new() }
    }

    pub fn base(&self) -> RaftIndex {
        self.base.0.index
    }

    pub fn last(&self) -> (EntryId, Offset) {
        self.held.back().map_or(self.base, |held| (held.id, held.end))
    }

    pub fn get(&self, index: RaftIndex) -> Option<&Held> {
        self.held.get(index.0.checked_sub(self.base().next().0)? as usize)
    }

    /// The log's end after an entry, unless that is no longer held.
    pub fn end_at(&self, index: RaftIndex) -> Option<Offset> {
        if index == self.base() { Some(self.base.1) } else { self.get(index).map(|held| held.end) }
    }

    pub fn unapplied(&self) -> impl DoubleEndedIterator<Item = &Held> {
        self.held.range((self.applied.index.0 - self.base().0) as usize..)
    }

    pub fn unapplied_mut(&mut self) -> impl Iterator<Item = &mut Held> {
        self.held.range_mut((self.applied.index.0 - self.base().0) as usize..)
    }

    pub fn push(&mut self, id: EntryId, body: Body, file: FileNumber) {
        let (last, end) = self.last();
        assert_eq!(id.index, last.index.next(), "entries have no gaps");
        self.held.push_back(Held { id, end: body.span().map_or(end, |span| span.next_offset()), body, file });
    }

    /// Drops the entries after one, and gives the last batches that remain and are not applied.
    pub fn cut_after(&mut self, index: RaftIndex) -> Option<Span> {
        assert!(index >= self.applied.index, "applied entries are never cut");
        self.held.truncate((index.0 - self.base().0) as usize);
        self.unapplied().rev().find_map(|held| held.body.span())
    }

    /// Lets go of applied entries, up to and with this one.
    pub fn release_through(&mut self, index: RaftIndex) {
        while let Some(held) = self.held.pop_front_if(|held| held.id.index <= index.min(self.applied.index)) {
            self.base = (held.id, held.end);
        }
    }

    /// Makes the log one that is as of this entry, and holds none.
    pub fn reset(&mut self, applied: EntryId, end: Offset) {
        (self.applied, self.base, self.held) = (applied, (applied, end), VecDeque::new());
    }

    pub fn shrink(&mut self) {
        self.held.shrink_to_fit();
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
        let conf_state = ConfState {
            voters: self.members.voting().map(|member| member.replica.id.0).collect(),
            learners: self.members.with_role(Role::Learner).map(|member| member.replica.id.0).collect(),
            ..ConfState::default()
        };
        Ok(RaftState { hard_state, conf_state })
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        _: impl Into<Option<u64>>,
        context: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        let first = self.base().next().0;
        let slots = low.checked_sub(first).ok_or(StorageError::Compacted)? as usize..(high - first) as usize;
        if slots.end > self.held.len() {
            return Err(StorageError::Unavailable.into());
        }
        let (mut entries, mut size_bytes) = (Vec::with_capacity(1), 0);
        for held in self.held.range(slots) {
            size_bytes += held.body.span().map_or(0, |span| span.size_bytes());
            // Only the entries for an append can be fetched later, and only they may be fewer than asked.
            if context.can_async() && size_bytes > APPEND_BYTES && !entries.is_empty() {
                break;
            }
            let entry_type =
                if matches!(held.body, Body::Members(_)) { EntryType::EntryConfChange } else { EntryType::EntryNormal };
            entries.push(Entry { index: held.id.index.0, term: held.id.term.0, entry_type, ..Entry::default() });
        }
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match self.get(RaftIndex(index)) {
            Some(held) => Ok(held.id.term.0),
            None if index == self.base().0 => Ok(self.base.0.term.0),
            None if index < self.base().0 => Err(StorageError::Compacted.into()),
            None => Err(StorageError::Unavailable.into()),
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base().next().0)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last().0.index.0)
    }

    /// A replica that the entries no longer reach is caught up by offset instead.
    fn snapshot(&self, _request_index: u64, _to: u64) -> raft::Result<Snapshot> {
        Err(StorageError::SnapshotTemporarilyUnavailable.into())
    }
}
