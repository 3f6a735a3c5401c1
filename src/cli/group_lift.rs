//! `penstock group lift`.

use super::connection::{Connection, Outcome};
use super::consent::Consent;
use super::group_gates::gate_table;
use super::output::counted;
use crate::admin::insight::rebalances;

/// Let a group read a topic's new partitions now. It may then read a key's records out of order.
#[derive(clap::Args)]
pub struct Arguments {
    group: String,
    #[arg(short, long)]
    topic: String,
    /// Only these new partitions, with commas between.
    #[arg(short, long = "partition", value_name = "PARTITION", value_delimiter = ',')]
    partitions: Vec<i32>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(Arguments { group, topic, partitions, consent, connection }: &Arguments) -> Outcome {
    connection.run(async |client| {
        let mut gates = rebalances::gates(client, Some(group)).await?;
        gates
            .retain(|it| it.gate.topic == *topic && (partitions.is_empty() || partitions.contains(&it.gate.partition)));
        let mut shut: Vec<_> = gates.iter().map(|it| it.gate.partition).collect();
        let open = partitions.iter().find(|index| !shut.contains(index));
        if shut.is_empty() || open.is_some() {
            let place = open.map(|index| format!("partition {index} of ")).unwrap_or_default();
            return Err(format!(
                "group {group:?} has no shut gate on {place}topic {topic:?}; see `penstock group gates`"
            )
            .into());
        }
        let preview = gate_table(gates.iter().map(|it| (it.group.as_str(), &it.gate)));
        let deed = format!("lift {}, after which the group may read keys out of order", counted(shut.len(), "gate"));
        let mut text = String::new();
        if consent.is_given(connection, &preview, &deed)? {
            shut = rebalances::lift(client, group, topic, shut).await?;
            text = format!("Lifted {}.", counted(shut.len(), "gate"));
        }
        let lifted =
            serde_json::json!({ "dry_run": consent.dry_run, "group": group, "topic": topic, "partitions": shut });
        connection.show(&lifted, || text)
    })
}
