//! What a group shows to those outside it: its members, and the topics that they read.

use std::sync::Arc;

use super::group::ConsumerGroup;
use super::record::{ConsumerProfile, Epoch, Partitions};
use crate::config::{Assignor, GroupConfig};
use crate::coordinator::group::classic::Subscriptions;
use crate::coordinator::group::ids::MemberId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsumerState {
    Empty,
    /// The target is older than the group's epoch.
    Assigning,
    /// A member has yet to reach the target.
    Reconciling,
    Stable,
}

impl ConsumerState {
    pub const ALL: [Self; 4] = [Self::Empty, Self::Assigning, Self::Reconciling, Self::Stable];

    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Assigning => "Assigning",
            Self::Reconciling => "Reconciling",
            Self::Stable => "Stable",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerDescription {
    pub state: ConsumerState,
    pub epoch: Epoch,
    pub target_epoch: Epoch,
    pub assignor: Assignor,
    pub members: Vec<DescribedConsumer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescribedConsumer {
    pub id: MemberId,
    /// `None` while a static member is away.
    pub epoch: Option<Epoch>,
    pub profile: ConsumerProfile,
    /// With those that it is still revoking.
    pub held: Partitions,
    pub target: Partitions,
}

impl ConsumerGroup {
    pub fn state(&self) -> ConsumerState {
        if self.is_empty() {
            ConsumerState::Empty
        } else if self.target.epoch != self.current.epoch {
            ConsumerState::Assigning
        } else if self.members.iter().all(|(id, _)| self.members.progress(id).has_reached(self.target.epoch)) {
            ConsumerState::Stable
        } else {
            ConsumerState::Reconciling
        }
    }

    pub fn describe(&self, config: &GroupConfig) -> ConsumerDescription {
        let members = self.members.iter().map(|(id, profile)| DescribedConsumer {
            id: id.clone(),
            epoch: self.members.progress(id).epoch,
            profile: profile.clone(),
            held: self.members.progress(id).held().copied().collect(),
            target: self.members.target(id).clone(),
        });
        ConsumerDescription {
            state: self.state(),
            epoch: self.current.epoch,
            target_epoch: self.target.epoch,
            assignor: self.members.elect_assignor(&config.consumer.assignors),
            members: members.collect(),
        }
    }

    pub fn subscriptions(&self) -> Subscriptions {
        let named = self.members.by_subscription().keys().flat_map(|subscription| subscription.names.iter());
        let matched = self.members.matchers.values().map(|matcher| Some(matcher.matches()?.names.clone()));
        let sets = matched.chain([Some(Arc::new(named.cloned().collect()))]);
        sets.collect::<Option<_>>().map_or(Subscriptions::Unknown, Subscriptions::Topics)
    }
}
