//! One replica: what its Raft group would know, and what the store has promised it.

use std::collections::{BTreeMap, VecDeque};

use penstock::runtime::clock::Now;
use penstock::storage::{
    Due, EntryBody, EntryId, FileNumber, LogName, Recovered, RecoveredLog, Released, RoundNumber, Span, Store, Vote,
};
use penstock::wire::{LeaderEpoch, PartitionIndex, RaftIndex, ReplicaId, Term, TopicId, ValidBatch};

use crate::tally::Tally;

/// Where a new entry is headed. One that waits behind a direct entry counts as direct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Journal,
    Direct,
}

struct Unapplied {
    id: EntryId,
    /// A command has none.
    span: Option<Span>,
    file: FileNumber,
    due: Due,
    route: Route,
}

pub struct Log {
    pub replica: ReplicaId,
    /// The batches of every entry that there has been, by index and term.
    bytes: BTreeMap<(u64, u64), Vec<u8>>,
    /// The term of each entry of the log.
    terms: Vec<u64>,
    durable_count: usize,
    committed_count: usize,
    term: u64,
    durable_term: u64,
    // A crash takes the rest.
    unflushed_terms: VecDeque<(RoundNumber, u64)>,
    applied: EntryId,
    unapplied: Vec<Unapplied>,
    is_cut: bool,
    tally: Tally,
}

impl Log {
    pub(super) fn new(number: usize, tally: Tally) -> Self {
        Self {
            replica: ReplicaId(number as u64 + 1),
            bytes: BTreeMap::new(),
            terms: Vec::new(),
            durable_count: 0,
            committed_count: 0,
            term: 0,
            durable_term: 0,
            unflushed_terms: VecDeque::new(),
            applied: EntryId::default(),
            unapplied: Vec::new(),
            is_cut: false,
            tally,
        }
    }

    pub fn name(&self) -> LogName {
        let partition = PartitionIndex(self.replica.0 as i32);
        LogName { topic: "t".into(), topic_id: TopicId(9), partition, is_witness: false }
    }

    pub fn entry_count(&self) -> usize {
        self.terms.len()
    }

    pub fn durable_count(&self) -> usize {
        self.durable_count
    }

    pub(super) fn uncommitted_count(&self) -> usize {
        self.terms.len() - self.committed_count
    }

    pub(super) fn committable_count(&self) -> usize {
        self.durable_count - self.applied.index.0 as usize
    }

    pub(super) fn all_batches(&self) -> Vec<u8> {
        (1..).zip(&self.terms).map(|(index, term)| &self.bytes[&(index, *term)][..]).collect::<Vec<_>>().concat()
    }

    /// Checks what a start has found against the promises, and makes a promise of all that it found.
    pub(super) fn restore(&mut self, found: Option<RecoveredLog>, store: &mut Store) {
        (self.unflushed_terms, self.applied, self.unapplied, self.is_cut) = Default::default();
        let Some(found) = found else {
            assert_eq!((self.durable_count, self.durable_term), (0, 0), "the log is lost");
            self.terms.clear();
            return store.create(self.replica, self.name(), &[]);
        };
        assert!(found.vote.term.0 >= self.durable_term, "a durable vote is lost");
        assert!(found.applied.index.0 as usize <= self.committed_count, "an entry is applied that was not committed");
        (self.applied, self.durable_term) = (found.applied, found.vote.term.0);
        let mut terms = self.terms[..found.applied.index.0 as usize].to_vec();
        for step in found.steps {
            let Recovered::Entry(id, _) = step.what else { panic!("no shipment was stored") };
            let bytes = step.span.map(|span| self.bytes_of(span, store)).unwrap_or_default();
            assert!(self.bytes.get(&(id.index.0, id.term.0)) == Some(&bytes), "{id:?} has changed");
            let due = Due::Round(store.durable_round());
            self.unapplied.push(Unapplied { id, span: step.span, file: step.file, due, route: Route::Journal });
            terms.push(id.term.0);
        }
        assert!(terms.starts_with(&self.terms[..self.durable_count]), "a durable entry is lost");
        self.tally.add("entries dropped by a start", self.terms.len().saturating_sub(terms.len()) as u64);
        self.tally.add("uncommitted entries recovered", terms.len().saturating_sub(self.committed_count) as u64);
        (self.durable_count, self.terms) = (terms.len(), terms);
    }

