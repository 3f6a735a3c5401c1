//! The follower's side of catch-up.
//!
//! It gives up the entries that it has not applied, although it may have acknowledged them. That is safe because it
//! lacks the leader's applied entry: a majority without this replica holds that entry, and so all before it.
//! For the same reason it may give up its whole log, when the leader no longer has the batches that would continue it.

use std::ops::ControlFlow::{self, Break, Continue};

use bytes::Bytes;

use super::arrival::Arrival;
use super::group::{Env, Group, LogEvent};
use super::messages;
use crate::peer::Say;
use crate::storage::{EntryId, FileNumber, RoundNumber, Span, Store};
use crate::wire::{Offset, RaftIndex, ReplicaId, StoredBatches, Term};

/// Far beyond any log, and far from overflow.
pub(super) const MAX_START: i64 = 1 << 62;

/// A shipment that is journaled and not yet durable.
pub(super) struct Shipment {
    pub round: RoundNumber,
    pub file: FileNumber,
    span: Option<Span>,
    reaches: Option<(EntryId, Arrival)>,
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
        let log = env.store.log(self.replica());
        let has_room = env.store.has_room_for(self.replica());
        let is_busy = self.is_adrift && has_room && env.store.turns_away(self.replica(), true);
        if self.shipment.is_none() && !log.is_resetting() && !is_busy {
            let (from, applied) = (log.high_watermark(), self.applied().index);
            self.send(leader, Say::Want { from, is_empty: from == log.start_offset(), has_room, applied }, env.around);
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
        arrival: Option<Vec<u8>>,
        payload: &[u8],
        env: &mut Env<'_>,
    ) -> bool {
        let arrival = arrival.map(|bytes| Arrival::decode(&bytes).zip(Some(bytes)));
        let batches = StoredBatches::parse(payload).filter(|batches| batches.checksums_match());
        if matches!(arrival, Some(None))
            || batches.is_none() != payload.is_empty()
            || !messages::is_possible(leaders_entry, leader.1)
        {
            return false;
        }
        // A new leader may know of fewer commits than we do. It learns of them from our next request.
        let arrival = arrival.flatten().filter(|_| leaders_entry.index >= self.applied().index);
        let from = from.filter(|_| batches.is_some() || arrival.is_some());
        if let Break(is_sound) = self.admit_catch_up(leader, from, leaders_entry, env) {
            return is_sound;
        }
        self.go_adrift(env);
        let (log, first) = (env.store.log(self.replica()), batches.and_then(|batches| batches.iter().next()));
        if first.is_some_and(|(first, _)| !log.is_continued_by(first.base_offset, first.next_offset())) {
            return false;
        }
        let span = batches.map(|batches| self.append_stored(batches, env));
        let (reaches, stored) =
            arrival.map(|(arrival, bytes)| ((leaders_entry, arrival), (leaders_entry, bytes))).unzip();
        let file = env.store.journal_shipment(self.replica(), self.applied().index, span, stored, env.now);
        self.shipment =
            Some(Box::new(Shipment { round: env.store.pending_round(), file, span, reaches, leader, leaders_entry }));
        true
    }

    /// Empties the log. Once that is durable, the leader's next ping is answered with a request for a full copy.
    pub(super) fn start_over(
        &mut self,
        leader: (ReplicaId, Term),
        from: Offset,
        leaders_entry: EntryId,
        start: Offset,
        env: &mut Env<'_>,
    ) -> bool {
        if !messages::is_possible(leaders_entry, leader.1) || !(0..MAX_START).contains(&start.0) {
            return false;
        }
        if let Break(is_sound) = self.admit_catch_up(leader, Some(from), leaders_entry, env) {
            return is_sound;
        }
        self.empty_log(start, env);
        true
    }

    pub(super) fn empty_log(&mut self, start: Offset, env: &mut Env<'_>) {
        self.go_adrift(env);
        env.store.reset(self.replica(), start);
        env.around.events.push(LogEvent::Reset);
    }

    pub(super) fn has_entry(&self, entry: EntryId) -> bool {
        let log = &self.node.raft.raft_log;
        log.committed >= entry.index.0 || log.match_term(entry.index.0, entry.term.0)
    }

    /// The term must be journaled ahead of an entry of that term, and nothing may be on its way to be applied.
    pub(super) fn is_quiet_in(&self, term: Term) -> bool {
        self.entries().vote.term == term
            && self.flushing.is_empty()
            && self.shipment.is_none()
            && !self.is_leader()
            && self.node.raft.raft_log.committed == self.applied().index.0
    }

    /// Goes on if this replica needs catching up, ends at `from`, and is ready for it. Otherwise it answers the leader.
    fn admit_catch_up(
        &mut self,
        leader: (ReplicaId, Term),
        from: Option<Offset>,
        leaders_entry: EntryId,
        env: &mut Env<'_>,
    ) -> ControlFlow<bool> {
        if leader.1 < self.term() || (self.has_entry(leaders_entry) && !self.is_adrift) {
            return Break(self.acknowledge(leader, leaders_entry, env));
        }
        self.take_raft_message(leader, Say::Ping { commit: RaftIndex(0), round: None }, Bytes::new(), env);
        let (is_quiet, log) = (self.is_quiet_in(leader.1), env.store.log(self.replica()));
        if is_quiet && !log.is_resetting() && from == Some(log.high_watermark()) {
            return Continue(());
        }
        if !is_quiet && self.shipment.is_none() {
            self.owes_want = Some(leader.0);
        } else {
            self.want_more(leader.0, env);
        }
        Break(true)
    }

    fn go_adrift(&mut self, env: &mut Env<'_>) {
        let applied = self.applied().index;
        self.cut_after(applied, env);
        self.move_library_to(applied);
        self.is_adrift = true;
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
        self.apply_shipment(span, reaches, env.store, &mut env.around.events);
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
        reaches: Option<(EntryId, Arrival)>,
        store: &mut Store,
        events: &mut Vec<LogEvent>,
    ) {
        span.into_iter().for_each(|span| store.commit(self.replica(), span));
        self.is_adrift = reaches.is_none();
        if let Some((entry, arrival)) = reaches {
            let end = store.log(self.replica()).high_watermark();
            self.node.mut_store().reset(entry, end);
            self.move_library_to(entry.index);
            self.set_members(arrival.members.into());
            store.raise_marks(self.replica(), arrival.marks);
            events.extend(arrival.state.map(LogEvent::Installed));
        }
    }

    /// Tells the library that its log ends at this entry, which is applied. It has nothing unstable.
    fn move_library_to(&mut self, RaftIndex(index): RaftIndex) {
        let log = &mut self.node.raft.raft_log;
        assert!(log.unstable.entries.is_empty() && log.committed <= index);
        (log.unstable.offset, log.persisted, log.committed, log.applied) = (index + 1, index, index, index);
    }
}
