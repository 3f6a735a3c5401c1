//! A coordinator without a cluster, and clients for it.

use std::time::Duration;

use bytes::Bytes;

use crate::config::GroupConfig;
pub use crate::coordinator::group::*;
pub use crate::coordinator::{Outcome, StateMachine};
use crate::runtime::clock::Now;
use crate::runtime::reply::{Answer, Reply};
pub use crate::wire::{ErrorCode, LeaderEpoch, Offset, PartitionIndex, TopicId};

pub const SESSION: Duration = Duration::from_secs(10);
pub const REBALANCE: Duration = Duration::from_secs(60);
pub const TICK: Duration = Duration::from_millis(1);

pub struct Rig {
    pub groups: Groups,
    pub config: GroupConfig,
    pub group_id: GroupId,
    pub now: Now,
    pub log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    loads: u64,
}

#[derive(Clone)]
pub struct Client {
    pub request: JoinRequest,
    pub generation: Option<Generation>,
}

impl Client {
    pub fn new() -> Self {
        let profile = Profile {
            instance_id: None,
            client_id: "client".into(),
            client_host: "/127.0.0.1".into(),
            session_timeout: SESSION,
            rebalance_timeout: REBALANCE,
            protocols: Vec::new(),
        };
        let request = JoinRequest {
            member_id: None,
            protocol_type: "consumer".into(),
            profile,
            reason: None,
            can_take_member_id_first: true,
            can_skip_assignment: true,
        };
        Self { request, generation: None }.speaking(&["range"])
    }

    /// Each protocol's metadata is its name.
    pub fn speaking(mut self, names: &[&str]) -> Self {
        let protocol = |name: &&str| Protocol { name: name.to_string(), metadata: name.to_string().into() };
        self.request.profile.protocols = names.iter().map(protocol).collect();
        self
    }

    pub fn with_metadata(mut self, metadata: impl Into<Bytes>) -> Self {
        self.request.profile.protocols[0].metadata = metadata.into();
        self
    }

    pub fn instance(mut self, instance_id: &str) -> Self {
        self.request.profile.instance_id = Some(instance_id.into());
        self
    }

    pub fn id(&self) -> MemberId {
        self.request.member_id.clone().unwrap()
    }

    /// What [`Rig::start_sync`] assigns to this client.
    pub fn share(&self) -> Bytes {
        self.id().as_str().to_owned().into()
    }

    pub fn claim(&self) -> Claim {
        let instance_id = self.request.profile.instance_id.clone();
        Claim { member_id: self.request.member_id.clone(), instance_id, generation: self.generation }
    }

    pub fn sync_request(&self, assigned: &[Client]) -> SyncRequest {
        let assignments = assigned.iter().map(|client| (client.id(), client.share())).collect();
        SyncRequest { claim: self.claim(), protocol_type: None, protocol: None, assignments }
    }

    #[track_caller]
    pub fn finish_join(&mut self, answer: Answer<JoinResult>) -> Joined {
        let joined = ready(answer).unwrap();
        self.request.member_id = Some(joined.member_id.clone());
        self.generation = Some(joined.generation);
        joined
    }
}

#[track_caller]
pub fn ready<T>(mut answer: Answer<T>) -> T {
    answer.try_recv().expect("the reply was dropped").expect("the reply is held")
}

pub fn is_held<T>(answer: &mut Answer<T>) -> bool {
    matches!(answer.try_recv(), Ok(None))
}

