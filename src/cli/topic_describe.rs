//! `penstock topic describe`.

use std::collections::BTreeMap;

use super::connection::{Connection, Outcome};
use super::output::{fields, listed, maybe, percent, sections, size, table, warn_of};
use crate::admin::insight::traffic::HotKey;
use crate::admin::records::Encoding;
use crate::admin::topics::{self, TopicDescription};

const SHOWN_KEYS: usize = 10;

/// Show a topic's partitions, their shares of the last minute's records, its heaviest keys, and its configs.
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
        let text = || {
            sections([summary(&topic), partitions(&topic), hot_keys(&topic), configs(&topic, arguments.all_configs)])
        };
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
        ("Records/s", maybe(topic.traffic.as_ref().map(|it| format!("{:.1}", it.records_per_second)))),
    ])
}

fn partitions(topic: &TopicDescription) -> String {
    let traffic = topic.traffic.iter().filter(|it| it.records_per_second > 0.0).flat_map(|it| &it.partitions);
    let shares: BTreeMap<_, _> = traffic.map(|it| (it.partition, it.share)).collect();
    let rows = topic.partitions.iter().map(|it| {
        [
            it.placement.partition.to_string(),
            it.placement.leader.map_or("none".into(), |leader| leader.to_string()),
            listed(&it.placement.replicas),
            listed(&it.placement.isr),
            maybe(it.start_offset),
            maybe(it.end_offset),
            size(it.size_bytes),
            maybe(shares.get(&it.placement.partition).copied().map(percent)),
        ]
    });
    table("PARTITION LEADER REPLICAS IN-SYNC START END SIZE SHARE", rows)
}

fn hot_keys(topic: &TopicDescription) -> String {
    let Some(traffic) = topic.traffic.as_ref().filter(|it| it.records_per_second > 0.0) else { return String::new() };
    if !traffic.shows_keys {
        return "Its keys are shown only to a user who may read the topic.".into();
    }
    let rows = traffic.hot_keys().into_iter().take(SHOWN_KEYS);
    let rows =
        rows.map(|it| [key_text(it), percent(it.share), it.partition.to_string(), percent(it.share_of_partition)]);
    if rows.len() == 0 { String::new() } else { table("KEY SHARE PARTITION OF-PARTITION", rows) }
}

pub(super) fn key_text(key: &HotKey) -> String {
    let text = match key.key_encoding {
        Encoding::Base64 => format!("base64:{}", key.key),
        Encoding::Utf8 if key.key.is_empty() => "\"\"".into(),
        Encoding::Utf8 => key.key.clone(),
    };
    if key.is_cut { text + "..." } else { text }
}

fn configs(topic: &TopicDescription, with_defaults: bool) -> String {
    let shown = topic.configs.iter().flatten().filter(|config| with_defaults || config.source != "default");
    let rows: Vec<_> = shown.map(|it| [it.name.clone(), maybe(it.value.as_ref()), it.source.into()]).collect();
    if rows.is_empty() { String::new() } else { table("CONFIG VALUE SOURCE", rows) }
}
