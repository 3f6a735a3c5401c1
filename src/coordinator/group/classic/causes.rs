//! What a classic group tells its history, and whether gates apply to it.

use super::describe::CONSUMER;
use super::group::{ClassicGroup, State, Step};
use crate::coordinator::group::history::{Rebalancing, Round, Shares, Who};
use crate::coordinator::group::ids::MemberId;
use crate::wire::insight::CauseKind;

/// Their members take whatever they are assigned. Others, such as those of Kafka Streams, read it from data of their own.
const STOCK_ASSIGNORS: [&str; 4] = ["range", "roundrobin", "sticky", "cooperative-sticky"];

impl ClassicGroup {
    /// Call it before the member is removed. A pending one is no cause.
    pub(super) fn note(&mut self, kind: CauseKind, member: Option<(&MemberId, Option<&str>)>, step: &Step) {
        let who = member.and_then(|(id, reason)| {
            let profile = &self.members.get(id)?.profile;
            let (client_id, client_host) = (&profile.client_id, &profile.client_host);
            Some(Who { id, instance_id: profile.instance_id.as_ref(), client_id, client_host, reason })
        });
        if who.is_some() == member.is_some() {
            let mut round = self.round.take().unwrap_or_else(|| Round::new(self.shares(), step.now));
            round.note(kind, who);
            self.round = Some(round);
        }
    }

    /// A rebalance that no member has caused.
    pub fn assign_again(&mut self, cause: CauseKind, step: &mut Step) {
        self.note(cause, None, step);
        self.rebalance(&cause.name().replace('_', " "), step);
    }

    /// A group that only commits offsets has none.
    pub fn has_gates(&self) -> bool {
        self.protocol_type() == Some(CONSUMER) && !self.has_foreign_assignor()
    }

    pub fn has_foreign_assignor(&self) -> bool {
        self.protocol().is_some_and(|name| !STOCK_ASSIGNORS.contains(&name))
    }
}

impl Rebalancing for ClassicGroup {
    const PROTOCOL: &str = "classic";

    fn round(&mut self) -> &mut Option<Box<Round>> {
        &mut self.round
    }

    fn is_in_log(&self) -> bool {
        self.is_stored
    }

    fn settled(&self) -> Option<(i32, usize)> {
        matches!(self.state, State::Stable | State::Empty).then_some((self.generation.0, self.members.len()))
    }

    fn shares(&self) -> Shares {
        if self.protocol_type() != Some(CONSUMER) || self.members.assigned_bytes() > Shares::MAX_PACKED_BYTES {
            return Shares::Unknown;
        }
        Shares::Packed(self.members.iter().map(|(id, member)| (id.clone(), member.assignment.clone())).collect())
    }
}
