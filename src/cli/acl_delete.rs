//! `penstock acl delete`.

use super::acl_flags::{Filter, acl_table, views};
use super::connection::{Connection, Outcome};
use super::consent::Consent;
use super::output::counted;
use crate::admin::acls;

/// Delete the ACLs that match.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Arguments { filter, consent, connection } = arguments;
    if filter.is_empty() {
        return Err("this would delete every ACL; say which, such as by --principal or --topic".into());
    }
    connection.run(async |client| {
        let acls = filter.find(client).await?;
        if acls.is_empty() {
            return Err("no ACL matches; see `penstock acl list`".into());
        }
        let (count, mut text) = (counted(acls.len(), "ACL"), String::new());
        if consent.is_given(connection, &acl_table(&acls), &format!("delete {count}"))? {
            acls::delete(client, &acls).await?;
            text = format!("Deleted {count}.");
        }
        connection.show(&serde_json::json!({ "dry_run": consent.dry_run, "acls": views(&acls) }), || text)
    })
}
