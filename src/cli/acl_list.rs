//! `penstock acl list`.

use super::acl_flags::{Filter, acl_table, views};
use super::connection::{Connection, Outcome};

/// List ACLs, or those that match.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let acls = arguments.filter.find(client).await?;
        arguments.connection.show(&views(&acls), || acl_table(&acls))
    })
}
