//! `penstock cluster elect`.

use super::connection::{Connection, Outcome};
use super::output::{conclude, counted, maybe, sections, table};
use crate::admin::elections;

/// Hand each partition back to its preferred leader, the first of its replicas.
#[derive(clap::Args)]
pub struct Arguments {
    /// Only in these topics.
    #[arg(short, long = "topic", value_name = "TOPIC,...", value_delimiter = ',')]
    topics: Vec<String>,
    /// Show which leaders would change, and change none.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let &Arguments { dry_run, ref connection, .. } = arguments;
    connection.run(async |client| {
        let (mut plan, mut failures) = (elections::plan(client, &arguments.topics).await?, Vec::new());
        if !plan.is_empty() && !dry_run {
            let outcomes =
                elections::elect(client, &Vec::from_iter(plan.iter().map(|it| it.partition.clone()))).await?;
            plan.retain(|it| outcomes.get(&it.partition).is_some_and(Result::is_ok));
            failures.extend(outcomes.into_iter().filter_map(|(key, it)| Some(format!("{key}: {}", it.err()?))));
        }
        let rows = plan.iter().map(|it| {
            [it.partition.topic.clone(), it.partition.partition.to_string(), maybe(it.leader), it.preferred.to_string()]
        });
        let verb = if dry_run { "Dry run: this would change" } else { "Changed" };
        let text = || match plan.len() {
            0 if failures.is_empty() => "Every partition has its preferred leader.".into(),
            0 => String::new(),
            count => {
                sections([table("TOPIC PARTITION FROM TO", rows), format!("{verb} {}.", counted(count, "leader"))])
            }
        };
        connection.show(&serde_json::json!({ "dry_run": dry_run, "partitions": plan }), text)?;
        conclude(failures)
    })
}
