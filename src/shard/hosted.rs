//! The replicas on one shard, each with whatever waits for its commits.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::produce::Waiter;
use super::watch::Watchers;
use crate::cluster::Topic;
use crate::partition::Partition;
use crate::wire::{ErrorCode, LeaderEpoch, ReplicaId};

pub(super) struct Hosted {
    pub partition: Partition,
    /// Known once the metadata log has named this replica. Clients reach no other.
    pub topic: Option<Arc<Topic>>,
    pub waiters: VecDeque<Waiter>,
    pub watchers: Watchers,
    /// It is in the list of those with something to journal or apply.
    is_stirred: bool,
}

#[derive(Default)]
pub(super) struct Replicas {
    /// Replica ids are the controller's choice, so no client can steer this map.
    hosted: FxHashMap<ReplicaId, Box<Hosted>>,
    stirred: Vec<ReplicaId>,
}

impl Replicas {
    pub fn len(&self) -> usize {
        self.hosted.len()
    }

    pub fn insert(&mut self, partition: Partition) {
        let replica = partition.replica();
        let hosted = Hosted {
            partition,
            topic: None,
            waiters: VecDeque::new(),
            watchers: Watchers::default(),
            is_stirred: false,
        };
        self.hosted.insert(replica, Box::new(hosted));
        self.stir(replica);
    }

    pub fn remove(&mut self, replica: ReplicaId) -> Option<Box<Hosted>> {
        self.hosted.remove(&replica)
    }

    pub fn get_mut(&mut self, replica: ReplicaId) -> Option<&mut Hosted> {
        self.hosted.get_mut(&replica).map(|hosted| &mut **hosted)
    }

    /// A replica that leads, in the epoch that the client believes if it names one.
    pub fn leader(
        &self,
        replica: ReplicaId,
        believed: Option<LeaderEpoch>,
    ) -> Result<(&Partition, LeaderEpoch), ErrorCode> {
        let partition = &self.hosted.get(&replica).ok_or(ErrorCode::NotLeaderOrFollower)?.partition;
        Ok((partition, partition.check_leader(believed)?))
    }

    /// Gives a replica for a change that its Raft group must then be run for.
    pub fn stir(&mut self, replica: ReplicaId) -> Option<&mut Hosted> {
        let hosted = self.hosted.get_mut(&replica)?;
        if !std::mem::replace(&mut hosted.is_stirred, true) {
            self.stirred.push(replica);
        }
        Some(hosted)
    }

    pub fn any_stirred(&self) -> bool {
        !self.stirred.is_empty()
    }

    pub fn next_stirred(&mut self) -> Option<&mut Hosted> {
        let replica = std::iter::from_fn(|| self.stirred.pop()).find(|replica| self.hosted.contains_key(replica))?;
        let hosted = self.get_mut(replica)?;
        hosted.is_stirred = false;
        Some(hosted)
    }
}
