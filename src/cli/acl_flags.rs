//! How the `acl` commands name ACLs, and show them.

use std::fmt::Debug;

use super::output::table;
use crate::admin::acls::{AclView, word};
use crate::cluster::{Acl, AclFilter, CLUSTER_NAME, Operation, PatternFilter, PatternKind, Permission, ResourceKind};

#[derive(clap::Args)]
pub struct Resources {
    /// A topic, or * for all. May be repeated, like the next two.
    #[arg(short, long = "topic", value_name = "NAME")]
    topics: Vec<String>,
    /// A group.
    #[arg(short, long = "group", value_name = "NAME")]
    groups: Vec<String>,
    /// A transactional id.
    #[arg(long = "transactional-id", value_name = "NAME")]
    transactional_ids: Vec<String>,
    /// The cluster itself.
    #[arg(long)]
    cluster: bool,
}

impl Resources {
    pub fn all(&self) -> Vec<(ResourceKind, String)> {
        let named = [
            (ResourceKind::Topic, &self.topics),
            (ResourceKind::Group, &self.groups),
            (ResourceKind::TransactionalId, &self.transactional_ids),
        ];
        let named = named.into_iter().flat_map(|(kind, names)| names.iter().map(move |name| (kind, name.clone())));
        named.chain(self.cluster.then(|| (ResourceKind::Cluster, CLUSTER_NAME.into()))).collect()
    }
}

/// What is not given matches anything.
#[derive(clap::Args)]
pub struct Filter {
    /// Such as User:alice, or just alice.
    #[arg(long, visible_alias = "user", value_parser = principal)]
    principal: Option<String>,
    #[command(flatten)]
    resources: Resources,
    /// literal, prefixed, any, or match for every ACL that applies to the name.
    #[arg(long, default_value = "any", value_parser = pattern)]
    pattern: PatternFilter,
    /// Such as read, write or describe-configs.
    #[arg(short, long, value_parser = operation)]
    operation: Option<Operation>,
    /// allow or deny.
    #[arg(long, value_parser = |text: &str| one_of(Permission::ALL, text))]
    permission: Option<Permission>,
    /// A client's address, or *.
    #[arg(long)]
    host: Option<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        let has_rule =
            self.principal.is_some() || self.operation.is_some() || self.permission.is_some() || self.host.is_some();
        !has_rule && self.resources.all().is_empty() && self.pattern == PatternFilter::Any
    }

    pub async fn find(&self, client: &crate::client::Client) -> crate::client::Result<Vec<Acl>> {
        let (resources, mut found) = (self.resources.all(), Vec::new());
        let any = resources.is_empty().then_some(None);
        for (kind, name) in resources.into_iter().map(Some).chain(any).map(Option::unzip) {
            let (principal, host) = (self.principal.clone(), self.host.clone());
            let Self { pattern, operation, permission, .. } = *self;
            let filter = AclFilter { kind, pattern, name, principal, host, operation, permission };
            found.extend(crate::admin::acls::list(client, &filter).await?);
        }
        found.sort_by(|left, right| (&left.rule.principal, left).cmp(&(&right.rule.principal, right)));
        found.dedup();
        Ok(found)
    }
}

pub fn principal(text: &str) -> Result<String, String> {
    match text.split_once(':') {
        _ if text.is_empty() => Err("name a user".into()),
        Some((kind, name)) if kind.eq_ignore_ascii_case("user") => Ok(format!("User:{name}")),
        Some(_) => Ok(text.into()),
        None => Ok(format!("User:{text}")),
    }
}

pub fn operation(text: &str) -> Result<Operation, String> {
    one_of(Operation::ALL, text)
}

fn pattern(text: &str) -> Result<PatternFilter, String> {
    match text.to_ascii_lowercase().as_str() {
        "any" => Ok(PatternFilter::Any),
        "match" => Ok(PatternFilter::Applying),
        _ => one_of(PatternKind::ALL, text).map(PatternFilter::Only).map_err(|cure| format!("{cure}, any, match")),
    }
}

/// In any case, with or without a dash or an underscore between its words.
fn one_of<T: Copy + Debug>(known: &[T], text: &str) -> Result<T, String> {
    let found =
        known.iter().copied().find(|it| format!("{it:?}").eq_ignore_ascii_case(&text.trim().replace(['-', '_'], "")));
    found.ok_or_else(|| format!("choose from {}", known.iter().map(word).collect::<Vec<_>>().join(", ")))
}

pub fn views(acls: &[Acl]) -> Vec<AclView> {
    acls.iter().map(AclView::from).collect()
}

pub fn acl_table(acls: &[Acl]) -> String {
    let rows = views(acls)
        .into_iter()
        .map(|it| [it.principal, it.host, it.permission, it.operation, it.resource_type, it.pattern, it.resource_name]);
    table("PRINCIPAL HOST PERMISSION OPERATION RESOURCE PATTERN NAME", rows)
}
