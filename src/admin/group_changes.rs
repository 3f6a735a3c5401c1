//! Resetting a group's offsets, and deleting a group.

use std::collections::BTreeMap;

use kacrab_protocol::generated::DeleteGroupsRequestData;
use serde::Serialize;

use super::groups::memberships;
use super::{Position, resolve};
use crate::client::{Client, Error, Isolation, Result, TopicPartition, about, all_of, check, text, unanswered};
use crate::wire::{ErrorCode, Offset, PartitionIndex};

#[derive(Clone, Copy, Debug)]
pub enum Target {
    To(Position),
    /// From the committed offset.
    Shift(i64),
}

#[derive(Clone, Debug, Serialize)]
pub struct Reset {
    #[serde(flatten)]
    pub partition: TopicPartition,
    pub committed_offset: Option<Offset>,
    pub new_offset: Offset,
    pub end_offset: Offset,
}

/// With no topic named, of the partitions in which the group has an offset. A group that does not exist is created by
/// the reset, and one with members is refused. No new offset lies outside its partition.
pub async fn plan_reset(
    client: &Client,
    group: &str,
    topics: &[String],
    partitions: &[PartitionIndex],
    target: Target,
) -> Result<Vec<Reset>> {
    let subject = || about(format!("cannot reset group {group:?}"));
    let committed = offsets_of_idle(client, group).await.map_err(subject())?;
    let mut keys = Vec::new();
    if topics.is_empty() {
        let is_wanted = |key: &&TopicPartition| partitions.is_empty() || partitions.contains(&key.partition);
        keys.extend(committed.keys().filter(is_wanted).cloned());
    } else {
        for topic in client.metadata(Some(topics)).await?.complete()?.topics {
            keys.extend(topic.select(partitions)?);
        }
    }
    if keys.is_empty() {
        return Err(subject()(Error::new(ErrorCode::GroupIdNotFound, "it has no offsets there; name a topic")));
    }
    let bounds = all_of(client.bounds(&keys, Isolation::Uncommitted).await)?;
    let last_end = bounds.values().map(|it| it.end).max().unwrap_or_default();
    let offsets = match target {
        // More likely a time in milliseconds, or a slip, than a wish to skip everything.
        Target::To(Position::Offset(offset)) if offset > last_end => {
            let message = format!("no partition goes beyond offset {last_end}; write `end`, or a time as @{offset}");
            return Err(subject()(Error::new(ErrorCode::OffsetOutOfRange, message)));
        }
        Target::To(position) => resolve(client, &bounds, position).await?,
        Target::Shift(count) => {
            let shift = |key: &TopicPartition| {
                let lacking = || Error::new(ErrorCode::InvalidRequest, format!("it has no offset in {key} to shift"));
                let shifted = Offset(committed.get(key).ok_or_else(lacking)?.0.saturating_add(count));
                Ok((key.clone(), shifted.clamp(bounds[key].start, bounds[key].end)))
            };
            bounds.keys().map(shift).collect::<Result<_>>().map_err(subject())?
        }
    };
    let reset = |(partition, new_offset): (TopicPartition, Offset)| Reset {
        committed_offset: committed.get(&partition).copied(),
        new_offset,
        end_offset: bounds[&partition].end,
        partition,
    };
    Ok(offsets.into_iter().map(reset).collect())
}

async fn offsets_of_idle(client: &Client, group: &str) -> Result<BTreeMap<TopicPartition, Offset>> {
    let names = [group.to_owned()];
    let (mut memberships, mut committed) = tokio::join!(memberships(client, &names), client.committed(&names));
    match memberships.remove(group).ok_or_else(unanswered)? {
        Ok(membership) if !membership.members.is_empty() => check(ErrorCode::NonEmptyGroup.code(), None)?,
        Err(error) if error.code != ErrorCode::GroupIdNotFound => return Err(error),
        _ => {}
    }
    committed.remove(group).ok_or_else(unanswered)?
}

pub async fn reset(client: &Client, group: &str, plan: &[Reset]) -> Result<()> {
    client.commit(group, &plan.iter().map(|it| (it.partition.clone(), it.new_offset)).collect()).await
}

/// With its offsets.
pub async fn delete(client: &Client, group: &str) -> Result<()> {
    let request = DeleteGroupsRequestData { groups_names: vec![text(group)], ..Default::default() };
    let call =
        async |node| check(client.send(node, &request).await?.results.first().ok_or_else(unanswered)?.error_code, None);
    client.on_coordinator(group, call).await.map_err(about(format!("cannot delete group {group:?}")))
}
