//! `penstock cluster status`.

use super::connection::{Connection, Outcome};
use super::output::{fields, listed, maybe, sections, size, table, warn_of};
use crate::admin::cluster::{self, ClusterStatus};
use crate::client::TopicPartition;
use crate::config::Endpoint;

const MAX_PARTITIONS_NAMED: usize = 8;

/// Show the brokers, the controller, and whatever is wrong.
#[derive(clap::Args)]
pub struct Arguments {
    /// Fail unless the cluster is healthy.
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let status = cluster::status(client).await?;
        warn_of(&status.gaps);
        arguments.connection.show(&status, || sections([summary(&status), brokers(&status)]))?;
        if arguments.check && !status.is_healthy { Err(status.problems.join("; ").into()) } else { Ok(()) }
    })
}

fn summary(status: &ClusterStatus) -> String {
    let controller = status.quorum.as_ref().map(|quorum| {
        format!("{} (voters {})", maybe(quorum.leader), listed(quorum.voters.iter().map(|voter| voter.id)))
    });
    let always = [
        ("Cluster", maybe(status.cluster_id.as_ref())),
        ("Health", if status.is_healthy { "ok".into() } else { status.problems.join("; ") }),
        ("Controller", maybe(controller)),
        ("Topics", status.topics.to_string()),
        ("Partitions", status.partitions.to_string()),
    ];
    let sometimes = [
        ("Without a leader", some_of(&status.leaderless)),
        ("Under-replicated", some_of(&status.under_replicated)),
        ("Moving", maybe(status.moving.filter(|count| *count > 0))),
    ];
    fields(always.into_iter().chain(sometimes.into_iter().filter(|(_, value)| !value.is_empty())))
}

fn some_of(partitions: &[TopicPartition]) -> String {
    let (named, rest) = partitions.split_at(partitions.len().min(MAX_PARTITIONS_NAMED));
    if rest.is_empty() { listed(named) } else { format!("{} and {} more", listed(named), rest.len()) }
}

fn brokers(status: &ClusterStatus) -> String {
    let rows = status.brokers.iter().map(|it| {
        [
            it.id.to_string(),
            maybe(it.host.clone().zip(it.port).map(|(host, port)| Endpoint { host, port })),
            maybe(it.rack.as_ref()),
            if it.is_up { "up" } else { "down" }.into(),
            it.leaders.to_string(),
            it.replicas.to_string(),
            size(it.size_bytes),
            size(it.folders.iter().filter_map(|folder| folder.usable_bytes).min()),
        ]
    });
    table("BROKER ADDRESS RACK STATE LEADERS REPLICAS SIZE FREE", rows)
}
