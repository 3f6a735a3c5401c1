//! A group's history of rebalances, and the gates that hold new partitions back from it.

use kacrab_protocol::generated::OffsetCommitRequestData;
use serde::Serialize;

use crate::admin::groups::memberships;
use crate::client::{Client, Error, Result, about, check, text, unanswered};
use crate::wire::insight::{Gate, GroupInsight, GroupQuestion, Lift, Lifted, Rebalance};
use crate::wire::{ErrorCode, extension};

#[derive(Clone, Debug, Serialize)]
pub struct History {
    pub group: String,
    /// The oldest first.
    pub rebalances: Vec<Rebalance>,
}

#[derive(Clone, Debug, Serialize)]
pub struct GroupGate {
    pub group: String,
    #[serde(flatten)]
    pub gate: Gate,
}

pub async fn history(client: &Client, group: &str) -> Result<History> {
    let insight = inspect(client, group, GroupQuestion { wants_history: true }).await?;
    Ok(History { group: group.into(), rebalances: insight.history })
}

/// Those that are shut, of one group or of all that the user may describe.
pub async fn gates(client: &Client, group: Option<&str>) -> Result<Vec<GroupGate>> {
    let question = GroupQuestion::default();
    let insights = match group {
        Some(group) => vec![(group.to_owned(), inspect(client, group, question).await?)],
        None => {
            let listed = crate::admin::groups::list(client, false).await?;
            if let Some(gap) = listed.gaps.0.into_iter().next() {
                return Err(Error::new(ErrorCode::CoordinatorNotAvailable, gap));
            }
            let answers = super::ask_coordinators(client, listed.groups.into_iter().map(|it| it.name), question).await;
            answers.into_iter().map(|(name, it)| Ok((name, it?.ok_or_else(not_penstock)?))).collect::<Result<_>>()?
        }
    };
    let of_group = |(group, it): (String, GroupInsight)| {
        it.gates.into_iter().map(move |gate| GroupGate { group: group.clone(), gate })
    };
    Ok(insights.into_iter().flat_map(of_group).collect())
}

/// Gives those of the partitions whose gate was shut. The group may then read their keys out of order.
pub async fn lift(client: &Client, group: &str, topic: &str, partitions: Vec<i32>) -> Result<Vec<i32>> {
    let request = OffsetCommitRequestData {
        group_id: text(group),
        _unknown_tagged_fields: extension::attach(&Lift { topic: topic.into(), partitions }),
        ..Default::default()
    };
    let call = async |node| {
        let fields = client.send(node, &request).await?._unknown_tagged_fields;
        let lifted: Lifted = extension::read(&fields).ok_or_else(not_penstock)?;
        check(lifted.error_code, None).map(|()| lifted.partitions)
    };
    client.on_coordinator(group, call).await.map_err(about(format!("cannot lift the gates of group {group:?}")))
}

async fn inspect(client: &Client, group: &str, question: GroupQuestion) -> Result<GroupInsight> {
    let names = [group.to_owned()];
    let (mut found, mut insights) =
        tokio::join!(memberships(client, &names), super::ask_coordinators(client, names.clone(), question));
    let mut insight = || {
        found.remove(group).ok_or_else(unanswered)??;
        insights.remove(group).ok_or_else(unanswered)??.ok_or_else(not_penstock)
    };
    insight().map_err(about(format!("group {group:?}")))
}

fn not_penstock() -> Error {
    Error::new(ErrorCode::UnsupportedVersion, "its coordinator keeps no history and no gates; only Penstock does")
}
