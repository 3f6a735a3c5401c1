//! What is wrong with one log, and the history that a repair gives it.

use std::path::{Path, PathBuf};

use super::holes::{Hole, Source};
use super::{Company, Finding, Judge, Remedy};
use crate::runtime::disk::{Access, BlockingDisk, DiskOp, FileRef};
use crate::storage::StorageError;
use crate::storage::compaction::Generation;
use crate::storage::direct::read_whole;
use crate::storage::journal::record::{Checkpoint, Entry, LogName, Place, SegmentState, Shipment};
use crate::storage::loss::{if_found, names_in};
use crate::storage::replay::{Held, History, Step};
use crate::storage::segment::Segment;
use crate::wire::{Offset, ReplicaId, StoredBatches, Term, TopicId};

/// Votes may be lost, and clients ignore a leader whose epoch is lower than one that they have seen. A replica that is
/// alone takes one term for each start.
const SKIPPED_TERMS: u64 = 1024;

pub struct Examined {
    pub findings: Vec<Finding>,
    pub checked_bytes: u64,
    checkpoint: Held<Checkpoint>,
    /// Without its checkpoint. Its steps fit together, and hold their batches.
    history: History,
    folder: PathBuf,
    /// By the segment's number.
    holes: Vec<(usize, Vec<Hole>)>,
    /// Where it ends, if that is sooner than it may have.
    cut: Option<Offset>,
    company: Company,
}

impl Examined {
    /// Its folder is in the first of `places` that has one. `None` for a replica that is being removed.
    pub fn new(
        disk: &mut dyn BlockingDisk,
        replica: ReplicaId,
        mut history: History,
        places: &[&Path],
        is_lost: bool,
        judge: Judge<'_>,
    ) -> Result<Option<Self>, StorageError> {
        let Some(checkpoint) = history.checkpoint.take() else { return Ok(None) };
        let name = checkpoint.fields.name.folder();
        let mut folder = places[0].join(&name);
        if let Some(other) = places.get(1).filter(|_| names_in(disk, folder.clone()).is_ok_and(|it| it.is_empty())) {
            folder = other.join(&name);
        }
        let own = history.steps.iter().filter(|step| matches!(step.fields, Step::Entry(Entry { place: None, .. })));
        let company = judge(replica, &name, &checkpoint.payload, &mut own.map(|step| &step.payload[..]));
        let (findings, holes) = Default::default();
        let mut log = Self { findings, checked_bytes: 0, checkpoint, history, folder, holes, cut: None, company };
        if is_lost && company != Company::Alone {
            log.note("it was in a damaged journal".into(), Remedy::None);
        } else {
            log.check_steps(disk, is_lost)?;
            log.check_segments(disk)?;
            if let Some(error) = log.checkpoint.fields.aborted.check_files(disk, replica, &log.folder)? {
                log.note(error.to_string(), Remedy::None);
            }
        }
        Ok(Some(log))
    }

    pub fn name(&self) -> &LogName {
        &self.checkpoint.fields.name
    }

    pub fn is_mended(&self) -> bool {
        match self.company {
            Company::Alone => self.cut.is_some() || !self.holes.is_empty(),
            Company::Unaided => self.cut.is_none() && !self.holes.is_empty(),
            Company::Peers => false,
        }
    }

    fn note(&mut self, what: String, remedy: Remedy) {
        let remedy = match self.company {
            Company::Peers => Remedy::Refill,
            Company::Unaided if self.cut.is_some() => Remedy::None,
            _ => remedy,
        };
        self.findings.push(Finding { partition: Some(self.name().folder()), what, remedy });
    }

    fn file_of(&self, state: &SegmentState) -> FileRef {
        let segment = match state.generation {
            Some(generation) => Segment::rewritten(&self.folder, state.base_offset, generation),
            None => Segment::new(&self.folder, state.base_offset),
        };
        segment.file
    }

    fn source<'a>(&'a self, state: &'a SegmentState) -> Source<'a> {
        let last_block = self.history.last_block.as_ref().filter(|block| block.fields.segment == state.base_offset);
        let last_block = last_block.map(|block| (block.fields.position, &block.payload));
        Source { file: self.file_of(state), state, has_gaps: self.checkpoint.fields.compaction.has_gaps, last_block }
    }

    fn check_segments(&mut self, disk: &mut dyn BlockingDisk) -> Result<(), StorageError> {
        let Checkpoint { segments, marks, .. } = self.checkpoint.fields.clone();
        for (number, state) in segments.iter().enumerate().filter(|(_, it)| it.end.next_offset > marks.start) {
            let (holes, file) = (self.source(state).find_holes(disk)?, self.file_of(state));
            self.checked_bytes += state.end.position;
            // Each of the metadata log's records builds on those before it.
            let may_drop = self.name().topic_id != TopicId::METADATA;
            for Hole { bytes, offsets, what } in &holes {
                let what = StorageError::damaged(file.path(), bytes.start, *what).to_string();
                self.note(what, if may_drop { Remedy::Drop(offsets.clone()) } else { Remedy::None });
            }
            self.holes.extend((may_drop && !holes.is_empty()).then_some((number, holes)));
        }
        Ok(())
    }

