//! `penstock group describe`.

use super::connection::{Connection, Outcome};
use super::group_gates::gate_table;
use super::output::{fields, maybe, sections, span, table, warn_of};
use crate::admin::groups::{self, GroupDescription};
use crate::admin::insight::lag::Trend;

/// Show a group's members, and its lag in each partition, in records and in time.
#[derive(clap::Args)]
pub struct Arguments {
    group: String,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let group = groups::describe(client, &arguments.group).await?;
        warn_of(&group.gaps);
        arguments
            .connection
            .show(&group, || sections([summary(&group), members(&group), partitions(&group), gates(&group)]))
    })
}

fn summary(group: &GroupDescription) -> String {
    let membership = &group.membership;
    fields([
        ("Group", group.name.clone()),
        ("State", membership.state.clone()),
        ("Protocol", membership.protocol.into()),
        ("Assignor", membership.assignor.clone()),
        ("Coordinator", maybe(membership.coordinator)),
        ("Members", membership.members.len().to_string()),
        ("Lag", maybe(group.lag)),
        ("Behind", span(group.lag_ms)),
    ])
}

fn members(group: &GroupDescription) -> String {
    let rows = group.membership.members.iter().map(|it| {
        [
            it.id.clone(),
            maybe(it.instance_id.as_ref()),
            it.client_id.clone(),
            it.host.clone(),
            it.assignment.len().to_string(),
        ]
    });
    if rows.len() == 0 { String::new() } else { table("MEMBER INSTANCE CLIENT HOST PARTITIONS", rows) }
}

fn partitions(group: &GroupDescription) -> String {
    let rows = group.partitions.iter().map(|it| {
        [
            it.partition.topic.clone(),
            it.partition.partition.to_string(),
            maybe(it.committed_offset),
            maybe(it.end_offset),
            maybe(it.lag),
            span(it.timing.lag_ms),
            maybe(it.timing.trend.map(trend)),
            span(it.timing.deleted_in_ms),
            maybe(it.member_id.as_ref()),
        ]
    });
    if rows.len() == 0 {
        String::new()
    } else {
        table("TOPIC PARTITION COMMITTED END LAG BEHIND TREND DELETED-IN MEMBER", rows)
    }
}

fn trend(trend: Trend) -> &'static str {
    match trend {
        Trend::CaughtUp => "caught up",
        Trend::Gaining => "gaining",
        Trend::Steady => "steady",
        Trend::Losing => "losing",
        Trend::Stalled => "stalled",
    }
}

fn gates(group: &GroupDescription) -> String {
    let gates = group.gates.as_deref().unwrap_or_default();
    if gates.is_empty() { String::new() } else { gate_table(gates.iter().map(|gate| (group.name.as_str(), gate))) }
}
