//! A client of either protocol. It has one request in flight at most, and says everything again after a lost one.
//!
//! A coordinator cannot stop a client that it has expelled. So, as a real one does by its own timers, a member stops
//! reading once it can no longer be sure that it is in the group.

use std::time::Duration;

use super::host::{Host, SESSION_TIMEOUT, TOPICS};
use super::leader::{assign, partitions_of};
use crate::cluster::Image;
use crate::coordinator::group::tests::catalog::*;
use crate::coordinator::group::tests::rig::*;
use crate::runtime::clock::Moment;
use crate::runtime::reply::Answer;
use crate::wire::Refusal;

/// Shorter than the session timeout, so it is also how long a member can be sure of its place.
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Consumer,
    Eager,
    Cooperative,
}

enum Call {
    Beat(Answer<Result<Beat, Refusal>>),
    Join(Answer<JoinResult>),
    Sync(Answer<SyncResult>),
    Heartbeat(Answer<Result<(), ErrorCode>>),
    Commit(Answer<PartitionCodes>, TopicPartition, i64),
}

pub struct Member {
    pub number: usize,
    /// What it reads.
    pub owned: Partitions,
    kind: Kind,
    instance_id: Option<InstanceId>,
    id: Option<MemberId>,
    /// Or its generation.
    epoch: Option<i32>,
    topics: Vec<&'static str>,
    by_pattern: bool,
    assigned: Partitions,
    /// What it last said that it owns. `None` if it has to say everything, or to join again.
    told: Option<Partitions>,
    call: Option<Call>,
    sent_at: Moment,
    /// When it last sent a request whose answer showed that the coordinator was not waiting for it.
    sure_at: Moment,
    stalled_until: Moment,
}

impl Member {
    pub fn new(number: usize, kind: Kind, instance_id: Option<InstanceId>, host: &mut Host) -> Self {
        let mut member = Self {
            number,
            owned: Partitions::new(),
            kind,
            instance_id,
            id: (kind == Kind::Consumer).then(|| format!("member-{number}").as_str().into()),
            epoch: None,
            topics: Vec::new(),
            by_pattern: false,
            assigned: Partitions::new(),
            told: None,
            call: None,
            sent_at: host.now.moment,
            sure_at: host.now.moment,
            stalled_until: host.now.moment,
        };
        member.resubscribe(host);
        member
    }

    pub fn wanted(&self, image: &Image) -> Partitions {
        partitions_of(image, |id| self.topics.contains(&name_of(id).as_str()))
    }

    pub fn resubscribe(&mut self, host: &mut Host) {
        self.topics = TOPICS.into_iter().filter(|_| host.random.usize(..4) > 0).collect();
        self.by_pattern = self.kind == Kind::Consumer && host.random.bool();
        self.told = None;
    }

    pub fn ask_for_rebalance(&mut self) {
        self.told = None;
    }

    pub fn stall(&mut self, host: &mut Host) {
        self.stalled_until = host.now.moment + (SESSION_TIMEOUT * 2).mul_f32(host.random.f32());
    }

    /// It has stopped reading, and does not wait for the answer.
    pub fn leave(&mut self, host: &mut Host) {
        let pauses = self.instance_id.is_some() && host.random.bool();
        if self.kind == Kind::Consumer {
            let intent = if pauses { Intent::Pause } else { Intent::Leave };
            let request = Heartbeat { intent, ..brief(&self.full_heartbeat()) };
            drop(host.ask(|groups, group_id, now, reply| groups.consumer_heartbeat(group_id, &request, now, reply)));
        } else if !pauses {
            let leavers = [Leaver { member_id: self.id.clone(), instance_id: self.instance_id.clone(), reason: None }];
            drop(host.ask(|groups, group_id, now, reply| groups.leave(group_id, &leavers, now, reply)));
        }
        host.count(if pauses { "pauses" } else { "leaves" });
    }