    pub fn begin_term(&mut self, store: &mut Store) {
        self.term += 1;
        store.journal_vote(self.replica, Vote { term: Term(self.term), voted_for: None });
        self.unflushed_terms.push_back((store.pending_round(), self.term));
    }

    pub(super) fn append(&mut self, batch: &ValidBatch, segment_bytes: u64, store: &mut Store, now: Now) -> Route {
        let span = store.append(self.replica, batch, LeaderEpoch(0), segment_bytes, now);
        let id = self.next_id(self.bytes_of(span, store));
        let (file, due) = (store.write_entry(self.replica, id, span, now), store.due(self.replica));
        let route = if due.round().is_some() { Route::Journal } else { Route::Direct };
        let cancels = std::mem::take(&mut self.is_cut);
        assert!(!cancels || route == Route::Journal, "the entry that cancels others waits for a direct write");
        self.unapplied.push(Unapplied { id, span: Some(span), file, due, route });
        route
    }

    pub fn append_command(&mut self, store: &mut Store) {
        let id = self.next_id(Vec::new());
        let (file, due) = (store.journal_entry(self.replica, id, 0, EntryBody::Own(&[])), store.due(self.replica));
        self.unapplied.push(Unapplied { id, span: None, file, due, route: Route::Journal });
    }

    fn next_id(&mut self, bytes: Vec<u8>) -> EntryId {
        self.terms.push(self.term);
        self.bytes.insert((self.terms.len() as u64, self.term), bytes);
        EntryId { index: RaftIndex(self.terms.len() as u64), term: Term(self.term) }
    }

    /// A new leader lacks this many of the last entries. One of its own must follow.
    pub fn cut(&mut self, count: usize, store: &mut Store) {
        self.begin_term(store);
        self.terms.truncate(self.terms.len() - count);
        self.durable_count = self.durable_count.min(self.terms.len());
        let cut = self.unapplied.split_off(self.unapplied.len() - count);
        self.tally.add("entries cut", count as u64);
        self.tally.add("direct entries cut", cut.iter().filter(|entry| entry.route == Route::Direct).count() as u64);
        store.truncate(self.replica, self.unapplied.iter().rev().find_map(|entry| entry.span));
        self.is_cut = true;
    }

    pub(super) fn commit(&mut self, count: usize, store: &mut Store) {
        for entry in self.unapplied.drain(..count) {
            entry.span.into_iter().for_each(|span| store.commit(self.replica, span));
            self.applied = entry.id;
        }
        self.committed_count = self.committed_count.max(self.applied.index.0 as usize);
    }

    pub(super) fn settle(&mut self, released: Released) {
        self.unapplied.iter_mut().for_each(|entry| released.settle(&mut entry.due));
    }

    pub(super) fn note_durable(&mut self, durable: RoundNumber) {
        let is_durable = |entry: &&Unapplied| entry.due.round().is_some_and(|round| round <= durable);
        self.durable_count = self.applied.index.0 as usize + self.unapplied.iter().take_while(is_durable).count();
        while let Some((_, term)) = self.unflushed_terms.pop_front_if(|(round, _)| *round <= durable) {
            self.durable_term = term;
        }
    }

    pub(super) fn checkpoint(&mut self, store: &mut Store) {
        let is_overdue = self.unapplied.first().is_some_and(|oldest| store.is_overdue(oldest.file));
        let frees_blocks = store.frees_uncommitted_blocks(self.replica);
        if frees_blocks || is_overdue {
            for entry in &mut self.unapplied {
                let body = entry.span.map_or(EntryBody::Own(&[]), EntryBody::Batches);
                entry.file = store.journal_entry(self.replica, entry.id, 0, body);
            }
        }
        self.tally.add("segments closed on uncommitted direct entries", frees_blocks.into());
        self.tally.add("uncommitted entries carried forward", is_overdue.into());
        self.tally.add("checkpoints of an idle log", self.terms.is_empty().into());
        store.checkpoint(self.replica, self.applied, Vec::new(), self.unapplied.first().map(|oldest| oldest.file));
    }

    fn bytes_of(&self, span: Span, store: &Store) -> Vec<u8> {
        store.share(self.replica, span).expect("what is not committed is in memory").collect::<Vec<_>>().concat()
    }
}
