//! What a group shows to those outside it: its members, and the topics that they read.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use kacrab_protocol::primitives::read_i16;

use super::group::{ClassicGroup, State};
use crate::coordinator::group::ids::{InstanceId, MemberId, TopicName};
use crate::coordinator::group::standing::Need;
use crate::coordinator::group::subscription;
use crate::wire::ErrorCode;

/// The one protocol type whose metadata the coordinator can read.
pub(super) const CONSUMER: &str = "consumer";

/// The protocol, and the members' metadata and assignments, are shown only while the group is Stable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub state: State,
    pub protocol_type: Option<String>,
    pub protocol: Option<String>,
    pub members: Vec<DescribedMember>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescribedMember {
    pub id: MemberId,
    pub instance_id: Option<InstanceId>,
    pub client_id: String,
    pub client_host: String,
    pub metadata: Bytes,
    pub assignment: Bytes,
}

pub enum Subscriptions {
    /// Those in any of the sets.
    Topics(Vec<Arc<BTreeSet<TopicName>>>),
    /// No protocol has been chosen yet, or a member's metadata is not a subscription.
    Unknown,
}

impl Subscriptions {
    pub fn include(&self, topic: &TopicName) -> bool {
        match self {
            Self::Topics(sets) => sets.iter().any(|topics| topics.contains(topic)),
            Self::Unknown => true,
        }
    }

    /// Whether it is known to be among them.
    pub fn name(&self, topic: &TopicName) -> bool {
        !matches!(self, Self::Unknown) && self.include(topic)
    }
}

impl ClassicGroup {
    pub fn describe(&self) -> Description {
        let is_stable = self.state == State::Stable;
        let protocol = self.protocol.clone().filter(|_| is_stable);
        let members = self.members.iter().map(|(id, member)| DescribedMember {
            id: id.clone(),
            instance_id: member.profile.instance_id.clone(),
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            metadata: member.metadata(protocol.as_deref()).cloned().unwrap_or_default(),
            assignment: if is_stable { member.assignment.clone() } else { Bytes::new() },
        });
        let members = members.collect();
        Description { state: self.state, protocol_type: self.protocol_type.clone(), protocol, members }
    }

    /// NON_EMPTY_GROUP if the members are not consumers.
    pub fn subscriptions(&self) -> Result<Subscriptions, ErrorCode> {
        if self.state != State::Empty && self.protocol_type() != Some(CONSUMER) {
            return Err(ErrorCode::NonEmptyGroup);
        }
        Ok(self
            .subscribed_topics()
            .map_or(Subscriptions::Unknown, |topics| Subscriptions::Topics(vec![Arc::new(topics)])))
    }

    pub fn need(&self) -> Need {
        match self.state {
            State::Empty => Need::Over { since_ms: self.protocol_type.as_ref().map(|_| self.state_changed_at_ms) },
            State::Stable if self.protocol_type() == Some(CONSUMER) => Need::Subscribed,
            _ => Need::Unknown,
        }
    }

    fn subscribed_topics(&self) -> Option<BTreeSet<TopicName>> {
        let mut topics = BTreeSet::new();
        for (_, member) in self.members.iter() {
            topics.extend(topics_in(member.metadata(self.protocol.as_deref())?)?);
        }
        Some(topics)
    }
}

/// `None` unless it is a subscription.
pub(super) fn topics_in(metadata: &Bytes) -> Option<BTreeSet<TopicName>> {
    let mut metadata = metadata.clone();
    // Later versions only add fields, so each can be read as the first.
    read_i16(&mut metadata).ok()?;
    Some(subscription::read(metadata, 0)?.topics.iter().map(TopicName::from).collect())
}
