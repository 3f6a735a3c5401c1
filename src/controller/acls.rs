//! Adding and removing ACLs.

use std::collections::BTreeSet;

use rkyv::{Archive, Deserialize, Serialize};

use super::{Controller, Decision, Verdicts, limits};
use crate::cluster::{Acl, AclFilter, CLUSTER_NAME, MetadataRecord, ResourceKind};
use crate::wire::{ErrorCode, Refusal};

/// That one request may add or remove. This is Kafka's limit.
pub const REQUEST_MAX_ACLS: usize = 10_000;
const CLUSTER_MAX_ACLS: usize = 100_000;
/// Of an entry's name, principal and host together.
const ACL_MAX_BYTES: usize = 2000;
const REQUEST_MAX_BYTES: usize = 2 << 20;
/// The entries that one request's filters may look at: some milliseconds' worth.
const MATCHING_MAX_WORK: usize = 10 * CLUSTER_MAX_ACLS;

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct AddAcls(pub Vec<Acl>);

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct RemoveAcls(pub Vec<AclFilter>);

impl Controller {
    /// One that exists already is no error.
    pub(super) fn add_acls(&self, acls: &[Acl]) -> Decision<Verdicts<()>> {
        if let Err(refusal) = check_amount(acls.len(), acls.iter().map(Acl::text_bytes).sum()) {
            return Decision::without_records(vec![Err(refusal); acls.len()]);
        }
        let (known, mut added) = (self.image.acls(), BTreeSet::new());
        let mut reply = Vec::new();
        for acl in acls {
            let is_new = !known.contains(acl) && !added.contains(acl);
            let room = || limits::check_total("ACLs", known.count() + added.len(), CLUSTER_MAX_ACLS);
            let verdict = if is_new { check(acl).and_then(|()| room()) } else { Ok(()) };
            added.extend((is_new && verdict.is_ok()).then_some(acl));
            reply.push(verdict);
        }
        Decision { records: added.into_iter().cloned().map(MetadataRecord::AclAdded).collect(), reply }
    }

    /// A filter removes all that it matches, or nothing.
    pub(super) fn remove_acls(&self, filters: &[AclFilter]) -> Decision<Verdicts<Vec<Acl>>> {
        let (mut removed, mut work, mut count, mut size_bytes) = (BTreeSet::new(), 0, 0, 0);
        let decide = |filter| {
            limits::check_request("ACLs to look through", work, MATCHING_MAX_WORK)?;
            let matched = self.image.acls().matching(filter, &mut work);
            let total = (count + matched.len(), size_bytes + matched.iter().map(Acl::text_bytes).sum::<usize>());
            check_amount(total.0, total.1)?;
            (count, size_bytes) = total;
            removed.extend(matched.iter().cloned());
            Ok(matched)
        };
        let reply = filters.iter().map(decide).collect();
        Decision { records: removed.into_iter().map(MetadataRecord::AclRemoved).collect(), reply }
    }
}

fn check_amount(count: usize, size_bytes: usize) -> Result<(), Refusal> {
    limits::check_request("ACLs", count, REQUEST_MAX_ACLS)?;
    limits::check_request("bytes of ACLs", size_bytes, REQUEST_MAX_BYTES)
}

fn check(acl: &Acl) -> Result<(), Refusal> {
    let message = if acl.name.is_empty() {
        "the resource's name is empty; give one, or * for all".into()
    } else if acl.kind == ResourceKind::Cluster && acl.name != CLUSTER_NAME {
        format!("the cluster has no other name than {CLUSTER_NAME}; use that")
    } else if acl.text_bytes() > ACL_MAX_BYTES {
        format!("an ACL's name, principal and host may have {ACL_MAX_BYTES} bytes together; shorten them")
    } else if !acl.rule.principal.contains(':') {
        format!("{:?} is not a principal; write User:name", acl.rule.principal)
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::InvalidRequest, message))
}
