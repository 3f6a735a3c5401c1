//! The assignors: functions from subscriptions and the previous target to the next.
//!
//! They may use the group's ids. Each partition of a subscribed topic goes to exactly one of its subscribers. Members
//! that subscribe alike form a class and are handled together, so the work is near linear in members and partitions.

mod range;
#[cfg(test)]
mod tests;
mod uniform;

use std::collections::BTreeMap;

use super::record::Partitions;
use crate::config::Assignor;
use crate::wire::TopicId;

pub struct SubscribedTopic {
    pub partition_count: usize,
    /// Those that subscribe to it, in order. Each has a member.
    pub classes: Vec<usize>,
}

pub type Topics = BTreeMap<TopicId, SubscribedTopic>;

pub struct Candidate<'a> {
    pub class: usize,
    pub previous: &'a Partitions,
}

/// One target for each member, in order. `range` cuts its runs with the withheld partitions in them, so that topics of
/// one size are still cut alike.
pub fn assign(assignor: Assignor, topics: &Topics, withheld: &Partitions, members: &[Candidate]) -> Vec<Partitions> {
    let mut classes = vec![Vec::new(); members.iter().map(|member| member.class + 1).max().unwrap_or(0)];
    members.iter().enumerate().for_each(|(index, member)| classes[member.class].push(index));
    let owners = match assignor {
        Assignor::Uniform => uniform::assign(topics, withheld, members, &classes),
        Assignor::Range => range::assign(topics, &classes),
    };
    let mut targets = vec![Vec::new(); members.len()];
    let owners = owners.into_iter().filter(|(partition, _)| !withheld.contains(partition));
    owners.for_each(|(partition, member)| targets[member].push(partition));
    targets.into_iter().map(Partitions::from_iter).collect()
}
