//! A member that speaks the classic protocol, rebalances eagerly, and as leader deals the partitions out in turn.

use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::consumer_protocol_assignment::TopicPartition;
use kacrab_protocol::generated::*;

use super::{Group, Member, REBALANCE_TIMEOUT_MS};
use crate::client::{Connection, succeeded};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const SESSION_TIMEOUT_MS: i32 = 45_000;
const PROTOCOL_TYPE: &str = "consumer";
const PROTOCOL: &str = "roundrobin";
/// Of the subscriptions and assignments that members pass each other.
const PAYLOAD_VERSION: i16 = 0;

pub struct ClassicMember {
    number: usize,
    id: KafkaString,
    generation: i32,
    step: Step,
}

/// The request that is in flight, or is next.
enum Step {
    Join,
    Sync(Vec<SyncGroupRequestAssignment>),
    Heartbeat,
}

impl Member for ClassicMember {
    fn new(number: usize) -> Self {
        Self { number, id: KafkaString::default(), generation: 0, step: Step::Join }
    }

    fn send(&mut self, connection: &mut Connection, group: &Group) -> Result<()> {
        let (group_id, member_id, generation_id) = (group.id.clone(), self.id.clone(), self.generation);
        match &mut self.step {
            Step::Join => connection.queue(&join_request(group)?.with_member_id(member_id)),
            Step::Sync(assignments) => connection.queue(&SyncGroupRequestData {
                group_id,
                member_id,
                generation_id,
                protocol_type: Some(PROTOCOL_TYPE.to_owned().into()),
                protocol_name: Some(PROTOCOL.to_owned().into()),
                assignments: std::mem::take(assignments),
                ..Default::default()
            }),
            Step::Heartbeat => {
                connection.queue(&HeartbeatRequestData { group_id, member_id, generation_id, ..Default::default() })
            }
        }
    }

    fn receive(&mut self, connection: &mut Connection, group: &mut Group) -> Result<Option<Duration>> {
        match self.step {
            Step::Join => connection.take::<JoinGroupRequestData>()?.map(|response| self.joined(response, group)),
            Step::Sync(_) => connection.take::<SyncGroupRequestData>()?.map(|response| self.synced(response, group)),
            Step::Heartbeat => connection.take::<HeartbeatRequestData>()?.map(|one| self.go_on(one.error_code, group)),
        }
        .transpose()
    }

    fn disband(members: &[Self], connection: &mut Connection, group: &Group) -> Result<()> {
        let members = members.iter().map(|member| MemberIdentity::default().with_member_id(member.id.clone()));
        let request = LeaveGroupRequestData::default().with_group_id(group.id.clone()).with_members(members.collect());
        succeeded(connection.call(&request)?.error_code)
    }
}

impl ClassicMember {
    fn joined(&mut self, response: JoinGroupResponseData, group: &Group) -> Result<Duration> {
        self.id = response.member_id;
        if ErrorCode::from(response.error_code) != ErrorCode::MemberIdRequired {
            succeeded(response.error_code)?;
            self.generation = response.generation_id;
            self.step = Step::Sync(deal(&response.members, group)?);
        }
        Ok(Duration::ZERO)
    }

    fn synced(&mut self, mut response: SyncGroupResponseData, group: &mut Group) -> Result<Duration> {
        if response.error_code == 0 {
            ensure!(response.assignment.try_get_i16()? == PAYLOAD_VERSION, "its assignment is not the leader's");
            let assignment = ConsumerProtocolAssignmentData::read(&mut response.assignment, PAYLOAD_VERSION)?;
            let mut numbers = Vec::new();
            for given in assignment.assigned_partitions {
                numbers.extend(group.numbers(|topic| topic.name == given.topic, &given.partitions)?);
            }
            group.owners.give(self.number, numbers)?;
        }
        self.go_on(response.error_code, group)
    }

    fn go_on(&mut self, error_code: i16, group: &mut Group) -> Result<Duration> {
        if ErrorCode::from(error_code) == ErrorCode::RebalanceInProgress {
            group.owners.give(self.number, Vec::new())?;
            self.step = Step::Join;
            return Ok(Duration::ZERO);
        }
        succeeded(error_code)?;
        self.step = Step::Heartbeat;
        Ok(HEARTBEAT_INTERVAL)
    }
}

fn join_request(group: &Group) -> Result<JoinGroupRequestData> {
    let subscription = ConsumerProtocolSubscriptionData::default().with_topics(group.topic_names());
    let metadata = payload(|bytes| subscription.write(bytes, PAYLOAD_VERSION))?;
    Ok(JoinGroupRequestData {
        group_id: group.id.clone(),
        session_timeout_ms: SESSION_TIMEOUT_MS,
        rebalance_timeout_ms: REBALANCE_TIMEOUT_MS,
        protocol_type: PROTOCOL_TYPE.to_owned().into(),
        protocols: vec![JoinGroupRequestProtocol { name: PROTOCOL.to_owned().into(), metadata, ..Default::default() }],
        ..Default::default()
    })
}

/// Only the leader is told the members.
fn deal(members: &[JoinGroupResponseMember], group: &Group) -> Result<Vec<SyncGroupRequestAssignment>> {
    let partition = |number: usize| {
        TopicPartition::default()
            .with_topic(group.topics[number / group.partitions_per_topic].name.clone())
            .with_partitions(vec![(number % group.partitions_per_topic) as i32])
    };
    let hand = |(first, member): (usize, &JoinGroupResponseMember)| {
        let partitions = (first..group.owners.partitions()).step_by(members.len()).map(partition).collect();
        let assignment = ConsumerProtocolAssignmentData::default().with_assigned_partitions(partitions);
        let assignment = payload(|bytes| assignment.write(bytes, PAYLOAD_VERSION))?;
        Ok(SyncGroupRequestAssignment { member_id: member.member_id.clone(), assignment, ..Default::default() })
    };
    members.iter().enumerate().map(hand).collect()
}

fn payload(write: impl FnOnce(&mut BytesMut) -> kacrab_protocol::Result<()>) -> Result<Bytes> {
    let mut bytes = BytesMut::new();
    bytes.put_i16(PAYLOAD_VERSION);
    write(&mut bytes)?;
    Ok(bytes.freeze())
}
