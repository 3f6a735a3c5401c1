//! Carries out what the Raft library asks for: journal this, send that, apply those.

use std::sync::Arc;

use raft::eraftpb::{ConfChange, ConfChangeType, Entry, Message, MessageType};

use super::entries::Body;
use super::group::{Env, Group, LogEvent};
use super::members::{Members, Role};
use super::messages;
use crate::peer::{EntryKind, PeerMessage};
use crate::storage::{EntryId, Span, Store, Vote};
use crate::wire::{NodeId, RaftIndex, ReplicaId, StoredBatches, Term};

impl Group {
    /// Returns how many bytes of batches have become readable.
    pub fn advance(&mut self, env: &mut Env<'_>) -> u64 {
        let durable = env.store.durable_round();
        while let Some((_, number)) =
            self.flushing.pop_front_if(|(due, _)| due.round().is_some_and(|round| round <= durable))
        {
            self.node.on_persist_ready(number);
            while let Some((_, node, message)) = self.held_back.pop_front_if(|(awaited, ..)| *awaited <= number) {
                env.around.outbox.push_back((node, message));
            }
        }
        let mut size_bytes = self.finish_shipment(env);
        loop {
            self.note_role(env);
            while self.node.has_ready() {
                size_bytes += self.take_ready(env);
                // An earlier leader proposed its removal, and it was elected before it had applied that.
                if self.is_leader() && self.members().get(self.replica()).is_none_or(|own| own.role != Role::Voter) {
                    self.resign(env);
                }
            }
            self.advance_lead(env);
            if !self.node.has_ready() {
                self.want_when_quiet(env);
                let needed = self.needed_after(env.around);
                self.node.mut_store().release_through(needed);
                return size_bytes;
            }
        }
    }

    fn take_ready(&mut self, env: &mut Env<'_>) -> u64 {
        let (replica, mut ready) = (self.replica(), self.node.ready());
        let mut has_new_vote = false;
        if let Some(state) = ready.hs() {
            let vote = Vote {
                term: Term(state.term),
                voted_for: (state.vote != raft::INVALID_ID).then_some(ReplicaId(state.vote)),
            };
            has_new_vote = std::mem::replace(&mut self.node.mut_store().vote, vote) != vote;
            if has_new_vote {
                env.store.journal_vote(replica, vote);
            }
        }
        ready.take_entries().into_iter().for_each(|entry| self.journal(&entry, env));
        if ready.must_sync() {
            let due = env.store.due(replica);
            self.flushing.pop_back_if(|(last, _)| *last == due);
            self.flushing.push_back((due, ready.number()));
        }
        // A leader sends entries while it flushes them itself, but nothing leaves ahead of a new term or vote.
        if let Some(lead) = self.lead.as_mut().filter(|_| has_new_vote) {
            lead.vote_round = env.store.pending_round();
        }
        let leads_durably = self.lead.as_ref().is_some_and(|lead| lead.vote_round <= env.store.durable_round());
        for message in ready.take_messages().into_iter().chain(ready.take_persisted_messages()) {
            let Some((node, outgoing)) = self.outgoing(&message, env) else { continue };
            // A witness with an entry that the leader then lost in a crash would vote for nobody, ever.
            let feeds_witness = message.msg_type == MessageType::MsgAppend
                && self.members().get(ReplicaId(message.to)).is_some_and(|member| member.role == Role::Witness);
            match self.flushing.back() {
                Some((_, number)) if feeds_witness || !leads_durably => {
                    self.held_back.push_back((*number, node, outgoing))
                }
                _ => env.around.outbox.push_back((node, outgoing)),
            }
        }
        self.note_confirmations(ready.read_states());
        let committed = ready.committed_entries().last().map(|entry| RaftIndex(entry.index));
        self.node.advance_append_async(ready);
        committed.map_or(0, |committed| self.apply_through(committed, env.store))
    }

