//! A shard as a state machine: what it holds, and one turn of its work.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Arguments;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rustc_hash::FxHashMap;

use super::agent::Agent;
use super::barriers::Barriers;
use super::calls::Calls;
use super::catch_up::Shipper;
use super::compaction::Compaction;
use super::confirm::Confirmations;
use super::coordinators::Coordinators;
use super::delete_records::Deletions;
use super::disks::Disks;
use super::groups::Schedule;
use super::held_back::Holds;
use super::hosted::Replicas;
use super::message::{Announcement, Message};
use super::metrics::ShardMetrics;
use super::produce::Produces;
use super::reads::Reader;
use super::receipt::Receipt;
use super::retention::Retention;
use super::stores::Stores;
use super::traffic::Traffic;
use crate::cluster::{FormatLevels, Image};
use crate::config::BrokerConfig;
use crate::partition::{Partition, UnreadableState};
use crate::peer::{Header, Incarnation, Lane, PeerMessage};
use crate::replication::{Env, Neighbourhood};
use crate::runtime::clock::{Moment, Now};
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp, DiskReply};
use crate::runtime::mesh::ShardId;
use crate::storage::{
    DataFolders, Limits, LookupId, RoundNumber, ShardKey, Sharding, Slot, StorageError, Store, Ticket,
};
use crate::wire::{NodeId, ReplicaId, TopicId};

/// Why a shard cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum ShardError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    State(#[from] UnreadableState),
    #[error(
        "cannot read the records in {folder:?}: {cause}; if no other node has the metadata log, restore the data folder from a copy"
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

#[derive(Clone)]
pub struct ShardSetup {
    pub id: ShardId,
    pub config: Arc<BrokerConfig>,
    /// Of each store.
    pub limits: Limits,
    /// Those that this node reads.
    pub levels: FormatLevels,
    pub metrics: ShardMetrics,
    /// Random, and the same for all shards.
    pub incarnation: Incarnation,
    /// Random. Topic and member ids come from it.
    pub seed: [u8; 32],
}

pub struct Shard {
    pub(super) id: ShardId,
    pub(super) config: Arc<BrokerConfig>,
    pub(super) sharding: Sharding,
    pub(super) metrics: ShardMetrics,
    pub(super) random: ChaCha12Rng,
    pub(super) stores: Stores,
    pub(super) disks: Disks,
    pub(super) replicas: Replicas,
    pub(super) around: Neighbourhood,
    pub(super) schedule: Schedule,
    pub(super) shipper: Shipper,
    pub(super) produces: Produces,
    pub(super) traffic: Traffic,
    pub(super) barriers: Barriers,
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
    pub(super) unclaimed_folders: BTreeSet<(Slot, String)>,
    /// Each with the rounds that make its removals durable.
    pub(super) unsigned: VecDeque<(Vec<(Slot, RoundNumber)>, Receipt)>,
    /// On the first shard of a voter.
    pub(super) metadata_replica: Option<ReplicaId>,
    /// On the first shard.
    pub(super) agent: Option<Box<Agent>>,
    pub(super) announcements: Vec<Announcement>,
    pub(super) messages: VecDeque<Message>,
    /// From one replica here to another of its group, which is in another folder.
    loopback: Vec<PeerMessage>,
    /// It is shutting down: it takes no more writes, and its groups hear and say no more.
    pub(super) is_sealed: bool,
    has_more_lookups: bool,
}

impl Shard {
    /// Replays the shard's journals. Its replicas run once the metadata log has named them. After
    /// [`StorageError::Harmed`] from any shard, all are dropped, the folders mended, and all recovered again.
    pub fn recover(
        disk: &mut dyn BlockingDisk,
        folders: &DataFolders,
        setup: ShardSetup,
        now: Now,
    ) -> Result<Self, ShardError> {
        let (stores, replicas) = recover_stores(disk, folders, &setup, now)?;
        // A folder that was away may bring back one that has been replaced.
        let is_metadata = |replica: &ReplicaId| stores.log(*replica).name().topic_id == TopicId::METADATA;
        let metadata_replica = replicas.ids().into_iter().filter(is_metadata).max();
        let (config, mut random) = (setup.config, ChaCha12Rng::from_seed(setup.seed));
        let around = Neighbourhood {
            node: config.node_id,
            liveness: Arc::default(),
            is_stalled: false,
            has_full_directory: false,
            lag_max: config.replica_lag_max,
            random: fastrand::Rng::with_seed(random.next_u64()),
            outbox: VecDeque::new(),
            events: Vec::new(),
        };
        let founding_id = u128::from(random.next_u64()) << 64 | u128::from(random.next_u64());
        let agent = (setup.id == ShardId::FIRST)
            .then(|| Box::new(Agent::new(&config, setup.levels, folders, setup.incarnation, founding_id)));
        let mut shard = Self {
            id: setup.id,
            config,
            sharding: folders.sharding(),
            metrics: setup.metrics,
            random,
            schedule: Schedule::new(folders.online().len()),
            stores,
            disks: Disks::default(),
            replicas,
            around,
            shipper: Shipper::default(),
            produces: Produces::default(),
            traffic: Traffic::default(),
            barriers: Barriers::default(),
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
            loopback: Vec::new(),
            is_sealed: false,
            has_more_lookups: false,
        };
        shard.metrics.disks.offline.set(folders.offline().len() as i64);
        if let Some(founding) = folders.founding().cloned() {
            shard.handle_founding_stored(founding);
        }
        Ok(shard)
    }

    /// The partition folders that its journals name.
    pub fn folders(&self) -> Vec<(Slot, String)> {
        self.stores
            .slots()
            .flat_map(|slot| self.stores[slot].folders().into_iter().map(move |name| (slot, name)))
            .collect()
    }

