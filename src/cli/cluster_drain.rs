//! `penstock cluster drain`.

use std::collections::BTreeMap;

use super::connection::Outcome;
use super::moving::Moving;
use super::output::conclude;
use crate::admin::moves;
use crate::wire::NodeId;

/// Move every replica off a broker, which may be down.
///
/// It succeeds only if the broker then holds none. While the broker is up, new topics may still be placed on it.
#[derive(clap::Args)]
pub struct Arguments {
    /// Its node.id.
    broker: i32,
    #[command(flatten)]
    moving: Moving,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let (broker, moving) = (NodeId(arguments.broker), &arguments.moving);
    moving.connection.run(async |client| {
        let plan = moves::plan_drain(client, broker).await?;
        let is_over = moving.carry_out(client, &plan).await?;
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        plan.stuck.iter().for_each(|it| by_cause.entry(&it.cause).or_default().push(&it.partition));
        let failures = by_cause.into_iter().map(|(cause, partitions)| {
            let others = (partitions.len() > 1).then(|| format!(" (and {} more like it)", partitions.len() - 1));
            format!("{} stays on broker {broker}: {cause}{}", partitions[0], others.unwrap_or_default())
        });
        let mut failures: Vec<_> = failures.collect();
        // Kafka's brokers hear of a finished move after its controller.
        let check = async || moves::check_drained(client, broker, is_over).await;
        if failures.is_empty() {
            failures.extend(client.briefly().retry().run(check).await.err().map(|error| error.message));
        }
        moving.report(&plan, (is_over && failures.is_empty()).then(|| format!("Broker {broker} holds no replica.")))?;
        conclude(failures)
    })
}
