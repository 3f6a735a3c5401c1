//! ConsumerGroupHeartbeat: a member of a consumer group joins, stays or leaves, and learns its partitions.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::consumer_group_heartbeat_request::TopicPartitions as OwnedTopic;
use kacrab_protocol::generated::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kacrab_protocol::generated::{ConsumerGroupHeartbeatRequestData, ConsumerGroupHeartbeatResponseData};

use super::join_group::as_java_prints;
use super::mentions::READ_MAX_MENTIONS;
use super::{Context, access};
use crate::cluster::{Operation, Requester};
use crate::config::{Assignor, ConsumerGroupConfig};
use crate::controller::CatchUp;
use crate::coordinator::group::{
    Beat, Epoch, GroupId, Heartbeat, InstanceId, Intent, MemberId, Partitions, TEXT_MAX_BYTES, TopicName, by_topic,
};
use crate::wire::{ErrorCode, PartitionIndex, Refusal, TopicId};

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

const FIRST_VERSION_WITH_OWN_MEMBER_ID: i16 = 1;
const LEAVING_EPOCH: i32 = -1;

type Request = ConsumerGroupHeartbeatRequestData;
type Response = ConsumerGroupHeartbeatResponseData;

pub async fn handle(context: &Context, request: Request) -> Response {
    let result = ask(context, &request).await;
    respond(result, request.member_epoch)
}

async fn ask(context: &Context, request: &Request) -> Result<Beat, Refusal> {
    context.access.group(Operation::Read, request.group_id.as_str()).map_err(access::denied)?;
    let mut names = request.subscribed_topic_names.iter().flatten();
    names.try_for_each(|name| context.access.topic(Operation::Describe, name.as_str())).map_err(access::denied)?;
    let client = (&*context.client_id, &*context.access.requester);
    let heartbeat = read(request, context.version, client, &context.image().config().groups.consumer)?;
    match send(context, &request.group_id, heartbeat.clone()).await {
        Err(refusal) if refusal.code == ErrorCode::CoordinatorLoadInProgress => {
            context.ask_controller(CatchUp).await.map_err(|_| refusal)?;
            send(context, &request.group_id, Heartbeat { latest_image: Some(context.image()), ..heartbeat }).await
        }
        result => result,
    }
}

async fn send(context: &Context, name: &KafkaString, heartbeat: Heartbeat) -> Result<Beat, Refusal> {
    let group_id = GroupId::from(name);
    let asking = context.ask_group(name.as_str(), move |groups, now, reply| {
        groups.consumer_heartbeat(&group_id, &heartbeat, now, reply)
    });
    asking
        .await
        .map_err(|code| Refusal::new(code, "this node does not coordinate the group; find the one that does"))?
}

fn read(
    request: &Request,
    version: i16,
    (client_id, requester): (&str, &Requester),
    config: &ConsumerGroupConfig,
) -> Result<Heartbeat, Refusal> {
    if !config.is_enabled {
        let message = "the consumer protocol is off; add it to group.coordinator.rebalance.protocols, or use classic";
        return Err(Refusal::new(ErrorCode::UnsupportedVersion, message));
    }
    if let Some(fault) = find_fault(request, version).or_else(|| find_excess(request)) {
        return Err(Refusal::new(ErrorCode::InvalidRequest, fault));
    }
    let names = request.subscribed_topic_names.as_ref();
    Ok(Heartbeat {
        member_id: MemberId::from_wire(&request.member_id),
        intent: match request.member_epoch {
            0 => Intent::Join,
            LEAVING_EPOCH => Intent::Leave,
            Epoch::AWAY => Intent::Pause,
            epoch => Intent::Stay(Epoch(epoch)),
        },
        instance_id: request.instance_id.as_ref().map(InstanceId::from),
        rack: request.rack_id.as_ref().map(|rack| rack.as_str().into()),
        client_id: client_id.into(),
        client_host: as_java_prints(requester.host).into(),
        requester: requester.clone(),
        rebalance_timeout: request.rebalance_timeout_ms.try_into().ok().map(Duration::from_millis),
        names: names.map(|names| Arc::new(names.iter().map(TopicName::from).collect())),
        pattern: request.subscribed_topic_regex.as_ref().map(|pattern| pattern.as_str().into()),
        assignor: request.server_assignor.as_ref().map(|name| find_assignor(name.as_str(), config)).transpose()?,
        owned: request.topic_partitions.as_deref().map(read_partitions),
        latest_image: None,
    })
}

