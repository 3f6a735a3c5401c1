//! What the three APIs for ACLs share: who may call them, and the filters' fields.

use kacrab_protocol::KafkaString;

use super::{Context, access};
use crate::cluster::{AclFilter, Operation, PatternFilter, PatternKind, Permission, ResourceKind};
use crate::wire::{ErrorCode, Refusal};

const ANY: i8 = 1;
const MATCH: i8 = 2;

pub fn admit(context: &Context, operation: Operation) -> Result<(), Refusal> {
    context.access.cluster(operation).map_err(access::denied)?;
    if context.access.has_authorizer() { Ok(()) } else { Err(access::no_authorizer()) }
}

pub fn known<T>(what: &str, number: i8, from_wire: fn(i8) -> Option<T>) -> Result<T, Refusal> {
    let unknown = || Refusal::new(ErrorCode::InvalidRequest, format!("{number} is not one {what}; name exactly one"));
    from_wire(number).ok_or_else(unknown)
}

fn any_or<T>(what: &str, number: i8, from_wire: fn(i8) -> Option<T>) -> Result<Option<T>, Refusal> {
    (number != ANY).then(|| known(what, number, from_wire)).transpose()
}

pub fn filter(
    [kind, pattern, operation, permission]: [i8; 4],
    texts: [&Option<KafkaString>; 3],
) -> Result<AclFilter, Refusal> {
    let [name, principal, host] = texts.map(|text| text.as_ref().map(KafkaString::to_string));
    Ok(AclFilter {
        kind: any_or("resource type", kind, ResourceKind::from_wire)?,
        pattern: match pattern {
            ANY => PatternFilter::Any,
            MATCH => PatternFilter::Applying,
            _ => PatternFilter::Only(known("pattern type", pattern, PatternKind::from_wire)?),
        },
        name,
        principal,
        host,
        operation: any_or("operation", operation, Operation::from_wire)?,
        permission: any_or("permission", permission, Permission::from_wire)?,
    })
}
