//! `penstock acl create`.

use std::collections::BTreeSet;

use super::acl_flags::{self, Resources, acl_table, views};
use super::connection::{Connection, Outcome};
use super::output::{counted, sections};
use crate::admin::acls;
use crate::cluster::{Acl, Operation, PatternKind, Permission, ResourceKind, Rule};

/// Allow or deny operations on topics, groups, transactional ids or the cluster.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rights").required(true).multiple(true))]
pub struct Arguments {
    /// Such as User:alice, or just alice. May be repeated.
    #[arg(long = "principal", visible_alias = "user", value_name = "PRINCIPAL", required = true, value_parser = acl_flags::principal)]
    principals: Vec<String>,
    #[command(flatten)]
    resources: Resources,
    /// The names are prefixes.
    #[arg(long)]
    prefixed: bool,
    /// Such as read, write, describe-configs or all.
    #[arg(short, long = "operation", value_name = "OPERATION,...", value_delimiter = ',', value_parser = acl_flags::operation, group = "rights")]
    operations: Vec<Operation>,
    /// What a producer needs: write on the topics and the transactional ids.
    #[arg(long, group = "rights")]
    producer: bool,
    /// What a consumer needs: read on the topics and the groups.
    #[arg(long, group = "rights")]
    consumer: bool,
    /// Only from this address.
    #[arg(long, default_value = "*")]
    host: String,
    /// Deny, instead of allowing.
    #[arg(long)]
    deny: bool,
    /// Show the ACLs, and create none.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let (acls, dry_run) = (arguments.acls()?, arguments.dry_run);
    arguments.connection.run(async |client| {
        if !dry_run {
            acls::create(client, &acls).await?;
        }
        let verb = if dry_run { "Dry run: this would create" } else { "Created" };
        let text = || sections([acl_table(&acls), format!("{verb} {}.", counted(acls.len(), "ACL"))]);
        arguments.connection.show(&serde_json::json!({ "dry_run": dry_run, "acls": views(&acls) }), text)
    })
}

impl Arguments {
    fn acls(&self) -> Outcome<Vec<Acl>> {
        let permission = if self.deny { Permission::Deny } else { Permission::Allow };
        let mut acls = BTreeSet::new();
        for (kind, name) in self.resources.all() {
            let writes = self.producer && matches!(kind, ResourceKind::Topic | ResourceKind::TransactionalId);
            let reads = self.consumer && matches!(kind, ResourceKind::Topic | ResourceKind::Group);
            let implied = writes.then_some(Operation::Write).into_iter().chain(reads.then_some(Operation::Read));
            let operations: Vec<_> = self.operations.iter().copied().chain(implied).collect();
            if operations.is_empty() {
                return Err(format!("no operation is given for {} {name:?}; add --operation", acls::word(kind)).into());
            }
            let pattern = if self.prefixed && kind != ResourceKind::Cluster {
                PatternKind::Prefixed
            } else {
                PatternKind::Literal
            };
            for (principal, operation) in
                self.principals.iter().flat_map(|it| operations.iter().map(move |op| (it, *op)))
            {
                let rule = Rule { principal: principal.clone(), host: self.host.clone(), operation, permission };
                acls.insert(Acl { kind, pattern, name: name.clone(), rule });
            }
        }
        if acls.is_empty() {
            return Err("no resource is named; add --topic, --group, --transactional-id or --cluster".into());
        }
        Ok(acls.into_iter().collect())
    }
}