    pub fn check_lease(&mut self, host: &mut Host) {
        if !self.owned.is_empty() && !self.is_sure(host) {
            host.count("lapses");
            self.lose_all();
        }
    }

    pub fn act(&mut self, host: &mut Host) {
        if host.now.moment < self.stalled_until {
            return;
        }
        if let Some(call) = self.call.take() {
            return self.receive(call, host);
        }
        // Letting go of partitions and taking them up takes a while, and heartbeats go on meanwhile.
        if self.kind == Kind::Consumer && self.is_sure(host) && (!host.is_faulty || host.random.usize(..4) == 0) {
            self.owned = self.assigned.clone();
        }
        self.call = Some(match host.random.choice(&self.owned).copied().filter(|_| host.random.usize(..4) == 0) {
            Some(partition) => self.commit(partition, host),
            None if self.kind == Kind::Consumer => self.beat(host),
            None if self.told.is_none() => self.join(host),
            None => Call::Heartbeat(host.ask(|groups, id, now, reply| groups.heartbeat(id, &self.claim(), now, reply))),
        });
        self.sent_at = host.now.moment;
    }

    fn is_sure(&self, host: &Host) -> bool {
        host.now.moment < self.sure_at + REBALANCE_TIMEOUT
    }

    fn lose_all(&mut self) {
        (self.owned, self.assigned, self.told) = Default::default();
    }

    fn claim(&self) -> Claim {
        Claim {
            member_id: self.id.clone(),
            instance_id: self.instance_id.clone(),
            generation: self.epoch.map(Generation),
        }
    }

    /// A client counts a partition as its own from when it hears of it.
    fn claimed(&self) -> Partitions {
        &self.owned | &self.assigned
    }

    fn full_heartbeat(&self) -> Heartbeat {
        let (names, pattern) =
            if self.by_pattern { (&[][..], self.topics.join("|")) } else { (&self.topics[..], String::new()) };
        Heartbeat {
            member_id: self.id.clone(),
            intent: self.epoch.map_or(Intent::Join, |epoch| Intent::Stay(Epoch(epoch))),
            instance_id: self.instance_id.clone(),
            rebalance_timeout: Some(REBALANCE_TIMEOUT),
            pattern: Some(pattern.into()),
            owned: Some(self.claimed()),
            ..join_request("", names)
        }
    }

    fn beat(&mut self, host: &mut Host) -> Call {
        let full = self.full_heartbeat();
        let request = match self.told.replace(self.claimed()) {
            Some(told) => Heartbeat { owned: full.owned.clone().filter(|owned| *owned != told), ..brief(&full) },
            None => Heartbeat { latest_image: host.random.bool().then(|| host.image.clone()), ..full },
        };
        Call::Beat(host.ask(|groups, group_id, now, reply| groups.consumer_heartbeat(group_id, &request, now, reply)))
    }

    fn join(&mut self, host: &mut Host) -> Call {
        if self.kind == Kind::Eager {
            self.owned.clear();
        }
        self.told = Some(self.owned.clone());
        let mut request = Client::new().with_metadata(pack_subscription(&self.topics, &self.owned)).request;
        request.member_id = self.id.clone();
        request.profile.instance_id = self.instance_id.clone();
        // With a longer session, a static member that has died would hold up every round until the others lapse.
        (request.profile.session_timeout, request.profile.rebalance_timeout) = (REBALANCE_TIMEOUT, REBALANCE_TIMEOUT);
        Call::Join(host.ask(|groups, group_id, now, reply| groups.join(group_id, request, now, reply)))
    }

    fn commit(&mut self, (topic_id, index): TopicPartition, host: &mut Host) -> Call {
        host.last_offset += 1;
        let commits = vec![Commit { topic_id, ..commit(&name_of(topic_id), index.0, host.last_offset) }];
        let request = CommitRequest { kind: CommitKind::Plain, claim: self.claim(), retention_ms: None, commits };
        let answer = host.ask(|groups, group_id, now, reply| groups.commit_offsets(group_id, request, now, reply));
        Call::Commit(answer, (topic_id, index), host.last_offset)
    }

