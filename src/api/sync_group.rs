//! SyncGroup: a classic group's leader hands in the assignments, and each member collects its own.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{SyncGroupRequestData, SyncGroupResponseData};

use super::Context;
use crate::cluster::Operation;
use crate::coordinator::group::{Claim, GroupId, SyncRequest, SyncResult};
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

pub async fn handle(context: &Context, request: SyncGroupRequestData) -> SyncGroupResponseData {
    match sync(context, request).await {
        Ok(synced) => SyncGroupResponseData {
            protocol_type: synced.protocol_type.map(KafkaString::from),
            protocol_name: synced.protocol.map(KafkaString::from),
            assignment: synced.assignment,
            ..Default::default()
        },
        Err(code) => SyncGroupResponseData { error_code: code.code(), ..Default::default() },
    }
}

async fn sync(context: &Context, request: SyncGroupRequestData) -> SyncResult {
    if context.version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return Err(ErrorCode::InconsistentGroupProtocol);
    }
    context.access.group(Operation::Read, request.group_id.as_str())?;
    let group_id = GroupId::from(&request.group_id);
    let (target, sync) = (group_id.clone(), read(request));
    context.wait_in_group(group_id.as_str(), move |groups, now, reply| groups.sync(&target, sync, now, reply)).await?
}

fn read(request: SyncGroupRequestData) -> SyncRequest {
    let assignments = request.assignments.iter();
    SyncRequest {
        claim: Claim::from_wire(&request.member_id, request.group_instance_id.as_ref(), request.generation_id),
        protocol_type: request.protocol_type.as_ref().map(KafkaString::to_string),
        protocol: request.protocol_name.as_ref().map(KafkaString::to_string),
        assignments: assignments
            .map(|one| ((&one.member_id).into(), Bytes::copy_from_slice(&one.assignment)))
            .collect(),
    }
}
