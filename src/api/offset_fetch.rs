//! OffsetFetch: where groups have read up to.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    OffsetFetchRequestData, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
    OffsetFetchResponseData, OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};

use super::{Context, mentions};
use crate::cluster::{Image, Operation};
use crate::controller::{CLUSTER_MAX_PARTITIONS, CatchUp};
use crate::coordinator::Outcome;
use crate::coordinator::group::{Claim, CommittedOffset, FetchedTopic, GroupId, NamedTopic, WantedTopic};
use crate::wire::{ErrorCode, LeaderEpoch, Offset, PartitionIndex, TopicId};

pub const VERSIONS: RangeInclusive<i16> = 1..=10;

const FIRST_VERSION_WITH_GROUP_ERROR: i16 = 2;
const FIRST_BATCHED_VERSION: i16 = 8;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

pub async fn handle(context: &Context, request: OffsetFetchRequestData) -> OffsetFetchResponseData {
    let (must_be_stable, is_batched) = (request.require_stable, context.version >= FIRST_BATCHED_VERSION);
    let mut asked = if is_batched { request.groups } else { vec![as_batched(request)] };
    let allowed = mentions::check_length(&mut asked, mentions::READ_MAX_MENTIONS).map_err(|refusal| refusal.code);
    let allowed = allowed.and_then(|()| check_partition_count(&asked));
    // Only a consumer's request, which names its partitions, is bounded by its own size.
    let is_listing = asked.len() > 1 || asked.iter().any(|group| group.topics.is_none());
    let _turn = if is_listing { Some(context.broker.budgets.listings.acquire().await) } else { None };
    let mut groups = Vec::new();
    for (asked, _) in mentions::distinct(&asked, |group| group.group_id.as_str()) {
        let topics = match allowed {
            Ok(()) => fetch(context, asked, must_be_stable).await,
            Err(code) => Err(code),
        };
        groups.push(respond(asked, topics, context.version));
    }
    if is_batched { OffsetFetchResponseData { groups, ..Default::default() } } else { as_unbatched(groups.remove(0)) }
}

/// One group's look-ups are not cut into steps.
fn check_partition_count(groups: &[OffsetFetchRequestGroup]) -> Result<(), ErrorCode> {
    let count = |group: &OffsetFetchRequestGroup| -> usize {
        group.topics.iter().flatten().map(|topic| topic.partition_indexes.len().max(1)).sum()
    };
    if groups.iter().any(|group| count(group) > CLUSTER_MAX_PARTITIONS) {
        Err(ErrorCode::InvalidRequest)
    } else {
        Ok(())
    }
}

async fn fetch(
    context: &Context,
    asked: &OffsetFetchRequestGroup,
    must_be_stable: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
    context.access.group(Operation::Describe, asked.group_id.as_str())?;
    let (image, version) = (context.image(), context.version);
    let mut refused = Vec::new();
    let resolve_or_refuse = |topic| {
        let wanted = resolve(&image, version, topic).ok_or(ErrorCode::UnknownTopicId);
        let wanted =
            wanted.and_then(|wanted| context.access.topic(Operation::Describe, wanted.name.as_str()).and(Ok(wanted)));
        wanted.map_err(|code| refused.push(refuse_topic(topic, code))).ok()
    };
    let wanted = asked.topics.as_ref().map(|topics| topics.iter().filter_map(resolve_or_refuse).collect());
    let (group_id, member_id) = (GroupId::from(&asked.group_id), asked.member_id.clone().unwrap_or_default());
    let claim = Claim::from_wire(&member_id, None, asked.member_epoch);
    context.confirm_coordinator(asked.group_id.as_str()).await?;
    let mut fetched = context
        .ask_group(asked.group_id.as_str(), move |groups, _, reply| {
            let admitted = groups.admit_fetch(&group_id, &claim);
            Outcome::answer(reply, admitted.map(|()| groups.fetch_offsets(&group_id, wanted)))
        })
        .await??;
    fetched.retain(|topic| context.access.quietly().topic(Operation::Describe, topic.name.as_str()).is_ok());
    drop_orphans(context, asked, &mut fetched).await?;
    let image = context.image();
    let shown = fetched.into_iter().filter_map(|topic| show_topic(&image, version, must_be_stable, topic));
    Ok(shown.chain(refused).collect())
}

/// A topic may have been deleted while no coordinator was there to see it. Its offsets would make a consumer skip the
/// first records of a new topic with that name. But a topic that is unknown here may also be newer than our metadata.
async fn drop_orphans(
    context: &Context,
    asked: &OffsetFetchRequestGroup,
    fetched: &mut Vec<FetchedTopic>,
) -> Result<(), ErrorCode> {
    if unknown_topics(&context.image(), fetched).is_empty() {
        return Ok(());
    }
    context.ask_controller(CatchUp).await.map_err(|_| ErrorCode::CoordinatorLoadInProgress)?;
    let gone = unknown_topics(&context.image(), fetched);
    for FetchedTopic { name, partitions, .. } in fetched.iter_mut() {
        partitions.retain_mut(|(_, found)| {
            found.take_if(|found| gone.contains(&(name.clone(), found.topic_id)));
            found.is_some() || asked.topics.is_some()
        });
    }
    fetched.retain(|topic| !topic.partitions.is_empty() || asked.topics.is_some());
    context
        .ask_group(asked.group_id.as_str(), move |groups, _, reply| {
            let mut outcome = groups.forget_topics(&gone);
            outcome.reply(reply, ());
            outcome
        })
        .await
}

