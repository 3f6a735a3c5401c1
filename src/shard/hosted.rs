//! The replicas on one shard, each with whatever waits for it.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::produce::Waiter;
use super::watch::{Watch, Watchers};
use crate::cluster::{Leadership, Topic};
use crate::partition::Partition;
use crate::storage::{RoundNumber, Slot};
use crate::wire::{ErrorCode, LeaderEpoch, Offset, ReplicaId};

pub(super) struct Hosted {
    pub partition: Partition,
    pub slot: Slot,
    /// Known once the metadata log has named this replica. Until then only the metadata log's own replica runs.
    pub topic: Option<Arc<Topic>>,
    pub waiters: VecDeque<Waiter>,
    pub watchers: Watchers,
    /// Rounds of confirmation that were asked for, each with the request that waits.
    pub confirmations: Vec<(u64, usize)>,
    /// What it last announced, while it leads.
    pub announced: Option<Leadership>,
    /// The epoch in which its coordinator was started, if it is of a kind that has one.
    pub writing_epoch: Option<LeaderEpoch>,
    /// The last round for which it is in the list of those to advance.
    pub awaited_round: RoundNumber,
    pub is_restless: bool,
    is_proposing: bool,
}

pub(super) struct Replicas {
    /// Replica ids are the controller's choice, so no client can steer this map.
    hosted: FxHashMap<ReplicaId, Box<Hosted>>,
    /// For each store, those with batches for its next round.
    proposing: Vec<Vec<ReplicaId>>,
    /// Those whose watchers are crowded, in the order in which they are tidied.
    crowded: VecDeque<ReplicaId>,
}

impl Replicas {
    pub fn new(store_count: usize) -> Self {
        Self { hosted: FxHashMap::default(), proposing: vec![Vec::new(); store_count], crowded: VecDeque::new() }
    }

    pub fn len(&self) -> usize {
        self.hosted.len()
    }

    pub fn ids(&self) -> Vec<ReplicaId> {
        self.hosted.keys().copied().collect()
    }

    pub fn insert(&mut self, partition: Partition, slot: Slot) {
        let hosted = Hosted {
            partition,
            slot,
            topic: None,
            waiters: VecDeque::new(),
            watchers: Watchers::default(),
            confirmations: Vec::new(),
            announced: None,
            writing_epoch: None,
            awaited_round: RoundNumber::default(),
            is_restless: false,
            is_proposing: false,
        };
        self.hosted.insert(hosted.partition.replica(), Box::new(hosted));
    }

    pub fn remove(&mut self, replica: ReplicaId) -> Option<Box<Hosted>> {
        self.hosted.remove(&replica)
    }

    pub fn get(&self, replica: ReplicaId) -> Option<&Hosted> {
        self.hosted.get(&replica).map(|hosted| &**hosted)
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
        let partition = &self.get(replica).ok_or(ErrorCode::NotLeaderOrFollower)?.partition;
        Ok((partition, partition.check_epoch(believed, false)?))
    }

    /// Long polls that move on leave their lists behind. So whenever a crowded list grows, two are tidied.
    pub fn watch(&mut self, replica: ReplicaId, watch: &Arc<Watch>, read_committed: bool, stable_offset: Offset) {
        let Some(Hosted { watchers, .. }) = self.get_mut(replica) else { return };
        let was_crowded = watchers.is_crowded();
        if watchers.add(watch, read_committed, stable_offset) && watchers.is_crowded() {
            self.crowded.extend((!was_crowded).then_some(replica));
            self.tidy_next();
            self.tidy_next();
        }
    }

    fn tidy_next(&mut self) {
        let Some(replica) = self.crowded.pop_front() else { return };
        let Some(Hosted { watchers, .. }) = self.get_mut(replica) else { return };
        watchers.tidy();
        if watchers.is_crowded() {
            self.crowded.push_back(replica);
        }
    }

    /// Gives a replica to append to. What it then has is proposed when the journal is next free.
    pub fn for_append(&mut self, replica: ReplicaId) -> Option<&mut Hosted> {
        let hosted = self.hosted.get_mut(&replica)?;
        if !std::mem::replace(&mut hosted.is_proposing, true) {
            self.proposing[hosted.slot.0].push(replica);
        }
        Some(hosted)
    }

    pub fn any_proposing(&self, slot: Slot) -> bool {
        !self.proposing[slot.0].is_empty()
    }

    pub fn next_proposing(&mut self, slot: Slot) -> Option<ReplicaId> {
        let replica = self.proposing[slot.0].pop()?;
        self.get_mut(replica).into_iter().for_each(|hosted| hosted.is_proposing = false);
        Some(replica)
    }
}
