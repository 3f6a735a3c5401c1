//! A group's birth, its checkpoint, and its return from the journal.

use std::collections::VecDeque;
use std::sync::Arc;

use raft::{Config, RawNode};
use rkyv::{Archive, Deserialize, Serialize};

use super::arrival::Arrival;
use super::election::Election;
use super::entries::{Body, Entries};
use super::group::{Env, Group, LogEvent};
use super::members::{Members, Role};
use crate::storage::{Company, EntryId, FileNumber, Recovered, RecoveredStep, ShardKey, Store, Vote};
use crate::wire::ReplicaId;

/// A group's part of a checkpoint.
#[derive(Clone, Archive, Serialize, Deserialize)]
pub struct GroupState {
    members: Members,
    is_adrift: bool,
}

impl GroupState {
    /// One of a group's first replicas knows the others. One that joins later waits for the leader to catch it up.
    pub fn first(founders: Option<Members>) -> Self {
        Self { is_adrift: founders.is_none(), members: founders.unwrap_or_default() }
    }

    /// As of the last of the entries that follow, which are given by their own bytes.
    pub fn company<'a>(&self, replica: ReplicaId, entries: impl Iterator<Item = &'a [u8]>) -> Company {
        let members_of = |own| if let Some(Body::Members(members)) = Body::recover(own) { Some(members) } else { None };
        let last = entries.filter_map(members_of).last();
        let members = last.as_deref().unwrap_or(&self.members);
        match (members.list.len(), members.with_role(Role::Voter).count()) {
            (1, _) => Company::Alone,
            // The others are being filled from this one.
            (_, 1) if members.get(replica).is_some_and(|own| own.role == Role::Voter) => Company::Unaided,
            _ => Company::Peers,
        }
    }
}

impl Group {
    /// A group as of a checkpoint. `None` if the state is impossible.
    pub fn new(store: &Store, replica: ReplicaId, state: GroupState, vote: Vote, applied: EntryId) -> Option<Self> {
        if !state.members.is_valid() || vote.term < applied.term || vote.term.0 >= i32::MAX as u64 {
            return None;
        }
        let config = Config {
            id: replica.0,
            applied: applied.index.0,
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
        let log = store.log(replica);
        let entries = Entries::new(Arc::new(state.members), vote, applied, log.high_watermark());
        Some(Self {
            node: RawNode::new(&config, entries, &slog::Logger::root(slog::Discard, slog::o!())).ok()?,
            key: ShardKey::new(&log.name().topic, log.name().partition),
            target: None,
            leaving: Box::default(),
            gone: Box::default(),
            complaint: None,
            segment_bytes: 1 << 30,
            proposed: VecDeque::new(),
            flushing: VecDeque::new(),
            held_back: VecDeque::new(),
            correspondent: None,
            election: Election::default(),
            lead: None,
            is_adrift: state.is_adrift,
            shipment: None,
            needed_since: None,
            owes_want: None,
            has_news: false,
        })
    }

    /// Takes the next of the steps that the journal holds after the checkpoint. `None` if it is impossible.
    pub fn restore(&mut self, step: RecoveredStep, store: &mut Store, events: &mut Vec<LogEvent>) -> Option<()> {
        events.extend(step.batches.into_iter().map(|(batch, marker)| LogEvent::Appended {
            batch,
            marker,
            time_ms: step.time_ms,
        }));
        match step.what {
            Recovered::Entry(id, own) => {
                let body = step.span.map(Body::Batches).or_else(|| Body::recover(&own))?;
                if matches!(body, Body::Members(_)) {
                    // The commit index is not stored, and a replica two changes behind could win with a majority that
                    // shares no member with the present one. A change is proposed only after the last was applied.
                    let earlier = self.entries().unapplied().rev().find(|held| matches!(held.body, Body::Members(_)));
                    earlier.map(|held| held.id).into_iter().for_each(|earlier| self.restore_commit(earlier, store));
                }
                self.node.mut_store().push(id, body, step.file);
                let log = &mut self.node.raft.raft_log;
                (log.unstable.offset, log.persisted) = (id.index.0 + 1, id.index.0);
            }
            Recovered::Shipment { reaches } => {
                self.restore_commit(self.entries().last().0, store);
                let reaches = match reaches {
                    Some((entry, arrival)) if entry.index >= self.applied().index => {
                        Some((entry, Arrival::decode(&arrival)?))
                    }
                    Some(_) => return None,
                    None => None,
                };
                self.apply_shipment(step.span, reaches, store, events);
            }
        }
        Some(())
    }

    fn restore_commit(&mut self, entry: EntryId, store: &mut Store) {
        self.node.raft.raft_log.commit_to(entry.index.0);
        self.apply_through(entry.index, store);
        self.node.mut_store().release_through(entry.index);
    }

    /// The state as of the applied entry, and the oldest journal file with anything after that. Entries that cannot
    /// commit are journaled again, or a group without a majority would keep the journal from being released.
    pub fn checkpoint(&mut self, env: &mut Env<'_>) -> (GroupState, Option<FileNumber>) {
        let (replica, entries) = (self.replica(), self.node.mut_store());
        let is_overdue = entries.unapplied().next().is_some_and(|oldest| env.store.is_overdue(oldest.file));
        if env.store.frees_uncommitted_blocks(replica) || is_overdue {
            entries
                .unapplied_mut()
                .for_each(|held| held.file = held.body.journal(env.store, replica, held.id, env.now.wall_ms));
        }
        entries.shrink();
        let needed = entries
            .unapplied()
            .next()
            .map(|oldest| oldest.file)
            .or(self.shipment.as_ref().map(|shipment| shipment.file));
        (GroupState { members: Members::clone(self.members()), is_adrift: self.is_adrift }, needed)
    }
}
