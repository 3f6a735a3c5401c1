//! A shard as a state machine: what it holds, and one turn of its work.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Arguments;
use std::sync::Arc;

use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rustc_hash::FxHashMap;

use super::agent::Agent;
use super::calls::Calls;
use super::catch_up::Shipper;
use super::compaction::Compaction;
use super::confirm::Confirmations;
use super::coordinators::Coordinators;
use super::delete_records::Deletions;
use super::groups::Schedule;
use super::held_back::Holds;
use super::hosted::Replicas;
use super::message::{Announcement, Message};
use super::metrics::ShardMetrics;
use super::produce::Produces;
use super::reads::Reader;
use super::receipt::Receipt;
use super::retention::Retention;
use crate::cluster::Image;
use crate::config::BrokerConfig;
use crate::partition::{Partition, UnreadableState};
use crate::peer::{Header, Incarnation, Lane, PeerMessage};
use crate::replication::{Env, Neighbourhood};
use crate::runtime::clock::{Moment, Now};
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp, DiskReply};
use crate::runtime::mesh::ShardId;
use crate::storage::{DataFolder, Limits, LookupId, RoundNumber, ShardKey, Sharding, StorageError, Store, Ticket};
use crate::wire::{DirectoryId, NodeId, ReplicaId, TopicId};

/// Why a shard cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum ShardError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    State(#[from] UnreadableState),
    #[error(
        "cannot read the records in {folder:?}: {cause}; in a cluster, move the data folder aside and the other replicas refill it; on a single node, restore it from a copy"
    )]
    Records { folder: String, cause: String },
    #[error(
        "the metadata log was forced onto one survivor, so what this node has read of it may be lost; start it again"
    )]
    Forced,
    #[error(
        "the metadata log here holds only part of a snapshot, since it was being copied when the node stopped; \
         run \"penstock cluster recover\" on another voter, or restore one from a copy"
    )]
    PartialSnapshot,
}

pub struct ShardSetup {
    pub id: ShardId,
    pub config: Arc<BrokerConfig>,
    pub limits: Limits,
    pub metrics: ShardMetrics,
    /// Random, and the same for all shards.
    pub incarnation: Incarnation,
    /// Random. Topic and member ids come from it.
    pub seed: [u8; 32],
}

pub struct Shard {
    pub(super) id: ShardId,
    pub(super) config: Arc<BrokerConfig>,
    pub(super) directory: DirectoryId,
    pub(super) sharding: Sharding,
    pub(super) metrics: ShardMetrics,
    pub(super) random: ChaCha12Rng,
    pub(super) store: Store,
    pub(super) replicas: Replicas,
    pub(super) around: Neighbourhood,
    pub(super) schedule: Schedule,
    pub(super) shipper: Shipper,
    pub(super) produces: Produces,
    pub(super) retention: Retention,
    pub(super) holds: Holds,
    pub(super) compaction: Compaction,
    pub(super) deletions: Deletions,
    pub(super) confirmations: Confirmations,
    pub(super) coordinators: Coordinators,
    pub(super) calls: Calls,
    pub(super) readers: FxHashMap<LookupId, Reader>,
    /// The newest metadata, from when its replicas were first placed.
    pub(super) image: Option<Arc<Image>>,
    /// Folders of replicas that the metadata log does not know, which no new replica may take.
    pub(super) unclaimed_folders: BTreeSet<String>,
    /// Each with the round that makes its removals durable.
    pub(super) unsigned: VecDeque<(RoundNumber, Receipt)>,
    /// On the first shard of a voter.
    pub(super) metadata_replica: Option<ReplicaId>,
    /// On the first shard.
    pub(super) agent: Option<Box<Agent>>,
    pub(super) announcements: Vec<Announcement>,
    pub(super) messages: VecDeque<Message>,
    /// It is shutting down: it takes no more writes, and its groups hear and say no more.
    pub(super) is_sealed: bool,
    has_more_lookups: bool,
}

impl Shard {
    /// Replays the shard's journal. Its replicas run once the metadata log has named them.
    pub fn recover(
        disk: &mut dyn BlockingDisk,
        folder: &DataFolder,
        setup: ShardSetup,
        now: Now,
    ) -> Result<Self, ShardError> {
        let (mut store, logs) = Store::recover(disk, folder, setup.id, setup.limits, now.moment)?;
        let metadata_replica =
            logs.iter().map(|log| log.replica).find(|log| store.log(*log).name().topic_id == TopicId::METADATA);
        let mut replicas = Replicas::default();
        for log in logs {
            replicas.insert(Partition::recover(&mut store, log)?);
        }
        let (config, identity, mut random) = (setup.config, folder.identity(), ChaCha12Rng::from_seed(setup.seed));
        let around = Neighbourhood {
            node: config.node_id,
            liveness: Arc::default(),
            is_stalled: false,
            lag_max: config.replica_lag_max,
            random: fastrand::Rng::with_seed(random.next_u64()),
            outbox: VecDeque::new(),
            events: Vec::new(),
        };
        let founding_id = u128::from(random.next_u64()) << 64 | u128::from(random.next_u64());
        let agent = (setup.id == ShardId::FIRST).then(|| {
            Box::new(Agent::new(&config, identity.directory, folder.sharding(), setup.incarnation, founding_id))
        });
        let mut shard = Self {
            id: setup.id,
            config,
            directory: identity.directory,
            sharding: folder.sharding(),
            metrics: setup.metrics,
            random,
            store,
            replicas,
            around,
            schedule: Schedule::default(),
            shipper: Shipper::default(),
            produces: Produces::default(),
            retention: Retention::default(),
            holds: Holds::default(),
            compaction: Compaction::default(),
            deletions: Deletions::default(),
            confirmations: Confirmations::default(),
            coordinators: Coordinators::default(),
            calls: Calls::new(setup.incarnation),
            readers: FxHashMap::default(),
            image: None,
            unclaimed_folders: BTreeSet::new(),
            unsigned: VecDeque::new(),
            metadata_replica,
            agent,
            announcements: Vec::new(),
            messages: VecDeque::new(),
            is_sealed: false,
            has_more_lookups: false,
        };
        if let Some(founding) = identity.founding.clone() {
            shard.handle_founding_stored(founding);
        }
        Ok(shard)
    }

