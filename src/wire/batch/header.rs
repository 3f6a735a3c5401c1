//! The fixed fields at the front of a batch.

use bytes::{Buf, BufMut};

use crate::wire::{Codec, LeaderEpoch, Offset, ProducerId, TimestampType, crc32c};

pub const BATCH_HEADER_BYTES: usize = 61;

pub(super) const MAGIC: u8 = 2;
pub(super) const LENGTH_AT: usize = 8;
/// The length field counts the bytes from here on.
pub(super) const EPOCH_AT: usize = 12;
pub(super) const MAGIC_AT: usize = 16;
pub(super) const CHECKSUM_AT: usize = 17;
/// The checksum covers the bytes from here on, so a broker can stamp offset and epoch without computing it again.
pub(super) const ATTRIBUTES_AT: usize = 21;
pub(super) const NO_TIMESTAMP: i64 = -1;
/// On the batches that a broker writes for a producer. No client may send it.
pub(super) const NO_SEQUENCE: i32 = -1;

/// What an idempotent producer puts on a batch, so that a retry can be told from a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerStamp {
    pub id: ProducerId,
    pub epoch: i16,
    pub first_sequence: i32,
}

impl ProducerStamp {
    /// A batch that the broker wrote for its producer has none.
    pub fn has_sequence(self) -> bool {
        self.first_sequence != NO_SEQUENCE
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: Offset,
    /// Of the whole batch, this header included.
    pub size_bytes: usize,
    pub leader_epoch: Option<LeaderEpoch>,
    pub last_offset_delta: i32,
    pub max_timestamp_ms: i64,
    pub producer: Option<ProducerStamp>,
    pub record_count: i32,
    pub(super) attributes: Attributes,
    pub(super) base_timestamp_ms: i64,
}

impl BatchHeader {
    /// No batch begins here or later, so sums of offsets stay exact. No checksum covers a batch's offset.
    pub const OFFSET_LIMIT: i64 = 1 << 62;

    /// The same batch, once it has its place in a log.
    pub fn at(&self, base_offset: Offset) -> Self {
        Self { base_offset, ..*self }
    }

    /// Reads the first `BATCH_HEADER_BYTES` of `bytes`. `None` if they are too few or cannot be a header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        Self::parse_fields(bytes)
            .filter(|header| header.last_offset_delta >= 0 && (0..Self::OFFSET_LIMIT).contains(&header.base_offset.0))
    }

    /// The offset after this batch's last.
    pub fn next_offset(&self) -> Offset {
        self.base_offset + (i64::from(self.last_offset_delta) + 1)
    }

    /// Whether it belongs to a transaction, as its data or as its marker.
    pub fn is_transactional(&self) -> bool {
        self.attributes.has(Attributes::TRANSACTIONAL)
    }

    pub fn is_compressed(&self) -> bool {
        self.attributes.codec() != Some(Codec::None)
    }

    pub fn is_control(&self) -> bool {
        self.attributes.has(Attributes::CONTROL)
    }

    /// As `parse`, but leaves the offset range to the caller, who owes a producer the right error for it.
    #[inline]
    pub(super) fn parse_fields(bytes: &[u8]) -> Option<Self> {
        let mut fields = &bytes.first_chunk::<BATCH_HEADER_BYTES>()?[..];
        let base_offset = Offset(fields.get_i64());
        let size_bytes = usize::try_from(fields.get_i32()).ok()? + EPOCH_AT;
        let leader_epoch = LeaderEpoch::from_wire(fields.get_i32());
        let (magic, _checksum) = (fields.get_u8(), fields.get_u32());
        let attributes = Attributes(fields.get_u16());
        let last_offset_delta = fields.get_i32();
        let (base_timestamp_ms, max_timestamp_ms) = (fields.get_i64(), fields.get_i64());
        let (id, epoch, first_sequence) = (fields.get_i64(), fields.get_i16(), fields.get_i32());
        (magic == MAGIC && size_bytes >= BATCH_HEADER_BYTES).then(|| Self {
            base_offset,
            size_bytes,
            leader_epoch,
            last_offset_delta,
            max_timestamp_ms,
            producer: ProducerId::from_wire(id).map(|id| ProducerStamp { id, epoch, first_sequence }),
            record_count: fields.get_i32(),
            attributes,
            base_timestamp_ms,
        })
    }

    /// Writes this header and a fresh checksum over the front of `batch`, whose records are already in place.
    pub(super) fn write_over(&self, batch: &mut [u8]) {
        let length = i32::try_from(self.size_bytes - EPOCH_AT).expect("a batch is smaller than 2 GiB");
        let mut fields = &mut batch[..BATCH_HEADER_BYTES];
        fields.put_i64(self.base_offset.0);
        fields.put_i32(length);
        fields.put_i32(LeaderEpoch::to_wire(self.leader_epoch));
        fields.put_u8(MAGIC);
        fields.put_u32(0);
        fields.put_u16(self.attributes.0);
        fields.put_i32(self.last_offset_delta);
        fields.put_i64(self.base_timestamp_ms);
        fields.put_i64(self.max_timestamp_ms);
        fields.put_i64(ProducerId::to_wire(self.producer.map(|stamp| stamp.id)));
        fields.put_i16(self.producer.map_or(-1, |stamp| stamp.epoch));
        fields.put_i32(self.producer.map_or(-1, |stamp| stamp.first_sequence));
        fields.put_i32(self.record_count);
        let checksum = checksum_of(batch);
        batch[CHECKSUM_AT..ATTRIBUTES_AT].copy_from_slice(&checksum);
    }
}

/// `batch` is one whole batch, whose header has been parsed.
pub(super) fn checksum_matches(batch: &[u8]) -> bool {
    batch[CHECKSUM_AT..ATTRIBUTES_AT] == checksum_of(batch)
}

fn checksum_of(batch: &[u8]) -> [u8; 4] {
    crc32c(&batch[ATTRIBUTES_AT..]).to_be_bytes()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Attributes(pub u16);

impl Attributes {
    const CODEC: u16 = 0x07;
    const LOG_APPEND_TIME: u16 = 0x08;
    pub const TRANSACTIONAL: u16 = 0x10;
    pub const CONTROL: u16 = 0x20;

    /// `None` for a number that no codec has.
    pub fn codec(self) -> Option<Codec> {
        Codec::ALL.get(usize::from(self.0 & Self::CODEC)).copied()
    }

    pub fn timestamp_type(self) -> TimestampType {
        if self.has(Self::LOG_APPEND_TIME) { TimestampType::LogAppendTime } else { TimestampType::CreateTime }
    }

    pub fn has(self, flag: u16) -> bool {
        self.0 & flag != 0
    }

    pub fn with(self, codec: Codec, timestamp_type: TimestampType) -> Self {
        let clock = if timestamp_type == TimestampType::LogAppendTime { Self::LOG_APPEND_TIME } else { 0 };
        Self(self.0 & !(Self::CODEC | Self::LOG_APPEND_TIME) | codec as u16 | clock)
    }
}
