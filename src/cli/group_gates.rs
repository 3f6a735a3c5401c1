//! `penstock group gates`.

use super::connection::{Connection, Outcome};
use super::output::{maybe, table};
use crate::admin::insight::rebalances;
use crate::wire::insight::{Awaited, Gate};

/// List the new partitions that groups may not read yet, because their topic grows in order.
#[derive(clap::Args)]
pub struct Arguments {
    /// [default: every group]
    group: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let gates = rebalances::gates(client, arguments.group.as_deref()).await?;
        arguments.connection.show(&serde_json::json!({ "gates": gates }), || match gates.is_empty() {
            true => "No gate is shut.".into(),
            false => gate_table(gates.iter().map(|it| (it.group.as_str(), &it.gate))),
        })
    })
}

pub(super) fn gate_table<'a>(gates: impl IntoIterator<Item = (&'a str, &'a Gate)>) -> String {
    let row = |(group, gate): (&str, &Gate)| {
        let awaited = match gate.waits_for {
            Awaited::Settling => "the settling time, or an open transaction",
            Awaited::Commit => "a commit of the barrier",
            Awaited::ParentGate => "the parent's own gate",
        };
        let [partition, parent] = [gate.partition, gate.parent].map(|index| index.to_string());
        [
            group.into(),
            gate.topic.clone(),
            partition,
            parent,
            maybe(gate.barrier),
            maybe(gate.committed),
            awaited.into(),
        ]
    };
    table("GROUP TOPIC GATED PARENT BARRIER COMMITTED WAITS-FOR", gates.into_iter().map(row))
}
