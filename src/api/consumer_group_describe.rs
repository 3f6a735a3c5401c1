//! ConsumerGroupDescribe: the epochs, members and assignments of consumer groups.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kacrab_protocol::generated::{ConsumerGroupDescribeRequestData, ConsumerGroupDescribeResponseData};

use super::{Context, access, mentions};
use crate::cluster::{Image, Operation, ResourceKind};
use crate::coordinator::Outcome;
use crate::coordinator::group::{
    ConsumerDescription, DescribedConsumer, Epoch, GroupId, InstanceId, Partitions, TopicName, by_topic,
};
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

pub async fn handle(
    context: &Context,
    mut request: ConsumerGroupDescribeRequestData,
) -> ConsumerGroupDescribeResponseData {
    let allowed = mentions::check_length(&mut request.group_ids, mentions::READ_MAX_MENTIONS);
    let mut groups = Vec::new();
    for (group_id, _) in mentions::distinct(&request.group_ids, KafkaString::as_str) {
        let found = match &allowed {
            Ok(()) => describe(context, group_id).await,
            Err(refusal) => Err(refusal.code),
        };
        let group = hide_if_it_shows_too_much(context, respond(found, group_id.as_str(), &context.image()));
        let is_asked = request.include_authorized_operations && group.error_code == ErrorCode::None.code();
        let authorized_operations = if is_asked {
            context.access.operations(ResourceKind::Group, group_id.as_str())
        } else {
            access::NOT_ASKED
        };
        groups.push(DescribedGroup { group_id: group_id.clone(), authorized_operations, ..group });
    }
    ConsumerGroupDescribeResponseData { groups, ..Default::default() }
}

async fn describe(context: &Context, group_id: &KafkaString) -> Result<Option<ConsumerDescription>, ErrorCode> {
    if !context.image().config().groups.consumer.is_enabled {
        return Err(ErrorCode::UnsupportedVersion);
    }
    context.access.group(Operation::Describe, group_id.as_str())?;
    if group_id.is_empty() {
        return Err(ErrorCode::InvalidGroupId);
    }
    let target = GroupId::from(group_id);
    context
        .ask_group(group_id.as_str(), move |groups, _, reply| Outcome::answer(reply, groups.describe_consumer(&target)))
        .await
}

fn respond(found: Result<Option<ConsumerDescription>, ErrorCode>, group_id: &str, image: &Image) -> DescribedGroup {
    match found {
        Ok(Some(group)) => DescribedGroup {
            group_state: KafkaString::from_static(group.state.name()),
            group_epoch: group.epoch.0,
            assignment_epoch: group.target_epoch.0,
            assignor_name: KafkaString::from_static(group.assignor.name()),
            members: group.members.into_iter().map(|member| show_member(member, image)).collect(),
            ..Default::default()
        },
        Ok(None) => DescribedGroup {
            error_code: ErrorCode::GroupIdNotFound.code(),
            error_message: Some(format!("Group {group_id:.255} not found among the consumer groups.").into()),
            ..Default::default()
        },
        Err(code) => DescribedGroup::default().with_error_code(code.code()),
    }
}

fn hide_if_it_shows_too_much(context: &Context, group: DescribedGroup) -> DescribedGroup {
    let assignments = group.members.iter().flat_map(|member| [&member.assignment, &member.target_assignment]);
    let topics = assignments.flat_map(|assignment| &assignment.topic_partitions);
    let allowed = { topics }.try_for_each(|it| context.access.topic(Operation::Describe, it.topic_name.as_str()));
    match allowed {
        Ok(()) => group,
        Err(code) => DescribedGroup {
            error_code: code.code(),
            error_message: Some(KafkaString::from_static("the group has a topic that this user may not describe")),
            ..Default::default()
        },
    }
}

fn show_member(DescribedConsumer { id, epoch, profile, held, target }: DescribedConsumer, image: &Image) -> Member {
    Member {
        member_id: id.to_wire(),
        instance_id: profile.instance_id.as_ref().map(InstanceId::to_wire),
        rack_id: profile.rack.map(|rack| rack.to_string().into()),
        member_epoch: epoch.map_or(Epoch::AWAY, |epoch| epoch.0),
        client_id: profile.client_id.to_string().into(),
        client_host: profile.client_host.to_string().into(),
        subscribed_topic_names: profile.subscription.names.iter().map(TopicName::to_wire).collect(),
        subscribed_topic_regex: Some(profile.subscription.pattern.as_deref().unwrap_or_default().to_owned().into()),
        assignment: show_partitions(&held, image),
        target_assignment: show_partitions(&target, image),
        member_type: i8::from(profile.classic.is_none()),
        ..Default::default()
    }
}

/// A topic that has been deleted has no name to show.
fn show_partitions(partitions: &Partitions, image: &Image) -> Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(id, partitions)| {
        let topic_name = image.topic_by_id(id)?.name.to_string().into();
        Some(TopicPartitions { topic_id: id.to_wire(), topic_name, partitions, ..Default::default() })
    });
    Assignment { topic_partitions: topics.collect(), ..Default::default() }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;

    use super::*;
    use crate::config::Assignor;
    use crate::coordinator::group::ConsumerState;

    #[test]
    fn member_type_is_shown_from_the_second_version() {
        let (held, target) = Default::default();
        let members =
            vec![DescribedConsumer { id: "m".into(), epoch: None, profile: Default::default(), held, target }];
        let (state, epoch) = (ConsumerState::Stable, Epoch(3));
        let group = ConsumerDescription { state, epoch, target_epoch: epoch, assignor: Assignor::Range, members };
        for (version, member_type) in VERSIONS.zip([-1, 1]) {
            let mut bytes = BytesMut::new();
            respond(Ok(Some(group.clone())), "g", &Image::new(Default::default())).write(&mut bytes, version).unwrap();
            let member = &DescribedGroup::read(&mut bytes.freeze(), version).unwrap().members[0];
            assert_eq!((member.member_type, member.member_epoch), (member_type, -2));
        }
    }
}