fn unknown_topics(image: &Image, fetched: &[FetchedTopic]) -> BTreeSet<NamedTopic> {
    let mut unknown = BTreeSet::new();
    for FetchedTopic { name, partitions, .. } in fetched {
        let known_id = image.topic(name.as_str()).map(|topic| topic.id);
        let ids = partitions.iter().filter_map(|(_, found)| Some(found.as_ref()?.topic_id));
        let others = ids.filter(|id| known_id.is_none() || (id.is_some() && *id != known_id));
        unknown.extend(others.map(|id| (name.clone(), id)));
    }
    unknown
}

/// `None` for an unknown id. A name is not looked up: an unknown one merely has no offsets.
fn resolve(image: &Image, version: i16, asked: &OffsetFetchRequestTopics) -> Option<WantedTopic> {
    let (name, id) = if version >= FIRST_VERSION_WITH_TOPIC_IDS {
        let topic = image.topic_by_id(TopicId::from_wire(asked.topic_id)?)?;
        (&*topic.name, Some(topic.id))
    } else {
        (asked.name.as_str(), None)
    };
    let partitions = asked.partition_indexes.iter().copied().map(PartitionIndex).collect();
    Some(WantedTopic { name: name.into(), id, partitions })
}

/// `None` for a deleted topic in a version that could name it only by its id.
fn show_topic(
    image: &Image,
    version: i16,
    must_be_stable: bool,
    fetched: FetchedTopic,
) -> Option<OffsetFetchResponseTopics> {
    let show = |(index, found): &(PartitionIndex, Option<CommittedOffset>)| {
        if must_be_stable && fetched.unstable.contains(index) {
            return show_partition(*index, None).with_error_code(ErrorCode::UnstableOffsetCommit.code());
        }
        show_partition(*index, found.as_ref())
    };
    let partitions = fetched.partitions.iter().map(show).collect();
    let topic = OffsetFetchResponseTopics { partitions, ..Default::default() };
    if version < FIRST_VERSION_WITH_TOPIC_IDS {
        return Some(topic.with_name(fetched.name.to_wire()));
    }
    let id = fetched.id.or_else(|| Some(image.topic(fetched.name.as_str())?.id))?;
    Some(topic.with_topic_id(id.to_wire()))
}

fn show_partition(index: PartitionIndex, found: Option<&CommittedOffset>) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions {
        partition_index: index.0,
        committed_offset: Offset::to_wire(found.map(|found| found.offset)),
        committed_leader_epoch: LeaderEpoch::to_wire(found.and_then(|found| found.leader_epoch)),
        metadata: Some(found.map(|found| found.metadata.to_string().into()).unwrap_or_default()),
        ..Default::default()
    }
}

fn refuse_topic(asked: &OffsetFetchRequestTopics, code: ErrorCode) -> OffsetFetchResponseTopics {
    let refuse = |&index| show_partition(PartitionIndex(index), None).with_error_code(code.code());
    let partitions = asked.partition_indexes.iter().map(refuse).collect();
    OffsetFetchResponseTopics { name: asked.name.clone(), topic_id: asked.topic_id, partitions, ..Default::default() }
}

fn respond(
    asked: &OffsetFetchRequestGroup,
    topics: Result<Vec<OffsetFetchResponseTopics>, ErrorCode>,
    version: i16,
) -> OffsetFetchResponseGroup {
    let group = OffsetFetchResponseGroup { group_id: asked.group_id.clone(), ..Default::default() };
    match topics {
        Ok(topics) => group.with_topics(topics),
        Err(code) if version >= FIRST_VERSION_WITH_GROUP_ERROR => group.with_error_code(code.code()),
        Err(code) => group.with_topics(asked.topics.iter().flatten().map(|topic| refuse_topic(topic, code)).collect()),
    }
}

fn as_batched(request: OffsetFetchRequestData) -> OffsetFetchRequestGroup {
    let convert = |topic: OffsetFetchRequestTopic| OffsetFetchRequestTopics {
        name: topic.name,
        partition_indexes: topic.partition_indexes,
        ..Default::default()
    };
    let topics = request.topics.map(|topics| topics.into_iter().map(convert).collect());
    OffsetFetchRequestGroup { group_id: request.group_id, topics, ..Default::default() }
}

fn as_unbatched(group: OffsetFetchResponseGroup) -> OffsetFetchResponseData {
    let convert_partition = |partition: OffsetFetchResponsePartitions| OffsetFetchResponsePartition {
        partition_index: partition.partition_index,
        committed_offset: partition.committed_offset,
        committed_leader_epoch: partition.committed_leader_epoch,
        metadata: partition.metadata,
        error_code: partition.error_code,
        ..Default::default()
    };
    let convert = |topic: OffsetFetchResponseTopics| OffsetFetchResponseTopic {
        name: topic.name,
        partitions: topic.partitions.into_iter().map(convert_partition).collect(),
        ..Default::default()
    };
    let topics = group.topics.into_iter().map(convert).collect();
    OffsetFetchResponseData { topics, error_code: group.error_code, ..Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_version_gives_the_groups_error_to_each_partition() {
        let topic = OffsetFetchRequestTopic { partition_indexes: vec![3], ..Default::default() };
        let asked = as_batched(OffsetFetchRequestData { topics: Some(vec![topic]), ..Default::default() });
        let [first, second] =
            [1, 2].map(|version| as_unbatched(respond(&asked, Err(ErrorCode::NotCoordinator), version)));
        let partition = &first.topics[0].partitions[0];
        assert_eq!((partition.partition_index, partition.committed_offset, partition.error_code), (3, -1, 16));
        assert_eq!((second.error_code, second.topics.len()), (16, 0));
    }
}
