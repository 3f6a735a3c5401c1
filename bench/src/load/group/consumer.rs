//! A member that speaks the consumer protocol (KIP-848), with the broker's default assignor.

use std::time::Duration;

use anyhow::Result;
use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::consumer_group_heartbeat_request::TopicPartitions;
use kacrab_protocol::generated::{ConsumerGroupHeartbeatRequestData, ConsumerGroupHeartbeatResponseData};

use super::{Group, Member, REBALANCE_TIMEOUT_MS};
use crate::client::{Connection, succeeded};

const JOINING_EPOCH: i32 = 0;
const LEAVING_EPOCH: i32 = -1;

pub struct ConsumerMember {
    number: usize,
    id: KafkaString,
    epoch: i32,
    /// What it holds, if the broker has yet to hear that.
    unreported: Option<Vec<TopicPartitions>>,
}

impl Member for ConsumerMember {
    fn new(number: usize) -> Self {
        let id = format!("{:032x}", fastrand::u128(..)).into();
        Self { number, id, epoch: JOINING_EPOCH, unreported: Some(Vec::new()) }
    }

    fn send(&mut self, connection: &mut Connection, group: &Group) -> Result<()> {
        let mut request = self.heartbeat(group, self.epoch).with_topic_partitions(self.unreported.take());
        if self.epoch == JOINING_EPOCH {
            request.rebalance_timeout_ms = REBALANCE_TIMEOUT_MS;
            request.subscribed_topic_names = Some(group.topic_names());
        }
        connection.queue(&request)
    }

    fn receive(&mut self, connection: &mut Connection, group: &mut Group) -> Result<Option<Duration>> {
        let response = connection.take::<ConsumerGroupHeartbeatRequestData>()?;
        response.map(|response| self.obey(response, group)).transpose()
    }

    fn disband(members: &[Self], connection: &mut Connection, group: &Group) -> Result<()> {
        let leave = |member: &Self| succeeded(connection.call(&member.heartbeat(group, LEAVING_EPOCH))?.error_code);
        members.iter().try_for_each(leave)
    }
}

impl ConsumerMember {
    fn heartbeat(&self, group: &Group, epoch: i32) -> ConsumerGroupHeartbeatRequestData {
        ConsumerGroupHeartbeatRequestData::default()
            .with_group_id(group.id.clone())
            .with_member_id(self.id.clone())
            .with_member_epoch(epoch)
    }

    /// A change of what it holds is reported at once. Otherwise it waits as long as the broker says.
    fn obey(&mut self, response: ConsumerGroupHeartbeatResponseData, group: &mut Group) -> Result<Duration> {
        succeeded(response.error_code)?;
        self.epoch = response.member_epoch;
        let interval = Duration::from_millis(response.heartbeat_interval_ms.try_into()?);
        let Some(assignment) = response.assignment else { return Ok(interval) };
        let (mut numbers, mut held) = (Vec::new(), Vec::new());
        for given in assignment.topic_partitions {
            numbers.extend(group.numbers(|topic| topic.id == given.topic_id, &given.partitions)?);
            held.push(TopicPartitions::default().with_topic_id(given.topic_id).with_partitions(given.partitions));
        }
        if !group.owners.give(self.number, numbers)? {
            return Ok(interval);
        }
        self.unreported = Some(held);
        Ok(Duration::ZERO)
    }
}
