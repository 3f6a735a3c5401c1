//! One access control entry, and the filters that pick entries. The numbers are those of Kafka's protocol.

use rkyv::{Archive, Deserialize, Serialize};

pub const CLUSTER_NAME: &str = "kafka-cluster";
/// As a literal name it stands for every resource of a kind, and as a host for every host.
pub(super) const WILDCARD: &str = "*";

macro_rules! numbered {
    ($($name:ident { $($variant:ident = $number:literal),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
        pub enum $name {
            $($variant = $number),*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn from_wire(number: i8) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| *known as i8 == number)
            }
        }
    )*};
}

numbered! {
    ResourceKind { Topic = 2, Group = 3, Cluster = 4, TransactionalId = 5, DelegationToken = 6, User = 7 }
    PatternKind { Literal = 3, Prefixed = 4 }
    Permission { Deny = 2, Allow = 3 }
    Operation {
        All = 2, Read = 3, Write = 4, Create = 5, Delete = 6, Alter = 7, Describe = 8, ClusterAction = 9,
        DescribeConfigs = 10, AlterConfigs = 11, IdempotentWrite = 12, CreateTokens = 13, DescribeTokens = 14,
        TwoPhaseCommit = 15
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub struct Acl {
    pub kind: ResourceKind,
    pub pattern: PatternKind,
    pub name: String,
    pub rule: Rule,
}

/// Ordered by principal first, which [`super::Acls`] relies on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub struct Rule {
    pub principal: String,
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

impl Acl {
    pub fn text_bytes(&self) -> usize {
        self.name.len() + self.rule.principal.len() + self.rule.host.len()
    }
}

impl Rule {
    /// A grant to change or read a thing includes seeing it. A denial covers only what it names.
    pub(super) fn covers(&self, wanted: Operation) -> bool {
        use Operation::{All, Alter, AlterConfigs, Delete, Describe, DescribeConfigs, Read, Write};
        let is_implied = matches!(
            (self.operation, wanted),
            (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        );
        self.operation == All || self.operation == wanted || (is_implied && self.permission == Permission::Allow)
    }
}

/// What is `None` matches anything.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct AclFilter {
    pub kind: Option<ResourceKind>,
    pub pattern: PatternFilter,
    pub name: Option<String>,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum PatternFilter {
    Any,
    /// Every entry that applies to a resource of this name.
    Applying,
    Only(PatternKind),
}

impl AclFilter {
    pub(super) fn matches_name(&self, pattern: PatternKind, name: &str) -> bool {
        match (self.name.as_deref(), self.pattern, pattern) {
            (None, ..) => true,
            (Some(wanted), PatternFilter::Applying, PatternKind::Literal) => name == wanted || name == WILDCARD,
            (Some(wanted), PatternFilter::Applying, PatternKind::Prefixed) => wanted.starts_with(name),
            (Some(wanted), ..) => name == wanted,
        }
    }

    pub(super) fn matches_kinds(&self, kind: ResourceKind, pattern: PatternKind) -> bool {
        self.kind.is_none_or(|wanted| wanted == kind)
            && !matches!(self.pattern, PatternFilter::Only(wanted) if wanted != pattern)
    }

    pub(super) fn matches_rule(&self, rule: &Rule) -> bool {
        self.principal.as_ref().is_none_or(|wanted| *wanted == rule.principal)
            && self.host.as_ref().is_none_or(|wanted| *wanted == rule.host)
            && self.operation.is_none_or(|wanted| wanted == rule.operation)
            && self.permission.is_none_or(|wanted| wanted == rule.permission)
    }
}
