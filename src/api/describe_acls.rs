//! DescribeAcls: the entries that a filter matches, by resource.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    AclDescription, DescribeAclsRequestData, DescribeAclsResource, DescribeAclsResponseData,
};

use super::{Context, acl_fields, topic_changes};
use crate::cluster::{Acl, Operation};

pub const VERSIONS: RangeInclusive<i16> = 1..=3;

pub async fn handle(context: &Context, request: DescribeAclsRequestData) -> DescribeAclsResponseData {
    let filter = acl_fields::admit(context, Operation::Describe).and_then(|()| {
        acl_fields::filter(
            [request.resource_type_filter, request.pattern_type_filter, request.operation, request.permission_type],
            [&request.resource_name_filter, &request.principal_filter, &request.host_filter],
        )
    });
    let (error_code, error_message) = topic_changes::error_fields(&filter);
    let found = filter.map(|filter| context.image().acls().matching(&filter, &mut 0)).unwrap_or_default();
    let resources = found.chunk_by(|a, b| (a.kind, a.pattern, &a.name) == (b.kind, b.pattern, &b.name));
    DescribeAclsResponseData {
        error_code,
        error_message,
        resources: resources.map(show).collect(),
        ..Default::default()
    }
}

fn show(acls: &[Acl]) -> DescribeAclsResource {
    let describe = |Acl { rule, .. }: &Acl| AclDescription {
        principal: rule.principal.clone().into(),
        host: rule.host.clone().into(),
        operation: rule.operation as i8,
        permission_type: rule.permission as i8,
        ..Default::default()
    };
    DescribeAclsResource {
        resource_type: acls[0].kind as i8,
        resource_name: acls[0].name.clone().into(),
        pattern_type: acls[0].pattern as i8,
        acls: acls.iter().map(describe).collect(),
        ..Default::default()
    }
}
