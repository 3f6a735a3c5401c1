//! All that clients have sent and been told. Whatever they are told later must agree with it.
//!
//! It sees only what a client could, never a node or its disk, and so holds for any number of nodes.

mod log;
mod start;
mod transactions;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use bytes::Bytes;
use penstock::wire::{BatchHeader, LeaderEpoch, NodeId, Offset, PartitionIndex, ProducerId, TopicId, ValidBatch};

use self::log::{LogHistory, Placed};
pub use self::transactions::{TransactionNumber, Transactions, Written};

/// The broker fills in the offset and the leader epoch, which lie in this much of a batch.
const STAMP_BYTES: usize = 16;

pub type PartitionId = (TopicId, PartitionIndex);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriterId(usize);

pub struct Sent {
    pub writer: WriterId,
    pub partition: PartitionId,
    pub batch: ValidBatch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Kept,
    /// Its deletion has been asked for.
    Condemned,
    Deleted,
}

#[derive(Default)]
pub struct History {
    pub transactions: Transactions,
    sent: Vec<Sent>,
    by_contents: BTreeMap<Bytes, BatchId>,
    logs: BTreeMap<PartitionId, LogHistory>,
    fates: BTreeMap<TopicId, Fate>,
    producer_ids: BTreeSet<ProducerId>,
    writer_count: usize,
    leaders: BTreeMap<(PartitionId, LeaderEpoch), NodeId>,
    /// By topic name, since a late command may meet a later topic.
    least_factors: BTreeMap<(String, PartitionIndex), usize>,
}

impl History {
    pub fn new_writer(&mut self) -> WriterId {
        self.writer_count += 1;
        WriterId(self.writer_count)
    }

    pub fn next_batch_id(&self) -> BatchId {
        BatchId(self.sent.len())
    }

    /// No two batches may have the same contents.
    pub fn note_sent(&mut self, sent: Sent) -> BatchId {
        let id = self.next_batch_id();
        assert!(self.by_contents.insert(sent.batch.bytes().slice(STAMP_BYTES..), id).is_none());
        self.log(sent.partition).start.sent_bytes += sent.batch.bytes().len();
        self.sent.push(sent);
        id
    }

    pub fn sent(&self, id: BatchId) -> &Sent {
        &self.sent[id.0]
    }

    pub fn note_acknowledged(&mut self, id: BatchId, offset: Offset) {
        let (header, partition) = (self.sent(id).batch.header().at(offset), self.sent(id).partition);
        self.place(id, header);
        self.log(partition).note_acknowledged(header.next_offset());
    }

    /// Takes whole batches that lie back to back, and says whose they are. `None` if there are none.
    pub fn note_read(&mut self, mut bytes: &[u8], source: &dyn Debug) -> Option<(PartitionId, Vec<BatchHeader>)> {
        let (mut owner, mut headers) = (None, Vec::<BatchHeader>::new());
        while !bytes.is_empty() {
            let after = headers.last().map(BatchHeader::next_offset);
            let found = BatchHeader::parse(bytes).and_then(|header| Some((header, self.identify(&header, bytes)?)));
            let (header, id) =
                found.unwrap_or_else(|| panic!("{source:?} has bytes that nobody sent, after {after:?}"));
            assert!(after.is_none_or(|after| after == header.base_offset), "{source:?} jumps from {after:?}");
            let partition = self.sent(id).partition;
            assert_eq!(*owner.get_or_insert(partition), partition, "{source:?} mixes two partitions");
            self.place(id, header);
            headers.push(header);
            bytes = &bytes[header.size_bytes..];
        }
        Some((owner?, headers))
    }

    fn identify(&self, header: &BatchHeader, bytes: &[u8]) -> Option<BatchId> {
        self.by_contents.get(bytes.get(STAMP_BYTES..header.size_bytes)?).copied()
    }

    fn place(&mut self, id: BatchId, header: BatchHeader) {
        let &Sent { writer, partition, .. } = self.sent(id);
        self.log(partition).place(writer, Placed { id, header });
    }

    pub fn log(&mut self, partition: PartitionId) -> &mut LogHistory {
        self.logs.entry(partition).or_default()
    }

    /// The partitions that must still exist, and how far each is known to be committed.
    pub fn kept_ends(&self) -> BTreeMap<PartitionId, Offset> {
        let kept = self.logs.iter().filter(|((topic, _), _)| self.fate(*topic) == Fate::Kept);
        kept.map(|(partition, log)| (*partition, log.committed_end())).collect()
    }

    pub fn note_leader(&mut self, partition: PartitionId, epoch: LeaderEpoch, node: NodeId) {
        let first = *self.leaders.entry((partition, epoch)).or_insert(node);
        assert_eq!(first, node, "{partition:?} has two leaders in epoch {epoch}");
    }

    pub fn is_past(&self, partition: PartitionId, epoch: LeaderEpoch) -> bool {
        self.leaders.keys().any(|(led, later)| *led == partition && *later > epoch)
    }

    /// A reassignment to this many replicas has been asked for.
    pub fn note_factor(&mut self, topic: &str, index: PartitionIndex, factor: usize) {
        let least = self.least_factors.entry((topic.into(), index)).or_insert(factor);
        *least = factor.min(*least);
    }

    pub fn least_factor(&self, topic: &str, index: PartitionIndex) -> Option<usize> {
        self.least_factors.get(&(topic.into(), index)).copied()
    }

    pub fn forget_epochs(&mut self) {
        self.logs.values_mut().for_each(LogHistory::forget_epoch);
    }

    pub fn fate(&self, topic: TopicId) -> Fate {
        self.fates.get(&topic).copied().unwrap_or(Fate::Kept)
    }

    pub fn set_fate(&mut self, topic: TopicId, fate: Fate) {
        let before = self.fates.insert(topic, fate);
        assert!(before != Some(Fate::Deleted) || fate == Fate::Deleted, "deleted topic {topic} is back");
    }

    pub fn deleted_topics(&self) -> BTreeSet<TopicId> {
        self.fates.iter().filter(|(_, fate)| **fate == Fate::Deleted).map(|(topic, _)| *topic).collect()
    }

    pub fn note_producer_id(&mut self, id: ProducerId) {
        assert!(self.producer_ids.insert(id), "producer id {id} was given out twice");
    }
}
