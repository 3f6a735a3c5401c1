//! The body of a Fetch response, with gaps where the records go, so that they can be sent without a copy.

use bytes::{BufMut, Bytes, BytesMut};
use kacrab_protocol::primitives::write_unsigned_varint;

use super::{AbortedRange, ErrorCode, LeaderEpoch, NodeId, Offset, PartitionIndex, TopicId};

const FIRST_WITH_LOG_START: i16 = 5;
const FIRST_WITH_SESSIONS: i16 = 7;
const FIRST_WITH_READ_REPLICA: i16 = 11;
/// From here on lengths are varints, and each structure ends in tagged fields.
const FIRST_FLEXIBLE: i16 = 12;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

const DIVERGING_EPOCH_TAG: u8 = 0;
const CURRENT_LEADER_TAG: u8 = 1;
/// Room for a partition in any version, unless it has tagged fields or aborted transactions.
const PARTITION_BYTES: usize = 42;

/// One partition's answer, apart from its records. What the version has no place for is left out.
#[derive(Clone, Debug)]
pub struct FetchedPartition {
    pub partition: PartitionIndex,
    pub error: ErrorCode,
    pub high_watermark: Option<Offset>,
    pub last_stable_offset: Option<Offset>,
    pub log_start_offset: Option<Offset>,
    /// Only a `read_committed` reader gets a list.
    pub aborted: Option<Vec<AbortedRange>>,
    pub diverging_epoch: Option<(LeaderEpoch, Offset)>,
    pub current_leader: Option<(NodeId, LeaderEpoch)>,
    pub preferred_replica: Option<NodeId>,
    pub records_bytes: usize,
}

/// Writes versions 4 to 18. Call `topic` and `partition` in order, exactly as often as the counts promise.
#[derive(Debug)]
pub struct FetchEncoder {
    body: BytesMut,
    version: i16,
    topics_left: usize,
    partitions_left: usize,
}

impl FetchEncoder {
    pub fn new(version: i16, error: ErrorCode, session_id: i32, topic_count: usize) -> Self {
        let mut this =
            Self { body: BytesMut::with_capacity(128), version, topics_left: topic_count, partitions_left: 0 };
        // The throttle time, which depends on the size of the whole.
        this.body.put_i32(0);
        if version >= FIRST_WITH_SESSIONS {
            this.body.put_i16(error.code());
            this.body.put_i32(session_id);
        }
        this.put_length(Some(topic_count));
        this
    }

    /// A version carries the name or the id, never both.
    pub fn topic(&mut self, name: &str, id: Option<TopicId>, partition_count: usize) {
        assert!(self.topics_left > 0 && self.partitions_left == 0, "a topic out of turn");
        (self.topics_left, self.partitions_left) = (self.topics_left - 1, partition_count);
        if self.version >= FIRST_WITH_TOPIC_IDS {
            self.body.put_u128(id.map_or(0, |id| id.0));
        } else {
            self.put_name(name);
        }
        self.put_length(Some(partition_count));
        self.body.reserve(partition_count * PARTITION_BYTES);
        self.close_topic_if_full();
    }

    /// Returns the position in the finished body at which this partition's records belong.
    pub fn partition(&mut self, partition: &FetchedPartition) -> usize {
        self.partitions_left = self.partitions_left.checked_sub(1).expect("a partition out of turn");
        self.body.put_i32(partition.partition.0);
        self.body.put_i16(partition.error.code());
        self.body.put_i64(Offset::to_wire(partition.high_watermark));
        self.body.put_i64(Offset::to_wire(partition.last_stable_offset));
        if self.version >= FIRST_WITH_LOG_START {
            self.body.put_i64(Offset::to_wire(partition.log_start_offset));
        }
        self.put_length(partition.aborted.as_ref().map(Vec::len));
        for range in partition.aborted.iter().flatten() {
            self.body.put_i64(range.producer_id.0);
            self.body.put_i64(range.first_offset.0);
            self.put_no_tags();
        }
        if self.version >= FIRST_WITH_READ_REPLICA {
            self.body.put_i32(NodeId::to_wire(partition.preferred_replica));
        }
        self.put_length(Some(partition.records_bytes));
        let records_at = self.body.len();
        if self.is_flexible() {
            self.put_partition_tags(partition);
        }
        self.close_topic_if_full();
        records_at
    }

    /// The body alone, without a response header.
    pub fn finish(mut self, throttle_time_ms: i32) -> Bytes {
        assert!(self.topics_left == 0 && self.partitions_left == 0, "fewer topics or partitions than promised");
        self.put_no_tags();
        self.body[..4].copy_from_slice(&throttle_time_ms.to_be_bytes());
        self.body.freeze()
    }

    /// Each tag is followed by the size of its structure, and each structure ends in its own empty list of tags.
    fn put_partition_tags(&mut self, partition: &FetchedPartition) {
        let count = u8::from(partition.diverging_epoch.is_some()) + u8::from(partition.current_leader.is_some());
        self.body.put_u8(count);
        if let Some((epoch, end_offset)) = partition.diverging_epoch {
            self.body.put_slice(&[DIVERGING_EPOCH_TAG, 4 + 8 + 1]);
            self.body.put_i32(epoch.0);
            self.body.put_i64(end_offset.0);
            self.put_no_tags();
        }
        if let Some((leader, epoch)) = partition.current_leader {
            self.body.put_slice(&[CURRENT_LEADER_TAG, 4 + 4 + 1]);
            self.body.put_i32(leader.0);
            self.body.put_i32(epoch.0);
            self.put_no_tags();
        }
    }

    fn close_topic_if_full(&mut self) {
        if self.partitions_left == 0 {
            self.put_no_tags();
        }
    }

    fn put_name(&mut self, name: &str) {
        // The name is a client's, and may have grown if its invalid UTF-8 was replaced.
        let name = &name[..name.floor_char_boundary(i16::MAX as usize)];
        if self.is_flexible() {
            self.put_length(Some(name.len()));
        } else {
            self.body.put_i16(name.len() as i16);
        }
        self.body.put_slice(name.as_bytes());
    }

    /// Of an array or of bytes. `None` is null.
    fn put_length(&mut self, length: Option<usize>) {
        let length = length.map_or(-1, |length| i32::try_from(length).expect("a response is smaller than 2 GiB"));
        if self.is_flexible() {
            write_unsigned_varint(&mut self.body, length.wrapping_add(1) as u32);
        } else {
            self.body.put_i32(length);
        }
    }

    fn put_no_tags(&mut self) {
        if self.is_flexible() {
            self.body.put_u8(0);
        }
    }

    fn is_flexible(&self) -> bool {
        self.version >= FIRST_FLEXIBLE
    }
}

#[cfg(test)]
mod tests;
