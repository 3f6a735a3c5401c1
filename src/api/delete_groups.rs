//! DeleteGroups: groups without members are removed, with their offsets.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{DeletableGroupResult, DeleteGroupsRequestData, DeleteGroupsResponseData};

use super::{Context, mentions};
use crate::cluster::Operation;
use crate::coordinator::group::GroupId;
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

/// Each deletion waits for its own commit.
const MAX_GROUPS: usize = 10_000;

pub async fn handle(context: &Context, mut request: DeleteGroupsRequestData) -> DeleteGroupsResponseData {
    let allowed = mentions::check_length(&mut request.groups_names, MAX_GROUPS);
    let mut results = Vec::new();
    for (group_id, _) in mentions::distinct(&request.groups_names, KafkaString::as_str) {
        let code = match &allowed {
            Ok(()) => delete(context, group_id).await.err().unwrap_or(ErrorCode::None),
            Err(refusal) => refusal.code,
        };
        results.push(DeletableGroupResult {
            group_id: group_id.clone(),
            error_code: code.code(),
            ..Default::default()
        });
    }
    DeleteGroupsResponseData { results, ..Default::default() }
}

async fn delete(context: &Context, group_id: &KafkaString) -> Result<(), ErrorCode> {
    context.access.group(Operation::Delete, group_id.as_str())?;
    let target = GroupId::from(group_id);
    context.ask_group(group_id.as_str(), move |groups, now, reply| groups.delete(&target, now, reply)).await?
}