    fn journal(&mut self, entry: &Entry, env: &mut Env<'_>) {
        let id = EntryId { index: RaftIndex(entry.index), term: Term(entry.term) };
        if id.index <= self.entries().last().0.index {
            self.cut_after(RaftIndex(entry.index - 1), env);
        }
        let body = if let Some((_, body)) = self.proposed.pop_front_if(|(index, _)| *index == id.index) {
            body
        } else if let (EntryKind::Batches, Some(batches)) =
            (messages::kind_of(entry), StoredBatches::parse(&entry.data))
        {
            Body::Batches(self.append_stored(batches, env))
        } else {
            Body::decode(messages::kind_of(entry), &entry.data).expect("checked on receipt")
        };
        let file = match body {
            Body::Batches(span) => env.store.write_entry(self.replica(), id, span, env.now),
            _ => body.journal(env.store, self.replica(), id, env.now.wall_ms),
        };
        self.node.mut_store().push(id, body, file);
    }

    pub(super) fn append_stored(&mut self, batches: StoredBatches<'_>, env: &mut Env<'_>) -> Span {
        env.around.events.extend(batches.headers().map(|(batch, marker)| LogEvent::Appended {
            batch,
            marker,
            time_ms: env.now.wall_ms,
        }));
        env.store.append_stored(self.replica(), batches, self.segment_bytes, env.now)
    }

    /// Drops the entries after one, and every batch after it, proposed or not.
    pub(super) fn cut_after(&mut self, index: RaftIndex, env: &mut Env<'_>) {
        let last = self.node.mut_store().cut_after(index);
        env.around.events.push(LogEvent::Truncated(env.store.truncate(self.replica(), last)));
    }

    fn outgoing(&mut self, message: &Message, env: &Env<'_>) -> Option<(NodeId, PeerMessage)> {
        let (to, term) = (ReplicaId(message.to), Term(message.term));
        if message.msg_type != MessageType::MsgAppend {
            return self.envelope(to, term, messages::from_raft(message)?);
        }
        // An append that was made before this leader was deposed may name entries that are gone.
        let member = *self.members().get(to).filter(|_| self.is_leader() && term == self.term())?;
        if !self.takes_entries(&member, env.around) {
            self.pause(to);
            return None;
        }
        match messages::append_from_raft(message, self.entries(), env.store, member.role != Role::Witness) {
            Ok((say, payload)) => {
                self.envelope(to, term, say).map(|(node, message)| (node, PeerMessage { payload, ..message }))
            }
            Err(evicted) => {
                self.node.mut_store().release_through(evicted);
                self.pause(to);
                None
            }
        }
    }

    pub(super) fn apply_through(&mut self, committed: RaftIndex, store: &mut Store) -> u64 {
        let (mut size_bytes, was_leading) = (0, self.leading_term().is_some());
        while let Some(held) = self.entries().get(self.applied().index.next()).filter(|held| held.id.index <= committed)
        {
            let (id, body) = (held.id, held.body.clone());
            self.node.mut_store().applied = id;
            match body {
                Body::Empty => {}
                Body::Batches(span) => {
                    store.commit(self.replica(), span);
                    size_bytes += span.size_bytes();
                }
                Body::Members(members) => self.set_members(members),
                Body::Command(command) => {
                    store.apply(self.replica(), command);
                    self.has_news = true;
                }
            }
        }
        self.node.advance_apply_to(self.applied().index.0);
        self.has_news |= !was_leading && self.leading_term().is_some();
        size_bytes
    }

    /// The library takes one change at a time, and none that leaves no voter. So voters come first and removals last.
    pub(super) fn set_members(&mut self, members: Arc<Members>) {
        let members = self.target.clone().filter(|target| *target == members).unwrap_or(members);
        let before = std::mem::replace(&mut self.node.mut_store().members, Arc::clone(&members));
        let voters = members.voting().map(|member| (member, ConfChangeType::AddNode));
        let learners = members.with_role(Role::Learner).map(|member| (member, ConfChangeType::AddLearnerNode));
        let gone = before.list.iter().filter(|member| !members.contains(member.replica.id));
        for (member, change_type) in
            voters.chain(learners).chain(gone.map(|member| (member, ConfChangeType::RemoveNode)))
        {
            let change = ConfChange { change_type, node_id: member.replica.id.0, ..ConfChange::default() };
            self.node.apply_conf_change(&change).expect("one change that leaves a voter is valid");
        }
        self.note_gone();
        self.has_news = true;
    }
}