/// A commit to the topic whose id is the length of its name.
pub fn commit(topic: &str, partition: i32, offset: i64) -> Commit {
    Commit {
        topic: topic.into(),
        topic_id: TopicId(topic.len() as u128),
        partition: PartitionIndex(partition),
        offset: Offset(offset),
        leader_epoch: None,
        metadata: "".into(),
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut GroupConfig)) -> Self {
        let mut config = GroupConfig { initial_rebalance_delay: Duration::ZERO, ..GroupConfig::default() };
        change(&mut config);
        let groups = Groups::new(config.clone(), 0);
        let mut rig = Self { groups, config, group_id: "g".into(), now: Now::default(), log: Vec::new(), loads: 0 };
        rig.restart();
        rig
    }

    pub fn restart(&mut self) {
        self.loads += 1;
        let image = self.groups.image.take();
        self.groups = Groups::new(self.config.clone(), self.loads);
        for (key, value) in self.log.clone() {
            self.groups.replay(Groups::decode(key.into(), value.map(Bytes::from)).unwrap().unwrap());
        }
        image.into_iter().for_each(|image| drop(self.groups.handle_image(&image, self.now)));
        while !self.groups.is_ready() {
            self.groups.handle_loaded(self.now);
        }
    }

    pub fn apply(&mut self, outcome: Outcome<GroupRecord>) {
        for record in outcome.records {
            self.log.push(Groups::encode(&record));
            self.groups.replay(record);
        }
        outcome.replies.into_iter().for_each(|send| send());
    }

    pub fn ask<T>(
        &mut self,
        handler: impl FnOnce(&mut Groups, &GroupId, Now, Reply<T>) -> Outcome<GroupRecord>,
    ) -> Answer<T> {
        let (reply, answer) = Reply::pair();
        let outcome = handler(&mut self.groups, &self.group_id, self.now, reply);
        self.apply(outcome);
        answer
    }

    /// Fires each timer at its own time.
    pub fn advance(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(due) = self.groups.poll_timeout().filter(|due| *due <= end.moment) {
            self.now = self.now + due.since(self.now.moment);
            let outcome = self.groups.handle_timeout(self.now);
            self.apply(outcome);
        }
        self.now = end;
    }

    /// Advances while the clients keep their sessions alive.
    pub fn advance_with_heartbeats(&mut self, mut duration: Duration, clients: &[&Client]) {
        while !duration.is_zero() {
            for client in clients {
                assert!(matches!(self.heartbeat(client), Ok(()) | Err(ErrorCode::RebalanceInProgress)));
            }
            let stride = duration.min(SESSION / 2);
            self.advance(stride);
            duration -= stride;
        }
    }

    pub fn send_join(&mut self, client: &Client) -> Answer<JoinResult> {
        self.ask(|groups, group_id, now, reply| groups.join(group_id, client.request.clone(), now, reply))
    }

    /// Gets a member id where one is needed, and sends the join that counts.
    #[track_caller]
    pub fn start_join(&mut self, client: &mut Client) -> Answer<JoinResult> {
        if client.request.member_id.is_none() && client.request.profile.instance_id.is_none() {
            self.take_member_id(client);
        }
        self.send_join(client)
    }

    #[track_caller]
    pub fn take_member_id(&mut self, client: &mut Client) {
        match ready(self.send_join(client)) {
            Err(JoinRefusal::MemberIdRequired(id)) => client.request.member_id = Some(id),
            other => panic!("no member id was handed out: {other:?}"),
        }
    }

    /// A join that waits for no other member.
    #[track_caller]
    pub fn join(&mut self, client: &mut Client) -> Joined {
        let answer = self.start_join(client);
        self.advance(Duration::ZERO);
        client.finish_join(answer)
    }

    #[track_caller]
    pub fn refusal(&mut self, client: &Client) -> ErrorCode {
        match ready(self.send_join(client)) {
            Err(JoinRefusal::Code(code)) => code,
            other => panic!("not refused: {other:?}"),
        }
    }

    /// One round of joins. In an Empty group the first client leads.
    #[track_caller]
    pub fn join_all(&mut self, clients: &mut [Client]) -> Vec<Joined> {
        let answers: Vec<_> = clients.iter_mut().map(|client| self.start_join(client)).collect();
        self.advance(Duration::ZERO);
        clients.iter_mut().zip(answers).map(|(client, answer)| client.finish_join(answer)).collect()
    }

    pub fn start_sync(&mut self, client: &Client, assigned: &[Client]) -> Answer<SyncResult> {
        self.ask(|groups, group_id, now, reply| groups.sync(group_id, client.sync_request(assigned), now, reply))
    }

    #[track_caller]
    pub fn assignment(&mut self, client: &Client) -> Result<Bytes, ErrorCode> {
        ready(self.start_sync(client, &[])).map(|synced| synced.assignment)
    }

    /// Makes an Empty group Stable with these clients, led by the first.
    #[track_caller]
    pub fn form<C: AsMut<[Client]>>(&mut self, mut clients: C) -> C {
        let all = clients.as_mut();
        self.join_all(all);
        ready(self.start_sync(&all[0], all)).unwrap();
        for client in all {
            assert_eq!(self.assignment(client), Ok(client.share()));
        }
        clients
    }

    pub fn heartbeat(&mut self, client: &Client) -> Result<(), ErrorCode> {
        ready(self.ask(|groups, group_id, now, reply| groups.heartbeat(group_id, &client.claim(), now, reply)))
    }

    pub fn remove(&mut self, leavers: &[Leaver]) -> Vec<ErrorCode> {
        ready(self.ask(|groups, group_id, now, reply| groups.leave(group_id, leavers, now, reply))).unwrap()
    }

    pub fn leave(&mut self, client: &Client) -> ErrorCode {
        let Claim { member_id, instance_id, .. } = client.claim();
        self.remove(&[Leaver { member_id, instance_id, reason: client.request.reason.clone() }])[0]
    }

    pub fn commit(&mut self, claim: Claim, commits: Vec<Commit>) -> PartitionCodes {
        let request = CommitRequest { kind: CommitKind::Plain, claim, retention_ms: None, commits };
        ready(self.ask(|groups, group_id, now, reply| groups.commit_offsets(group_id, request, now, reply)))
    }

    /// Commits to partition 0 of topic `t`.
    pub fn commit_as(&mut self, claim: Claim, offset: i64) -> ErrorCode {
        self.commit(claim, vec![commit("t", 0, offset)]).map_or_else(|code| code, |codes| codes[0])
    }

    /// Every commit of the group, as `topic/partition=offset`.
    pub fn committed(&self) -> Vec<String> {
        let mut shown = Vec::new();
        for topic in self.groups.fetch_offsets(&self.group_id, None) {
            for (index, committed) in topic.partitions {
                shown.push(format!("{}/{index}={}", topic.name.as_str(), committed.unwrap().offset));
            }
        }
        shown
    }

    pub fn describe(&self) -> Option<Description> {
        self.groups.describe(&self.group_id)
    }

    pub fn state_and_size(&self) -> (State, usize) {
        self.describe().map(|group| (group.state, group.members.len())).unwrap()
    }
}
