//! A shard as a state machine: what it holds, and one turn of its work.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::coordinators::Coordinators;
use super::fetch::Fetching;
use super::hosted::Replicas;
use super::metadata::{Announcement, Follower, Message};
use super::metrics::ShardMetrics;
use super::offsets::Listing;
use super::produce::Produces;
use crate::cluster::{Image, METADATA_TOPIC};
use crate::config::BrokerConfig;
use crate::controller::Controller;
use crate::coordinator::Coordinator;
use crate::partition::{Partition, UnreadableState};
use crate::replication::ReadyNumber;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp, DiskReply};
use crate::runtime::mesh::ShardId;
use crate::storage::{
    DataFolder, Limits, LogName, LookupId, Query, Records, RoundNumber, Seek, Sharding, StorageError, Store, Ticket,
};
use crate::wire::{BatchHeader, ErrorCode, Offset, PartitionIndex, ReplicaId, TopicId};

const METADATA_SEGMENT_BYTES: u64 = 1 << 30;
const LOG_READ_BYTES: usize = 256 << 10;
/// Finished look-ups that one turn handles, since each may decompress a batch.
const LOOKUPS_PER_TURN: usize = 16;

/// Why a shard cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum ShardError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    State(#[from] UnreadableState),
    #[error("cannot read the records in {folder:?}: {cause}; restore the data folder from a copy")]
    Records { folder: String, cause: String },
}

pub struct ShardSetup {
    pub id: ShardId,
    pub config: Arc<BrokerConfig>,
    pub limits: Limits,
    pub metrics: ShardMetrics,
    /// Random. Topic and member ids come from it.
    pub seed: [u8; 32],
}

/// Who awaits a look-up.
pub(super) enum Reader {
    Fetch(Fetching),
    Listing(Listing, i64),
    Load(ReplicaId),
    Follower,
}

pub struct Shard {
    pub(super) id: ShardId,
    pub(super) config: Arc<BrokerConfig>,
    pub(super) sharding: Sharding,
    pub(super) random: fastrand::Rng,
    pub(super) store: Store,
    pub(super) replicas: Replicas,
    pub(super) produces: Produces,
    pub(super) coordinators: Coordinators,
    /// On the first shard alone.
    pub(super) follower: Option<Follower>,
    pub(super) announcements: Vec<Announcement>,
    pub(super) messages: VecDeque<Message>,
    pub(super) closing: bool,
    metrics: ShardMetrics,
    readers: FxHashMap<LookupId, Reader>,
    has_more_lookups: bool,
    /// What each replica has in the rounds that are not durable yet.
    journaled: VecDeque<(RoundNumber, ReplicaId, ReadyNumber)>,
}

impl Shard {
    /// Replays the shard's journal. Its replicas then stand for election.
    pub fn recover(
        disk: &mut dyn BlockingDisk,
        folder: &DataFolder,
        setup: ShardSetup,
        now: Now,
    ) -> Result<Self, ShardError> {
        let (store, logs) = Store::recover(disk, folder, setup.id, setup.limits, now.moment)?;
        let mut replicas = Replicas::default();
        for log in logs {
            replicas.insert(Partition::recover(&store, log)?);
        }
        let mut shard = Self {
            id: setup.id,
            config: setup.config,
            sharding: folder.sharding(),
            random: fastrand::Rng::with_seed(
                setup.seed.iter().fold(0, |seed, byte| seed.rotate_left(8) ^ u64::from(*byte)),
            ),
            store,
            replicas,
            produces: Produces::default(),
            coordinators: Coordinators::default(),
            follower: None,
            announcements: Vec::new(),
            messages: VecDeque::new(),
            closing: false,
            metrics: setup.metrics,
            readers: FxHashMap::default(),
            has_more_lookups: false,
            journaled: VecDeque::new(),
        };
        if shard.id == ShardId::FIRST {
            shard.host_metadata(setup.seed);
        }
        Ok(shard)
    }

    fn host_metadata(&mut self, seed: [u8; 32]) {
        if self.replicas.get_mut(ReplicaId::FOUNDING).is_none() {
            let name =
                LogName { topic: METADATA_TOPIC.into(), topic_id: TopicId::METADATA, partition: PartitionIndex(0) };
            self.replicas.insert(Partition::create(&mut self.store, ReplicaId::FOUNDING, name));
        }
        let (start, controller) =
            (self.store.log(ReplicaId::FOUNDING).start_offset(), Controller::new(Arc::clone(&self.config), seed));
        self.coordinators.controller = Some(Coordinator::new(controller, start, METADATA_SEGMENT_BYTES));
        self.follower = Some(Follower::new(Image::new(Arc::clone(&self.config)), start));
    }

