//! Which topic names are legal, which belong to the broker, and where a group's id leads.

use super::Topic;
use crate::wire::{ErrorCode, PartitionIndex, Refusal};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
pub const METADATA_TOPIC: &str = "__cluster_metadata";
/// Those whose partitions each host a coordinator.
pub const COORDINATOR_TOPICS: [&str; 2] = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC];

/// With a dash and a partition's number, the name must still fit a folder's 255 bytes.
const NAME_MAX_BYTES: usize = 249;

/// Whether clients are told that this topic is a coordinator's.
pub fn is_internal_topic(name: &str) -> bool {
    COORDINATOR_TOPICS.contains(&name) || name == "__share_group_state"
}

/// What the broker's keys for a coordinator's topic start with.
pub fn key_prefix_of(coordinator_topic: &str) -> &'static str {
    if coordinator_topic == TRANSACTIONS_TOPIC { "transaction.state.log" } else { "offsets.topic" }
}

/// A name that passes is safe as part of a path.
pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
    let message = if name.is_empty() || name.len() > NAME_MAX_BYTES {
        format!("topic name is invalid: it has {} bytes; use 1 to {NAME_MAX_BYTES}", name.len())
    } else if name == "." || name == ".." {
        format!("topic name {name:?} is invalid: it means a folder; choose another")
    } else if !name.bytes().all(is_legal) {
        format!("topic name {name:?} is invalid: use only ASCII letters, digits, '.', '_' and '-'")
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::InvalidTopicException, message))
}

pub fn unknown_topic(name: &str) -> Refusal {
    let shown = &name[..name.floor_char_boundary(NAME_MAX_BYTES)];
    Refusal::new(ErrorCode::UnknownTopicOrPartition, format!("topic {shown:?} does not exist; check its name"))
}

pub fn unknown_partition(topic: &Topic, partition: PartitionIndex) -> Refusal {
    let (name, last) = (&topic.name, topic.partition_count() - 1);
    let message = format!("topic {name:?} has no partition {partition}; use 0 to {last}");
    Refusal::new(ErrorCode::UnknownTopicOrPartition, message)
}

/// The partition of a coordinator's topic that holds a group or a transactional id. Tools repeat this sum, so it is
/// Kafka's: Java's string hash.
pub fn group_partition(group_id: &str, partition_count: i32) -> PartitionIndex {
    let hash = group_id.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    PartitionIndex(hash.checked_abs().unwrap_or(0) % partition_count.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_are_safe_in_a_path_are_legal() {
        for name in ["a", "...", ".a", "A-b_c.9", &"x".repeat(249)] {
            assert_eq!(check_topic_name(name), Ok(()));
        }
        for name in ["", ".", "..", "a/b", "a b", "a\0", "café", &"x".repeat(250)] {
            assert_eq!(check_topic_name(name).unwrap_err().code, ErrorCode::InvalidTopicException, "{name:?}");
        }
    }

    #[test]
    fn group_goes_where_javas_string_hash_sends_it() {
        let hashes = [("", 0), ("hello", 99_162_322), ("hello world!", 217_287_203), ("😀", 1_772_899)];
        for (group_id, magnitude) in hashes {
            assert_eq!(group_partition(group_id, i32::MAX), PartitionIndex(magnitude), "{group_id:?}");
            assert_eq!(group_partition(group_id, 50), PartitionIndex(magnitude % 50), "{group_id:?}");
        }
    }

    #[test]
    fn group_that_hashes_to_the_lowest_integer_goes_to_partition_zero() {
        assert_eq!(group_partition("polygenelubricants", 50), PartitionIndex(0));
    }
}
