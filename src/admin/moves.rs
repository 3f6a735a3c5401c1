//! Moving replicas between brokers.

use std::collections::{BTreeMap, BTreeSet};

use kacrab_protocol::generated::{
    AlterPartitionReassignmentsRequestData, ListPartitionReassignmentsRequestData, ReassignablePartition,
    ReassignableTopic,
};
use serde::Serialize;

use super::placement::Placement;
use super::sizes::{self, Sizes};
use super::{Gaps, cluster};
use crate::client::{Client, Error, Metadata, PerPartition, Result, TopicPartition, about, by_topic, check, is_denied};
use crate::wire::{ErrorCode, NodeId};

#[derive(Clone, Debug, Serialize)]
pub struct Move {
    #[serde(flatten)]
    pub partition: TopicPartition,
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
    /// What is to be copied.
    pub copy_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub moves: Vec<Move>,
    /// Those that had begun before, and are left as they are.
    pub under_way: Vec<TopicPartition>,
    /// Those that should move, and cannot.
    pub stuck: Vec<Stuck>,
    pub gaps: Gaps,
}

#[derive(Clone, Debug, Serialize)]
pub struct Stuck {
    #[serde(flatten)]
    pub partition: TopicPartition,
    pub cause: String,
}

/// The replicas that each partition will have when its move is over.
pub async fn in_progress(client: &Client) -> Result<BTreeMap<TopicPartition, Vec<NodeId>>> {
    let request = ListPartitionReassignmentsRequestData {
        timeout_ms: client.broker_timeout_ms(),
        topics: None,
        ..Default::default()
    };
    let response = client.on_controller(&request, |it| Some(it.error_code)).await?;
    check(response.error_code, response.error_message.as_ref())?;
    let moves = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            let staying = it.replicas.iter().filter(|id| !it.removing_replicas.contains(id));
            (TopicPartition::new(topic.name.as_str(), it.partition_index), staying.copied().map(NodeId).collect())
        })
    });
    Ok(moves.collect())
}

/// Spreads each partition over racks, and evens out replicas and preferred leaders. With no topic named, of all.
pub async fn plan_rebalance(client: &Client, topics: &[String]) -> Result<Plan> {
    let (metadata, moving) = survey(client, (!topics.is_empty()).then_some(topics)).await?;
    let mut held = metadata.topics.iter().flat_map(|topic| &topic.partitions).flat_map(|it| &it.replicas);
    if let Some(id) = held.find(|id| metadata.brokers.iter().all(|live| live.id != **id)) {
        let message = format!("broker {id} is down and has replicas; start it, or run `penstock cluster drain {id}`");
        return Err(Error::new(ErrorCode::BrokerNotAvailable, message));
    }
    let mut placement = Placement::new(&metadata, &moving);
    placement.rebalance();
    Ok(plan(client, &metadata, &placement, moving.into_keys().collect(), Vec::new()).await)
}

/// Moves every replica off a broker, which may be down.
pub async fn plan_drain(client: &Client, broker: NodeId) -> Result<Plan> {
    let (metadata, mut moving) = survey(client, None).await?;
    let held: BTreeSet<_> =
        metadata.partitions().filter(|(_, it)| it.replicas.contains(&broker)).map(|it| it.0).collect();
    if held.is_empty() && cluster::registered(client).await?.iter().all(|known| known.id != broker) {
        let message = format!("there is no broker {broker}; see `penstock cluster status`");
        return Err(Error::new(ErrorCode::BrokerIdNotRegistered, message));
    }
    let mut placement = Placement::new(&metadata, &moving);
    let stuck = placement.drain(broker).into_iter().map(|(partition, cause)| Stuck { partition, cause: cause.into() });
    let stuck = stuck.collect();
    moving.retain(|key, target| held.contains(key) && !target.contains(&broker));
    Ok(plan(client, &metadata, &placement, moving.into_keys().collect(), stuck).await)
}

async fn survey(
    client: &Client,
    topics: Option<&[String]>,
) -> Result<(Metadata, BTreeMap<TopicPartition, Vec<NodeId>>)> {
    let mut moving = in_progress(client).await.map_err(about("cannot list reassignments"))?;
    let metadata = client.metadata(topics).await?.complete()?;
    moving.retain(|key, _| metadata.topics.binary_search_by(|topic| topic.name.cmp(&key.topic)).is_ok());
    Ok((metadata, moving))
}

async fn plan(
    client: &Client,
    metadata: &Metadata,
    placement: &Placement,
    under_way: Vec<TopicPartition>,
    stuck: Vec<Stuck>,
) -> Plan {
    let mut gaps = Gaps::default();
    let sizes = Sizes::gather(&client.briefly(), metadata, None, &mut gaps).await;
    let moves = placement.changes().map(|(key, from, to)| {
        let copies = to.iter().filter(|id| !from.contains(id)).count() as u64;
        let copy_bytes = sizes.of_partition(key).map(|size| size * copies);
        Move { partition: key.clone(), from: from.to_vec(), to: to.to_vec(), copy_bytes }
    });
    let mut moves: Vec<_> = moves.collect();
    moves.sort_by(|left, right| left.partition.cmp(&right.partition));
    Plan { moves, under_way, stuck, gaps }
}

