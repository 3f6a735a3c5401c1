//! Whether a request's sender may do what it asks. A refusal is logged and counted here.

use std::rc::Rc;

use super::Broker;
use super::table::APIS;
use crate::cluster::{CLUSTER_NAME, Operation, Requester, ResourceKind};
use crate::wire::{ErrorCode, Refusal};

/// The operations that a response can list for each kind of resource.
const ON_TOPIC: &[Operation] = {
    use Operation::{Alter, AlterConfigs, Create, Delete, Describe, DescribeConfigs, Read, Write};
    &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
};
const ON_GROUP: &[Operation] = {
    use Operation::{AlterConfigs, Delete, Describe, DescribeConfigs, Read};
    &[Read, Delete, Describe, DescribeConfigs, AlterConfigs]
};
const ON_CLUSTER: &[Operation] = {
    use Operation::{Alter, AlterConfigs, ClusterAction, Create, Describe, DescribeConfigs, IdempotentWrite};
    &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
};

/// A search through more would hold up the shard.
const QUICKLY_SEARCHED_ACLS: usize = 1000;

/// For a list of operations that was not asked for.
pub(super) const NOT_ASKED: i32 = i32::MIN;

#[derive(Clone)]
pub(super) struct Access {
    broker: Rc<Broker>,
    pub requester: Rc<Requester>,
    /// Of the request's API, in the table.
    row: usize,
    is_quiet: bool,
}

impl Access {
    pub fn new(broker: Rc<Broker>, requester: Rc<Requester>, row: usize) -> Self {
        Self { broker, requester, row, is_quiet: false }
    }

    /// For checks that only choose what to show, or that another check follows.
    pub fn quietly(&self) -> Self {
        Self { is_quiet: true, ..self.clone() }
    }

    pub fn has_authorizer(&self) -> bool {
        self.broker.config.security.authorizer.is_some()
    }

    pub fn topic(&self, operation: Operation, name: &str) -> Result<(), ErrorCode> {
        self.check(operation, ResourceKind::Topic, name, ErrorCode::TopicAuthorizationFailed)
    }

    pub fn group(&self, operation: Operation, id: &str) -> Result<(), ErrorCode> {
        self.check(operation, ResourceKind::Group, id, ErrorCode::GroupAuthorizationFailed)
    }

    pub fn transaction(&self, operation: Operation, id: &str) -> Result<(), ErrorCode> {
        self.check(operation, ResourceKind::TransactionalId, id, ErrorCode::TransactionalIdAuthorizationFailed)
    }

    pub fn cluster(&self, operation: Operation) -> Result<(), ErrorCode> {
        self.check(operation, ResourceKind::Cluster, CLUSTER_NAME, ErrorCode::ClusterAuthorizationFailed)
    }

    /// A right on the cluster stands for the same on each topic.
    pub fn cluster_or_topic(&self, operation: Operation, name: &str) -> Result<(), ErrorCode> {
        self.quietly().cluster(operation).or_else(|_| self.topic(operation, name))
    }

    pub async fn may_write_some_topic(&self) -> bool {
        let (image, requester) = (self.broker.shard.published.image(), Requester::clone(&self.requester));
        let is_quick = image.acls().count() <= QUICKLY_SEARCHED_ACLS;
        let search = move || Ok(image.allows_on_any(&requester, Operation::Write, ResourceKind::Topic));
        if is_quick { search() } else { self.broker.shard.disk.workers.run(search).await }.unwrap_or(false)
    }

    /// As a set with a bit for each.
    pub fn operations(&self, kind: ResourceKind, name: &str) -> i32 {
        let possible = match kind {
            ResourceKind::Topic => ON_TOPIC,
            ResourceKind::Group => ON_GROUP,
            _ => ON_CLUSTER,
        };
        possible.iter().filter(|operation| self.allows(**operation, kind, name)).map(|it| 1 << *it as i32).sum()
    }

    /// None are shown to one who may not describe the cluster.
    pub fn cluster_operations(&self, is_asked: bool) -> i32 {
        match is_asked.then(|| self.allows(Operation::Describe, ResourceKind::Cluster, CLUSTER_NAME)) {
            None => NOT_ASKED,
            Some(false) => 0,
            Some(true) => self.operations(ResourceKind::Cluster, CLUSTER_NAME),
        }
    }

    fn allows(&self, operation: Operation, kind: ResourceKind, name: &str) -> bool {
        !self.has_authorizer() || self.broker.shard.published.glance().allows(&self.requester, operation, kind, name)
    }

    fn check(&self, operation: Operation, kind: ResourceKind, name: &str, code: ErrorCode) -> Result<(), ErrorCode> {
        let api = &APIS[self.row];
        debug_assert!(
            api.needs.contains(&(operation, kind)),
            "the table lacks {operation:?} on {kind:?} for {:?}",
            api.key
        );
        if self.allows(operation, kind, name) {
            return Ok(());
        }
        if !self.is_quiet {
            self.broker.metrics.refusals.inc();
            let api = format_args!("{:?}", api.key);
            self.broker.security.audit.refused_request(&self.requester, &api, (operation, kind, name));
        }
        Err(code)
    }
}

/// For the responses that have room for words.
pub(super) fn denied(code: ErrorCode) -> Refusal {
    Refusal::new(code, "authorization failed; the broker's log names the ACL that is lacking")
}

pub(super) fn no_authorizer() -> Refusal {
    Refusal::new(ErrorCode::SecurityDisabled, "no authorizer is configured on the broker; set authorizer.class.name")
}
