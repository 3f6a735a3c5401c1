//! `penstock topic delete`.

use serde::Serialize;

use super::connection::{Connection, Outcome};
use super::consent::Consent;
use super::output::{conclude, counted, maybe, table};
use crate::admin::topic_changes;
use crate::client::{Client, Isolation, Metadata};
use crate::wire::ErrorCode;

/// Delete topics, with all their records.
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "TOPIC", required = true)]
    names: Vec<String>,
    /// Pass over a topic that does not exist.
    #[arg(long)]
    if_exists: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Doomed {
    name: String,
    partitions: usize,
    /// At most this many: compaction leaves gaps between offsets.
    records: Option<i64>,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Arguments { consent, connection, .. } = arguments;
    connection.run(async |client| {
        let mut metadata = client.metadata(Some(&arguments.names)).await?;
        metadata.refused.retain(|_, error| !arguments.if_exists || error.code != ErrorCode::UnknownTopicOrPartition);
        let mut topics = survey(client, &metadata.complete()?).await;
        let preview = table(
            "TOPIC PARTITIONS RECORDS",
            topics.iter().map(|it| [it.name.clone(), it.partitions.to_string(), maybe(it.records)]),
        );
        let (mut text, mut failures) = (String::new(), Vec::new());
        if !topics.is_empty()
            && consent.is_given(connection, &preview, &format!("delete {}", counted(topics.len(), "topic")))?
        {
            for topic in std::mem::take(&mut topics) {
                match topic_changes::delete(client, &topic.name).await {
                    Ok(()) => topics.push(topic),
                    Err(error) => failures.push(error),
                }
            }
            text = format!("Deleted {}.", counted(topics.len(), "topic"));
        }
        connection.show(&serde_json::json!({ "dry_run": consent.dry_run, "topics": topics }), || text)?;
        conclude(failures)
    })
}

async fn survey(client: &Client, metadata: &Metadata) -> Vec<Doomed> {
    let keys: Vec<_> = metadata.partitions().map(|(key, _)| key).collect();
    let bounds = client.briefly().bounds(&keys, Isolation::Uncommitted).await;
    let topics = metadata.topics.iter().map(|topic| Doomed {
        name: topic.name.clone(),
        partitions: topic.partitions.len(),
        records: topic.keys().map(|key| bounds[&key].as_ref().ok().map(|it| it.end - it.start)).sum(),
    });
    topics.collect()
}