    /// One turn. Call it after anything else was called, at [`Self::poll_timeout`], and while [`Self::has_work`].
    /// Then carry out [`Self::poll_op`] and [`Self::poll_message`]. After an error the shard must be dropped.
    pub fn advance(&mut self, now: Now) -> Result<(), ShardError> {
        self.advance_coordinators(now)?;
        // While a round is in flight, batches gather, so that the next has one entry for each partition.
        if self.store.can_start_round() {
            self.advance_replicas(now);
        }
        self.advance_follower()?;
        self.advance_lookups(now)?;
        if self.closing && self.journaled.is_empty() && !self.replicas.any_stirred() {
            self.store.close();
        }
        while let Some(replica) = self.store.poll_checkpoint(now.moment) {
            let hosted = self.replicas.get_mut(replica).expect("every log has its partition");
            hosted.partition.checkpoint(&mut self.store, self.config.producer_expiration, now);
        }
        self.store.advance_journal(now.moment);
        self.admit_produces(now);
        if !self.announcements.is_empty() {
            self.messages.push_back(Message::Announce(std::mem::take(&mut self.announcements)));
        }
        self.metrics.observe(&self.store, self.replicas.len());
        Ok(())
    }

    fn advance_replicas(&mut self, now: Now) {
        let durable = self.store.durable_round();
        while let Some((_, replica, number)) = self.journaled.pop_front_if(|(round, ..)| *round <= durable) {
            if let Some(hosted) = self.replicas.stir(replica) {
                hosted.partition.handle_durable(number);
            }
        }
        while let Some(hosted) = self.replicas.next_stirred() {
            let (replica, was_leading) = (hosted.partition.replica(), hosted.partition.leader_epoch().is_some());
            if let Some(number) = hosted.partition.journal(&mut self.store, now) {
                self.journaled.push_back((self.store.pending_round(), replica, number));
            }
            let size_bytes = hosted.partition.apply(&mut self.store);
            if size_bytes > 0 {
                let high_watermark = self.store.log(replica).high_watermark();
                self.produces.handle_committed(&mut hosted.waiters, high_watermark);
                self.coordinators.handle_committed(replica, high_watermark);
                hosted.watchers.count(size_bytes);
            }
            if !was_leading {
                self.take_up_leadership(replica);
            }
        }
    }

    fn advance_lookups(&mut self, now: Now) -> Result<(), ShardError> {
        self.has_more_lookups = true;
        for _ in 0..LOOKUPS_PER_TURN {
            let Some((id, read)) = self.store.poll_lookup() else {
                self.has_more_lookups = false;
                break;
            };
            match self.readers.remove(&id).expect("every look-up has its reader") {
                Reader::Fetch(fetching) => self.resume_fetch(fetching, read),
                Reader::Listing(listing, time_ms) => self.resume_listing(listing, time_ms, read),
                Reader::Load(replica) => self.resume_load(replica, read, now)?,
                Reader::Follower => self.resume_follower(read)?,
            }
        }
        Ok(())
    }

    /// Whether another turn is due at once.
    pub fn has_work(&self) -> bool {
        (self.replicas.any_stirred() && self.store.can_start_round())
            || self.has_more_lookups
            || !self.coordinators.loading.is_empty()
            || self.follower_has_work()
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.store.poll_timeout().into_iter().chain(self.coordinators.poll_timeout()).min()
    }

    pub fn poll_op(&mut self) -> Option<(Ticket, DiskOp)> {
        self.store.poll_op()
    }

    pub fn poll_message(&mut self) -> Option<Message> {
        self.messages.pop_front()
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

    /// Refuses further writes, commits those that it has taken, and brings every segment up to date.
    pub fn close(&mut self) {
        self.closing = true;
    }

    pub fn is_closed(&self) -> bool {
        self.store.is_closed()
    }

    pub(super) fn await_lookup(&mut self, id: LookupId, reader: Reader) {
        self.readers.insert(id, reader);
    }

    /// The code for a client whose read met a bad disk.
    pub(super) fn read_failed(&self, error: &StorageError) -> ErrorCode {
        // Clients retry in a tight loop, so the log gets the 1st, 2nd, 4th and so on.
        if (self.metrics.read_errors.inc() + 1).is_power_of_two() {
            tracing::error!("{error}");
        }
        ErrorCode::KafkaStorageError
    }

    /// The batches of a [`log_read`] from `next`. No checksum covers a batch's offset, and a wrong one would make the
    /// replay skip records or never reach the end. Nothing removes batches from these logs, so a gap is damage.
    pub(super) fn batches_to_replay(
        &self,
        replica: ReplicaId,
        mut next: Offset,
        read: Result<Records, StorageError>,
    ) -> Result<Bytes, ShardError> {
        let (batches, mut position) = (read?.into_bytes(), 0);
        while let Some(batch) = batches.get(position..).and_then(BatchHeader::parse) {
            if batch.base_offset != next {
                let cause = format_args!("the batch at offset {next} claims offset {}", batch.base_offset);
                return Err(self.unreadable_log(replica, &cause));
            }
            (next, position) = (batch.next_offset(), position + batch.size_bytes);
        }
        Ok(batches)
    }

    pub(super) fn unreadable_log(&self, replica: ReplicaId, cause: &dyn Display) -> ShardError {
        ShardError::Records { folder: self.store.log(replica).name().folder(), cause: cause.to_string() }
    }
}

/// The next stretch of a log that the broker itself replays.
pub(super) fn log_read(offset: Offset) -> Query {
    Query { seek: Seek::Offset(offset), max_bytes: LOG_READ_BYTES, at_least_one: true, in_memory: true }
}
