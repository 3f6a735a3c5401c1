//! `penstock group delete`.

use super::connection::{Connection, Outcome};
use super::consent::Consent;
use super::output::{conclude, counted, maybe, table};
use crate::admin::{group_changes, groups};

/// Delete groups that have no members, with their committed offsets.
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "GROUP", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Arguments { consent, connection, .. } = arguments;
    connection.run(async |client| {
        let (mut doomed, mut failures) = (Vec::new(), Vec::new());
        for (name, described) in groups::describe_all(client, &arguments.names).await {
            match described {
                Ok(group) if group.membership.members.is_empty() => doomed.push(group),
                Ok(_) => failures.push(format!("group {name:?}: it has members; stop them first")),
                Err(error) => failures.push(format!("group {name:?}: {error}")),
            }
        }
        conclude(failures.drain(..))?;
        let preview = table(
            "GROUP OFFSETS LAG",
            doomed.iter().map(|it| [it.name.clone(), it.partitions.len().to_string(), maybe(it.lag)]),
        );
        let mut text = String::new();
        if consent.is_given(connection, &preview, &format!("delete {}", counted(doomed.len(), "group")))? {
            for group in std::mem::take(&mut doomed) {
                match group_changes::delete(client, &group.name).await {
                    Ok(()) => doomed.push(group),
                    Err(error) => failures.push(error.message),
                }
            }
            text = format!("Deleted {}.", counted(doomed.len(), "group"));
        }
        connection.show(&serde_json::json!({ "dry_run": consent.dry_run, "groups": doomed }), || text)?;
        conclude(failures)
    })
}
