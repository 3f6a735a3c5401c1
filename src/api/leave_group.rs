//! LeaveGroup: members leave a classic group, or an administrator removes them.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{LeaveGroupRequestData, LeaveGroupResponseData, MemberIdentity, MemberResponse};

use super::Context;
use crate::cluster::Operation;
use crate::coordinator::group::{GroupId, InstanceId, Leaver, MemberId, stated_reason};
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

/// Earlier versions name one member, and give its code as the request's.
const FIRST_BATCHED_VERSION: i16 = 3;

pub async fn handle(context: &Context, request: LeaveGroupRequestData) -> LeaveGroupResponseData {
    if let Err(code) = context.access.group(Operation::Read, request.group_id.as_str()) {
        return respond(Vec::new(), Err(code), context.version);
    }
    let members = if context.version >= FIRST_BATCHED_VERSION {
        request.members
    } else {
        vec![MemberIdentity { member_id: request.member_id, ..Default::default() }]
    };
    let group_id = GroupId::from(&request.group_id);
    let leavers: Vec<_> = members.iter().map(read).collect();
    let codes = context
        .ask_group(request.group_id.as_str(), move |groups, now, reply| groups.leave(&group_id, &leavers, now, reply))
        .await;
    respond(members, codes.flatten(), context.version)
}

fn read(member: &MemberIdentity) -> Leaver {
    let instance_id = member.group_instance_id.as_ref().map(InstanceId::from);
    let reason = member.reason.as_ref().map(|reason| stated_reason(reason.as_str()));
    Leaver { member_id: MemberId::from_wire(&member.member_id), instance_id, reason }
}

fn respond(
    members: Vec<MemberIdentity>,
    codes: Result<Vec<ErrorCode>, ErrorCode>,
    version: i16,
) -> LeaveGroupResponseData {
    let answer = |(member, code): (MemberIdentity, ErrorCode)| MemberResponse {
        member_id: member.member_id,
        group_instance_id: member.group_instance_id,
        error_code: code.code(),
        ..Default::default()
    };
    let (code, members) = match codes {
        Ok(codes) if version >= FIRST_BATCHED_VERSION => {
            (ErrorCode::None, members.into_iter().zip(codes).map(answer).collect())
        }
        Ok(codes) => (codes.first().copied().unwrap_or(ErrorCode::None), Vec::new()),
        Err(code) => (code, Vec::new()),
    };
    LeaveGroupResponseData { error_code: code.code(), members, ..Default::default() }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;

    use super::*;

    #[test]
    fn members_code_is_the_requests_until_members_are_batched() {
        for version in VERSIONS {
            let response = respond(vec![MemberIdentity::default()], Ok(vec![ErrorCode::UnknownMemberId]), version);
            response.write(&mut BytesMut::new(), version).unwrap();
            let codes = (response.error_code, response.members.first().map(|member| member.error_code));
            assert_eq!(codes, if version < 3 { (25, None) } else { (0, Some(25)) });
        }
    }
}
