//! FindCoordinator: the leader of a group's partition of the offsets topic. The first request creates that topic.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::find_coordinator_response::Coordinator;
use kacrab_protocol::generated::{FindCoordinatorRequestData, FindCoordinatorResponseData};

use super::mentions::{self, READ_MAX_MENTIONS};
use super::partition_view::PartitionView;
use super::{Context, topic_changes};
use crate::cluster::{AdvertisedListener, Image, OFFSETS_TOPIC, group_partition};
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
    let mut ready = length.and(check_key_type(request.key_type, context.version));
    if ready.is_ok() {
        ready = prepare(context, &keys).await;
    }
    let image = context.image();
    let find = |key: KafkaString| {
        let found = ready.clone().and_then(|()| locate(&image, &context.listener().name, key.as_str()));
        answer(key, found)
    };
    let mut coordinators: Vec<_> = keys.into_iter().map(find).collect();
    if context.version >= FIRST_WITH_MANY_KEYS {
        return FindCoordinatorResponseData { coordinators, ..Default::default() };
    }
    let Coordinator { error_code, error_message, node_id, host, port, .. } = coordinators.remove(0);
    FindCoordinatorResponseData { error_code, error_message, node_id, host, port, ..Default::default() }
}

/// Spares the first groups a round of "not available", also while another client's request is creating the topic.
async fn prepare(context: &Context, group_ids: &[KafkaString]) -> Result<(), Refusal> {
    let Some(topic) = context.image().topic(OFFSETS_TOPIC).cloned() else {
        let created = topic_changes::auto_create(context, &[OFFSETS_TOPIC]).await;
        return created.map_err(|refusal| not_available(&refusal.message));
    };
    let partitions: BTreeSet<_> =
        group_ids.iter().map(|id| group_partition(id.as_str(), topic.partition_count())).collect();
    let are_led = |image: &Image| partitions.iter().all(|&partition| image.live_leader(topic.id, partition).is_some());
    context.wait_for_image(LEADER_WAIT, are_led).await;
    Ok(())
}

fn check_key_type(key_type: i8, version: i16) -> Result<(), Refusal> {
    let no_transactions = "Penstock does not support transactions yet; remove \"transactional.id\" from the producer";
    Err(match key_type {
        GROUP => return Ok(()),
        // librdkafka sends these versions. It gives up only on an authorization error, and shows the message.
        TRANSACTION if version < FIRST_WITH_MANY_KEYS => {
            Refusal::new(ErrorCode::TransactionalIdAuthorizationFailed, no_transactions)
        }
        // Java's producer would hide the message of an authorization error. It gives up on this code too, and shows it.
        TRANSACTION => Refusal::new(ErrorCode::UnsupportedVersion, no_transactions),
        SHARE => {
            Refusal::new(ErrorCode::InvalidRequest, "Penstock does not support share groups; use a consumer group")
        }
        _ => Refusal::new(ErrorCode::InvalidRequest, format!("key type {key_type} is unknown; use 0 for a group")),
    })
}

fn locate<'a>(
    image: &'a Image,
    listener: &'a str,
    group_id: &str,
) -> Result<(NodeId, &'a AdvertisedListener), Refusal> {
    let leader = image.topic(OFFSETS_TOPIC).and_then(|topic| {
        PartitionView::new(image, listener, topic, group_partition(group_id, topic.partition_count())).leader()
    });
    leader.ok_or_else(|| not_available("its partition of the offsets topic has no leader; try again"))
}

fn not_available(cause: &str) -> Refusal {
    Refusal::new(ErrorCode::CoordinatorNotAvailable, format!("the group has no coordinator: {cause}"))
}

fn answer(key: KafkaString, found: Result<(NodeId, &AdvertisedListener), Refusal>) -> Coordinator {
    let (error_code, error_message) = topic_changes::error_fields(&found);
    let (node_id, host, port) = match found {
        Ok((node, address)) => (node.0, address.host.clone().into(), address.port.into()),
        Err(_) => (-1, KafkaString::default(), -1),
    };
    Coordinator { key, node_id, host, port, error_code, error_message, ..Default::default() }
}
