//! One replica's part in a Raft group: what it holds, and the way in for calls and messages.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use raft::eraftpb::{Message, MessageType};
use raft::{RawNode, StateRole};

use super::catch_up::Shipment;
use super::election::Election;
use super::entries::{Body, Entries, Held};
use super::lead::Lead;
use super::members::{Member, Members};
use super::refill::Complaint;
use super::shipping::Wish;
use super::{Liveness, Presence, messages};
use crate::cluster::{Leaving, Replica};
use crate::peer::{EntryHeader, EntryKind, GroupMessage, Header, PeerMessage, Say};
use crate::runtime::clock::{Moment, Now};
use crate::storage::{Command, Due, EntryId, Released, Room, RoundNumber, ShardKey, Span, Store};
use crate::wire::{BatchHeader, Marker, NodeId, Offset, RaftIndex, ReplicaId, StoredBatches, Term};

/// Twice what forcing a group adds to its term. A term near the limit would leave no room for another election.
const MAX_TERM_STEP: u64 = 1 << 30;
/// Long enough for any other majority to have committed.
const FULL_DISK_PATIENCE: Duration = Duration::from_secs(1);

/// What the groups of one shard share, besides the store.
pub struct Neighbourhood {
    pub node: NodeId,
    pub liveness: Arc<Liveness>,
    /// This shard's journal has not finished a round for seconds, so its replicas neither lead nor stand.
    pub is_stalled: bool,
    /// Some data folder in `liveness` is full.
    pub has_full_directory: bool,
    /// A follower that is behind for longer is out of sync.
    pub lag_max: Duration,
    pub random: fastrand::Rng,
    /// Emptied by the shard on every turn.
    pub outbox: VecDeque<(NodeId, PeerMessage)>,
    /// Emptied by the group's owner after every call.
    pub events: Vec<LogEvent>,
}

pub struct Env<'a> {
    pub store: &'a mut Store,
    pub around: &'a mut Neighbourhood,
    pub now: Now,
}

/// A change to the log that its owner did not make.
pub enum LogEvent {
    Appended {
        batch: BatchHeader,
        marker: Option<Marker>,
        time_ms: i64,
    },
    Truncated(Offset),
    /// The log is emptied for a full copy.
    Reset,
    /// The state of the leader's owner as of the log's end, all of which is committed. Batches that were deleted or
    /// compacted away are part of it, so it replaces what was derived from those that came.
    Installed(Vec<u8>),
}

pub struct Group {
    pub(super) node: RawNode<Entries>,
    pub(super) key: ShardKey,
    /// The members that the metadata log asks for.
    pub(super) target: Option<Arc<Members>>,
    /// The replicas that the metadata log still has besides those.
    pub(super) leaving: Box<[ReplicaId]>,
    /// Members that it no longer has at all. They were lost, and never answer again.
    pub(super) gone: Box<[ReplicaId]>,
    /// Set while its log is damaged.
    pub(super) complaint: Option<Box<Complaint>>,
    pub(super) segment_bytes: u64,
    /// Bodies of the entries that are proposed and not yet journaled.
    pub(super) proposed: VecDeque<(RaftIndex, Body)>,
    /// The library's numbers for what is not durable yet.
    pub(super) flushing: VecDeque<(Due, u64)>,
    /// Messages that may leave once what has that number is durable.
    pub(super) held_back: VecDeque<(u64, NodeId, PeerMessage)>,
    /// The last replica heard from. A new member answers before it knows the others.
    pub(super) correspondent: Option<(ReplicaId, NodeId)>,
    pub(super) election: Election,
    pub(super) lead: Option<Box<Lead>>,
    /// Its batches are not those of its entries: it is new, or is being caught up. It takes no entry until that ends.
    pub(super) is_adrift: bool,
    pub(super) shipment: Option<Box<Shipment>>,
    /// Since when it has turned away entries that no other majority has taken.
    pub(super) needed_since: Option<Moment>,
    pub(super) owes_want: Option<ReplicaId>,
    /// What it would announce has changed.
    pub(super) has_news: bool,
}

