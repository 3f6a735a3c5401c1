//! `penstock topic describe`.

use super::connection::{Connection, Outcome};
use super::output::{fields, listed, maybe, sections, size, table, warn_of};
use crate::admin::topics::{self, TopicDescription};

/// Show a topic's partitions, offsets, sizes and configs.
#[derive(clap::Args)]
pub struct Arguments {
    topic: String,
    /// List the configs that have their default too. JSON always has them.
    #[arg(short, long)]
    all_configs: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let topic = topics::describe(client, &arguments.topic).await?;
        warn_of(&topic.gaps);
        let text = || sections([summary(&topic), partitions(&topic), configs(&topic, arguments.all_configs)]);
        arguments.connection.show(&topic, text)
    })
}

fn summary(topic: &TopicDescription) -> String {
    fields([
        ("Topic", topic.name.clone()),
        ("Id", maybe(topic.id.as_ref())),
        ("Partitions", topic.partitions.len().to_string()),
        ("Replicas", topic.replication_factor.to_string()),
        ("Size", size(topic.size_bytes)),
    ])
}

fn partitions(topic: &TopicDescription) -> String {
    let rows = topic.partitions.iter().map(|it| {
        [
            it.placement.partition.to_string(),
            it.placement.leader.map_or("none".into(), |leader| leader.to_string()),
            listed(&it.placement.replicas),
            listed(&it.placement.isr),
            maybe(it.start_offset),
            maybe(it.end_offset),
            size(it.size_bytes),
        ]
    });
    table("PARTITION LEADER REPLICAS IN-SYNC START END SIZE", rows)
}

fn configs(topic: &TopicDescription, with_defaults: bool) -> String {
    let shown = topic.configs.iter().flatten().filter(|config| with_defaults || config.source != "default");
    let rows: Vec<_> = shown.map(|it| [it.name.clone(), maybe(it.value.as_ref()), it.source.into()]).collect();
    if rows.is_empty() { String::new() } else { table("CONFIG VALUE SOURCE", rows) }
}