fn find_fault(request: &Request, version: i16) -> Option<String> {
    let is_blank = |text: &KafkaString| text.as_str().trim().is_empty();
    let is_joining = request.member_epoch == 0;
    let needs_member_id = version >= FIRST_VERSION_WITH_OWN_MEMBER_ID || !is_joining;
    let has_subscription = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let faults = [
        (needs_member_id && is_blank(&request.member_id), "the member id is empty; send one"),
        (is_blank(&request.group_id), "the group id is empty; set group.id"),
        (request.instance_id.as_ref().is_some_and(is_blank), "the instance id is empty; set it or leave it out"),
        (request.rack_id.as_ref().is_some_and(is_blank), "the rack is empty; set it or leave it out"),
        (request.member_epoch < Epoch::AWAY, "the member epoch is below -2; send the last one that was given"),
        (
            request.member_epoch == Epoch::AWAY && request.instance_id.is_none(),
            "epoch -2 is for a member with an instance id; leave with epoch -1",
        ),
        (is_joining && request.rebalance_timeout_ms < 0, "the member joins without a rebalance timeout; send one"),
        (is_joining && !has_subscription, "the member joins without a subscription; send topic names or a pattern"),
        (
            is_joining && request.topic_partitions.as_ref().is_none_or(|owned| !owned.is_empty()),
            "a member that joins owns no partitions; send an empty list",
        ),
    ];
    faults.into_iter().find(|(is_found, _)| *is_found).map(|(_, fault)| fault.into())
}

fn find_excess(request: &Request) -> Option<String> {
    let names = request.subscribed_topic_names.as_deref().unwrap_or_default();
    let owned: usize = request.topic_partitions.iter().flatten().map(|topic| topic.partitions.len()).sum();
    let ids = [&request.group_id, &request.member_id].into_iter().chain(&request.instance_id).chain(&request.rack_id);
    if ids.chain(names).any(|text| text.as_str().len() > TEXT_MAX_BYTES) {
        return Some(format!("an id or a name is longer than {TEXT_MAX_BYTES} bytes; shorten it"));
    }
    (names.len().max(owned) > READ_MAX_MENTIONS)
        .then(|| format!("the member lists more than {READ_MAX_MENTIONS} topics or partitions; list fewer"))
}

fn find_assignor(name: &str, config: &ConsumerGroupConfig) -> Result<Assignor, Refusal> {
    config.assignors.iter().copied().find(|assignor| assignor.name() == name).ok_or_else(|| {
        let known = config.assignors.iter().map(|assignor| assignor.name()).collect::<Vec<_>>().join(" or ");
        let message = format!("there is no assignor {name:.255}; set group.remote.assignor to {known}");
        Refusal::new(ErrorCode::UnsupportedAssignor, message)
    })
}

fn read_partitions(topics: &[OwnedTopic]) -> Partitions {
    let known = topics.iter().filter_map(|topic| Some((TopicId::from_wire(topic.topic_id)?, &topic.partitions)));
    known.flat_map(|(id, indexes)| indexes.iter().map(move |index| (id, PartitionIndex(*index)))).collect()
}