impl Group {
    pub fn replica(&self) -> ReplicaId {
        ReplicaId(self.node.raft.id)
    }

    pub fn term(&self) -> Term {
        Term(self.node.raft.term)
    }

    pub(super) fn entries(&self) -> &Entries {
        self.node.store()
    }

    pub(super) fn members(&self) -> &Arc<Members> {
        &self.entries().members
    }

    pub fn applied(&self) -> EntryId {
        self.entries().applied
    }

    /// Whether it is the leader, if only just elected.
    pub fn is_leader(&self) -> bool {
        self.lead.is_some()
    }

    /// The term in which this replica leads, once it has applied an entry of that term and so all earlier ones.
    pub fn leading_term(&self) -> Option<Term> {
        (self.is_leader() && self.applied().term == self.term()).then_some(self.term())
    }

    /// Whether it follows a leader that it knows, and so may serve what it has applied.
    pub fn is_following(&self) -> bool {
        !self.is_leader() && !self.is_adrift && self.node.raft.leader_id != raft::INVALID_ID
    }

    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// Whether [`Self::tick`] has anything to do. A group that has not costs no timer.
    pub fn is_restless(&self, around: &Neighbourhood) -> bool {
        if self.is_leader() {
            self.lead_is_restless(around)
        } else {
            self.can_stand(around) || self.complaint.is_some()
        }
    }

    /// The last round whose durability it waits for. Call [`Self::advance`] then.
    pub fn awaited_round(&self) -> Option<RoundNumber> {
        let flushing = self.flushing.iter().rev().find_map(|(due, _)| due.round());
        flushing.max(self.shipment.as_ref().map(|shipment| shipment.round))
    }

    pub fn handle_released(&mut self, released: Released) {
        self.flushing.iter_mut().for_each(|(due, _)| released.settle(due));
    }

    pub fn configure(&mut self, target: Members, leaving: &[Leaving], segment_bytes: u64) {
        self.leaving = leaving.iter().map(|leaving| leaving.replica.id).collect();
        self.target = Some(if target == **self.members() { Arc::clone(self.members()) } else { Arc::new(target) });
        (self.segment_bytes, self.has_news) = (segment_bytes, true);
        self.note_gone();
    }

    /// A target that is older than the members says nothing of those that have joined since.
    pub(super) fn note_gone(&mut self) {
        let target = self.target.as_ref().filter(|target| target.epoch >= self.members().epoch);
        let is_gone = |id: &ReplicaId| target.is_some_and(|it| !it.contains(*id) && !self.leaving.contains(id));
        self.gone = self.members().list.iter().map(|member| member.replica.id).filter(is_gone).collect();
    }

    /// Only as leader, since a follower would forward the proposal in silence.
    pub fn propose(&mut self, span: Span) {
        self.propose_body(Body::Batches(span));
    }

    /// Returns false unless it leads and takes writes. One that is on its way already is not proposed again.
    pub fn propose_command(&mut self, command: Command) -> bool {
        let takes_writes = self.leading_term().is_some() && !self.is_handing_over() && !self.awaits_controller();
        let is_covered = |held: &Held| matches!(held.body, Body::Command(earlier) if earlier.covers(command));
        if takes_writes && !self.entries().unapplied().any(is_covered) {
            self.propose_body(Body::Command(command));
        }
        takes_writes
    }

    pub(super) fn propose_body(&mut self, body: Body) {
        assert_eq!(self.node.raft.state, StateRole::Leader);
        // The library's parser gets no bytes.
        let entries = vec![messages::entry_of(body.kind())].into();
        let proposal =
            Message { msg_type: MessageType::MsgPropose, from: self.node.raft.id, entries, ..Message::default() };
        self.node.raft.step(proposal).expect("a leader that has not told another to take over takes every proposal");
        self.proposed.push_back((RaftIndex(self.node.raft.raft_log.last_index()), body));
    }

    /// Retries what may have been lost. [`Self::advance`] must follow, as after every call that changes the group.
    pub fn tick(&mut self, env: &mut Env<'_>) {
        if self.is_leader() {
            self.tick_lead(env)
        } else {
            self.tick_election(env)
        }
        self.complain(env);
    }

