//! Listing and describing groups, with how far each lags.
//!
//! It may use the rest of `admin`. However many groups there are, each broker gets one request of each kind.

mod members;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use kacrab_protocol::generated::ListGroupsRequestData;
pub use members::{Member, Membership, memberships};
use serde::Serialize;

use super::Gaps;
use super::insight::lag::{self, Timing};
use crate::client::{Client, Error, Isolation, Node, Result, Retry, TopicPartition, about, check, unanswered};
use crate::wire::insight::Gate;
use crate::wire::{ErrorCode, NodeId, Offset};

/// Those of a group that are told in time.
const TIMED_PARTITIONS: usize = 2000;

#[derive(Clone, Debug, Serialize)]
pub struct GroupSummary {
    pub name: String,
    pub state: String,
    /// `classic` or `consumer` (KIP-848); Kafka has others too.
    pub protocol: String,
    /// What the members do, such as `consumer` or `connect`. Empty if the group only holds offsets.
    pub protocol_type: String,
    pub coordinator: NodeId,
    /// These three are `None` unless details were asked for, and could be had.
    pub members: Option<usize>,
    pub topics: Option<BTreeSet<String>>,
    pub lag: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct GroupList {
    pub groups: Vec<GroupSummary>,
    pub gaps: Gaps,
}

#[derive(Clone, Debug, Serialize)]
pub struct GroupDescription {
    pub name: String,
    #[serde(flatten)]
    pub membership: Membership,
    /// Of the partitions that have a committed offset. `None` if there is none, or the end of one is unknown.
    pub lag: Option<i64>,
    /// The age of the oldest unread record. Like `gates`, it is `None` on Kafka.
    pub lag_ms: Option<i64>,
    pub gates: Option<Vec<Gate>>,
    /// Those that have a committed offset or a member.
    pub partitions: Vec<GroupPartition>,
    pub gaps: Gaps,
}

#[derive(Clone, Debug, Serialize)]
pub struct GroupPartition {
    #[serde(flatten)]
    pub partition: TopicPartition,
    pub committed_offset: Option<Offset>,
    pub end_offset: Option<Offset>,
    pub lag: Option<i64>,
    #[serde(flatten)]
    pub timing: Timing,
    pub member_id: Option<String>,
}

/// Those that the user may describe, by name. Details are each group's members, topics and lag.
pub async fn list(client: &Client, with_details: bool) -> Result<GroupList> {
    let (brokers, client) = (client.metadata(Some(&[])).await?.brokers, client.briefly());
    let answers = join_all(brokers.iter().map(|broker| list_on(&client, broker.id))).await;
    let (mut groups, mut gaps) = (BTreeMap::new(), Gaps::default());
    for (broker, answer) in brokers.iter().zip(answers) {
        let listed = gaps.note(&format!("the groups of broker {}", broker.id), answer).into_iter().flatten();
        groups.extend(listed.map(|group| (group.name.clone(), group)));
    }
    if with_details {
        let described = describe_all(&client, &Vec::from_iter(groups.keys().cloned())).await;
        for (group, description) in groups.values_mut().zip(described.into_values()) {
            let is_gone = description.as_ref().is_err_and(|error| error.code == ErrorCode::GroupIdNotFound);
            let Some(description) = (!is_gone).then(|| gaps.note("the details of a group", description)).flatten()
            else {
                continue;
            };
            group.members = Some(description.membership.members.len());
            group.topics = Some(description.partitions.into_iter().map(|it| it.partition.topic).collect());
            group.lag = description.lag;
            gaps.extend(description.gaps);
        }
    }
    Ok(GroupList { groups: groups.into_values().collect(), gaps })
}

/// Those that one broker coordinates.
pub async fn list_on(client: &Client, broker: NodeId) -> Result<Vec<GroupSummary>> {
    let mut retry = client.retry();
    let response = loop {
        let response = client.send(Node::Broker(broker), &ListGroupsRequestData::default()).await?;
        match check(response.error_code, None) {
            Err(error) if Retry::may_pass(&error) && retry.pause().await => {}
            outcome => break outcome.map(|()| response)?,
        }
    };
    let summaries = response.groups.iter().map(|group| GroupSummary {
        name: group.group_id.to_string(),
        state: group.group_state.to_string(),
        protocol: if group.group_type.is_empty() { "classic".into() } else { group.group_type.as_str().to_lowercase() },
        protocol_type: group.protocol_type.to_string(),
        coordinator: broker,
        members: None,
        topics: None,
        lag: None,
    });
    Ok(summaries.collect())
}

pub async fn describe(client: &Client, name: &str) -> Result<GroupDescription> {
    let described = describe_all(client, &[name.to_owned()]).await.remove(name);
    let mut group = described.unwrap_or_else(|| Err(unanswered())).map_err(about(format!("group {name:?}")))?;
    lag::add_to(client, std::slice::from_mut(&mut group), TIMED_PARTITIONS).await;
    Ok(group)
}

/// Without lag in time, and gates.
pub async fn describe_all(client: &Client, names: &[String]) -> BTreeMap<String, Result<GroupDescription>> {
    let (memberships, committed) = tokio::join!(memberships(client, names), client.committed(names));
    let assigned = memberships.values().flatten().flat_map(|it| &it.members).flat_map(|member| &member.assignment);
    let keys: BTreeSet<_> = committed.values().flatten().flat_map(BTreeMap::keys).chain(assigned).cloned().collect();
    // An offset may outlive its topic, and a leader for that is not worth waiting for.
    let topics: BTreeSet<_> = keys.iter().map(|key| key.topic.clone()).collect();
    let refused = match topics.is_empty() {
        true => BTreeMap::new(),
        false => client.metadata(Some(&Vec::from_iter(topics))).await.map(|it| it.refused).unwrap_or_default(),
    };
    let known: Vec<_> = keys.into_iter().filter(|key| !refused.contains_key(&key.topic)).collect();
    let ends = client.briefly().ends(&known, Isolation::Uncommitted).await;
    let end = |key: &TopicPartition| {
        ends.get(key).cloned().unwrap_or_else(|| Err(refused.get(&key.topic).cloned().unwrap_or_else(unanswered)))
    };
    let describe = |((name, membership), committed): ((String, Result<Membership>), _)| {
        (name.clone(), membership.map(|membership| description(name, membership, committed, end)))
    };
    memberships.into_iter().zip(committed.into_values()).map(describe).collect()
}

fn description(
    name: String,
    membership: Membership,
    committed: Result<BTreeMap<TopicPartition, Offset>>,
    end: impl Fn(&TopicPartition) -> std::result::Result<Offset, Error>,
) -> GroupDescription {
    let mut gaps = Gaps::default();
    let committed = gaps.note("committed offsets", committed).unwrap_or_default();
    let owned = membership.members.iter().flat_map(|member| member.assignment.iter().map(|key| (key, &member.id)));
    let owners: BTreeMap<_, _> = owned.collect();
    let partition = |key: &TopicPartition| {
        let committed_offset = committed.get(key).copied();
        let end_offset = gaps.note(&format!("the end of topic {:?}", key.topic), end(key));
        GroupPartition {
            partition: key.clone(),
            committed_offset,
            end_offset,
            lag: end_offset.zip(committed_offset).map(|(end, committed)| (end - committed).max(0)),
            timing: Timing::default(),
            member_id: owners.get(key).map(|id| (*id).clone()),
        }
    };
    let keys: BTreeSet<_> = committed.keys().chain(owners.keys().copied()).collect();
    let partitions: Vec<_> = keys.into_iter().map(partition).collect();
    let lag = partitions.iter().filter(|it| it.committed_offset.is_some()).map(|it| it.lag).sum::<Option<i64>>();
    GroupDescription {
        name,
        lag: lag.filter(|_| !committed.is_empty()),
        lag_ms: None,
        gates: None,
        membership,
        partitions,
        gaps,
    }
}