/// A member that leaves is answered with the epoch that it left with.
fn respond(result: Result<Beat, Refusal>, asked_epoch: i32) -> Response {
    let show =
        |(id, partitions): (TopicId, _)| TopicPartitions { topic_id: id.to_wire(), partitions, ..Default::default() };
    match result {
        Ok(beat) => Response {
            member_id: Some(beat.member_id.to_wire()),
            member_epoch: beat.epoch.map_or(asked_epoch, |epoch| epoch.0),
            heartbeat_interval_ms: beat.interval.as_millis().try_into().unwrap_or(i32::MAX),
            assignment: beat.assignment.map(|assigned| {
                let topic_partitions = by_topic(&assigned).into_iter().map(show).collect();
                Box::new(Assignment { topic_partitions, ..Default::default() })
            }),
            ..Default::default()
        },
        Err(refusal) => Response {
            error_code: refusal.code.code(),
            error_message: Some(refusal.message.into()),
            ..Default::default()
        },
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;

    use super::*;
    use crate::config::BrokerConfig;

    fn code(settings: &[(&str, &str)], version: i16, change: impl Fn(&mut Request)) -> ErrorCode {
        let mut join = Request {
            group_id: KafkaString::from_static("g"),
            member_id: KafkaString::from_static("m"),
            rebalance_timeout_ms: 1000,
            subscribed_topic_names: Some(Vec::new()),
            topic_partitions: Some(Vec::new()),
            ..Default::default()
        };
        change(&mut join);
        let config = BrokerConfig::from_pairs(settings).unwrap().groups.consumer;
        read(&join, version, ("", &Requester::anonymous([127, 0, 0, 1].into())), &config)
            .map_or_else(|refusal| refusal.code, |_| ErrorCode::None)
    }

    #[test]
    fn malformed_and_oversized_heartbeats_are_invalid() {
        let changes: [fn(&mut Request); 10] = [
            |join| join.group_id = KafkaString::from_static(" "),
            |join| join.instance_id = Some(KafkaString::default()),
            |join| join.rack_id = Some(KafkaString::default()),
            |join| join.member_epoch = -2,
            |join| join.member_epoch = -3,
            |join| join.rebalance_timeout_ms = -1,
            |join| join.subscribed_topic_names = None,
            |join| join.topic_partitions = None,
            |join| join.member_id = "m".repeat(TEXT_MAX_BYTES + 1).into(),
            |join| join.subscribed_topic_names = Some(vec![KafkaString::default(); READ_MAX_MENTIONS + 1]),
        ];
        assert_eq!(code(&[], 1, |_| {}), ErrorCode::None);
        assert_eq!(changes.map(|change| code(&[], 1, change)), [ErrorCode::InvalidRequest; 10]);
    }

    #[test]
    fn only_the_first_version_joins_without_a_member_id() {
        let codes = [0, 1].map(|version| code(&[], version, |join| join.member_id = KafkaString::default()));
        assert_eq!(codes, [ErrorCode::None, ErrorCode::InvalidRequest]);
    }

    #[test]
    fn broker_may_withhold_an_assignor_or_the_whole_protocol() {
        let range = |join: &mut Request| join.server_assignor = Some(KafkaString::from_static("range"));
        assert_eq!(code(&[], 1, range), ErrorCode::None);
        assert_eq!(code(&[("group.consumer.assignors", "uniform")], 1, range), ErrorCode::UnsupportedAssignor);
        assert_eq!(
            code(&[("group.coordinator.rebalance.protocols", "classic")], 1, range),
            ErrorCode::UnsupportedVersion
        );
    }

    #[test]
    fn answer_is_written_at_every_version() {
        let assignment = Some([(TopicId(2), PartitionIndex(0))].into());
        let beat = Beat { member_id: "m".into(), epoch: None, interval: Duration::ZERO, assignment };
        for version in VERSIONS {
            let mut bytes = BytesMut::new();
            respond(Ok(beat.clone()), -2).write(&mut bytes, version).unwrap();
            let read = Response::read(&mut bytes.freeze(), version).unwrap();
            assert_eq!((read.member_epoch, &read.assignment.unwrap().topic_partitions[0].partitions), (-2, &vec![0]));
        }
    }
}
