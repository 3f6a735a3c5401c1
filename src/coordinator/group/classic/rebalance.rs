//! A round of joins, from its cause to the next generation.

use std::mem;
use std::time::Duration;

use super::group::{ClassicGroup, InitialDelay, State, Step, Timer};
use crate::coordinator::group::ids::MemberId;
use crate::wire::ErrorCode;
use crate::wire::insight::CauseKind;

/// The least wait before a round that nobody has joined is looked at again. A rebalance timeout may be zero.
const MIN_REPEATED_WAIT: Duration = Duration::from_secs(1);

impl ClassicGroup {
    /// Begins a round unless one is open, and ends it if nobody is missing.
    pub(super) fn rebalance(&mut self, reason: &str, step: &mut Step) {
        if self.state != State::PreparingRebalance {
            self.begin_round(reason, step);
        }
        self.end_round_if_all_joined(step);
    }

    pub(super) fn end_round_if_all_joined(&mut self, step: &mut Step) {
        let have_all_joined = self.held_joins.len() == self.members.len() && self.pending.is_empty();
        if self.state == State::PreparingRebalance && self.initial_delay.is_none() && have_all_joined {
            self.end_round(step);
        }
    }

    pub(super) fn end_wait_for_joins(&mut self, step: &mut Step) {
        match self.initial_delay.take() {
            Some(InitialDelay { has_newcomer: true, remaining }) if !remaining.is_zero() => {
                self.wait_for_newcomers(step.config.initial_rebalance_delay.min(remaining), remaining, step);
            }
            _ => self.end_round(step),
        }
    }

    pub(super) fn elect_protocol(&self) -> Option<String> {
        self.members.elect_protocol(self.leader.as_ref()?)
    }

    fn begin_round(&mut self, reason: &str, step: &mut Step) {
        tracing::info!("group {:?} rebalances after generation {}: {reason}", self.id, self.generation.0);
        self.answer_held_syncs(Some(ErrorCode::RebalanceInProgress), step);
        self.unsynced.clear();
        self.timers.cancel(&Timer::Syncs);
        let timeout = self.members.rebalance_timeout();
        if self.state == State::Empty {
            self.wait_for_newcomers(step.config.initial_rebalance_delay, timeout, step);
        } else {
            self.timers.set(Timer::Joins, step.now.moment + timeout);
        }
        self.enter(State::PreparingRebalance, step);
    }

    fn wait_for_newcomers(&mut self, delay: Duration, remaining: Duration, step: &Step) {
        self.initial_delay = Some(InitialDelay { has_newcomer: false, remaining: remaining.saturating_sub(delay) });
        self.timers.set(Timer::Joins, step.now.moment + delay);
    }

    fn end_round(&mut self, step: &mut Step) {
        self.timers.cancel(&Timer::Joins);
        self.remove_absent_dynamic_members(step);
        if self.members.is_empty() {
            self.generation = self.generation.next();
            self.protocol = None;
            self.enter(State::Empty, step);
            self.store(step);
        } else if let Some(first_joined) = self.held_joins.keys().next() {
            if !self.leader.as_ref().is_some_and(|leader| self.held_joins.contains_key(leader)) {
                self.leader = Some(first_joined.clone());
            }
            self.begin_generation(step);
        } else {
            // Only absent static members are left, so nobody could assign. They come back, or their sessions end.
            self.timers.set(Timer::Joins, step.now.moment + self.members.rebalance_timeout().max(MIN_REPEATED_WAIT));
        }
    }

    fn remove_absent_dynamic_members(&mut self, step: &mut Step) {
        let dynamic = self.members.iter().filter(|(_, member)| member.profile.instance_id.is_none());
        let absent: Vec<_> =
            dynamic.map(|(id, _)| id).filter(|id| !self.held_joins.contains_key(id)).cloned().collect();
        for id in absent {
            tracing::info!("group {:?} drops {id:?}, which did not join within the rebalance timeout", self.id);
            self.note(CauseKind::MissedRejoin, Some((&id, None)), step);
            self.remove(&id, ErrorCode::UnknownMemberId, step);
        }
    }

    fn begin_generation(&mut self, step: &mut Step) {
        self.generation = self.generation.next();
        self.protocol = self.elect_protocol();
        self.members.begin_generation();
        self.enter(State::CompletingRebalance, step);
        for (id, reply) in mem::take(&mut self.held_joins) {
            step.outcome.reply(reply, Ok(self.joined(&id)));
        }
        let ids: Vec<MemberId> = self.members.ids().cloned().collect();
        for id in &ids {
            self.extend_session(id, step);
        }
        self.unsynced = ids.into_iter().collect();
        self.timers.set(Timer::Syncs, step.now.moment + self.members.rebalance_timeout());
    }
}
