//! The calls of the groups' pages.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::answer::{Answer, Problem, json};
use crate::admin::group_changes::{self, Target};
use crate::admin::groups;
use crate::admin::insight::rebalances;
use crate::client::{Client, TopicPartition};
use crate::wire::insight::Lift;
use crate::wire::{Offset, PartitionIndex};

#[derive(Deserialize)]
pub struct Wish {
    /// Empty means all in which the group has offsets.
    topics: Vec<String>,
    partitions: Vec<PartitionIndex>,
    #[serde(flatten)]
    target: WishedTarget,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum WishedTarget {
    To(String),
    Shift(i64),
}

pub async fn list(client: &Client) -> Answer {
    json(&groups::list(client, true).await?)
}

pub async fn describe(client: &Client, name: &str) -> Answer {
    json(&groups::describe(client, name).await?)
}

pub async fn history(client: &Client, name: &str) -> Answer {
    json(&rebalances::history(client, name).await?)
}

pub async fn lift(client: &Client, name: &str, gates: Lift) -> Answer {
    json(&rebalances::lift(client, name, &gates.topic, gates.partitions).await?)
}

pub async fn plan_reset(client: &Client, name: &str, wish: Wish) -> Answer {
    let target = match wish.target {
        WishedTarget::To(position) => Target::To(position.parse().map_err(Problem::invalid)?),
        WishedTarget::Shift(count) => Target::Shift(count),
    };
    json(&group_changes::plan_reset(client, name, &wish.topics, &wish.partitions, target).await?)
}

/// To just the offsets that the preview showed, by topic, however the partitions have moved on since.
pub async fn reset(client: &Client, name: &str, plan: BTreeMap<String, BTreeMap<i32, Offset>>) -> Answer {
    let offsets = plan.iter().flat_map(|(topic, offsets)| {
        offsets.iter().map(|(partition, offset)| (TopicPartition::new(topic, *partition), *offset))
    });
    json(&client.commit(name, &offsets.collect()).await?)
}
