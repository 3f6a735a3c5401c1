//! CreateAcls. Once it is answered, the entries are in force on this node.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{AclCreation, AclCreationResult, CreateAclsRequestData, CreateAclsResponseData};

use super::acl_fields::{self, known};
use super::{Context, mentions, topic_changes};
use crate::cluster::{Acl, Operation, PatternKind, Permission, ResourceKind, Rule};
use crate::controller::{AddAcls, REQUEST_MAX_ACLS};
use crate::wire::Refusal;

pub const VERSIONS: RangeInclusive<i16> = 1..=3;

pub async fn handle(context: &Context, mut request: CreateAclsRequestData) -> CreateAclsResponseData {
    let length = mentions::check_length(&mut request.creations, REQUEST_MAX_ACLS);
    let allowed = acl_fields::admit(context, Operation::Alter).and(length);
    let screened = request.creations.iter().map(|creation| allowed.clone().and_then(|()| read(creation)));
    let verdicts = topic_changes::decide(context, screened, AddAcls).await;
    if let count @ 1.. = verdicts.iter().flatten().count() {
        tracing::info!("{:?} added {count} ACL(s)", context.access.requester.principal());
    }
    let answer = |(error_code, error_message)| AclCreationResult { error_code, error_message, ..Default::default() };
    let results = verdicts.iter().map(topic_changes::error_fields).map(answer).collect();
    CreateAclsResponseData { results, ..Default::default() }
}

fn read(creation: &AclCreation) -> Result<Acl, Refusal> {
    Ok(Acl {
        kind: known("resource type", creation.resource_type, ResourceKind::from_wire)?,
        pattern: known("pattern type", creation.resource_pattern_type, PatternKind::from_wire)?,
        name: creation.resource_name.to_string(),
        rule: Rule {
            principal: creation.principal.to_string(),
            host: creation.host.to_string(),
            operation: known("operation", creation.operation, Operation::from_wire)?,
            permission: known("permission", creation.permission_type, Permission::from_wire)?,
        },
    })
}
