//! The bounds on what clients can make the coordinator hold or write.

/// Groups on one partition of `__consumer_offsets`. One more gets GROUP_MAX_SIZE_REACHED.
pub const MAX_GROUPS: usize = 100_000;

/// Members of one group, however high `group.max.size` is. One more gets GROUP_MAX_SIZE_REACHED.
pub const MAX_MEMBERS: usize = 32_768;

/// Member ids that a group has handed out and not yet seen again. They lapse, so one more is told to retry.
pub const MAX_PENDING_MEMBERS: usize = 8_192;

/// Protocols that one member offers. More get INVALID_REQUEST.
pub const MAX_PROTOCOLS: usize = 64;

/// The ids, protocol names and metadata of all members of a group. A join past it gets GROUP_MAX_SIZE_REACHED.
pub const MEMBERS_MAX_BYTES: usize = 8 << 20;

/// The assignments of all members of a group. More fail the round with UNKNOWN_SERVER_ERROR, as in Kafka.
pub const ASSIGNMENTS_MAX_BYTES: usize = 8 << 20;

/// The ids, subscriptions and classic metadata of all members of a consumer group. More get GROUP_MAX_SIZE_REACHED.
pub const CONSUMERS_MAX_BYTES: usize = 32 << 20;

/// Different subscriptions with a pattern in one consumer group. One more gets GROUP_MAX_SIZE_REACHED.
pub const MAX_PATTERNS: usize = 32;

/// The text of a pattern. A longer one gets INVALID_REGULAR_EXPRESSION.
pub const PATTERN_MAX_BYTES: usize = 4 << 10;

/// A compiled pattern, and as much again for its cache. A larger one gets INVALID_REGULAR_EXPRESSION.
pub const AUTOMATON_MAX_BYTES: usize = 256 << 10;

/// The records of one OffsetCommit. More get INVALID_COMMIT_OFFSET_SIZE.
pub const COMMIT_MAX_BYTES: usize = 16 << 20;

/// Any text that is stored: the record formats give it a 16-bit length, where newer requests allow more.
pub const TEXT_MAX_BYTES: usize = i16::MAX as usize;

/// How much of a client id or instance id opens a member id.
pub const MEMBER_ID_PREFIX_MAX_BYTES: usize = 255;

/// Rebalances in a group's history. Only the last is kept while the shard's memory for groups is half full.
pub const KEPT_REBALANCES: u64 = 20;
