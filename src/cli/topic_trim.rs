//! `penstock topic trim`.

use super::connection::{Connection, Outcome};
use super::consent::Consent;
use super::flags;
use super::output::{conclude, counted, escaped, table};
use crate::admin::Position;
use crate::admin::topic_changes::{self, Trim};
use crate::wire::PartitionIndex;

/// Delete a topic's records before an offset or a time.
#[derive(clap::Args)]
#[command(after_help = flags::POSITIONS)]
pub struct Arguments {
    topic: String,
    /// The first record to keep.
    #[arg(long, value_name = "POSITION", allow_hyphen_values = true)]
    before: Position,
    /// Only in these partitions.
    #[arg(short, long = "partition", value_name = "NUMBER,...", value_delimiter = ',', value_parser = flags::partition)]
    partitions: Vec<PartitionIndex>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Arguments { topic, consent, connection, .. } = arguments;
    connection.run(async |client| {
        let mut plan = topic_changes::plan_trim(client, topic, &arguments.partitions, arguments.before).await?;
        let (mut text, mut failures) = (String::new(), Vec::new());
        let deed = format!("delete up to {} of topic {topic}", counted(total(&plan), "record"));
        if total(&plan) == 0 {
            text = "No record lies before that.".into();
        } else if consent.is_given(connection, &preview(&plan), &deed)? {
            let outcomes = topic_changes::trim(client, &plan).await;
            plan.retain(|it| outcomes.get(&it.partition).is_none_or(Result::is_ok));
            failures
                .extend(outcomes.into_iter().filter_map(|(key, it)| Some(format!("cannot trim {key}: {}", it.err()?))));
            if total(&plan) > 0 {
                text = format!("Trimmed {} from topic {}.", counted(total(&plan), "offset"), escaped(topic));
            }
        }
        connection.show(&serde_json::json!({ "dry_run": consent.dry_run, "partitions": plan }), || text)?;
        conclude(failures)
    })
}

fn total(plan: &[Trim]) -> i64 {
    plan.iter().map(|it| it.new_start_offset - it.start_offset).sum()
}

fn preview(plan: &[Trim]) -> String {
    let rows = plan.iter().map(|it| {
        let (start, new_start, end) = (it.start_offset.0, it.new_start_offset.0, it.end_offset.0);
        [it.partition.partition.0.into(), start, new_start, end, new_start - start].map(|number| number.to_string())
    });
    table("PARTITION START NEW-START END DELETES", rows)
}
