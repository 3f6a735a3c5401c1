//! The readings of a pass against a model, on logs in memory. The simulator covers files, swaps and crashes.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use fastrand::Rng;

use super::output::Output;
use super::pass::Outcome;
use super::pipeline::{Pipeline, Requests};
use super::sieve::Sieve;
use super::survey::Survey;
use super::windows::Input;
use super::work::{Reading, Task, Work};
use crate::runtime::disk::{Access, DiskOp, FileRef};
use crate::storage::segment::Cursor;
use crate::storage::{Limits, StorageError};
use crate::wire::{
    self, AbortedRange, BatchBuilder, BatchRules, Codec, LeaderEpoch, Marker, Offset, ProducerId, Record,
    StoredBatches, ValidBatch,
};

/// A log of one segment, in which every transaction has ended.
#[derive(Default)]
struct Model {
    bytes: Vec<u8>,
    end: Offset,
    aborted: Vec<AbortedRange>,
    /// Those that are not aborted, each with the offset of its marker if it has one.
    records: BTreeMap<Offset, (Record, Option<Offset>)>,
}

impl Model {
    fn random(random: &mut Rng) -> Self {
        let (mut log, mut open) = (Self::default(), BTreeMap::<i64, Vec<Record>>::new());
        let key_count = random.choice([3, 40, 2000]).unwrap();
        for _ in 0..random.usize(1..120) {
            let producer = random.i64(0..5);
            if open.contains_key(&producer) && random.u8(..3) == 0 {
                log.end_transaction(producer, open.remove(&producer).unwrap(), random.bool());
            } else if producer < 3 {
                open.entry(producer).or_default().extend(log.append(&batch(random, key_count, Some(producer))));
            } else {
                let records = log.append(&batch(random, key_count, None));
                log.records.extend(records.into_iter().map(|record| (record.offset, (record, None))));
            }
        }
        open.into_iter().for_each(|(producer, records)| log.end_transaction(producer, records, random.bool()));
        log
    }

    fn append(&mut self, batch: &ValidBatch) -> Vec<Record> {
        let stored = [&batch.stamp(self.end, LeaderEpoch(1))[..], &batch.bytes()[16..]].concat();
        self.bytes.extend(&stored);
        self.end = self.end + batch.header().record_count.into();
        wire::read_records(stored.into()).unwrap()
    }

    fn end_transaction(&mut self, producer: i64, records: Vec<Record>, commits: bool) {
        let (producer_id, marker_offset) = (ProducerId(producer), self.end);
        self.append(
            &Marker { producer_id, producer_epoch: 0, commits, coordinator_epoch: 0, decided_ms: None }.batch(0),
        );
        if commits {
            self.records.extend(records.into_iter().map(|record| (record.offset, (record, Some(marker_offset)))));
        } else {
            let first_offset = records[0].offset;
            self.aborted.push(AbortedRange { producer_id, first_offset, marker_offset, stable_offset: Offset(0) });
        }
    }

    /// The newest of each key, in the log's order.
    fn newest(&self) -> Vec<(Record, Option<Offset>)> {
        let keyed = self.records.values().filter_map(|entry| Some((entry.0.key.clone()?, entry.clone())));
        let mut newest: Vec<_> = keyed.collect::<BTreeMap<_, _>>().into_values().collect();
        newest.sort_by_key(|(record, _)| record.offset);
        newest
    }

    /// Its records, and the offsets of its markers.
    fn contents(&self) -> (Vec<Record>, Vec<Offset>) {
        let batches = StoredBatches::parse(&self.bytes).unwrap();
        assert_eq!(batches.next_offset(), self.end);
        let (markers, data): (Vec<_>, Vec<_>) = batches.iter().partition(|(header, _)| header.is_control());
        let records = data.iter().flat_map(|(_, bytes)| wire::read_records(Bytes::copy_from_slice(bytes)).unwrap());
        (records.collect(), markers.iter().map(|(header, _)| header.base_offset).collect())
    }
}

fn batch(random: &mut Rng, key_count: u16, producer: Option<i64>) -> ValidBatch {
    let mut builder = BatchBuilder::new(random.i64(1..1000));
    producer.into_iter().for_each(|id| builder.transactional(ProducerId(id), 0));
    for _ in 0..random.choice([1, 1, 2, 5, 90]).unwrap() {
        let (key, value) = (random.u16(..key_count).to_string(), vec![random.u8(..); random.usize(..40)]);
        builder.push((random.u8(..) > 0).then_some(key.as_bytes()), (random.u8(..5) > 0).then_some(&value));
    }
    let (batch, codec) = (builder.finish().unwrap(), random.choice(Codec::ALL));
    match producer {
        Some(_) => batch,
        None => wire::validate(batch.bytes().clone(), &BatchRules { codec, ..BatchRules::default() }, 13, 0).unwrap(),
    }
}

/// Plays the disk and the other thread for one pass.
struct Rig {
    pipeline: Pipeline,
    window_bytes: usize,
}

impl Rig {
    fn new(log: &Model, dirty: Range<Offset>, purge_below: Offset, memory_bytes: usize, window_bytes: usize) -> Self {
        let survey = Survey::new(dirty, log.aborted.clone(), memory_bytes, &[1; 16]);
        let task = Task::prepare(move || Work::new(survey, Sieve::new(purge_below), BatchRules::default()));
        let mut pipeline = Pipeline::default();
        pipeline.handle_worked(task.run()).unwrap();
        Self { pipeline, window_bytes }
    }