    /// Keeps the steps up to the first that does not follow on, or whose batches are damaged.
    fn check_steps(&mut self, disk: &mut dyn BlockingDisk, is_lost: bool) -> Result<(), StorageError> {
        let checkpoint = &self.checkpoint.fields;
        let last = checkpoint.segments.last();
        let mut end = last.map_or(checkpoint.marks.start, |last| last.end.next_offset);
        let mut next_place = last.map(|last| Place { segment: last.base_offset, position: last.end.position });
        let (mut index, mut fault) = (checkpoint.applied.index, None);
        let steps = std::mem::take(&mut self.history.steps);
        let reached = steps.iter().filter_map(next_offset_of).fold(end, Offset::max);
        for mut step in steps {
            if let Step::Direct(entry) = &step.fields {
                let file = Segment::new(&self.folder, entry.place.segment).file;
                match read_whole(disk, file, entry, &step.payload, end) {
                    Ok(Some(batches)) => {
                        let whole = Entry { id: entry.id, time_ms: entry.time_ms, place: Some(entry.place) };
                        (step.fields, step.payload) = (Step::Entry(whole), batches);
                    }
                    Err(error) if !error.is_loss() => return Err(error),
                    outcome => fault = outcome.err().map(|error| error.to_string()),
                }
            }
            let (place, next_index) = match &step.fields {
                Step::Entry(Entry { id, place, .. }) if id.index == index.next() => (*place, id.index),
                Step::Shipment(Shipment { after, place, reaches, .. }) if *after == index => {
                    (*place, reaches.as_ref().map_or(index, |(id, _)| id.index))
                }
                _ => {
                    fault.get_or_insert("records are missing from its journal".into());
                    break;
                }
            };
            if let Some(place) = place {
                let fits = place.position == 0 || Some(place) == next_place;
                let Some(batches) = StoredBatches::parse(&step.payload).filter(|_| fits) else {
                    fault = Some("records are missing from its journal".into());
                    break;
                };
                end = batches.next_offset();
                next_place = Some(Place { position: place.position + batches.size_bytes() as u64, ..place });
            }
            index = next_index;
            self.history.steps.push(step);
        }
        if let Some(what) = fault.or(is_lost.then(|| "it was in a damaged journal".into())) {
            self.cut = Some(end);
            self.note(what, Remedy::Cut(end, reached));
        }
        Ok(())
    }

    /// Also gives its folder and its end, if there may be segments past that.
    pub fn mend(
        mut self,
        disk: &mut dyn BlockingDisk,
        root: &Path,
        random: &mut dyn FnMut() -> u64,
    ) -> Result<(History, Option<(PathBuf, Offset)>), StorageError> {
        let home = root.join(self.name().folder());
        if self.folder != home {
            disk.run(DiskOp::Rename { from: std::mem::replace(&mut self.folder, home.clone()), to: home.clone() })?;
        }
        for (number, holes) in std::mem::take(&mut self.holes) {
            let (state, generation) = (&self.checkpoint.fields.segments[number], Generation(random()));
            let draft = FileRef::new(generation.draft_path(&home, state.base_offset), Access::Buffered);
            let size_bytes = self.source(state).write_draft(disk, &holes, &draft)?;
            let Checkpoint { segments, compaction, .. } = &mut self.checkpoint.fields;
            let state = &mut segments[number];
            (state.end.position, state.generation, state.exact) = (size_bytes, Some(generation), true);
            (state.filed_index_entries, compaction.is_untidy) = (0, true);
            self.history.leave_segment(state.base_offset);
        }
        if_found(disk.run(DiskOp::SyncFolder(home.clone())))?;
        if self.cut.is_some() {
            let terms = self.history.steps.iter().filter_map(|step| match &step.fields {
                Step::Entry(entry) => Some(entry.id.term),
                Step::Shipment(shipment) => shipment.reaches.as_ref().map(|(id, _)| id.term),
                Step::Direct(_) => None,
            });
            let highest = terms.chain([self.checkpoint.fields.applied.term]).fold(self.history.vote.term, Term::max);
            (self.history.vote.term, self.history.vote.voted_for) = (Term(highest.0 + SKIPPED_TERMS), None);
            // The record that ended its use may be among those that are lost.
            let last = self.checkpoint.fields.segments.last().map(|last| (last.base_offset, last.end.position));
            self.history.last_block.take_if(|block| {
                last != Some((block.fields.segment, block.fields.position + block.payload.len() as u64))
            });
        }
        Ok((History { checkpoint: Some(self.checkpoint), ..self.history }, self.cut.map(|end| (home, end))))
    }
}

impl History {
    /// A segment that is written again takes no more batches, so the steps that went on in it begin the next.
    fn leave_segment(&mut self, base_offset: Offset) {
        self.last_block.take_if(|block| block.fields.segment == base_offset);
        let mut first = None;
        for Held { fields, payload, .. } in &mut self.steps {
            if let Step::Entry(Entry { place: Some(place), .. }) | Step::Shipment(Shipment { place: Some(place), .. }) =
                fields
                && let Some(batches) = StoredBatches::parse(payload).filter(|_| place.segment == base_offset)
            {
                let (segment, start) = *first.get_or_insert((batches.base_offset(), place.position));
                *place = Place { segment, position: place.position - start };
            }
        }
    }
}

fn next_offset_of(step: &Held<Step>) -> Option<Offset> {
    match &step.fields {
        Step::Entry(entry) => entry.place.and(StoredBatches::parse(&step.payload)).map(StoredBatches::next_offset),
        Step::Direct(entry) => Some(entry.next_offset),
        Step::Shipment(shipment) => Some(shipment.next_offset),
    }
}
