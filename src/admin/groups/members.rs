//! Who is in a group, under either protocol.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{
    ConsumerGroupDescribeRequestData, ConsumerProtocolAssignmentData, DescribeGroupsRequestData,
    consumer_group_describe_response, describe_groups_response,
};
use serde::Serialize;

use crate::client::{Client, Node, Result, TopicPartition, check, text};
use crate::wire::{ErrorCode, NodeId};

#[derive(Clone, Debug, Serialize)]
pub struct Membership {
    pub state: String,
    /// `classic` or `consumer` (KIP-848).
    pub protocol: &'static str,
    pub protocol_type: String,
    pub assignor: String,
    pub coordinator: Option<NodeId>,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Member {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    pub assignment: Vec<TopicPartition>,
}

/// The error of a group that does not exist is `GroupIdNotFound`.
pub async fn memberships(client: &Client, names: &[String]) -> BTreeMap<String, Result<Membership>> {
    let call = async |node, names: &[String]| {
        let coordinator = if let Node::Broker(id) = node { Some(id) } else { None };
        let request =
            DescribeGroupsRequestData { groups: names.iter().map(|it| text(it)).collect(), ..Default::default() };
        let described = client.send(node, &request).await?.groups;
        let mut groups: BTreeMap<_, _> =
            described.iter().map(|it| (it.group_id.to_string(), classic(it, coordinator))).collect();

        // To DescribeGroups, a group of the newer protocol does not exist.
        let unknown =
            groups.iter().filter(|(_, it)| it.as_ref().is_err_and(|it| it.code == ErrorCode::GroupIdNotFound));
        let request = ConsumerGroupDescribeRequestData {
            group_ids: unknown.map(|it| text(it.0)).collect(),
            ..Default::default()
        };
        if !request.group_ids.is_empty() && client.version::<ConsumerGroupDescribeRequestData>(node).await.is_ok() {
            let is_absent =
                |code: i16| matches!(code.into(), ErrorCode::GroupIdNotFound | ErrorCode::UnsupportedVersion);
            let described = client.send(node, &request).await?.groups;
            let found = described.iter().filter(|it| !is_absent(it.error_code));
            groups.extend(found.map(|it| (it.group_id.to_string(), consumer(it, coordinator))));
        }
        Ok(groups.into_iter().collect())
    };
    client.on_coordinators(names.iter().cloned(), call).await
}

fn classic(group: &describe_groups_response::DescribedGroup, coordinator: Option<NodeId>) -> Result<Membership> {
    check(group.error_code, None)?;
    if group.group_state.as_str() == "Dead" {
        check(ErrorCode::GroupIdNotFound.code(), None)?;
    }
    let is_of_consumers = group.protocol_type.as_str() == "consumer";
    let members = group.members.iter().map(|member| Member {
        id: member.member_id.to_string(),
        instance_id: member.group_instance_id.as_ref().map(KafkaString::to_string),
        client_id: member.client_id.to_string(),
        host: member.client_host.to_string(),
        assignment: is_of_consumers.then(|| assignment(member.member_assignment.clone())).flatten().unwrap_or_default(),
    });
    Ok(Membership {
        state: group.group_state.to_string(),
        protocol: "classic",
        protocol_type: group.protocol_type.to_string(),
        assignor: group.protocol_data.to_string(),
        coordinator,
        members: members.collect(),
    })
}

/// Every version begins as the first does. A member may have sent anything.
fn assignment(mut bytes: Bytes) -> Option<Vec<TopicPartition>> {
    bytes.try_get_i16().ok()?;
    let topics = ConsumerProtocolAssignmentData::read(&mut bytes, 0).ok()?.assigned_partitions;
    let is_named_well = |topic: &KafkaString| crate::cluster::check_topic_name(topic.as_str()).is_ok();
    Some(topics.iter().filter(|it| is_named_well(&it.topic)).flat_map(|it| keys(&it.topic, &it.partitions)).collect())
}

fn consumer(
    group: &consumer_group_describe_response::DescribedGroup,
    coordinator: Option<NodeId>,
) -> Result<Membership> {
    check(group.error_code, group.error_message.as_ref())?;
    let members = group.members.iter().map(|member| Member {
        id: member.member_id.to_string(),
        instance_id: member.instance_id.as_ref().map(KafkaString::to_string),
        client_id: member.client_id.to_string(),
        host: member.client_host.to_string(),
        assignment: member
            .assignment
            .topic_partitions
            .iter()
            .flat_map(|it| keys(&it.topic_name, &it.partitions))
            .collect(),
    });
    Ok(Membership {
        state: group.group_state.to_string(),
        protocol: "consumer",
        protocol_type: "consumer".into(),
        assignor: group.assignor_name.to_string(),
        coordinator,
        members: members.collect(),
    })
}

fn keys(topic: &KafkaString, partitions: &[i32]) -> impl Iterator<Item = TopicPartition> {
    partitions.iter().map(|index| TopicPartition::new(topic.as_str(), *index))
}
