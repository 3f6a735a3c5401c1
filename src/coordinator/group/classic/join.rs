//! JoinGroup: who is let in, and whether that takes a rebalance.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;

use super::describe::topics_in;
use super::group::{ClassicGroup, MEMBER_BYTES, State, Step, Timer};
use super::members::Member;
use super::messages::{JoinRefusal, JoinRequest, JoinResult, Joined, JoinedMember, Profile};
use crate::coordinator::group::ids::{MemberId, TopicName};
use crate::coordinator::group::limits::{MAX_MEMBERS, MAX_PENDING_MEMBERS, MEMBERS_MAX_BYTES};
use crate::runtime::reply::Reply;
use crate::wire::ErrorCode;
use crate::wire::insight::CauseKind;

/// How long a first join is held. Its client has no session yet, and may have given up and come back as another.
const NEW_MEMBER_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// What a join turns out to be.
enum Joiner {
    Newcomer,
    Member,
    /// A new process for the static member with this id.
    Successor(MemberId),
}

impl ClassicGroup {
    pub fn join(&mut self, request: JoinRequest, reply: Reply<JoinResult>, step: &mut Step) {
        let id = request.member_id.clone().unwrap_or_else(|| {
            let Profile { instance_id, client_id, .. } = &request.profile;
            MemberId::generate(instance_id.as_ref().map_or(client_id, |instance_id| instance_id.as_str()), step.random)
        });
        match self.admit(&id, &request, step) {
            Ok(Joiner::Newcomer) => self.add(id, request, reply, step),
            Ok(Joiner::Member) => self.rejoin(id, request, reply, step),
            Ok(Joiner::Successor(predecessor)) => self.succeed(&predecessor, id, request, reply, step),
            Err(refusal) => step.outcome.reply(reply, Err(refusal)),
        }
    }

    fn admit(&mut self, id: &MemberId, request: &JoinRequest, step: &mut Step) -> Result<Joiner, JoinRefusal> {
        let instance_id = request.profile.instance_id.as_ref();
        let holder = instance_id.and_then(|instance_id| self.members.holder_of(instance_id)).cloned();
        let seat = request.member_id.as_ref().or(holder.as_ref()).filter(|id| self.members.get(id).is_some());
        if !self.has_room(id, &request.profile, seat, step) {
            self.expel(id, CauseKind::LimitReached, "a member does not fit", step);
            return Err(ErrorCode::GroupMaxSizeReached.into());
        }
        if !self.shares_a_protocol_with(request) {
            return Err(ErrorCode::InconsistentGroupProtocol.into());
        }
        if request.member_id.is_some() {
            if instance_id.is_none() && self.pending.contains(id) {
                return Ok(Joiner::Newcomer);
            }
            self.members.identify(Some(id), instance_id)?;
            return Ok(Joiner::Member);
        }
        if instance_id.is_none() && request.can_take_member_id_first {
            return Err(self.hand_out(id, request.profile.session_timeout, step));
        }
        Ok(holder.map_or(Joiner::Newcomer, Joiner::Successor))
    }

    /// `seat` is the member that the joiner is, or takes the place of.
    fn has_room(&self, id: &MemberId, profile: &Profile, seat: Option<&MemberId>, step: &Step) -> bool {
        let size_bytes = self.members.size_bytes_with(id, profile, seat);
        let growth_bytes = size_bytes.saturating_sub(self.members.size_bytes()) + seat.map_or(MEMBER_BYTES, |_| 0);
        if !step.room.fits_growth(growth_bytes) {
            step.room.report_refusal(format_args!("a member of group {:?}", self.id));
            return false;
        }
        if (seat.is_none() && self.members.len() >= MAX_MEMBERS) || size_bytes > MEMBERS_MAX_BYTES {
            tracing::warn!(
                "group {:?} cannot take {id:?}: a group holds at most {MAX_MEMBERS} members and {MEMBERS_MAX_BYTES} \
                 bytes of their metadata; split the group, or subscribe to fewer topics",
                self.id
            );
            return false;
        }
        match self.state {
            State::Empty => true,
            // Only those that have joined count, so a group that is too large keeps the first to come back.
            State::PreparingRebalance => {
                seat.is_some_and(|id| self.held_joins.contains_key(id)) || self.held_joins.len() < step.config.max_size
            }
            State::CompletingRebalance | State::Stable => seat.is_some() || self.members.len() < step.config.max_size,
        }
    }

    fn shares_a_protocol_with(&self, request: &JoinRequest) -> bool {
        let is_same_type = match self.state {
            State::Empty => !request.protocol_type.is_empty(),
            _ => self.protocol_type() == Some(&request.protocol_type),
        };
        is_same_type && request.profile.protocols.iter().any(|protocol| self.members.all_offer(protocol))
    }

