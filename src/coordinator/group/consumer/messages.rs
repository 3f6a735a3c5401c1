//! What members say and are told, apart from any version of the wire format.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::record::{ConsumerProfile, Epoch, Partitions, Subscription};
use crate::cluster::{Image, Requester};
use crate::config::Assignor;
use crate::coordinator::group::ids::{InstanceId, MemberId, TopicName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// For the first time, or after giving up all partitions.
    Join,
    Stay(Epoch),
    Leave,
    /// A static member leaves, and its partitions wait for it until its session ends.
    Pause,
}

/// What is `None`, but for the ids, has not changed since the member's last heartbeat.
#[derive(Clone)]
pub struct Heartbeat {
    /// The first version lets the coordinator name a member that joins.
    pub member_id: Option<MemberId>,
    pub intent: Intent,
    pub instance_id: Option<InstanceId>,
    pub rack: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub requester: Requester,
    pub rebalance_timeout: Option<Duration>,
    pub names: Option<Arc<BTreeSet<TopicName>>>,
    /// An empty one ends the subscription by pattern.
    pub pattern: Option<Arc<str>>,
    pub assignor: Option<Assignor>,
    pub owned: Option<Partitions>,
    /// The metadata as the controller has just confirmed it, for a join that got COORDINATOR_LOAD_IN_PROGRESS.
    pub latest_image: Option<Arc<Image>>,
}

impl Heartbeat {
    /// A client says everything again after an error, when it may have missed a reply.
    pub(super) fn is_full(&self) -> bool {
        self.rebalance_timeout.is_some() && (self.names.is_some() || self.pattern.is_some()) && self.owned.is_some()
    }

    pub(super) fn laid_over(&self, before: ConsumerProfile) -> ConsumerProfile {
        ConsumerProfile {
            instance_id: self.instance_id.clone().or(before.instance_id),
            rack: self.rack.clone().or(before.rack),
            client_id: self.client_id.clone(),
            client_host: self.client_host.clone(),
            subscription: Subscription {
                names: self.names.clone().unwrap_or(before.subscription.names),
                pattern: self.pattern.clone().or(before.subscription.pattern).filter(|pattern| !pattern.is_empty()),
            },
            rebalance_timeout: self.rebalance_timeout.unwrap_or(before.rebalance_timeout),
            assignor: self.assignor.or(before.assignor),
            classic: None,
        }
    }
}

/// The answer to a heartbeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Beat {
    pub member_id: MemberId,
    /// `None` for a member that has left.
    pub epoch: Option<Epoch>,
    pub interval: Duration,
    /// `None` if the member knows it.
    pub assignment: Option<Partitions>,
}
