//! A shard's real store and replicas over a disk in memory, and the histories that the seeds are taken from.

mod conversation;
mod disk;
mod folder;
mod node;

pub use conversation::{CONVERSATION, Speaker};
pub use disk::Disk;
pub use folder::{FOLDER, INDEXED};
pub use node::{Answers, Node, RANGES_PER_BLOCK, SALT};
use penstock::wire::{BATCH_HEADER_BYTES, crc32c};

pub const NOW_MS: i64 = 1_700_000_000_000;

/// Gives each whole batch, from the front of the bytes on, the checksum that it should have.
pub fn reseal_batches(mut bytes: &mut [u8]) {
    while let Some(length) = bytes.get(8..).and_then(<[u8]>::first_chunk).map(|length| u32::from_be_bytes(*length))
        && let Some(batch) = bytes.split_off_mut(..12 + length as usize)
        && batch.len() >= BATCH_HEADER_BYTES
    {
        let checksum = crc32c(&batch[21..]);
        batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    }
}
