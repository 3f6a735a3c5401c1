//! Who may log in, what each may do, and how fast.

use std::sync::Arc;

use super::Image;
use crate::cluster::{Acls, Credential, Operation, Quotas, Requester, ResourceKind};
use crate::wire::ScramHash;

impl Image {
    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    /// It is another `Arc` after any change.
    pub fn quotas(&self) -> &Arc<Quotas> {
        &self.quotas
    }

    pub fn credential(&self, user: &str, hash: ScramHash) -> Option<&Credential> {
        self.credentials.get(&(user.to_owned(), hash)).map(Arc::as_ref)
    }

    /// In order of user.
    pub fn credentials(&self) -> impl ExactSizeIterator<Item = (&str, ScramHash, &Credential)> {
        self.credentials.iter().map(|((user, hash), credential)| (user.as_str(), *hash, &**credential))
    }

    /// True for everybody where there is no authorizer.
    pub fn is_super_user(&self, requester: &Requester) -> bool {
        let authorizer = self.config.security.authorizer.as_ref();
        authorizer.is_none_or(|authorizer| authorizer.super_users.contains(requester.principal()))
    }

    pub fn allows(&self, requester: &Requester, operation: Operation, kind: ResourceKind, name: &str) -> bool {
        self.is_super_user(requester)
            || self.acls.verdict(requester, operation, kind, name).unwrap_or_else(|| self.allows_unlisted())
    }

    /// Whether there is any resource of this kind on which it is allowed.
    pub fn allows_on_any(&self, requester: &Requester, operation: Operation, kind: ResourceKind) -> bool {
        // No entry but a wildcard applies to the empty name.
        self.allows(requester, operation, kind, "") || self.acls.grants_any(requester, operation, kind)
    }

    fn allows_unlisted(&self) -> bool {
        self.config.security.authorizer.as_ref().is_some_and(|authorizer| authorizer.allows_unlisted)
    }
}
