//! FindCoordinator: the leader of a key's partition of its coordinator's topic. The first request creates that topic.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::find_coordinator_response::Coordinator;
use kacrab_protocol::generated::{FindCoordinatorRequestData, FindCoordinatorResponseData};

use super::mentions::{self, READ_MAX_MENTIONS};
use super::partition_view::PartitionView;
use super::{Context, access, topic_changes};
use crate::cluster::{AdvertisedListener, Image, OFFSETS_TOPIC, Operation, TRANSACTIONS_TOPIC, group_partition};
use crate::wire::{ErrorCode, NodeId, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 0..=6;

const FIRST_WITH_MANY_KEYS: i16 = 4;

/// Short, since the connection's later requests wait too.
const LEADER_WAIT: Duration = Duration::from_secs(1);

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub async fn handle(context: &Context, mut request: FindCoordinatorRequestData) -> FindCoordinatorResponseData {
    let length = mentions::check_length(&mut request.coordinator_keys, READ_MAX_MENTIONS);
    let keys = if context.version >= FIRST_WITH_MANY_KEYS { request.coordinator_keys } else { vec![request.key] };
    let mut topic = length.and(topic_of(request.key_type));
    let authorize = |key: &KafkaString| match topic {
        Ok(OFFSETS_TOPIC) => context.access.group(Operation::Describe, key.as_str()),
        Ok(_) => context.access.transaction(Operation::Describe, key.as_str()),
        Err(_) => Ok(()),
    };
    let rights: Vec<_> = keys.iter().map(authorize).collect();
    if let Ok(name) = topic
        && rights.iter().any(Result::is_ok)
    {
        topic = prepare(context, name, &keys).await.map(|()| name);
    }
    let image = context.image();
    let find = |(key, allowed): (KafkaString, Result<(), ErrorCode>)| {
        let found = allowed
            .map_err(access::denied)
            .and(topic.clone())
            .and_then(|topic| locate(&image, &context.listener().name, topic, key.as_str()));
        answer(key, found)
    };
    let mut coordinators: Vec<_> = keys.into_iter().zip(rights).map(find).collect();
    if context.version >= FIRST_WITH_MANY_KEYS {
        return FindCoordinatorResponseData { coordinators, ..Default::default() };
    }
    let Coordinator { error_code, error_message, node_id, host, port, .. } = coordinators.remove(0);
    FindCoordinatorResponseData { error_code, error_message, node_id, host, port, ..Default::default() }
}

/// Spares the first clients a round of "not available", also while another's request is creating the topic.
async fn prepare(context: &Context, name: &str, keys: &[KafkaString]) -> Result<(), Refusal> {
    let Some(topic) = context.image().topic(name).cloned() else {
        let created = topic_changes::auto_create(context, &[name]).await;
        return created.map_err(|refusal| not_available(&refusal.message));
    };
    let partitions: BTreeSet<_> =
        keys.iter().map(|key| group_partition(key.as_str(), topic.partition_count())).collect();
    let are_led = |image: &Image| partitions.iter().all(|&partition| image.live_leader(topic.id, partition).is_some());
    context.wait_for_image(LEADER_WAIT, are_led).await;
    Ok(())
}

fn topic_of(key_type: i8) -> Result<&'static str, Refusal> {
    let message = match key_type {
        GROUP => return Ok(OFFSETS_TOPIC),
        TRANSACTION => return Ok(TRANSACTIONS_TOPIC),
        SHARE => "Penstock does not support share groups; use a consumer group".into(),
        _ => format!("key type {key_type} is unknown; use 0 for a group or 1 for a transactional id"),
    };
    Err(Refusal::new(ErrorCode::InvalidRequest, message))
}

fn locate<'a>(
    image: &'a Image,
    listener: &'a str,
    name: &str,
    key: &str,
) -> Result<(NodeId, &'a AdvertisedListener), Refusal> {
    let leader = image.topic(name).and_then(|topic| {
        PartitionView::new(image, listener, topic, group_partition(key, topic.partition_count())).leader()
    });
    leader.ok_or_else(|| not_available(&format!("its partition of {name} has no leader; try again")))
}

fn not_available(cause: &str) -> Refusal {
    Refusal::new(ErrorCode::CoordinatorNotAvailable, format!("the key has no coordinator: {cause}"))
}

fn answer(key: KafkaString, found: Result<(NodeId, &AdvertisedListener), Refusal>) -> Coordinator {
    let (error_code, error_message) = topic_changes::error_fields(&found);
    let (node_id, host, port) = match found {
        Ok((node, address)) => (node.0, address.host.clone().into(), address.port.into()),
        Err(_) => (-1, KafkaString::default(), -1),
    };
    Coordinator { key, node_id, host, port, error_code, error_message, ..Default::default() }
}
