//! JoinGroup: a member of a classic group asks for a place in its next generation.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{
    JoinGroupRequestData, JoinGroupRequestProtocol, JoinGroupResponseData, JoinGroupResponseMember,
};

use super::Context;
use crate::cluster::Operation;
use crate::coordinator::group::{
    GroupId, InstanceId, JoinRefusal, JoinRequest, JoinResult, Joined, JoinedMember, MemberId, Profile, Protocol,
    stated_reason,
};
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=9;

pub async fn handle(context: &Context, request: JoinGroupRequestData) -> JoinGroupResponseData {
    let group_id = GroupId::from(&request.group_id);
    let member_id = MemberId::from_wire(&request.member_id);
    if let Err(code) = context.access.group(Operation::Read, group_id.as_str()) {
        return respond(Err(code.into()), None);
    }
    let join = read(request, context.version, &context.client_id, context.access.requester.host);
    let target = group_id.clone();
    let result =
        context.wait_in_group(group_id.as_str(), move |groups, now, reply| groups.join(&target, join, now, reply));
    respond(result.await.unwrap_or_else(|code| Err(code.into())), member_id)
}

/// Consumes the request, so that its frame is not kept while the join is held.
fn read(request: JoinGroupRequestData, version: i16, client_id: &str, client_host: IpAddr) -> JoinRequest {
    let timeout = |timeout_ms: i32| Duration::from_millis(timeout_ms.try_into().unwrap_or(0));
    let copy = |protocol: &JoinGroupRequestProtocol| Protocol {
        name: protocol.name.to_string(),
        metadata: Bytes::copy_from_slice(&protocol.metadata),
    };
    JoinRequest {
        member_id: MemberId::from_wire(&request.member_id),
        protocol_type: request.protocol_type.to_string(),
        profile: Profile {
            instance_id: request.group_instance_id.as_ref().map(InstanceId::from),
            client_id: client_id.to_owned(),
            client_host: as_java_prints(client_host),
            session_timeout: timeout(request.session_timeout_ms),
            rebalance_timeout: timeout(if version == 0 {
                request.session_timeout_ms
            } else {
                request.rebalance_timeout_ms
            }),
            protocols: request.protocols.iter().map(copy).collect(),
        },
        reason: request.reason.as_ref().map(|reason| stated_reason(reason.as_str())),
        can_take_member_id_first: version >= 4,
        can_skip_assignment: version >= 9,
    }
}

/// Tools that show a member's host expect the leading slash, and an IPv6 address with no `::`.
pub(super) fn as_java_prints(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(address) => format!("/{address}"),
        IpAddr::V6(address) => format!("/{}", address.segments().map(|segment| format!("{segment:x}")).join(":")),
    }
}

fn respond(result: JoinResult, claimed_id: Option<MemberId>) -> JoinGroupResponseData {
    let (code, member_id) = match result {
        Ok(joined) => return accept(joined),
        Err(JoinRefusal::MemberIdRequired(id)) => (ErrorCode::MemberIdRequired, Some(id)),
        // The group has forgotten the id.
        Err(JoinRefusal::Code(ErrorCode::GroupMaxSizeReached)) => (ErrorCode::GroupMaxSizeReached, None),
        Err(JoinRefusal::Code(code)) => (code, claimed_id),
    };
    let member_id = member_id.as_ref().map(MemberId::to_wire).unwrap_or_default();
    JoinGroupResponseData { error_code: code.code(), member_id, ..Default::default() }
}

fn accept(joined: Joined) -> JoinGroupResponseData {
    let show = |member: JoinedMember| JoinGroupResponseMember {
        member_id: member.id.to_wire(),
        group_instance_id: member.instance_id.as_ref().map(InstanceId::to_wire),
        metadata: member.metadata,
        ..Default::default()
    };
    JoinGroupResponseData {
        generation_id: joined.generation.0,
        protocol_type: joined.protocol_type.map(KafkaString::from),
        protocol_name: joined.protocol.map(KafkaString::from),
        leader: joined.leader.as_ref().map(MemberId::to_wire).unwrap_or_default(),
        skip_assignment: joined.skip_assignment,
        member_id: joined.member_id.to_wire(),
        members: joined.members.into_iter().map(show).collect(),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_version_rebalances_within_its_session_timeout() {
        let request = JoinGroupRequestData { session_timeout_ms: 7000, rebalance_timeout_ms: -1, ..Default::default() };
        let timeout = |version| read(request.clone(), version, "", [127, 0, 0, 1].into()).profile.rebalance_timeout;
        assert_eq!([timeout(0), timeout(1)], [Duration::from_secs(7), Duration::ZERO]);
    }

    #[test]
    fn hosts_are_shown_as_kafka_shows_them() {
        let shown = ["10.0.0.1", "::ffff:10.0.0.1", "::1"].map(|address| as_java_prints(address.parse().unwrap()));
        assert_eq!(shown, ["/10.0.0.1", "/10.0.0.1", "/0:0:0:0:0:0:0:1"]);
    }

    #[test]
    fn refusal_carries_the_member_id_to_go_on_with() {
        let id = |refusal| respond(Err(refusal), Some("claimed".into())).member_id.to_string();
        assert_eq!(id(JoinRefusal::MemberIdRequired("new".into())), "new");
        assert_eq!(id(ErrorCode::NotCoordinator.into()), "claimed");
        assert_eq!(id(ErrorCode::GroupMaxSizeReached.into()), "");
    }
}
