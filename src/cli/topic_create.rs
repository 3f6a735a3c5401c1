//! `penstock topic create`.

use super::connection::{Connection, Outcome};
use super::flags;
use super::output::{conclude, counted, escaped};
use crate::admin::topic_changes::{self, CreatedTopic, NewTopic};
use crate::wire::ErrorCode;

/// Create topics.
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "TOPIC", required = true)]
    names: Vec<String>,
    /// [default: the cluster's num.partitions]
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// [default: the cluster's default.replication.factor]
    #[arg(short, long, visible_alias = "replicas", value_name = "COUNT", value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A config of the topic. May be repeated.
    #[arg(short, long = "config", value_name = "KEY=VALUE", value_parser = flags::pair)]
    configs: Vec<(String, String)>,
    /// Pass over a topic that exists.
    #[arg(long)]
    if_not_exists: bool,
    /// Have the cluster check the request, and create nothing.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let &Arguments { partitions, replication_factor, dry_run, ref connection, .. } = arguments;
    connection.run(async |client| {
        let (mut created, mut failures) = (Vec::new(), Vec::new());
        for name in &arguments.names {
            let configs = arguments.configs.iter().cloned().collect();
            let topic = NewTopic { name: name.clone(), partitions, replication_factor, configs };
            match topic_changes::create(client, &topic, dry_run).await {
                Ok(topic) => created.push(topic),
                Err(error) if error.code == ErrorCode::TopicAlreadyExists && arguments.if_not_exists => {}
                Err(error) => failures.push(error),
            }
        }
        let json = serde_json::json!({ "dry_run": dry_run, "topics": created });
        connection.show(&json, || created.iter().map(|topic| line(topic, dry_run)).collect::<Vec<_>>().join("\n"))?;
        conclude(failures)
    })
}

fn line(topic: &CreatedTopic, dry_run: bool) -> String {
    let verb = if dry_run { "Dry run: this would create" } else { "Created" };
    let shape = topic.partitions.zip(topic.replication_factor).map(|(partitions, replicas)| {
        format!(" with {} of {}", counted(partitions, "partition"), counted(replicas, "replica"))
    });
    format!("{verb} topic {}{}.", escaped(&topic.name), shape.unwrap_or_default())
}
