//! Founding a cluster with no format step, or learning which one this node has joined.

use std::collections::VecDeque;

use super::Agent;
use crate::cluster::{Founding, Replica};
use crate::peer::Heartbeat;
use crate::replication::Members;
use crate::shard::{Message, ShardError};
use crate::wire::{Offset, ReplicaId, TopicId};

pub(super) struct Founder {
    /// The id of the cluster that this node would found.
    own_id: u128,
    /// The one that is stored, or is being stored.
    chosen: Option<Founding>,
    pub stored: Option<Founding>,
}

impl Founder {
    pub fn new(own_id: u128) -> Self {
        Self { own_id, chosen: None, stored: None }
    }

    /// Strikes from a heartbeat what rests on a history that an operator has given up.
    pub fn discount(&self, heartbeat: &mut Heartbeat) {
        let least_epoch = self.chosen.as_ref().and_then(|ours| ours.least_epoch);
        heartbeat.founding.take_if(|theirs| theirs.least_epoch < least_epoch);
        heartbeat.controller_epoch.take_if(|epoch| Some(*epoch) < least_epoch);
    }

    /// Whether a node with this founding may be of our cluster.
    pub fn accepts(&self, theirs: Option<&Founding>, configured_id: Option<&str>) -> bool {
        theirs.is_none_or(|theirs| {
            self.chosen.as_ref().is_none_or(|ours| ours.id == theirs.id)
                && configured_id.is_none_or(|id| id == theirs.cluster_id)
                && Members::new(0, &theirs.voters, None).is_valid()
        })
    }
}

impl Agent {
    pub(super) fn advance_founding(&mut self, messages: &mut VecDeque<Message>) {
        let heard_of = self.detector.up().filter_map(|(_, heartbeat)| heartbeat.founding.as_ref());
        let next = match &self.founder.chosen {
            None => heard_of.max_by_key(|theirs| theirs.least_epoch).cloned().or_else(|| self.found()),
            Some(ours) => heard_of
                .filter(|theirs| theirs.id == ours.id && theirs.least_epoch > ours.least_epoch)
                .max_by_key(|theirs| theirs.least_epoch)
                .cloned(),
        };
        if let Some(founding) = next {
            self.founder.chosen = Some(founding.clone());
            messages.push_back(Message::StoreFounding(founding));
        }
    }

    /// Only when every voter reports an empty disk, and only on the one with the lowest id. A majority of empty disks
    /// would not do: the other might hold a cluster's data.
    fn found(&self) -> Option<Founding> {
        let quorum = &self.config.quorum;
        let is_voter = |node| quorum.is_empty() || quorum.iter().any(|voter| voter.id.is_none_or(|id| id == node));
        let present: Vec<_> = self
            .detector
            .up()
            .map(|(greeting, _)| greeting)
            .filter(|greeting| greeting.is_controller && is_voter(greeting.node))
            .collect();
        if present.len() != quorum.len().max(1) || present[0].node != self.own.node {
            return None;
        }
        let id = self.founder.own_id;
        // Shell tools would take an id whose text starts with a dash for a flag.
        let cluster_id = present
            .iter()
            .find_map(|greeting| greeting.cluster_id.clone())
            .unwrap_or_else(|| TopicId(id.reverse_bits() >> 1).to_string());
        let voters = (1..).zip(present).map(|(id, greeting)| Replica {
            id: ReplicaId(id),
            node: greeting.node,
            directory: greeting.directory,
        });
        Some(Founding { cluster_id, id, voters: voters.collect(), least_epoch: None })
    }

    pub(super) fn handle_founding_stored(&mut self, founding: Founding) {
        (self.own.cluster_id, self.own.founding_id) = (Some(founding.cluster_id.clone()), Some(founding.id));
        self.founder.chosen.get_or_insert(founding.clone());
        self.founder.stored = Some(founding);
        if self.follower.cursor() > Offset(0) {
            self.follower.failure = Some(ShardError::Forced);
        }
        self.hurry_heartbeats();
    }
}