    /// `before` is who was up until now.
    pub fn handle_liveness(&mut self, before: &Liveness, env: &mut Env<'_>) {
        let after = Arc::clone(&env.around.liveness);
        let has_changed = |node, replica: Option<Replica>| {
            let run = |presence: &Presence| {
                let is_online = replica.map(|replica| presence.directory(replica.directory).is_some());
                (presence.incarnation, presence.is_serving, is_online)
            };
            before.get(&node).map(run) != after.get(&node).map(run)
        };
        let leader = self.members().get(ReplicaId(self.node.raft.leader_id)).map(|member| member.replica);
        if let Some(lead) = &mut self.lead {
            self.has_news |= lead.followers.doubt(|replica| has_changed(replica.node, Some(replica)));
        } else if self.election.leader_node.is_some_and(|node| has_changed(node, leader)) {
            self.forget_leader();
        }
        self.election.hurry();
        self.tick(env);
    }

    /// Returns false for a message that no sound peer sends.
    pub fn receive(&mut self, node: NodeId, message: GroupMessage, payload: Bytes, env: &mut Env<'_>) -> bool {
        let GroupMessage { from, term, say, .. } = message;
        let highest_term = (self.term().0 + MAX_TERM_STEP).min(i32::MAX as u64);
        if from.0 == 0 || from == self.replica() || !(1..highest_term).contains(&term.0) {
            return false;
        }
        // An answer would teach the replicas that were given up our term, and they could then outvote the survivor.
        if term < self.members().least_term {
            return true;
        }
        self.correspondent = Some((from, node));
        let is_current = term >= self.term();
        let is_sound = match say {
            Say::Ship { from: offset, applied, arrival } => {
                self.take_shipment((from, term), offset, applied, arrival, &payload, env)
            }
            Say::StartOver { from: offset, applied, start } => {
                self.start_over((from, term), offset, applied, start, env)
            }
            Say::Want { from: offset, is_empty, has_room, applied } if term == self.term() => {
                self.handle_want(from, Wish { offset, is_empty, has_room, applied }, env)
            }
            Say::Damaged if term == self.term() => {
                self.handle_complaint(from, env.now.moment);
                true
            }
            Say::Refill { applied, start } if term == self.term() => self.refill((from, term), applied, start, env),
            Say::Resign if term == self.term() && from.0 == self.node.raft.leader_id => {
                self.forget_leader();
                true
            }
            Say::Want { .. } | Say::Resign | Say::Damaged | Say::Refill { .. } => true,
            Say::Append { .. } | Say::Ping { .. } if self.is_adrift && is_current => {
                self.answer_adrift((from, term), &say, env)
            }
            Say::Append { ref entries, commit, .. }
                if !payload.is_empty() && self.turns_away(entries.iter().any(has_batches), commit, env) =>
            {
                true
            }
            say => self.take_raft_message((from, term), say, payload, env),
        };
        if self.node.raft.leader_id == from.0 {
            self.election.follow(node);
            self.complain(env);
        }
        is_sound
    }

    /// A full disk still takes batches that the leader cannot commit without it, or retention would wait behind them
    /// for ever. They are few, since that leader refuses producers.
    fn turns_away(&mut self, has_batches: bool, commit: RaftIndex, env: &Env<'_>) -> bool {
        let since = self.needed_since.take().unwrap_or(env.now.moment);
        let is_unwelcome = env.store.turns_away(self.replica(), has_batches);
        let may_overdraw = env.store.room() > Room::Enough && !env.store.is_reserve_low();
        if is_unwelcome && may_overdraw && commit <= self.entries().last().0.index {
            self.needed_since = Some(since).filter(|since| env.now.moment.since(*since) < FULL_DISK_PATIENCE);
            return self.needed_since.is_some();
        }
        is_unwelcome
    }

