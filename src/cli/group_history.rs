//! `penstock group history`.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::connection::{Connection, Outcome};
use super::output::{counted, escaped, listed, sections, span};
use crate::admin::insight::rebalances;
use crate::wire::insight::{Cause, CauseKind, Ending, Move, Rebalance};

/// Show a group's last rebalances: when, which member, why, how long, and what moved.
#[derive(clap::Args)]
pub struct Arguments {
    group: String,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let history = rebalances::history(client, &arguments.group).await?;
        arguments.connection.show(&history, || match history.rebalances.is_empty() {
            true => format!("Group {} has had no rebalance.", escaped(&history.group)),
            false => sections(history.rebalances.iter().map(entry)),
        })
    })
}

fn entry(rebalance: &Rebalance) -> String {
    let Rebalance { causes, moves, .. } = rebalance;
    let mut lines: Vec<_> = causes.iter().map(cause).collect();
    if let more @ 1.. = rebalance.cause_count.saturating_sub(causes.len()) {
        lines.push(format!("and {}", counted(more, "more cause")));
    }
    lines.extend(moves.iter().map(moved));
    let shown_count = moves.iter().map(|it| it.partitions.len()).sum();
    if let Some(more @ 1..) = rebalance.moved_count.map(|count| count.saturating_sub(shown_count)) {
        lines.push(format!("and {}", counted(more, "more partition")));
    }
    if let Some(count @ 1..) = rebalance.unassigned_count {
        lines.push(format!("{} went to nobody; see `penstock group gates`", counted(count, "partition")));
    }
    lines.iter().fold(heading(rebalance), |text, line| format!("{text}\n  {}", escaped(line)))
}

fn heading(rebalance: &Rebalance) -> String {
    let began =
        Timestamp::from_millisecond(rebalance.began_ms).unwrap_or_default().to_zoned_datetime(TimeZone::system());
    let outcome = match rebalance.ending {
        Ending::Running => "is still running".into(),
        Ending::Interrupted => "was cut short by a change of coordinator or protocol".into(),
        Ending::Finished => format!(
            "took {}: {}{}",
            span(rebalance.duration_ms.and_then(|it| it.try_into().ok())),
            counted(rebalance.members.unwrap_or(0), "member"),
            rebalance.moved_count.map(|count| format!(", {} moved", counted(count, "partition"))).unwrap_or_default()
        ),
    };
    format!("{}  {} rebalance {outcome}", began.strftime("%F %T %Z"), escaped(&rebalance.protocol))
}

fn cause(cause: &Cause) -> String {
    let deed = match cause.kind {
        CauseKind::Joined => "joined",
        CauseKind::Left => "left",
        CauseKind::SessionTimedOut => "session timed out",
        CauseKind::MissedRejoin => "missed the rejoin",
        CauseKind::SubscriptionChanged => "subscription changed",
        CauseKind::PartitionsChanged => "partitions changed",
        CauseKind::Rejoined => "joined again",
        CauseKind::Restarted => "restarted",
        CauseKind::GateOpened => "a gate opened",
        CauseKind::ProtocolChanged => "protocol changed",
        CauseKind::LimitReached => "a limit was reached",
    };
    let Some(member) = &cause.member_id else { return deed.into() };
    let known_as = [&cause.instance_id, &cause.client_id, &cause.client_host].into_iter().flatten();
    let reason = cause.stated_reason.as_ref().map(|reason| format!(", saying \"{reason}\"")).unwrap_or_default();
    format!("{deed}: {member} ({}){reason}", known_as.map(String::as_str).collect::<Vec<_>>().join(", "))
}

fn moved(Move { topic, partitions, from, to }: &Move) -> String {
    let [from, to] = [from, to].map(|member| member.as_deref().unwrap_or("nobody"));
    format!("{topic} {}: {from} -> {to}", listed(partitions))
}
