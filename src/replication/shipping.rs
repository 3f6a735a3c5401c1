//! The leader's side of catch-up: committed batches go by offset to a follower that the entries no longer reach.
//!
//! One shipment is out at a time. The one that ends at the high watermark also names the leader's applied entry and
//! all that is as of it, and from there the follower takes entries again.

use std::time::Duration;

use bytes::Bytes;

use super::arrival::Arrival;
use super::followers::Follower;
use super::group::{Env, Group};
use super::members::{Members, Role};
use crate::peer::{PeerMessage, Say};
use crate::runtime::clock::Moment;
use crate::storage::Marks;
use crate::wire::{NodeId, Offset, RaftIndex, ReplicaId, StoredBatches};

const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) enum Shipping {
    /// The follower is to be asked where its log ends.
    Unasked,
    /// Its log is damaged. It gets no entries, and is told at this time, again, to empty it.
    Clearing(Moment),
    Wanted(Offset),
    /// The shard is reading the batches.
    Reading(Offset),
    Sent {
        from: Option<Offset>,
        at: Moment,
        install: Option<RaftIndex>,
    },
}

impl Shipping {
    /// The entry that the follower will be at when it has taken what was sent.
    pub fn install(&self) -> Option<RaftIndex> {
        if let Self::Sent { install, .. } = self { *install } else { None }
    }
}

/// Batches that the shard is to read, and give to [`Group::ship`].
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub follower: ReplicaId,
    pub node: NodeId,
    pub from: Offset,
}

/// What a follower asks for.
pub(super) struct Wish {
    pub offset: Offset,
    pub is_empty: bool,
    pub has_room: bool,
    pub applied: RaftIndex,
}

/// What a follower is sent.
enum Load {
    /// It is asked where its log ends.
    Nothing,
    StartOver,
    Batches(Bytes),
    /// These reach the applied entry, as of which this is the owner's state.
    Last(Bytes, Option<Vec<u8>>),
}

impl Follower {
    /// Below the start, records are missing. Below the purge mark, it may hold records whose tombstones are gone, unless
    /// it has them from this leader, which drops none meanwhile.
    fn needs_full_copy(&self, from: Offset, marks: Marks) -> bool {
        from < marks.start || (from < marks.purge && !self.is_copying)
    }
}

impl Group {
    /// Whether it is sending a follower its whole log.
    pub fn is_copying(&self) -> bool {
        self.followers().iter().any(|follower| follower.is_copying && follower.member.role != Role::Witness)
    }

    pub(super) fn handle_want(
        &mut self,
        follower: ReplicaId,
        Wish { offset, is_empty, has_room, applied }: Wish,
        env: &Env<'_>,
    ) -> bool {
        let (now, log) = (env.now.moment, env.store.log(self.replica()));
        let Some(lead) = &mut self.lead else { return true };
        let Some(known) = lead.followers.get_mut(follower) else { return true };
        let entries = self.node.store();
        if offset.0 < 0 || offset > entries.last().1 || applied > entries.last().0.index {
            return false;
        }
        known.has_answered = true;
        known.is_copying |= is_empty;
        known.damaged_until.take_if(|_| is_empty);
        match known.shipping {
            Some(Shipping::Clearing(_)) if !is_empty => {}
            _ if !has_room && offset < log.high_watermark() && !known.needs_full_copy(offset, log.marks()) => {
                known.shipping = Some(Shipping::Sent { from: None, at: now, install: None })
            }
            Some(Shipping::Reading(from)) if from == offset => {}
            Some(Shipping::Sent { from, at, .. }) if from == Some(offset) && now.since(at) < RETRY_AFTER => {}
            _ => known.shipping = Some(Shipping::Wanted(offset)),
        }
        // An earlier leader gave it batches or entries that we hold and do not know to be committed. They are, and
        // without this follower we may never find that out.
        let is_ahead = entries.end_at(entries.applied.index).is_some_and(|end| end < offset);
        let committed = entries.unapplied().find(|held| is_ahead && held.end >= offset).map(|held| held.id.index);
        self.node.raft.raft_log.commit_to(committed.map_or(applied, |index| index.max(applied)).0);
        true
    }

    pub(super) fn retry_shipping(&mut self, now: Moment) {
        for follower in self.lead.iter_mut().flat_map(|lead| &mut lead.followers.0) {
            if matches!(follower.shipping, Some(Shipping::Sent { at, .. }) if now.since(at) >= RETRY_AFTER) {
                follower.shipping = Some(Shipping::Unasked);
            }
        }
    }