    pub(super) fn take_raft_message(
        &mut self,
        (from, term): (ReplicaId, Term),
        say: Say,
        payload: Bytes,
        env: &mut Env<'_>,
    ) -> bool {
        let last_index = self.node.raft.raft_log.last_index();
        let is_current = term == self.term();
        match say {
            // Our leader would not stand if it still led. Until we forget it, the library ignores every candidate.
            Say::AskVote { .. } if term > self.term() && from.0 == self.node.raft.leader_id => self.forget_leader(),
            Say::AskVote { .. } if self.election.leader_node.is_some() && !self.has_live_leader(env.around) => {
                self.forget_leader()
            }
            Say::AskVote { .. } => self.lead.iter_mut().for_each(|lead| lead.followers.ask_again(from)),
            Say::Appended { index, .. } if is_current && self.is_leader() && index.0 > last_index => return false,
            Say::Ping { commit, .. } if term >= self.term() && commit.0 > last_index => return false,
            Say::TakeOver if !self.may_lead(env.around) || !self.flushing.is_empty() => return true,
            _ => {}
        }
        let acknowledged = match say {
            Say::Appended { index, hint, .. } if is_current => Some(hint.is_none().then_some(index)),
            Say::Pong { .. } if is_current => Some(None),
            _ => None,
        };
        let Some(message) = messages::to_raft((from, term), self.replica(), say, payload) else { return false };
        if !self.continues_offsets(&message) {
            return false;
        }
        let vote = (self.node.raft.term, self.node.raft.vote);
        // The only errors are for answers from replicas that are no longer members.
        drop(self.node.step(message));
        if vote != (self.node.raft.term, self.node.raft.vote) {
            self.election.postpone(env.now.moment);
        }
        self.note_role(env);
        if let Some(index) = acknowledged {
            self.handle_answer(from, index, env);
        }
        true
    }

    /// Whether the batches of an append that are new here start where the entry before them ends.
    fn continues_offsets(&self, append: &Message) -> bool {
        let log = &self.node.raft.raft_log;
        if append.entries.is_empty() || !log.match_term(append.index, append.log_term) {
            return true;
        }
        let mut new = append.entries.iter().skip_while(|entry| log.match_term(entry.index, entry.term)).peekable();
        let Some(end) = new.peek().and_then(|first| self.entries().end_at(RaftIndex(first.index - 1))) else {
            return true;
        };
        new.filter(|entry| messages::kind_of(entry) == EntryKind::Batches)
            .filter_map(|entry| StoredBatches::parse(&entry.data))
            .try_fold(end, |end, batches| (batches.base_offset() == end).then(|| batches.next_offset()))
            .is_some()
    }

    pub(super) fn presence<'a>(&self, member: &Member, around: &'a Neighbourhood) -> Option<&'a Presence> {
        presence(self.key, &self.gone, member, around)
    }

    pub(super) fn has_live_majority(&self, around: &Neighbourhood) -> bool {
        self.members()
            .is_majority(|member| member.replica.id == self.replica() || self.presence(member, around).is_some())
    }

    pub(super) fn envelope(&self, to: ReplicaId, term: Term, say: Say) -> Option<(NodeId, PeerMessage)> {
        let known = self.members().get(to).map(|member| member.replica.node);
        let node = known.or(self.correspondent.filter(|(replica, _)| *replica == to).map(|(_, node)| node))?;
        Some((node, Header::Group(GroupMessage { key: self.key, from: self.replica(), to, term, say }).into()))
    }

    /// For what promises nothing about this replica's disk.
    pub(super) fn send(&self, to: ReplicaId, say: Say, around: &mut Neighbourhood) {
        around.outbox.extend(self.envelope(to, self.term(), say));
    }
}

fn has_batches(entry: &EntryHeader) -> bool {
    entry.kind == EntryKind::Batches && entry.size_bytes > 0
}

/// A replica that was lost, or whose disk has failed or been replaced, is down although its node is up.
pub(super) fn presence<'a>(
    key: ShardKey,
    gone: &[ReplicaId],
    member: &Member,
    around: &'a Neighbourhood,
) -> Option<&'a Presence> {
    let runs = |presence: &&Presence| {
        presence.directory(member.replica.directory).is_some()
            && !gone.contains(&member.replica.id)
            && (presence.is_serving || key == ShardKey::METADATA)
    };
    around.liveness.get(&member.replica.node).filter(runs)
}
