//! DeleteAcls: removes the entries that filters match, and lists them.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    DeleteAclsFilter, DeleteAclsFilterResult, DeleteAclsMatchingAcl, DeleteAclsRequestData, DeleteAclsResponseData,
};

use super::{Context, acl_fields, mentions, topic_changes};
use crate::cluster::{Acl, AclFilter, Operation};
use crate::controller::{REQUEST_MAX_ACLS, RemoveAcls};
use crate::wire::Refusal;

pub const VERSIONS: RangeInclusive<i16> = 1..=3;

pub async fn handle(context: &Context, mut request: DeleteAclsRequestData) -> DeleteAclsResponseData {
    let length = mentions::check_length(&mut request.filters, REQUEST_MAX_ACLS);
    let allowed = acl_fields::admit(context, Operation::Alter).and(length);
    let screened = request.filters.iter().map(|filter| allowed.clone().and_then(|()| read(filter)));
    let verdicts = topic_changes::decide(context, screened, RemoveAcls).await;
    if let count @ 1.. = verdicts.iter().flatten().map(Vec::len).sum::<usize>() {
        tracing::info!("{:?} removed {count} ACL(s)", context.access.requester.principal());
    }
    DeleteAclsResponseData { filter_results: verdicts.into_iter().map(answer).collect(), ..Default::default() }
}

fn read(filter: &DeleteAclsFilter) -> Result<AclFilter, Refusal> {
    acl_fields::filter(
        [filter.resource_type_filter, filter.pattern_type_filter, filter.operation, filter.permission_type],
        [&filter.resource_name_filter, &filter.principal_filter, &filter.host_filter],
    )
}

fn answer(verdict: Result<Vec<Acl>, Refusal>) -> DeleteAclsFilterResult {
    let show = |Acl { kind, pattern, name, rule }| DeleteAclsMatchingAcl {
        error_message: None,
        resource_type: kind as i8,
        resource_name: name.into(),
        pattern_type: pattern as i8,
        principal: rule.principal.into(),
        host: rule.host.into(),
        operation: rule.operation as i8,
        permission_type: rule.permission as i8,
        ..Default::default()
    };
    let (error_code, error_message) = topic_changes::error_fields(&verdict);
    let matching_acls = verdict.into_iter().flatten().map(show).collect();
    DeleteAclsFilterResult { error_code, error_message, matching_acls, ..Default::default() }
}
