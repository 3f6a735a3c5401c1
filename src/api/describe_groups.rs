//! DescribeGroups: the state and the members of classic groups.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kacrab_protocol::generated::{DescribeGroupsRequestData, DescribeGroupsResponseData};

use super::{Context, access, group_insight, mentions};
use crate::cluster::{Operation, ResourceKind};
use crate::coordinator::Outcome;
use crate::coordinator::group::{DescribedMember, Description, GroupId, InstanceId};
use crate::wire::{ErrorCode, extension};

pub const VERSIONS: RangeInclusive<i16> = 0..=6;

/// Earlier versions show a group that does not exist as Dead, with no error.
const FIRST_VERSION_WITH_GROUP_NOT_FOUND: i16 = 6;

pub async fn handle(context: &Context, mut request: DescribeGroupsRequestData) -> DescribeGroupsResponseData {
    let allowed = mentions::check_length(&mut request.groups, mentions::READ_MAX_MENTIONS);
    let (question, mut groups) = (extension::read(&request._unknown_tagged_fields), Vec::new());
    for (group_id, _) in mentions::distinct(&request.groups, KafkaString::as_str) {
        let found = match &allowed {
            Ok(()) => describe(context, group_id).await,
            Err(refusal) => Err(refusal.code),
        };
        let insight = match question.filter(|_| found.is_ok()) {
            Some(question) => Some(group_insight::describe(context, group_id.as_str(), question).await),
            None => None,
        };
        let (found, insight) = insight.transpose().map_or_else(|code| (Err(code), None), |it| (found, it));
        let mut group = respond(found, group_id.as_str(), context.version);
        group._unknown_tagged_fields = insight.as_ref().map(extension::attach).unwrap_or_default();
        let is_asked = request.include_authorized_operations && group.error_code == ErrorCode::None.code();
        let authorized_operations = if is_asked {
            context.access.operations(ResourceKind::Group, group_id.as_str())
        } else {
            access::NOT_ASKED
        };
        groups.push(DescribedGroup { group_id: group_id.clone(), authorized_operations, ..group });
    }
    DescribeGroupsResponseData { groups, ..Default::default() }
}

async fn describe(context: &Context, group_id: &KafkaString) -> Result<Option<Description>, ErrorCode> {
    context.access.group(Operation::Describe, group_id.as_str())?;
    let target = GroupId::from(group_id);
    context.ask_group(group_id.as_str(), move |groups, _, reply| Outcome::answer(reply, groups.describe(&target))).await
}

fn respond(found: Result<Option<Description>, ErrorCode>, group_id: &str, version: i16) -> DescribedGroup {
    let dead = DescribedGroup { group_state: KafkaString::from_static("Dead"), ..Default::default() };
    match found {
        Ok(Some(group)) => DescribedGroup {
            group_state: KafkaString::from_static(group.state.name()),
            protocol_type: group.protocol_type.unwrap_or_default().into(),
            protocol_data: group.protocol.unwrap_or_default().into(),
            members: group.members.into_iter().map(show_member).collect(),
            ..Default::default()
        },
        Ok(None) if version < FIRST_VERSION_WITH_GROUP_NOT_FOUND => dead,
        Ok(None) => DescribedGroup {
            error_code: ErrorCode::GroupIdNotFound.code(),
            // Cut short, because a client refuses a text that is longer than the longest id.
            error_message: Some(format!("Group {group_id:.255} not found.").into()),
            ..dead
        },
        Err(code) => DescribedGroup::default().with_error_code(code.code()),
    }
}

fn show_member(member: DescribedMember) -> DescribedGroupMember {
    DescribedGroupMember {
        member_id: member.id.to_wire(),
        group_instance_id: member.instance_id.as_ref().map(InstanceId::to_wire),
        client_id: member.client_id.into(),
        client_host: member.client_host.into(),
        member_metadata: member.metadata,
        member_assignment: member.assignment,
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;

    use super::*;

    #[test]
    fn missing_group_is_dead_to_old_clients_and_not_found_to_new_ones() {
        for version in VERSIONS {
            let group = respond(Ok(None), "g", version);
            group.write(&mut BytesMut::new(), version).unwrap();
            assert_eq!((group.group_state.as_str(), group.error_code), ("Dead", if version < 6 { 0 } else { 69 }));
        }
    }
}
