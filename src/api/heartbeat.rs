//! Heartbeat: a member of a classic group keeps its session, and learns of a rebalance.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{HeartbeatRequestData, HeartbeatResponseData};

use super::Context;
use crate::cluster::Operation;
use crate::coordinator::group::{Claim, GroupId};
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=4;

pub async fn handle(context: &Context, request: HeartbeatRequestData) -> HeartbeatResponseData {
    if let Err(code) = context.access.group(Operation::Read, request.group_id.as_str()) {
        return HeartbeatResponseData { error_code: code.code(), ..Default::default() };
    }
    let group_id = GroupId::from(&request.group_id);
    let claim = Claim::from_wire(&request.member_id, request.group_instance_id.as_ref(), request.generation_id);
    let result = context
        .ask_group(request.group_id.as_str(), move |groups, now, reply| groups.heartbeat(&group_id, &claim, now, reply))
        .await;
    let code = match result.flatten() {
        // The member will be given a whole session once its group has loaded, and an error would make it search anew.
        Ok(()) | Err(ErrorCode::CoordinatorLoadInProgress) => ErrorCode::None,
        Err(code) => code,
    };
    HeartbeatResponseData { error_code: code.code(), ..Default::default() }
}
