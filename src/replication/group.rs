//! One replica's membership of a Raft group.

use std::collections::VecDeque;

use raft::eraftpb::{Entry, Message, MessageType};
use raft::{Config, RawNode, StateRole};

use super::entries::{Body, Entries};
use crate::storage::{EntryId, Span, Store, Vote};
use crate::wire::{RaftIndex, ReplicaId, Term};

/// Names one batch of journal records, so that the group can be told when it is durable.
#[derive(Clone, Copy, Debug)]
pub struct ReadyNumber(u64);

/// A group's state as the journal gave it back. All of it is durable.
#[derive(Default)]
pub struct Restored {
    pub vote: Vote,
    pub applied: EntryId,
    pub entries: VecDeque<(EntryId, Body)>,
}

pub struct Group {
    node: RawNode<Entries>,
    /// Bodies of the entries that are proposed and not yet journaled.
    proposed: VecDeque<(RaftIndex, Span)>,
    committed: RaftIndex,
}

impl Group {
    pub fn new(replica: ReplicaId, voters: Vec<ReplicaId>, restored: Restored) -> Result<Self, raft::Error> {
        let config = Config {
            id: replica.0,
            applied: restored.applied.index.0,
            pre_vote: true,
            check_quorum: true,
            // Four messages for an entry instead of eight.
            skip_bcast_commit: true,
            max_inflight_msgs: 16,
            max_size_per_msg: 1 << 20,
            // With this on, the library can merge entries into an append that has the wrong previous index.
            batch_append: false,
            // Any other priority panics with pre-vote at term 0.
            priority: 0,
            ..Config::default()
        };
        let entries = Entries { voters, vote: restored.vote, applied: restored.applied, unapplied: restored.entries };
        let node = RawNode::new(&config, entries, &slog::Logger::root(slog::Discard, slog::o!()))?;
        Ok(Self { node, proposed: VecDeque::new(), committed: restored.applied.index })
    }

    pub fn replica(&self) -> ReplicaId {
        ReplicaId(self.node.raft.id)
    }

    pub fn voters(&self) -> &[ReplicaId] {
        &self.node.store().voters
    }

    pub fn applied(&self) -> EntryId {
        self.node.store().applied
    }

    /// The term in which this replica leads, once it has applied an entry of that term and so all earlier ones.
    pub fn leading_term(&self) -> Option<Term> {
        let term = Term(self.node.raft.term);
        (self.node.raft.state == StateRole::Leader && self.applied().term == term).then_some(term)
    }

    /// Only when every entry is durable, which the library asserts of a sole voter.
    pub fn campaign(&mut self) -> Result<(), raft::Error> {
        self.node.campaign()
    }

    /// Only as leader, since a follower would forward the proposal in silence.
    pub fn propose(&mut self, span: Span) {
        assert_eq!(self.node.raft.state, StateRole::Leader);
        let entries = vec![Entry::default()].into();
        let proposal =
            Message { msg_type: MessageType::MsgPropose, from: self.node.raft.id, entries, ..Message::default() };
        self.node.raft.step(proposal).expect("a leader that is not handing over takes every proposal");
        self.proposed.push_back((RaftIndex(self.node.raft.raft_log.last_index()), span));
    }

    /// Journals what is new. Give the number to [`Self::handle_durable`] once the store's pending round is durable.
    pub fn journal(&mut self, store: &mut Store, time_ms: i64) -> Option<ReadyNumber> {
        if !self.node.has_ready() {
            return None;
        }
        let (replica, mut ready) = (self.replica(), self.node.ready());
        let entries = self.node.mut_store();
        if let Some(state) = ready.hs() {
            let vote = Vote {
                term: Term(state.term),
                voted_for: (state.vote != raft::INVALID_ID).then_some(ReplicaId(state.vote)),
            };
            if std::mem::replace(&mut entries.vote, vote) != vote {
                store.journal_vote(replica, vote);
            }
        }
        for entry in ready.take_entries() {
            let id = EntryId { index: RaftIndex(entry.index), term: Term(entry.term) };
            assert_eq!(id.index, entries.last_index().next(), "a sole voter's log only grows");
            let body = self.proposed.pop_front_if(|(index, _)| *index == id.index).map(|(_, span)| span);
            store.journal_entry(replica, id, time_ms, body);
            entries.unapplied.push_back((id, body));
        }
        if let Some(last) = ready.committed_entries().last() {
            self.committed = RaftIndex(last.index);
        }
        let number = ready.must_sync().then_some(ReadyNumber(ready.number()));
        self.node.advance_append_async(ready);
        number
    }

    pub fn handle_durable(&mut self, number: ReadyNumber) {
        self.node.on_persist_ready(number.0);
    }

    /// The next committed entry, which counts as applied from here on.
    pub fn poll_committed(&mut self) -> Option<(EntryId, Body)> {
        let entries = self.node.mut_store();
        let (id, body) = entries.unapplied.pop_front_if(|(id, _)| id.index <= self.committed)?;
        entries.applied = id;
        self.node.advance_apply_to(id.index.0);
        Some((id, body))
    }
}
