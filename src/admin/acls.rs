//! Listing, creating and deleting ACLs.

use std::fmt::Debug;

use kacrab_protocol::generated::{
    AclCreation, CreateAclsRequestData, DeleteAclsFilter, DeleteAclsRequestData, DescribeAclsRequestData,
};
use serde::Serialize;

use crate::client::{Client, Error, Node, Result, about, check, text};
use crate::cluster::{Acl, AclFilter, Operation, PatternFilter, PatternKind, Permission, ResourceKind, Rule};
use crate::wire::ErrorCode;

const ANY: i8 = 1;
const MATCH: i8 = 2;

/// Its words are those of Kafka's tools, in lower case: `transactional_id`, `describe_configs`.
#[derive(Clone, Debug, Serialize)]
pub struct AclView {
    pub principal: String,
    pub host: String,
    pub permission: String,
    pub operation: String,
    pub resource_type: String,
    pub pattern: String,
    pub resource_name: String,
}

impl From<&Acl> for AclView {
    fn from(acl: &Acl) -> Self {
        Self {
            principal: acl.rule.principal.clone(),
            host: acl.rule.host.clone(),
            permission: word(acl.rule.permission),
            operation: word(acl.rule.operation),
            resource_type: word(acl.kind),
            pattern: word(acl.pattern),
            resource_name: acl.name.clone(),
        }
    }
}

/// A variant's name in snake case.
pub fn word(variant: impl Debug) -> String {
    let name = format!("{variant:?}");
    let letters = name.char_indices().flat_map(|(place, letter)| {
        (place > 0 && letter.is_ascii_uppercase()).then_some('_').into_iter().chain([letter.to_ascii_lowercase()])
    });
    letters.collect()
}

pub async fn list(client: &Client, filter: &AclFilter) -> Result<Vec<Acl>> {
    let request = DescribeAclsRequestData {
        resource_type_filter: filter.kind.map_or(ANY, |kind| kind as i8),
        resource_name_filter: filter.name.as_deref().map(text),
        pattern_type_filter: match filter.pattern {
            PatternFilter::Any => ANY,
            PatternFilter::Applying => MATCH,
            PatternFilter::Only(pattern) => pattern as i8,
        },
        principal_filter: filter.principal.as_deref().map(text),
        host_filter: filter.host.as_deref().map(text),
        operation: filter.operation.map_or(ANY, |operation| operation as i8),
        permission_type: filter.permission.map_or(ANY, |permission| permission as i8),
        ..Default::default()
    };
    let response = client.ask(Node::Any, &request).await?;
    check(response.error_code, response.error_message.as_ref()).map_err(about("cannot list ACLs"))?;
    let all = response.resources.iter().flat_map(|resource| resource.acls.iter().map(move |it| (resource, it)));
    let acls = all.map(|(resource, it)| {
        let (operation, permission) = (Operation::from_wire(it.operation)?, Permission::from_wire(it.permission_type)?);
        Some(Acl {
            kind: ResourceKind::from_wire(resource.resource_type)?,
            pattern: PatternKind::from_wire(resource.pattern_type)?,
            name: resource.resource_name.to_string(),
            rule: Rule { principal: it.principal.to_string(), host: it.host.to_string(), operation, permission },
        })
    });
    let unknown = || Error::new(ErrorCode::UnsupportedVersion, "an ACL is of a kind that this release does not know");
    acls.collect::<Option<_>>().ok_or_else(unknown)
}

pub async fn create(client: &Client, acls: &[Acl]) -> Result<()> {
    let creations = acls.iter().map(|acl| AclCreation {
        resource_type: acl.kind as i8,
        resource_name: text(&acl.name),
        resource_pattern_type: acl.pattern as i8,
        principal: text(&acl.rule.principal),
        host: text(&acl.rule.host),
        operation: acl.rule.operation as i8,
        permission_type: acl.rule.permission as i8,
        ..Default::default()
    });
    let request = CreateAclsRequestData { creations: creations.collect(), ..Default::default() };
    let results = client.on_controller(&request, |it| Some(it.results.first()?.error_code)).await?.results;
    results
        .iter()
        .try_for_each(|it| check(it.error_code, it.error_message.as_ref()))
        .map_err(about("cannot create an ACL"))
}

/// Just these, so that nothing goes that a preview did not show.
pub async fn delete(client: &Client, acls: &[Acl]) -> Result<()> {
    let filters = acls.iter().map(|acl| DeleteAclsFilter {
        resource_type_filter: acl.kind as i8,
        resource_name_filter: Some(text(&acl.name)),
        pattern_type_filter: acl.pattern as i8,
        principal_filter: Some(text(&acl.rule.principal)),
        host_filter: Some(text(&acl.rule.host)),
        operation: acl.rule.operation as i8,
        permission_type: acl.rule.permission as i8,
        ..Default::default()
    });
    let request = DeleteAclsRequestData { filters: filters.collect(), ..Default::default() };
    let response = client.on_controller(&request, |it| Some(it.filter_results.first()?.error_code)).await?;
    let outcome = response.filter_results.iter().try_for_each(|result| {
        check(result.error_code, result.error_message.as_ref())?;
        result.matching_acls.iter().try_for_each(|it| check(it.error_code, it.error_message.as_ref()))
    });
    outcome.map_err(about("cannot delete an ACL"))
}
