//! How much one request may add to the metadata, and how large the metadata may get.
//!
//! Together they keep the records of one decision to a few megabytes.

use super::Command;
use crate::wire::{ErrorCode, Refusal};

/// Topics that one request may create, grow or remove. This is Kafka's limit.
pub const REQUEST_MAX_TOPICS: usize = 10_000;
/// Partitions that one request may add. This is Kafka's limit.
pub const REQUEST_MAX_PARTITIONS: usize = 10_000;
/// The keys and values of all topics that one request creates.
pub const REQUEST_MAX_OVERRIDE_BYTES: usize = 1 << 20;
/// Partitions of all topics together, and so also the most topics.
pub const CLUSTER_MAX_PARTITIONS: usize = 200_000;

/// Linux's limit on a file's name.
const FOLDER_NAME_MAX_BYTES: usize = 255;

/// The encoded form of one command.
const COMMAND_MAX_BYTES: usize = 8 << 20;

/// For the asker, so that a request which is far too large is not first carried to the controller.
pub fn check_command_size(command: &impl Command) -> Result<(), Refusal> {
    check_request("bytes of changes", command.encode().len(), COMMAND_MAX_BYTES)
}

pub fn check_request(what: &str, amount: usize, limit: usize) -> Result<(), Refusal> {
    if amount <= limit {
        return Ok(());
    }
    let message = format!("the request has {amount} {what}, and one request may have {limit}; ask for fewer at a time");
    Err(Refusal::new(ErrorCode::PolicyViolation, message))
}

/// Whether there is room for one more.
pub fn check_total(what: &str, existing: usize, limit: usize) -> Result<(), Refusal> {
    if existing < limit {
        return Ok(());
    }
    let message = format!("the cluster has {limit} {what}, and holds no more; delete some first");
    Err(Refusal::new(ErrorCode::PolicyViolation, message))
}

pub fn check_cluster(existing: usize, added: usize) -> Result<(), Refusal> {
    if existing + added <= CLUSTER_MAX_PARTITIONS {
        return Ok(());
    }
    let message = format!(
        "cannot add {added} partitions: the cluster has {existing} and holds at most {CLUSTER_MAX_PARTITIONS}; \
         delete topics first"
    );
    Err(Refusal::new(ErrorCode::PolicyViolation, message))
}

/// A partition's folder is named for its topic, a dash and its number.
pub fn check_folder_names(topic: &str, partition_count: usize) -> Result<(), Refusal> {
    let digits = FOLDER_NAME_MAX_BYTES.saturating_sub(topic.len() + 1);
    let Some(most) = 10_usize.checked_pow(digits as u32).filter(|most| partition_count > *most) else { return Ok(()) };
    let message = format!(
        "a topic whose name has {} characters can have {most} partitions, or their folders' names would be too long; \
         use fewer, or a shorter name",
        topic.len()
    );
    Err(Refusal::new(ErrorCode::InvalidPartitions, message))
}