    fn receive(&mut self, mut call: Call, host: &mut Host) {
        let heard = match &mut call {
            Call::Beat(answer) => hear(answer, |beat| self.take_beat(beat.map_err(|refusal| refusal.code)?)),
            Call::Join(answer) => hear(answer, |joined| self.take_join(joined, host)),
            Call::Sync(answer) => hear(answer, |synced| self.take_sync(synced?, host)),
            Call::Heartbeat(answer) => hear(answer, |result| result.map(|()| self.sure_at = self.sent_at)),
            Call::Commit(answer, partition, offset) => hear(answer, |codes| {
                if codes == Ok(vec![ErrorCode::None]) {
                    let least = host.acknowledged.entry(*partition).or_default();
                    *least = (*offset).max(*least);
                }
                Ok(())
            }),
        };
        match heard {
            None => self.call = Some(call),
            Some(Ok(())) => {}
            Some(Err(code)) => self.take_error(code, host),
        }
    }

    fn take_beat(&mut self, beat: Beat) -> Result<(), ErrorCode> {
        self.epoch = beat.epoch.map(|epoch| epoch.0);
        if let Some(assignment) = beat.assignment {
            self.assigned = assignment;
        }
        if self.told.as_ref().is_some_and(|told| told.is_subset(&self.assigned)) {
            self.sure_at = self.sent_at;
        }
        Ok(())
    }

    fn take_join(&mut self, result: JoinResult, host: &mut Host) -> Result<(), ErrorCode> {
        match result {
            Ok(joined) => {
                (self.id, self.epoch) = (Some(joined.member_id), Some(joined.generation.0));
                let assignments = assign(&joined.members, &host.image);
                let request = SyncRequest { claim: self.claim(), protocol_type: None, protocol: None, assignments };
                self.call = Some(Call::Sync(host.ask(|groups, id, now, reply| groups.sync(id, request, now, reply))));
            }
            Err(JoinRefusal::MemberIdRequired(id)) => (self.id, self.told) = (Some(id), None),
            Err(JoinRefusal::Code(code)) => return Err(code),
        }
        Ok(())
    }

    /// A sync does not extend a session, so the member is only as sure as its join made it.
    fn take_sync(&mut self, synced: Synced, host: &Host) -> Result<(), ErrorCode> {
        let assigned =
            if synced.assignment.is_empty() { Partitions::new() } else { unpack_assignment(&synced.assignment) };
        self.sure_at = self.sent_at;
        if !self.owned.is_subset(&assigned) {
            self.told = None;
        }
        self.owned = assigned;
        if !self.is_sure(host) {
            self.lose_all();
        }
        Ok(())
    }

    fn take_error(&mut self, code: ErrorCode, host: &mut Host) {
        self.told = None;
        match code {
            ErrorCode::NotCoordinator | ErrorCode::RebalanceInProgress | ErrorCode::UnreleasedInstanceId => {}
            ErrorCode::CoordinatorLoadInProgress => host.count("deferred upgrades"),
            ErrorCode::UnknownMemberId
            | ErrorCode::IllegalGeneration
            | ErrorCode::FencedMemberEpoch
            | ErrorCode::FencedInstanceId
            | ErrorCode::GroupIdNotFound => {
                host.count("expulsions");
                self.lose_all();
                self.epoch = None;
                self.id.take_if(|_| self.kind != Kind::Consumer && code != ErrorCode::IllegalGeneration);
            }
            _ => panic!("member {} did not expect {code:?}", self.number),
        }
    }
}

/// `None` while the reply is held.
fn hear<T>(answer: &mut Answer<T>, take: impl FnOnce(T) -> Result<(), ErrorCode>) -> Option<Result<(), ErrorCode>> {
    answer.try_recv().map_or(Some(Err(ErrorCode::NotCoordinator)), |reply| reply.map(take))
}