    pub(super) fn start_shipping(&mut self, env: &mut Env<'_>) {
        for place in 0..self.followers().len() {
            let follower = &self.followers()[place];
            let (member, id) = (follower.member, follower.member.replica.id);
            let is_out_of_reach =
                || self.progress(id).is_some_and(|progress| progress.next_idx <= self.entries().base().0);
            match follower.shipping {
                None if follower.has_answered && is_out_of_reach() && self.takes_entries(&member, env.around) => {
                    self.send_shipment(id, None, Load::Nothing, env)
                }
                Some(Shipping::Unasked) => self.send_shipment(id, None, Load::Nothing, env),
                // A witness needs no batches. What is applied and was not sent to it, the followers have.
                Some(Shipping::Wanted(from)) if member.role == Role::Witness => {
                    self.send_shipment(id, Some(from), Load::Last(Bytes::new(), None), env)
                }
                Some(Shipping::Wanted(from))
                    if follower.needs_full_copy(from, env.store.log(self.replica()).marks()) =>
                {
                    self.send_shipment(id, Some(from), Load::StartOver, env)
                }
                _ => {}
            }
        }
    }

    pub fn poll_wanted(&mut self) -> Option<Wanted> {
        let entries = self.node.store();
        self.lead.as_mut()?.followers.0.iter_mut().find_map(|follower| match follower.shipping {
            Some(Shipping::Wanted(from)) if Some(from) <= entries.end_at(entries.applied.index) => {
                follower.shipping = Some(Shipping::Reading(from));
                Some(Wanted { follower: follower.member.replica.id, node: follower.member.replica.node, from })
            }
            _ => None,
        })
    }

    pub fn is_still_wanted(&self, wanted: Wanted) -> bool {
        let shipping = self.lead.as_ref().and_then(|lead| lead.followers.get(wanted.follower)?.shipping);
        matches!(shipping, Some(Shipping::Reading(from)) if from == wanted.from)
    }

    /// Without batches, after a failed read, the follower is asked again later. `state` gives the owner's as of the high
    /// watermark, and comes back at the follower as [`super::LogEvent::Installed`].
    pub fn ship(&mut self, wanted: Wanted, batches: Option<Bytes>, state: impl FnOnce() -> Vec<u8>, env: &mut Env<'_>) {
        let follower = self.lead.as_ref().and_then(|lead| lead.followers.get(wanted.follower));
        let Some(follower) = follower.filter(|_| self.is_still_wanted(wanted)) else { return };
        let log = env.store.log(self.replica());
        let end_of = |batches: &Bytes| StoredBatches::parse(batches).map_or(wanted.from, StoredBatches::next_offset);
        let load = match batches {
            // The marks may have moved during the read.
            _ if follower.needs_full_copy(wanted.from, log.marks()) => Load::StartOver,
            Some(batches) if end_of(&batches) == log.high_watermark() => Load::Last(batches, Some(state())),
            Some(batches) => Load::Batches(batches),
            None => Load::Nothing,
        };
        self.send_shipment(wanted.follower, Some(wanted.from), load, env);
    }

    fn send_shipment(&mut self, to: ReplicaId, from: Option<Offset>, load: Load, env: &mut Env<'_>) {
        let (applied, marks) = (self.applied(), env.store.log(self.replica()).marks());
        let install = matches!(load, Load::Last(..)).then_some(applied.index);
        // After a reset the follower may ask for the same offset, and that is no repeat.
        let sent_from = from.filter(|_| !matches!(load, Load::StartOver));
        let (say, batches) = match (load, from) {
            (Load::StartOver, Some(from)) => (Say::StartOver { from, applied, start: marks.start }, None),
            (Load::Nothing | Load::StartOver, _) => (Say::Ship { from: None, applied, arrival: None }, None),
            (Load::Batches(batches), _) => (Say::Ship { from, applied, arrival: None }, Some(batches)),
            (Load::Last(batches, state), _) => {
                let arrival = Arrival { members: Members::clone(self.members()), marks, state };
                (Say::Ship { from, applied, arrival: Some(arrival.encode()) }, Some(batches))
            }
        };
        let payload = batches.into_iter().collect();
        let outgoing =
            self.envelope(to, self.term(), say).map(|(node, message)| (node, PeerMessage { payload, ..message }));
        env.around.outbox.extend(outgoing);
        if let Some(follower) = self.lead.as_mut().and_then(|lead| lead.followers.get_mut(to)) {
            follower.shipping = Some(Shipping::Sent { from: sent_from, at: env.now.moment, install });
        }
        self.pause(to);
    }
}
