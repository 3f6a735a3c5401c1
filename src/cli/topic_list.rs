//! `penstock topic list`.

use super::connection::{Connection, Outcome};
use super::output::{size, table, warn_of};
use crate::admin::topics::{self, TopicSummary};

/// List topics.
#[derive(clap::Args)]
pub struct Arguments {
    /// Include the cluster's own, such as __consumer_offsets.
    #[arg(short, long)]
    internal: bool,
    /// Ask every broker for sizes too.
    #[arg(short, long)]
    sizes: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let mut list = topics::list(client, arguments.sizes).await?;
        list.topics.retain(|topic| arguments.internal || !topic.is_internal);
        warn_of(&list.gaps);
        let header = format!("TOPIC PARTITIONS REPLICAS{} STATE", if arguments.sizes { " SIZE" } else { "" });
        let rows = list.topics.iter().map(|topic| {
            let front = [topic.name.clone(), topic.partitions.to_string(), topic.replication_factor.to_string()];
            front.into_iter().chain(arguments.sizes.then(|| size(topic.size_bytes))).chain([state(topic)])
        });
        arguments.connection.show(&list.topics, || table(&header, rows))
    })
}

fn state(topic: &TopicSummary) -> String {
    match (topic.leaderless, topic.under_replicated) {
        (0, 0) => "ok".into(),
        (0, count) => format!("{count} under-replicated"),
        (count, _) => format!("{count} without a leader"),
    }
}