    /// One turn. Call it after anything else was called, at [`Self::poll_timeout`], and while [`Self::has_work`]. Then
    /// carry out [`Self::poll_op`], [`Self::poll_peer`] and [`Self::poll_message`]. After an error, drop the shard.
    pub fn advance(&mut self, now: Now) -> Result<(), ShardError> {
        self.disks.failure.take().map_or(Ok(()), Err)?;
        self.sign_receipts();
        std::mem::take(&mut self.loopback).into_iter().for_each(|it| self.handle_peer(self.config.node_id, it, now));
        self.advance_agent(now)?;
        self.advance_coordinators(now)?;
        self.advance_groups(now);
        self.answer_markers(now);
        self.advance_controller(now)?;
        std::mem::take(&mut self.confirmations.due).into_iter().for_each(|read| read(self, now));
        self.advance_calls(now);
        self.advance_retention(now);
        self.advance_barriers(now);
        self.traffic.advance(now.moment);
        self.advance_catch_up(now);
        self.has_more_lookups = self.advance_lookups(now)?;
        self.stores.slots().for_each(|slot| self.close_when_quiet(slot));
        self.advance_compaction(now);
        self.stores.slots().for_each(|slot| self.advance_store(slot, now));
        self.admit_writes(now);
        if !self.announcements.is_empty() {
            self.messages.push_back(Message::Announce(std::mem::take(&mut self.announcements)));
        }
        let (own, outbox) = (self.config.node_id, &mut self.around.outbox);
        if outbox.iter().any(|(node, _)| *node == own) {
            let (looped, sent): (VecDeque<_>, _) = outbox.drain(..).partition(|(node, _)| *node == own);
            self.loopback.extend(looped.into_iter().map(|(_, message)| message));
            *outbox = sent;
        }
        self.metrics.observe(&self.stores, self.replicas.len());
        self.metrics.active_controller.inner().store(self.is_active_controller().into(), Ordering::Relaxed);
        Ok(())
    }

    fn close_when_quiet(&mut self, slot: Slot) {
        let store = &mut self.stores[slot];
        if self.is_sealed
            && !store.is_abandoned()
            && self.schedule.is_flushed(slot)
            && !self.replicas.any_proposing(slot)
            && !store.has_waiting_entries()
        {
            store.close();
        }
    }

    fn advance_store(&mut self, slot: Slot, now: Now) {
        if self.stores[slot].is_abandoned() {
            return;
        }
        self.review_disk(slot, now);
        while let Some(replica) = self.stores[slot].poll_checkpoint(now.moment) {
            let producer_expiration = self.producer_expiration();
            let hosted = self.replicas.get_mut(replica).expect("every log has its partition");
            let mut env = Env { store: &mut self.stores[slot], around: &mut self.around, now };
            hosted.partition.checkpoint(producer_expiration, &mut env);
        }
        self.stores[slot].advance_journal(now.moment);
        if self.stores[slot].is_stuck() {
            let root = self.stores[slot].root();
            tracing::warn!(
                "{root:?} has no space to bring its segments up to date; the next start finds the rest in the journal"
            );
            self.abandon(slot, now);
        }
    }

    /// Whether another turn is due at once.
    pub fn has_work(&self) -> bool {
        self.stores.slots().any(|slot| self.can_propose(slot))
            || !self.loopback.is_empty()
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
            self.stores.online().filter_map(Store::poll_timeout).min(),
            self.coordinators.poll_timeout(),
            self.calls.poll_timeout(),
            self.group_timeout(),
            self.shipper.poll_timeout(),
            self.retention.poll_timeout(),
            self.barriers_timeout(),
            self.traffic.poll_timeout(),
            self.compaction_timeout(),
            agent,
        ];
        timeouts.into_iter().flatten().min()
    }

    pub fn poll_op(&mut self) -> Option<(Ticket, DiskOp)> {
        self.stores.iter_mut().find_map(Store::poll_op)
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
        let slot = ticket.slot();
        self.stores[slot]
            .handle_result(ticket, result, now.moment)
            .or_else(|error| self.handle_disk_failure(slot, error, now))
    }

    /// Refuses further writes, flushes those that it has taken, and brings every segment up to date.
    pub fn close(&mut self) {
        self.is_sealed = true;
        self.stores.iter_mut().for_each(Store::seal);
    }

    pub fn is_closed(&self) -> bool {
        self.is_sealed && self.stores.iter().all(Store::is_closed)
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

fn recover_stores(
    disk: &mut dyn BlockingDisk,
    folders: &DataFolders,
    setup: &ShardSetup,
    now: Now,
) -> Result<(Stores, Replicas), ShardError> {
    let (mut recovered, mut all_logs, mut harms) = (Vec::new(), Vec::new(), Vec::new());
    for folder in folders.online() {
        match Store::recover(disk, folder, setup.id, setup.limits, now.moment) {
            Ok((store, logs)) => {
                recovered.push((folder.identity().directory, store));
                all_logs.push(logs);
            }
            Err(StorageError::Harmed(more)) => harms.extend(more),
            Err(error) => return Err(error.into()),
        }
    }
    if !harms.is_empty() {
        return Err(StorageError::Harmed(harms).into());
    }
    let (mut stores, mut replicas) = (Stores::new(recovered), Replicas::new(all_logs.len()));
    for (slot, logs) in stores.slots().zip(all_logs) {
        for log in logs {
            stores.note_home(log.replica, slot);
            replicas.insert(Partition::recover(&mut stores[slot], log)?, slot);
        }
    }
    Ok((stores, replicas))
}
