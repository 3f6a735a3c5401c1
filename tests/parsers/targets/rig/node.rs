//! One shard's store and replicas. Each call carries out all the work that it causes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use penstock::cluster::{DirectoryState, Replica};
use penstock::config::{BrokerConfig, Overrides, TopicConfig};
use penstock::partition::{AppendRules, Partition};
use penstock::peer::Incarnation;
use penstock::replication::{Env, Members, Neighbourhood, Presence};
use penstock::runtime::clock::Now;
use penstock::runtime::disk::{BlockingDisk, DiskOp};
use penstock::runtime::mesh::ShardId;
use penstock::storage::{
    DataFolder, Identity, Limits, LogName, Outcome, Query, Read, Records, RecoveredLog, Secret, Seek, Sharding,
    StorageError, Store, Terms,
};
use penstock::wire::{
    BatchBuilder, BatchHeader, DirectoryId, NodeId, Offset, PartitionIndex, Record, ReplicaId, StoredBatches, TopicId,
    ValidBatch, read_records,
};

use super::NOW_MS;
use super::disk::{Disk, ROOT};
use crate::targets::Verdict;

pub const SALT: u64 = 0x5a17;
pub const RANGES_PER_BLOCK: usize = 2;

const MOST_TURNS: usize = 2000;
/// A reactor allocates all that a read asks for.
const READ_MAX_BYTES: usize = 64 << 20;
const EXPIRATION: Duration = Duration::from_secs(3600);

static COMPACTED: LazyLock<TopicConfig> = LazyLock::new(|| {
    let overrides = Overrides::from([("cleanup.policy".into(), "compact".into())]);
    TopicConfig::resolve(&BrokerConfig::default(), &overrides)
});

/// What a `read_committed` consumer and ListOffsets are told of a log.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Answers {
    pub records: Vec<Record>,
    /// The first offset and the marker's.
    pub aborted: BTreeSet<(Offset, Offset)>,
    pub by_time: Vec<Vec<Record>>,
}

pub struct Node {
    pub disk: Disk,
    pub store: Store,
    pub partitions: BTreeMap<ReplicaId, Partition>,
    pub around: Neighbourhood,
    pub now: Now,
    found: Option<Result<Records, StorageError>>,
    compacted: Option<Outcome>,
}

fn limits() -> Limits {
    Limits {
        journal_file_bytes: 32 << 10,
        journal_files: 64,
        aborted_per_block: RANGES_PER_BLOCK,
        direct_entry_bytes: 4096,
        journaled_bulk_bytes_per_ms: 0,
        index_interval_bytes: 128,
        removal_delay: Duration::ZERO,
        compaction_bytes: 16 << 10,
        compaction_step_bytes: 500,
        ..Limits::for_memory(64 << 20)
    }
}

impl Node {
    pub fn replica(node: i32, id: ReplicaId) -> Replica {
        Replica { id, node: NodeId(node), directory: DirectoryId(node as u64) }
    }

    pub fn rules(segment_bytes: u64) -> AppendRules {
        AppendRules { segment_bytes, producer_expiration: EXPIRATION, after_refusal: None }
    }

    pub fn batch(key: &[u8], value: Option<&[u8]>, timestamp_ms: i64) -> ValidBatch {
        let mut builder = BatchBuilder::new(timestamp_ms);
        builder.push(Some(key), value);
        builder.finish().unwrap()
    }

    pub fn arrange(id: i32, disk: &mut Disk, shard_count: u16) -> Verdict<DataFolder> {
        let identity = Identity { node_id: NodeId(id), directory: DirectoryId(id as u64), founding: None };
        Ok(DataFolder::open(disk, ROOT.into(), identity)?.arrange(disk, Sharding { shard_count }, SALT, &limits())?)
    }

    /// It takes nodes 1 to 3 to be up.
    pub fn start(id: i32, mut disk: Disk) -> Verdict<Self> {
        let (folder, now) = (Self::arrange(id, &mut disk, 1)?, Now { wall_ms: NOW_MS, ..Now::default() });
        let (mut store, logs) = Store::recover(&mut disk, &folder, ShardId::FIRST, limits(), now.moment)?;
        let recover = |log: RecoveredLog| Ok((log.replica, Partition::recover(&mut store, log)?));
        let partitions = logs.into_iter().map(recover).collect::<Verdict<_>>()?;
        let presence = |node: u64| {
            let (directories, incarnation) =
                ([DirectoryState { id: DirectoryId(node), is_full: false }].into(), Incarnation(node));
            (NodeId(node as i32), Presence { directories, incarnation, is_serving: true, is_leaving: false })
        };
        let around = Neighbourhood {
            node: NodeId(id),
            liveness: Arc::new((1..=3).map(presence).collect()),
            is_stalled: false,
            has_full_directory: false,
            lag_max: Duration::from_secs(30),
            random: fastrand::Rng::with_seed(1),
            outbox: Default::default(),
            events: Vec::new(),
        };
        Ok(Self { disk, store, partitions, around, now, found: None, compacted: None })
    }

    pub fn create(&mut self, replica: ReplicaId, topic: &str, founders: Option<Members>) {
        let name =
            LogName { topic: topic.into(), topic_id: TopicId(7), partition: PartitionIndex(0), is_witness: false };
        self.partitions.insert(replica, Partition::create(&mut self.store, replica, name, founders));
    }

