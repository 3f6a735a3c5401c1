//! `penstock group reset`.

use super::connection::{Connection, Outcome};
use super::consent::Consent;
use super::flags;
use super::output::{counted, maybe, table};
use crate::admin::Position;
use crate::admin::group_changes::{self, Reset, Target};
use crate::wire::PartitionIndex;

/// Move the committed offsets of a group that has no members.
#[derive(clap::Args)]
#[command(after_help = flags::POSITIONS, group = clap::ArgGroup::new("target").required(true))]
pub struct Arguments {
    group: String,
    /// Where the group is to read on.
    #[arg(long, value_name = "POSITION", allow_hyphen_values = true, group = "target")]
    to: Option<Position>,
    /// Move each offset forwards by this much, or backwards if it is negative.
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true, group = "target")]
    shift_by: Option<i64>,
    /// In these topics [default: wherever the group has an offset]
    #[arg(short, long = "topic", value_name = "TOPIC,...", value_delimiter = ',')]
    topics: Vec<String>,
    /// Only in these partitions.
    #[arg(short, long = "partition", value_name = "NUMBER,...", value_delimiter = ',', value_parser = flags::partition)]
    partitions: Vec<PartitionIndex>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Arguments { group, topics, partitions, consent, connection, .. } = arguments;
    let target = arguments.to.map_or(Target::Shift(arguments.shift_by.unwrap_or(0)), Target::To);
    connection.run(async |client| {
        let plan = group_changes::plan_reset(client, group, topics, partitions, target).await?;
        let (count, mut text) = (counted(plan.len(), "offset"), String::new());
        if consent.is_given(connection, &preview(&plan), &format!("reset {count} of group {group}"))? {
            group_changes::reset(client, group, &plan).await?;
            text = format!("Reset {count}.");
        }
        connection.show(&serde_json::json!({ "dry_run": consent.dry_run, "group": group, "partitions": plan }), || text)
    })
}

fn preview(plan: &[Reset]) -> String {
    let rows = plan.iter().map(|it| {
        let change = it.committed_offset.map(|committed| match it.new_offset - committed {
            0 => String::new(),
            count @ 1.. => format!("skips {count}"),
            count => format!("reads {} again", -count),
        });
        [
            it.partition.topic.clone(),
            it.partition.partition.to_string(),
            maybe(it.committed_offset),
            it.new_offset.to_string(),
            (it.end_offset - it.new_offset).to_string(),
            maybe(change),
        ]
    });
    table("TOPIC PARTITION COMMITTED NEW NEW-LAG EFFECT", rows)
}
