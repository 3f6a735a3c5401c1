//! One shard with what its driver holds for it, and the bounds that it must keep.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use penstock::runtime::clock::{Moment, Now};
use penstock::runtime::disk::DiskOp;
use penstock::shard::Shard;
use penstock::storage::Limits;
use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;

/// The journal is allowed room for two copies of every checkpoint. No run's checkpoints come to more than this.
const CHECKPOINTS_MAX_BYTES: u64 = 32 << 10;
/// One request is let in whole once there is any room, and coordinators never wait.
const OVERSHOOT_BYTES: usize = 640 << 10;
/// Checkpoints and coordinators go on writing rounds while producers wait, for as long as a slow disk takes.
const OVERSHOOT_FILES: usize = 40;

pub type Job = Box<dyn FnOnce(&mut Shard, Now)>;

#[derive(Clone)]
pub struct Round {
    pub path: PathBuf,
    position: usize,
    parts: Vec<Bytes>,
}

impl Round {
    /// Its place in the file, without the padding, which no checksum covers.
    pub fn bytes(&self) -> Range<usize> {
        let last = self.parts.concat().iter().rposition(|byte| *byte != 0).expect("a round has a header");
        self.position..self.position + last + 1
    }
}

pub struct Core {
    pub shard: Shard,
    pub inbox: VecDeque<Job>,
    pub turn_due: Option<Moment>,
    registry: Registry,
    rounds: Vec<Round>,
    /// The journal files and cached bytes that the last life left, perhaps under other limits.
    recovered: Option<(usize, usize)>,
}

impl Core {
    pub fn new(shard: Shard, registry: Registry, now: Now) -> Self {
        let (inbox, rounds) = (VecDeque::new(), Vec::new());
        Self { shard, inbox, turn_due: Some(now.moment), registry, rounds, recovered: None }
    }

    pub fn note_round(&mut self, op: &DiskOp) {
        let DiskOp::Write { file, position, parts } = op else { panic!("a round is one write") };
        self.rounds.push(Round { path: file.path().to_owned(), position: *position as usize, parts: parts.clone() });
    }

    /// The rounds of this run that a restart would read, oldest first.
    pub fn live_rounds(&self) -> Vec<Round> {
        let files: Vec<_> = self.rounds.chunk_by(|one, next| one.path == next.path).collect();
        files[files.len().saturating_sub(self.metric("journal_files"))..].concat()
    }

    /// Call it after the first turn, and from time to time. Returns whether the cache is too full to take batches.
    pub fn check_busy_bounds(&mut self, limits: &Limits, folder_count: usize) -> bool {
        let (files, cached_bytes) = (self.metric("journal_files"), self.metric("tail_cache_bytes"));
        let (first_files, first_bytes) = *self.recovered.get_or_insert((files, cached_bytes));
        let allowed_files = first_files.max(2 * folder_count * files_to_keep(limits)) + folder_count * OVERSHOOT_FILES;
        assert!(files <= allowed_files, "the journal has grown to {files} files");
        let allowed_bytes = first_bytes.max(folder_count * limits.tail_cache_bytes) + folder_count * OVERSHOOT_BYTES;
        assert!(cached_bytes <= allowed_bytes, "the tail cache has grown to {cached_bytes} bytes");
        cached_bytes > limits.tail_cache_bytes
    }

    pub fn has_been_checked(&self) -> bool {
        self.recovered.is_some()
    }

    /// Once no timer is left.
    pub fn check_idle_bounds(&self, limits: &Limits, folder_count: usize) {
        let files = self.metric("journal_files");
        assert!(files <= folder_count * files_to_keep(limits), "an idle journal keeps {files} files");
        assert_eq!(self.metric("tail_cache_bytes"), 0, "an idle shard keeps bytes in its tail cache");
    }

    /// No node here sends nonsense. Returns how many bytes the shard has sent to replicas that were behind.
    pub fn check_peer_metrics(&self) -> usize {
        assert_eq!(self.metric("peer_errors_total"), 0, "a sound peer's message was taken for nonsense");
        self.metric("catch_up_bytes_total")
    }

    pub fn offline_folders(&self) -> usize {
        self.metric("offline_folders")
    }

    pub fn damage_found(&self) -> usize {
        self.metric("damage_found_total")
    }

    pub fn scrubbed_bytes(&self) -> usize {
        self.metric("scrubbed_bytes_total")
    }

    pub fn direct_bytes(&self) -> usize {
        self.metric("batches_direct_bytes_total")
    }

    pub fn journaled_bytes(&self) -> usize {
        self.metric("batches_journaled_bytes_total")
    }

    fn metric(&self, name: &str) -> usize {
        let mut metrics = String::new();
        text::encode(&mut metrics, &self.registry).unwrap();
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("there is no metric {name}")).parse().unwrap()
    }
}

fn files_to_keep(limits: &Limits) -> usize {
    (limits.journal_files + 2 * CHECKPOINTS_MAX_BYTES / limits.journal_file_bytes) as usize
}