    /// The partition folders that its journal names.
    pub fn folders(&self) -> Vec<String> {
        self.store.folders()
    }

    /// One turn. Call it after anything else was called, at [`Self::poll_timeout`], and while [`Self::has_work`]. Then
    /// carry out [`Self::poll_op`], [`Self::poll_peer`] and [`Self::poll_message`]. After an error, drop the shard.
    pub fn advance(&mut self, now: Now) -> Result<(), ShardError> {
        self.sign_receipts();
        self.advance_agent(now)?;
        self.advance_coordinators(now)?;
        self.advance_groups(now);
        self.answer_markers(now);
        self.advance_controller(now)?;
        std::mem::take(&mut self.confirmations.due).into_iter().for_each(|read| read(self, now));
        self.advance_calls(now);
        self.advance_retention(now);
        self.advance_catch_up(now);
        self.has_more_lookups = self.advance_lookups(now)?;
        if self.is_sealed
            && self.schedule.is_flushed()
            && !self.replicas.any_proposing()
            && !self.store.has_waiting_entries()
        {
            self.store.close();
        }
        self.advance_compaction(now);
        while let Some(replica) = self.store.poll_checkpoint(now.moment) {
            let producer_expiration = self.producer_expiration();
            let hosted = self.replicas.get_mut(replica).expect("every log has its partition");
            hosted
                .partition
                .checkpoint(producer_expiration, &mut Env { store: &mut self.store, around: &mut self.around, now });
        }
        self.store.advance_journal(now.moment);
        self.admit_writes(now);
        if !self.announcements.is_empty() {
            self.messages.push_back(Message::Announce(std::mem::take(&mut self.announcements)));
        }
        self.metrics.observe(&self.store, self.replicas.len());
        Ok(())
    }

    /// Whether another turn is due at once.
    pub fn has_work(&self) -> bool {
        (self.replicas.any_proposing() && self.store.can_start_round())
            || self.has_more_lookups
            || self.retention.has_work()
            || self.has_compaction_work()
            || !self.confirmations.due.is_empty()
            || self.coordinators.has_work()
            || self.calls.has_work()
            || self.produces.has_answers()
            || self.agent.as_ref().is_some_and(|agent| agent.has_work() && !self.is_sealed)
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        let agent = self.agent.as_ref().filter(|_| !self.is_sealed).map(|agent| agent.next_tick);
        let timeouts = [
            self.store.poll_timeout(),
            self.coordinators.poll_timeout(),
            self.calls.poll_timeout(),
            self.group_timeout(),
            self.shipper.poll_timeout(),
            self.retention.poll_timeout(),
            self.compaction_timeout(),
            agent,
        ];
        timeouts.into_iter().flatten().min()
    }

    pub fn poll_op(&mut self) -> Option<(Ticket, DiskOp)> {
        self.store.poll_op()
    }

    pub fn poll_message(&mut self) -> Option<Message> {
        self.messages.pop_front()
    }

    /// The next message for another node.
    pub fn poll_peer(&mut self) -> Option<(NodeId, Lane, PeerMessage)> {
        let (node, message) =
            self.agent.as_mut().and_then(|agent| agent.poll_peer()).or_else(|| self.around.outbox.pop_front())?;
        let lane = match &message.header {
            Header::Group(group) if group.key != ShardKey::METADATA => Lane::Data,
            Header::Call(_) | Header::Return { .. } => Lane::Data,
            _ => Lane::Control,
        };
        Some((node, lane, message))
    }

    /// Give it to [`PeerMessage::shard`].
    pub fn handle_peer(&mut self, node: NodeId, mut message: PeerMessage, now: Now) {
        let payload = message.take_payload();
        match message.header {
            _ if self.is_sealed => {}
            Header::Group(message) => self.handle_group_message(node, message, payload, now),
            Header::Prefer { leader, .. } => drop(self.run(leader, now, |partition, env| partition.group.prefer(env))),
            Header::Call(call) => self.handle_call(node, *call, now),
            Header::Return { id, codes } => self.handle_return(id, codes, now),
            header => self.handle_agent_message(node, header, payload, now),
        }
    }

    /// After an error the shard must be dropped.
    pub fn handle_result(
        &mut self,
        ticket: Ticket,
        result: Result<DiskReply, DiskError>,
        now: Now,
    ) -> Result<(), ShardError> {
        Ok(self.store.handle_result(ticket, result, now.moment)?)
    }

    /// Refuses further writes, flushes those that it has taken, and brings every segment up to date.
    pub fn close(&mut self) {
        self.is_sealed = true;
    }

    pub fn is_closed(&self) -> bool {
        self.store.is_closed()
    }

    pub(super) fn note_nonsense(&self, node: NodeId, what: Arguments<'_>) {
        if (self.metrics.peer_errors.inc() + 1).is_power_of_two() {
            tracing::warn!("ignoring node {node}, which sent {what}");
        }
    }

    pub(super) fn new_seed(&mut self) -> [u8; 32] {
        let mut seed = [0; 32];
        self.random.fill_bytes(&mut seed);
        seed
    }
}
