//! `penstock cluster rebalance`.

use super::connection::Outcome;
use super::moving::Moving;
use super::output::counted;
use crate::admin::{elections, moves};
use crate::client::all_of;

/// Spread each partition over racks, and even out the brokers' replicas and leaders.
///
/// It counts replicas, not bytes, and uses every broker that is up.
#[derive(clap::Args)]
pub struct Arguments {
    /// Even out only these topics.
    #[arg(short, long = "topic", value_name = "TOPIC,...", value_delimiter = ',')]
    topics: Vec<String>,
    #[command(flatten)]
    moving: Moving,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let moving = &arguments.moving;
    moving.connection.run(async |client| {
        let plan = moves::plan_rebalance(client, &arguments.topics).await?;
        let moved: Vec<_> = plan.moves.iter().map(|it| &it.partition).chain(&plan.under_way).cloned().collect();
        if !moving.carry_out(client, &plan).await? {
            return moving.report(&plan, None);
        }
        if moved.is_empty() {
            return moving.report(&plan, Some("The replicas are as even as they can be.".into()));
        }
        client.retry().run(async || moves::check_moved(client, &plan.moves).await).await?;
        // A move leaves the old leader in place, if it is still a replica.
        client.retry().run(async || all_of(elections::elect(client, &moved).await?)).await?;
        moving.report(&plan, Some(format!("Moved {}.", counted(moved.len(), "partition"))))
    })
}
