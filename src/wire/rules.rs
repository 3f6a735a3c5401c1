//! What a topic demands of the batches written to it.

/// How the records of a batch are compressed. The numbers are those of the batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    /// In the order of their numbers.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];
}

/// Whose clock stamps a record: the producer's or the broker's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

/// The part of a topic's configuration that decides whether a batch is taken, and in what form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BatchRules {
    pub max_bytes: usize,
    /// `None` keeps the producer's.
    pub codec: Option<Codec>,
    /// From 1 to 9, or -1 for gzip's default.
    pub gzip_level: i32,
    pub zstd_level: i32,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// Set for a compacted topic.
    pub keys_required: bool,
}

impl Default for BatchRules {
    fn default() -> Self {
        Self {
            max_bytes: 1_048_588,
            codec: None,
            gzip_level: -1,
            zstd_level: 3,
            timestamp_type: TimestampType::CreateTime,
            timestamp_before_max_ms: i64::MAX,
            timestamp_after_max_ms: 3_600_000,
            keys_required: false,
        }
    }
}