/// The cluster carries on with those that it accepts, whatever becomes of this client.
pub async fn start(client: &Client, moves: &[Move]) -> Result<PerPartition<()>> {
    let targets: BTreeMap<_, _> = moves.iter().map(|it| (&it.partition, &it.to)).collect();
    let entry = |key: &TopicPartition| ReassignablePartition {
        replicas: Some(targets[&key].iter().map(|id| id.0).collect()),
        partition_index: key.partition.0,
        ..Default::default()
    };
    let topic = |name, partitions| ReassignableTopic { name, partitions, ..Default::default() };
    let (topics, timeout_ms) = (by_topic(targets.keys().copied(), entry, topic), client.broker_timeout_ms());
    let request = AlterPartitionReassignmentsRequestData { topics, timeout_ms, ..Default::default() };
    let response = client.on_controller(&request, |it| Some(it.error_code)).await?;
    check(response.error_code, response.error_message.as_ref()).map_err(about("cannot move partitions"))?;
    let outcomes = response.responses.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            (
                TopicPartition::new(topic.name.as_str(), it.partition_index),
                check(it.error_code, it.error_message.as_ref()),
            )
        })
    });
    Ok(outcomes.collect())
}

/// Fails if one of these moves in progress waits for a broker that is down.
pub async fn check_can_finish(client: &Client, moving: &BTreeMap<TopicPartition, Vec<NodeId>>) -> Result<()> {
    let topics: BTreeSet<_> = moving.keys().map(|key| key.topic.clone()).collect();
    let metadata = client.metadata(Some(&Vec::from_iter(topics))).await?;
    for (key, partition) in metadata.partitions() {
        let Some(target) = moving.get(&key) else { continue };
        let cause = match target.iter().find(|id| metadata.brokers.iter().all(|live| live.id != **id)) {
            _ if partition.leader.is_none() => "it has no leader".into(),
            Some(id) => format!("broker {id} is down"),
            None => continue,
        };
        return Err(Error::new(ErrorCode::ReplicaNotAvailable, format!("the move of {key} is held up: {cause}")));
    }
    Ok(())
}

/// Fails unless each partition is where its move was to take it. Somebody else may have cancelled one.
pub async fn check_moved(client: &Client, moves: &[Move]) -> Result<()> {
    let metadata = client.metadata(None).await?;
    let placed: BTreeMap<_, _> = metadata.partitions().collect();
    match moves.iter().find(|it| placed.get(&it.partition).is_some_and(|now| now.replicas != it.to)) {
        Some(it) => {
            Err(Error::new(ErrorCode::ReplicaNotAvailable, format!("{} is not where it was sent", it.partition)))
        }
        None => Ok(()),
    }
}

/// Fails unless the broker is known to hold no replica, of a topic that the user may not describe either. Until the
/// moves are over, it looks only for those.
pub async fn check_drained(client: &Client, broker: NodeId, is_over: bool) -> Result<()> {
    let metadata = client.metadata(None).await?.complete()?;
    let held: Vec<_> = metadata.partitions().filter(|(_, it)| it.replicas.contains(&broker)).map(|it| it.0).collect();
    if let Some(first) = held.first().filter(|_| is_over) {
        let message = format!("broker {broker} still holds {} of the partitions, {first} among them", held.len());
        return Err(Error::new(ErrorCode::ReplicaNotAvailable, message));
    }
    let is_up = metadata.brokers.iter().any(|live| live.id == broker);
    let is_visible = |key: &&TopicPartition| {
        key.topic == crate::cluster::METADATA_TOPIC
            || metadata.topics.binary_search_by(|it| it.name.cmp(&key.topic)).is_ok()
    };
    // The disks of one that is down cannot be listed, so then no topic may be hidden anywhere.
    let mut unlisted = BTreeSet::new();
    for id in metadata.brokers.iter().map(|live| live.id).filter(|id| !is_up || *id == broker) {
        let folders =
            sizes::folders(client, id, None).await.map_err(about(format!("cannot list what broker {id} holds")))?;
        let keys = folders.iter().flat_map(|folder| folder.replicas.keys());
        unlisted.extend(keys.filter(|key| !is_visible(key)).map(|key| key.topic.clone()));
    }
    // Only a user who may describe any topic is told that this one does not exist.
    unlisted.extend((!is_up).then(|| format!("no-such-topic-{:016x}", fastrand::u64(..))));
    if !unlisted.is_empty() && client.metadata(Some(&Vec::from_iter(unlisted))).await?.refused.values().any(is_denied) {
        let holds = if is_up { "still holds" } else { "may still hold" };
        let message =
            format!("broker {broker} {holds} topics that this user may not describe; drain it as one who may");
        return Err(Error::new(ErrorCode::TopicAuthorizationFailed, message));
    }
    Ok(())
}
