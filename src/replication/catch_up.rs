//! The follower's side of catch-up.
//!
//! It gives up the entries that it has not applied, although it may have acknowledged them. That is safe because it
//! lacks the leader's applied entry: a majority without this replica holds that entry, and so all before it.

use std::sync::Arc;

use bytes::Bytes;

use super::group::{Env, Group};
use super::members::Members;
use super::messages;
use crate::peer::Say;
use crate::storage::{EntryId, FileNumber, RoundNumber, Span, Store};
use crate::wire::{Offset, RaftIndex, ReplicaId, StoredBatches, Term};

/// A shipment that is journaled and not yet durable.
pub(super) struct Shipment {
    pub round: RoundNumber,
    pub file: FileNumber,
    span: Option<Span>,
    reaches: Option<(EntryId, Arc<Members>)>,
    leader: (ReplicaId, Term),
    /// The leader's applied entry.
    leaders_entry: EntryId,
}

impl Group {
    /// Keeps up with the term and confirms the leader, but takes neither entries nor commits.
    pub(super) fn answer_adrift(&mut self, leader: (ReplicaId, Term), say: &Say, env: &mut Env<'_>) -> bool {
        let round = if let Say::Ping { round, .. } = say { *round } else { None };
        self.take_raft_message(leader, Say::Ping { commit: RaftIndex(0), round }, Bytes::new(), env);
        self.want_more(leader.0, env);
        true
    }

    /// A full store asks at a later ping. What was asked for is always taken, since the leader is slow to send it again.
    fn want_more(&self, leader: ReplicaId, env: &mut Env<'_>) {
        if self.shipment.is_none() && !(self.is_adrift && env.store.is_full()) {
            self.send(leader, Say::Want { from: env.store.log(self.replica()).high_watermark() }, env.around);
        }
    }

    /// An append of nothing after an entry: the library checks that we have it, commits it, and says so once durable.
    fn acknowledge(&mut self, leader: (ReplicaId, Term), entry: EntryId, env: &mut Env<'_>) -> bool {
        self.take_raft_message(
            leader,
            Say::Append { previous: entry, commit: entry.index, entries: Vec::new() },
            Bytes::new(),
            env,
        )
    }

    pub(super) fn take_shipment(
        &mut self,
        leader: (ReplicaId, Term),
        from: Option<Offset>,
        leaders_entry: EntryId,
        members: Option<Vec<u8>>,
        payload: &[u8],
        env: &mut Env<'_>,
    ) -> bool {
        let members = members.map(|bytes| Members::decode(&bytes));
        let batches = StoredBatches::parse(payload)
            .filter(|batches| Some(batches.base_offset()) == from && batches.checksums_match());
        if matches!(members, Some(None))
            || batches.is_none() != payload.is_empty()
            || !messages::is_possible(leaders_entry, leader.1)
        {
            return false;
        }
        let log = &self.node.raft.raft_log;
        let has_entry =
            log.committed >= leaders_entry.index.0 || log.match_term(leaders_entry.index.0, leaders_entry.term.0);
        if leader.1 < self.term() || (has_entry && !self.is_adrift) {
            return self.acknowledge(leader, leaders_entry, env);
        }
        self.take_raft_message(leader, Say::Ping { commit: RaftIndex(0), round: None }, Bytes::new(), env);
        // The term must be journaled ahead of an entry of that term, and nothing may be on its way to be applied.
        let is_quiet = self.entries().vote.term == leader.1
            && self.flushing.is_empty()
            && self.shipment.is_none()
            && !self.is_leader()
            && self.node.raft.raft_log.committed == self.applied().index.0;
        if !is_quiet && self.shipment.is_none() {
            self.owes_want = Some(leader.0);
        } else if !is_quiet
            || from != Some(env.store.log(self.replica()).high_watermark())
            || (batches.is_none() && members.is_none())
        {
            self.want_more(leader.0, env);
        } else {
            self.journal_shipment(leader, leaders_entry, batches, members.flatten(), env);
        }
        true
    }

    fn journal_shipment(
        &mut self,
        leader: (ReplicaId, Term),
        leaders_entry: EntryId,
        batches: Option<StoredBatches<'_>>,
        members: Option<Members>,
        env: &mut Env<'_>,
    ) {
        let applied = self.applied();
        self.cut_after(applied.index, env);
        self.move_library_to(applied.index);
        self.is_adrift = true;
        let span = batches.map(|batches| self.append_stored(batches, env));
        // A new leader may know of fewer commits than we do. Our batches end where its do, so we are at our own entry.
        let reaches = members.map(|members| match leaders_entry.index > applied.index {
            true => (leaders_entry, Arc::new(members)),
            false => (applied, Arc::clone(self.members())),
        });
        let reaches = reaches.filter(|(_, members)| !members.list.is_empty());
        let stored = reaches.as_ref().map(|(entry, members)| (*entry, members.encode()));
        let file = env.store.journal_shipment(self.replica(), applied.index, span, stored, env.now);
        self.shipment =
            Some(Box::new(Shipment { round: env.store.pending_round(), file, span, reaches, leader, leaders_entry }));
    }

    /// Asks for the shipment that came at a busy moment.
    pub(super) fn want_when_quiet(&mut self, env: &mut Env<'_>) {
        if let Some(leader) = self.owes_want.take_if(|_| self.flushing.is_empty()) {
            self.want_more(leader, env);
        }
    }

    /// Returns how many bytes of batches have become readable.
    pub(super) fn finish_shipment(&mut self, env: &mut Env<'_>) -> u64 {
        let Some(shipment) = self.shipment.take_if(|shipment| shipment.round <= env.store.durable_round()) else {
            return 0;
        };
        let Shipment { span, reaches, leader, leaders_entry, .. } = *shipment;
        self.apply_shipment(span, reaches, env.store);
        if leader.1 == self.term() && self.node.raft.leader_id == leader.0.0 {
            self.correspondent = self.election.leader_node.map(|node| (leader.0, node));
            if self.is_adrift {
                self.want_more(leader.0, env);
            } else {
                self.acknowledge(leader, leaders_entry, env);
            }
        }
        span.map_or(0, |span| span.size_bytes())
    }

    pub(super) fn apply_shipment(
        &mut self,
        span: Option<Span>,
        reaches: Option<(EntryId, Arc<Members>)>,
        store: &mut Store,
    ) {
        span.into_iter().for_each(|span| store.commit(self.replica(), span));
        self.is_adrift = reaches.is_none();
        if let Some((entry, members)) = reaches {
            let end = store.log(self.replica()).high_watermark();
            self.node.mut_store().reset(entry, end);
            self.move_library_to(entry.index);
            self.set_members(members);
        }
    }

    /// Tells the library that its log ends at this entry, which is applied. It has nothing unstable.
    fn move_library_to(&mut self, RaftIndex(index): RaftIndex) {
        let log = &mut self.node.raft.raft_log;
        assert!(log.unstable.entries.is_empty() && log.committed <= index);
        (log.unstable.offset, log.persisted, log.committed, log.applied) = (index + 1, index, index, index);
    }
}