    /// Returns what was written.
    fn read(&mut self, log: &Model, reading: Reading) -> Result<Vec<u8>, Outcome> {
        let (file, mut written) = (FileRef::new("segment".into(), Access::Segment), Vec::new());
        let end = Cursor { next_offset: log.end, position: log.bytes.len() as u64, max_timestamp_ms: 0 };
        self.pipeline.read([Input { file: file.clone(), base_offset: Offset(0), end, newest_ms: 0 }]);
        self.pipeline.work().reading = reading;
        loop {
            let mut requests = Requests::default();
            if self.pipeline.pump(Some(&file), self.window_bytes, &mut requests) {
                return Ok(written);
            }
            if let Some(DiskOp::Read { position, size_bytes, .. }) = requests.read {
                let bytes = Bytes::copy_from_slice(&log.bytes[position as usize..][..size_bytes]);
                self.pipeline.handle_read(Ok(bytes.into()))?;
            }
            if let Some(DiskOp::Write { position, parts, .. }) = requests.op {
                assert_eq!(position, written.len() as u64);
                written.extend(parts.concat());
                self.pipeline.handle_op_done();
            }
            requests.task.into_iter().try_for_each(|task| self.pipeline.handle_worked(task.run()))?;
        }
    }

    /// Returns where the survey ended. A trial must foretell whether the rewrite changes anything.
    fn compact(&mut self, log: &mut Model) -> Result<Offset, Outcome> {
        self.read(log, Reading::Survey)?;
        let (from, end_offset) = (self.pipeline.work().sieve.clone(), log.end);
        self.read(log, Reading::Trial { from: from.clone(), end_offset, has_losses: false })?;
        let has_losses = self.pipeline.work().has_read_enough();
        self.pipeline.work().sieve = from;
        let output = Output::new(Offset(0), &Limits { compaction_step_bytes: 4096, ..Limits::for_memory(1 << 30) });
        let mut written = self.read(log, Reading::Rewrite { output, end_offset })?;
        let Work { reading: Reading::Rewrite { output, .. }, survey, .. } = self.pipeline.work() else { panic!() };
        written.truncate(output.end.position as usize);
        assert_eq!(has_losses, written != log.bytes);
        log.bytes = written;
        Ok(survey.range.end)
    }
}

#[test]
fn passes_leave_the_newest_record_of_each_key_however_little_memory_they_have() {
    let mut most_passes = 0;
    for mut random in (0..60).map(Rng::with_seed) {
        let (mut log, mut clean_offset, mut passes) = (Model::random(&mut random), Offset(0), 0);
        let (newest, all_markers) = (log.newest(), log.contents().1);
        let (memory_bytes, window_bytes) = (random.choice([1024, 1 << 20]).unwrap(), 1 << random.u8(4..16));
        while clean_offset < log.end {
            let mut rig = Rig::new(&log, clean_offset..log.end, Offset(0), memory_bytes, window_bytes);
            let end = rig.compact(&mut log).unwrap();
            assert!(end > clean_offset);
            (clean_offset, passes) = (end, passes + 1);
        }
        most_passes = most_passes.max(passes);
        assert_eq!(log.contents(), (newest.iter().map(|(record, _)| record.clone()).collect(), all_markers));
    }
    assert!(most_passes > 10);
}

#[test]
fn purge_takes_the_tombstones_and_the_markers_without_records_below_its_mark() {
    for mut random in (0..60).map(Rng::with_seed) {
        let mut log = Model::random(&mut random);
        let (mut newest, mut markers, mark) = (log.newest(), log.contents().1, Offset(random.i64(0..=log.end.0)));
        Rig::new(&log, Offset(0)..log.end, Offset(0), 1 << 20, 1000).compact(&mut log).unwrap();
        let mut rig = Rig::new(&log, log.end..log.end, mark, 1 << 20, 1000);
        rig.compact(&mut log).unwrap();

        newest.retain(|(record, _)| record.value.is_some() || record.offset >= mark);
        let has_records = |marker: &Offset| newest.iter().any(|(_, own)| *own == Some(*marker));
        markers.retain(|marker| *marker >= mark || has_records(marker));
        let tombstones = newest.iter().filter(|(record, _)| record.value.is_none()).map(|(record, _)| record.offset);
        let first_purgeable = tombstones.chain(markers.iter().copied().filter(|marker| !has_records(marker))).min();
        assert_eq!(rig.pipeline.work().sieve.first_purgeable, first_purgeable);
        assert_eq!(log.contents(), (newest.into_iter().map(|(record, _)| record).collect(), markers));
    }
}

#[test]
fn flipped_bit_outside_a_leader_epoch_is_reported_as_damage() {
    for mut random in (0..150).map(Rng::with_seed) {
        let mut log = Model::default();
        (0..3).for_each(|_| drop(log.append(&batch(&mut random, 5, Some(0)))));
        let sizes: Vec<_> = StoredBatches::parse(&log.bytes).unwrap().iter().map(|(_, bytes)| bytes.len()).collect();
        let number = random.usize(..sizes.len());
        let within = if random.bool() { random.usize(..12) } else { random.usize(16..sizes[number]) };
        log.bytes[sizes[..number].iter().sum::<usize>() + within] ^= 1 << random.u8(..8);
        let result = Rig::new(&log, Offset(0)..log.end, Offset(0), 1 << 20, 1 << random.u8(4..12)).compact(&mut log);
        assert!(matches!(result, Err(Outcome::Failed(StorageError::Damaged { .. }))), "{result:?}");
    }
}
