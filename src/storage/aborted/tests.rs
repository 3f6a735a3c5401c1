use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;

use super::search::Search;
use super::*;
use crate::runtime::chunk::BLOCK_BYTES;
use crate::runtime::disk::DiskOp;
use crate::storage::log::Log;
use crate::storage::{FileNumber, LogName, StorageError};
use crate::wire::{PartitionIndex, ProducerId, TopicId};

const REPLICA: ReplicaId = ReplicaId(9);
const RANGES_PER_BLOCK: usize = 3;
const SEGMENT_OFFSETS: i64 = 1000;

/// A log's ranges over files in memory, beside a plain list of them.
struct Rig {
    log: Log,
    files: BTreeMap<PathBuf, Vec<u8>>,
    all: Vec<AbortedRange>,
    open: BTreeMap<i64, Offset>,
    random: fastrand::Rng,
    reads: usize,
}

impl Rig {
    fn new(seed: u64) -> Self {
        let name = LogName { topic: "t".into(), topic_id: TopicId(2), partition: PartitionIndex(0), is_witness: false };
        let (log, random) = (Log::new(name, Default::default(), FileNumber::default()), fastrand::Rng::with_seed(seed));
        Self { log, files: BTreeMap::new(), all: Vec::new(), open: BTreeMap::new(), random, reads: 0 }
    }

    /// Each offset opens or aborts a transaction. Those of the later producers last longer.
    fn grow(&mut self, offsets: i64) {
        for _ in 0..offsets {
            let (offset, producer) = (self.log.high_watermark, i64::from(self.random.u8(..).trailing_zeros()));
            if offset.0 % SEGMENT_OFFSETS == 0 {
                self.log.roll(Path::new(""), offset);
            }
            self.log.high_watermark = offset + 1;
            let Some(first_offset) = self.open.remove(&producer) else {
                self.open.insert(producer, offset);
                continue;
            };
            let (producer_id, stable_offset) = (ProducerId(producer), self.stable_offset());
            let range = AbortedRange { producer_id, first_offset, marker_offset: offset, stable_offset };
            self.log.aborted.recent.push(range);
            self.all.push(range);
        }
    }

    fn stable_offset(&self) -> Offset {
        self.open.values().copied().fold(self.log.high_watermark, Offset::min)
    }

    fn checkpoint(&mut self) {
        let mut filing = Filing::new(REPLICA, &mut self.log, RANGES_PER_BLOCK);
        while let Some(op) = filing.write_step(&mut self.log, Path::new("")) {
            self.run(op);
        }
        while let Some(op) = filing.removal_step(&mut self.log, Path::new("")) {
            self.run(op);
        }
    }

    fn run(&mut self, op: DiskOp) -> Bytes {
        match op {
            DiskOp::Create(file) => assert!(self.files.insert(file.path().into(), Vec::new()).is_none()),
            DiskOp::Write { file, position, parts } => {
                let contents = self.files.get_mut(file.path()).unwrap();
                assert_eq!(contents.len() as u64, position, "no block is written twice");
                contents.extend(parts.concat());
            }
            DiskOp::Read { file, position, size_bytes } => {
                self.reads += 1;
                return self.files[file.path()].iter().skip(position as usize).take(size_bytes).copied().collect();
            }
            DiskOp::RemoveFile(path) => drop(self.files.remove(&path).unwrap()),
            _ => {}
        }
        Bytes::new()
    }

    /// `meanwhile` happens during each read.
    fn search(&mut self, offsets: Range<i64>, meanwhile: fn(&mut Self)) -> Result<Vec<AbortedRange>, StorageError> {
        let (mut search, mut result) = (Search::new(REPLICA, Offset(offsets.start)..Offset(offsets.end)), None);
        while let Some(op) = search.step(&self.log, Path::new(""), result)? {
            result = Some(Ok(self.run(op).into()));
            meanwhile(self);
        }
        Ok(search.found)
    }

    fn overlapping(&self, offsets: Range<i64>) -> Vec<AbortedRange> {
        let overlaps =
            |range: &AbortedRange| range.marker_offset.0 >= offsets.start && range.first_offset.0 < offsets.end;
        self.all.iter().copied().filter(overlaps).collect()
    }
}

#[test]
fn search_finds_just_the_overlapping_ranges_while_the_log_grows() {
    for seed in 0..4 {
        let mut rig = Rig::new(seed);
        rig.grow(2500);
        for _ in 0..40 {
            let end = rig.random.i64(1..=rig.stable_offset().0);
            let offsets = (end - (1 << rig.random.u8(..11))).max(0)..end;
            let grow = |rig: &mut Rig| {
                rig.grow(5);
                rig.checkpoint();
            };
            assert_eq!(rig.search(offsets.clone(), grow).unwrap(), rig.overlapping(offsets));
            grow(&mut rig);
        }
        assert!(rig.reads > 40);
    }
}

#[test]
fn checkpoint_keeps_less_than_a_block_and_a_line_for_each_segment() {
    let mut rig = Rig::new(1);
    rig.grow(3 * SEGMENT_OFFSETS);
    rig.checkpoint();
    let filing = Filing::new(REPLICA, &mut rig.log, RANGES_PER_BLOCK);
    rig.grow(50);
    let recorded = filing.recorded(&rig.log);
    assert!(recorded.recent.len() < RANGES_PER_BLOCK && rig.all.len() > 1000);
    assert_eq!((recorded.files.len(), rig.files.len()), (3, 3));
}

#[test]
fn forgotten_ranges_are_never_found_and_their_files_go() {
    let mut rig = Rig::new(2);
    rig.grow(4 * SEGMENT_OFFSETS);
    rig.checkpoint();
    let generation = rig.log.aborted.generation;
    rig.log.aborted.forget_before(Offset(1500));
    assert_ne!(rig.log.aborted.generation, generation);
    assert_eq!(rig.search(0..1600, Rig::checkpoint).unwrap(), rig.overlapping(1500..1600));
    assert_eq!(rig.files.len(), 3);
}

#[test]
fn emptied_log_takes_a_files_name_again_only_after_its_removal() {
    let mut rig = Rig::new(3);
    rig.grow(100);
    rig.checkpoint();
    rig.log.aborted.clear();
    (rig.log.high_watermark, rig.log.segments, rig.all, rig.open) = Default::default();
    rig.grow(500);
    (0..2).for_each(|_| rig.checkpoint());
    let end = rig.stable_offset().0;
    assert_eq!(rig.search(0..end, |_| {}).unwrap(), rig.overlapping(0..end));
    assert_eq!(rig.files.len(), 1);
}

#[test]
fn damaged_misplaced_or_missing_block_is_an_error_and_never_a_shorter_list() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |contents| contents[BLOCK_BYTES + 20] ^= 1,
        |contents| contents.copy_within(..BLOCK_BYTES, BLOCK_BYTES),
        |contents| contents.truncate(BLOCK_BYTES),
    ];
    for damage in damages {
        let mut rig = Rig::new(4);
        rig.grow(2 * SEGMENT_OFFSETS);
        rig.checkpoint();
        damage(rig.files.values_mut().next().unwrap());
        let error = rig.search(0..rig.stable_offset().0, |_| {}).unwrap_err().to_string();
        assert!(error.contains("00000000000000000000.aborted"), "{error}");
    }
}
