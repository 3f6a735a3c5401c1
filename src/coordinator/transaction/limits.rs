//! The bounds on what clients can make the coordinator hold or write.

use std::time::Duration;

/// Transactional ids on one partition of `__transaction_state`. One more gets POLICY_VIOLATION.
pub const MAX_IDS: usize = 100_000;

/// The ids on one partition, with the partitions of their transactions. What would pass it gets POLICY_VIOLATION.
pub const TABLE_MAX_BYTES: usize = 64 << 20;

/// The part of that which no new id gets, so that those that are there can go on.
pub const OPEN_RESERVE_BYTES: usize = 16 << 20;

/// Partitions in one transaction. One more gets POLICY_VIOLATION.
pub const MAX_PARTITIONS: usize = 10_000;

/// The record's key gives an id a 16-bit length, where newer requests allow more.
pub const ID_MAX_BYTES: usize = i16::MAX as usize;

/// How long a request waits for the markers of its id's last transaction. Then it gets CONCURRENT_TRANSACTIONS.
pub const MARKERS_MAX_WAIT: Duration = Duration::from_secs(1);

/// Requests that wait so for one id. One more gets CONCURRENT_TRANSACTIONS at once.
pub const MAX_WAITING: usize = 64;
