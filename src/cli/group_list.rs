//! `penstock group list`.

use super::connection::{Connection, Outcome};
use super::output::{listed, maybe, table, warn_of};
use crate::admin::groups;

/// List groups, with their members and lag.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let list = groups::list(client, true).await?;
        warn_of(&list.gaps);
        let rows = list.groups.iter().map(|it| {
            let topics = listed(it.topics.iter().flatten());
            [it.name.clone(), it.state.clone(), it.protocol.clone(), maybe(it.members), maybe(it.lag), topics]
        });
        arguments.connection.show(&list.groups, || table("GROUP STATE PROTOCOL MEMBERS LAG TOPICS", rows))
    })
}