    fn hand_out(&mut self, id: &MemberId, session_timeout: Duration, step: &Step) -> JoinRefusal {
        if self.pending.len() >= MAX_PENDING_MEMBERS {
            return ErrorCode::CoordinatorLoadInProgress.into();
        }
        self.pending.insert(id.clone());
        self.timers.set(Timer::Session(id.clone()), step.now.moment + session_timeout);
        JoinRefusal::MemberIdRequired(id.clone())
    }

    fn add(&mut self, id: MemberId, request: JoinRequest, reply: Reply<JoinResult>, step: &mut Step) {
        self.pending.remove(&id);
        self.protocol_type = Some(request.protocol_type);
        self.leader.get_or_insert_with(|| id.clone());
        self.members.insert(id.clone(), Member { profile: request.profile, assignment: Bytes::new(), is_new: true });
        self.timers.set(Timer::Session(id.clone()), step.now.moment + NEW_MEMBER_TIMEOUT);
        if let Some(delay) = &mut self.initial_delay {
            delay.has_newcomer = true;
        }
        self.note(CauseKind::Joined, Some((&id, request.reason.as_deref())), step);
        self.hold_join(id, reply, "a member joined", step);
    }

    fn rejoin(&mut self, id: MemberId, request: JoinRequest, reply: Reply<JoinResult>, step: &mut Step) {
        let JoinRequest { mut profile, reason, .. } = request;
        let is_unchanged = self.members.get(&id).is_some_and(|member| member.profile.protocols == profile.protocols);
        let missed_its_answer = match self.state {
            State::CompletingRebalance => is_unchanged,
            // A leader joins again to assign what only it has noticed, such as new partitions.
            State::Stable => is_unchanged && self.leader.as_ref() != Some(&id),
            State::Empty | State::PreparingRebalance => false,
        };
        if missed_its_answer {
            return step.outcome.reply(reply, Ok(self.joined(&id)));
        }
        if !is_unchanged && self.members.get(&id).is_some_and(|it| topics_of(&it.profile) != topics_of(&profile)) {
            self.note(CauseKind::SubscriptionChanged, Some((&id, reason.as_deref())), step);
        } else if self.state != State::PreparingRebalance {
            self.note(CauseKind::Rejoined, Some((&id, reason.as_deref())), step);
        }
        if let Some(member) = self.members.remove(&id) {
            profile.instance_id = member.profile.instance_id;
            self.members.insert(id.clone(), Member { profile, ..member });
        }
        self.hold_join(id, reply, "a member joined again", step);
    }

    /// Fences the predecessor. In a Stable group its assignment passes on, and the other members notice nothing.
    fn succeed(
        &mut self,
        predecessor: &MemberId,
        id: MemberId,
        request: JoinRequest,
        reply: Reply<JoinResult>,
        step: &mut Step,
    ) {
        let former_leader = self.leader.clone();
        if self.unsynced.contains(predecessor) {
            self.unsynced.insert(id.clone());
        }
        let fenced = self.remove(predecessor, ErrorCode::FencedInstanceId, step);
        let assignment = fenced.map(|member| member.assignment).unwrap_or_default();
        self.members.insert(id.clone(), Member { profile: request.profile, assignment, is_new: false });
        self.extend_session(&id, step);
        let leads = former_leader.as_ref() == Some(predecessor);
        if leads {
            self.leader = Some(id.clone());
        }

        // While the leader assigns it knows only the predecessor's id, so that round cannot be saved.
        if self.state != State::Stable || self.elect_protocol() != self.protocol {
            self.note(CauseKind::Restarted, Some((&id, request.reason.as_deref())), step);
            return self.hold_join(id, reply, "a static member restarted", step);
        }
        self.store(step);
        let joined = if request.can_skip_assignment {
            Joined { skip_assignment: leads, ..self.joined(&id) }
        } else {
            // An older client would assign if it saw itself lead, and a Stable group would not pass that on.
            Joined { leader: former_leader, members: Vec::new(), ..self.joined(&id) }
        };
        step.outcome.reply(reply, Ok(joined));
    }

    fn hold_join(&mut self, id: MemberId, reply: Reply<JoinResult>, reason: &str, step: &mut Step) {
        if let Some(superseded) = self.held_joins.insert(id, reply) {
            step.outcome.reply(superseded, Err(ErrorCode::RebalanceInProgress.into()));
        }
        self.rebalance(reason, step);
    }

    /// The answer to a member's join in the current generation.
    pub(super) fn joined(&self, id: &MemberId) -> Joined {
        let show = |(id, member): (&MemberId, &Member)| JoinedMember {
            id: id.clone(),
            instance_id: member.profile.instance_id.clone(),
            metadata: member.metadata(self.protocol.as_deref()).cloned().unwrap_or_default(),
        };
        Joined {
            member_id: id.clone(),
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            skip_assignment: false,
            members: if self.leader.as_ref() == Some(id) {
                self.members.iter().map(show).collect()
            } else {
                Vec::new()
            },
        }
    }
}

fn topics_of(profile: &Profile) -> Option<BTreeSet<TopicName>> {
    topics_in(&profile.protocols.first()?.metadata)
}