    pub fn run<T>(&mut self, replica: ReplicaId, call: impl FnOnce(&mut Partition, &mut Env<'_>) -> T) -> Verdict<T> {
        let partition = self.partitions.get_mut(&replica).unwrap();
        let env = &mut Env { store: &mut self.store, around: &mut self.around, now: self.now };
        let result = call(partition, env);
        partition.advance(env);
        partition.propose();
        partition.advance(env);
        self.settle().map(|()| result)
    }

    /// Returns whether the batch is acknowledged.
    pub fn append(&mut self, replica: ReplicaId, batch: &ValidBatch, segment_bytes: u64) -> Verdict<bool> {
        let rules = Self::rules(segment_bytes);
        let appended = self.run(replica, |partition, env| partition.append(env.store, batch, rules, env.now))?;
        Ok(appended.is_ok_and(|appended| appended.next_offset <= self.store.log(replica).high_watermark()))
    }

    pub fn settle(&mut self) -> Verdict {
        for _ in 0..MOST_TURNS {
            if !self.turn()? && !self.turn()? {
                return Ok(());
            }
        }
        panic!("the store's work does not end");
    }

    /// Returns whether it did anything.
    fn turn(&mut self) -> Verdict<bool> {
        let Self { disk, store, partitions, around, now, found, compacted } = self;
        let (now, mut is_busy) = (*now, false);
        while let Some(released) = store.poll_released() {
            partitions.get_mut(&released.replica).unwrap().group.handle_released(released);
        }
        partitions.values_mut().for_each(|partition| _ = partition.advance(&mut Env { store, around, now }));
        if let Some((_, result)) = store.poll_lookup() {
            *found = Some(result);
        }
        if let Some(report) = store.advance_compaction(None, now) {
            *compacted = Some(report.outcome);
        }
        while let Some(replica) = store.poll_checkpoint(now.moment) {
            partitions.get_mut(&replica).unwrap().checkpoint(EXPIRATION, &mut Env { store, around, now });
        }
        store.advance_journal(now.moment);
        if let Some(task) = store.poll_task() {
            store.handle_worked(task.run());
            is_busy = true;
        }
        while let Some((ticket, op)) = store.poll_op() {
            assert!(!matches!(op, DiskOp::Read { size_bytes, .. } if size_bytes > READ_MAX_BYTES), "{op:?}");
            store.handle_result(ticket, disk.run(op), now.moment)?;
            is_busy = true;
        }
        Ok(is_busy || store.has_compaction_work())
    }

    fn finish(&mut self, read: Read) -> Verdict<Records> {
        let Read::Done(records) = read else {
            self.settle()?;
            return Ok(self.found.take().expect("a look-up ends")?);
        };
        Ok(records)
    }

    fn read(&mut self, replica: ReplicaId, seek: Seek, max_bytes: usize, until: Option<Offset>) -> Verdict<Records> {
        let read = self.store.read(replica, Query { seek, max_bytes, at_least_one: true, in_memory: true, until });
        self.finish(read)
    }

    pub fn batches_from(&mut self, replica: ReplicaId, from: Offset) -> Verdict<Bytes> {
        Ok(self.read(replica, Seek::Offset(from), 300, None)?.into_bytes())
    }

    pub fn answers(&mut self, replica: ReplicaId) -> Verdict<Answers> {
        let start = self.store.log(replica).start_offset();
        let (until, mut answers) = (self.partitions[&replica].last_stable_offset(&self.store), Answers::default());
        let mut from = start;
        while from < until {
            let records = self.read(replica, Seek::Offset(from), 300, Some(until))?;
            let listed = self.store.list_aborted(replica, from, records)?;
            let records = self.finish(listed)?;
            answers.aborted.extend(records.aborted.iter().map(|range| (range.first_offset, range.marker_offset)));
            let batches = records.into_bytes();
            let next = StoredBatches::parse(&batches).map(|batches| batches.next_offset());
            answers.records.extend(read_records(batches).map_err(|refusal| refusal.message)?);
            from = next.filter(|next| *next > from).ok_or("a read does not move on")?;
        }
        for seek in [Seek::Time { timestamp_ms: NOW_MS + 3, from: start }, Seek::Newest { from: start + 1 }] {
            let batch = self.read(replica, seek, 0, None)?.into_bytes();
            answers.by_time.push(read_records(batch).map_err(|refusal| refusal.message)?);
        }
        Ok(answers)
    }

    /// Returns whether a pass was due.
    pub fn compact(&mut self, replica: ReplicaId) -> Verdict<bool> {
        let stable_offset = self.partitions[&replica].last_stable_offset(&self.store);
        let terms = Terms { config: &COMPACTED, stable_offset, may_purge: true, now_ms: NOW_MS };
        if !self.store.begin_compaction(replica, &terms, Secret { hash_key: [1; 16], generation: 9 }) {
            return Ok(false);
        }
        self.settle()?;
        match self.compacted.take().expect("a pass ends") {
            Outcome::Failed(error) => Err(error.into()),
            _ => Ok(true),
        }
    }

    /// Shuts down cleanly, and checks that the next start finds each log as far committed.
    pub fn restart(mut self) -> Verdict<Self> {
        self.store.close();
        self.settle()?;
        assert!(self.store.is_closed(), "the store does not close");
        // Each counter has a limit, and a log that was given the last number below it runs past.
        let is_exhausted = |partition: &Partition| {
            partition.group.term().0 >= i32::MAX as u64
                || partition.group.applied().index.0 > 1 << 63
                || self.store.log(partition.replica()).end_offset().0 > BatchHeader::OFFSET_LIMIT
        };
        if self.partitions.values().any(is_exhausted) {
            return Ok(self);
        }
        let next = Self::start(self.around.node.0, self.disk).expect("a folder that was closed opens again");
        for replica in self.partitions.keys() {
            assert_eq!(next.store.log(*replica).high_watermark(), self.store.log(*replica).high_watermark());
        }
        Ok(next)
    }
}
