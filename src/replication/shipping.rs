//! The leader's side of catch-up: committed batches go by offset to a follower that the entries no longer reach.
//!
//! One shipment is out at a time. The one that ends at the high watermark also names the leader's applied entry and
//! members, and from there the follower takes entries again.

use std::time::Duration;

use bytes::Bytes;

use super::group::{Env, Group};
use super::members::Role;
use crate::peer::{PeerMessage, Say};
use crate::runtime::clock::Moment;
use crate::wire::{NodeId, Offset, RaftIndex, ReplicaId, StoredBatches};

const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) enum Shipping {
    /// The follower is to be asked where its log ends.
    Unasked,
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

impl Group {
    pub(super) fn handle_want(&mut self, follower: ReplicaId, offset: Offset, now: Moment) -> bool {
        let Some(lead) = &mut self.lead else { return true };
        let Some(known) = lead.followers.get_mut(follower) else { return true };
        let entries = self.node.store();
        if offset.0 < 0 || offset > entries.last().1 {
            return false;
        }
        known.has_answered = true;
        match known.shipping {
            Some(Shipping::Reading(from)) if from == offset => {}
            Some(Shipping::Sent { from, at, .. }) if from == Some(offset) && now.since(at) < RETRY_AFTER => {}
            _ => known.shipping = Some(Shipping::Wanted(offset)),
        }
        // An earlier leader shipped it batches that we hold and do not know to be committed. They are, and without
        // this follower we may never find that out.
        let is_ahead = entries.end_at(entries.applied.index).is_some_and(|end| end < offset);
        let committed = entries.unapplied().find(|held| is_ahead && held.end >= offset).map(|held| held.id.index);
        committed.into_iter().for_each(|index| self.node.raft.raft_log.commit_to(index.0));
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
                    self.send_shipment(id, None, None, env)
                }
                Some(Shipping::Unasked) => self.send_shipment(id, None, None, env),
                // A witness needs no batches. What is applied and was not sent to it, the followers have.
                Some(Shipping::Wanted(from)) if member.role == Role::Witness => {
                    self.send_shipment(id, Some(from), Some((Bytes::new(), true)), env)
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

    /// Without batches, after a failed read, the follower is asked again later.
    pub fn ship(&mut self, wanted: Wanted, batches: Option<Bytes>, env: &mut Env<'_>) {
        if self.is_still_wanted(wanted) {
            let end = batches
                .as_deref()
                .map(|bytes| StoredBatches::parse(bytes).map_or(wanted.from, StoredBatches::next_offset));
            let is_last = end == Some(env.store.log(self.replica()).high_watermark());
            self.send_shipment(wanted.follower, Some(wanted.from), batches.map(|batches| (batches, is_last)), env);
        }
    }

    /// `load` is the batches, and whether they reach the applied entry.
    fn send_shipment(&mut self, to: ReplicaId, from: Option<Offset>, load: Option<(Bytes, bool)>, env: &mut Env<'_>) {
        let (applied, is_last) = (self.applied(), matches!(load, Some((_, true))));
        let say = Say::Ship {
            from: from.filter(|_| load.is_some()),
            applied,
            members: is_last.then(|| self.members().encode()),
        };
        let payload = load.map(|(batches, _)| batches).into_iter().collect();
        let outgoing =
            self.envelope(to, self.term(), say).map(|(node, message)| (node, PeerMessage { payload, ..message }));
        env.around.outbox.extend(outgoing);
        if let Some(follower) = self.lead.as_mut().and_then(|lead| lead.followers.get_mut(to)) {
            follower.shipping =
                Some(Shipping::Sent { from, at: env.now.moment, install: is_last.then_some(applied.index) });
        }
        self.pause(to);
    }
}
