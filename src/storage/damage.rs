//! What is known to be damaged in a log. It is kept in memory only: the next run finds it again.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use super::log::Log;
use super::segment::{Cursor, Segment};
use super::{StorageError, Store};
use crate::runtime::disk::FileRef;
use crate::wire::{Offset, ReplicaId};

#[derive(Clone)]
pub struct Damage {
    path: PathBuf,
    position: u64,
    what: String,
    /// The segment's file, and the first batch that is not served and the first that is again. Other files have none.
    batches: Option<(FileRef, Range<Cursor>)>,
    /// Another file matters no more once the log starts here.
    end_offset: Offset,
}

impl Damage {
    /// All of a segment, but for what is yet to be committed.
    pub(super) fn of_segment(segment: &Segment, what: &str) -> Self {
        Self::in_segment(segment, Cursor::start(segment.base_offset)..segment.committed, what)
    }

    pub(super) fn in_segment(segment: &Segment, batches: Range<Cursor>, what: &str) -> Self {
        Self {
            path: segment.file.path().to_owned(),
            position: batches.start.position,
            what: what.into(),
            end_offset: batches.end.next_offset,
            batches: Some((segment.file.clone(), batches)),
        }
    }

    fn is_current(&self, log: &Log) -> bool {
        self.batches.as_ref().map_or(self.end_offset > log.start_offset(), |(file, _)| !file.is_retired())
    }

    pub(super) fn first_offset(&self) -> Option<Offset> {
        self.batches.as_ref().map(|(_, batches)| batches.start.next_offset)
    }

    pub(super) fn error(&self) -> StorageError {
        StorageError::damaged(&self.path, self.position, &*self.what)
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.error())?;
        match self.first_offset() {
            Some(first) => write!(formatter, "; offsets {first} to {} are not served from it", self.end_offset.0 - 1),
            None => Ok(()),
        }
    }
}

/// A log's damage: the first few bad batches each on its own, and then about one for each file.
#[derive(Default)]
pub(super) struct Damages {
    found: Vec<Damage>,
    /// How many of the last its owner has yet to hear of.
    untold_count: usize,
    /// Its owner has peers to refill it from.
    is_refillable: bool,
}

impl Log {
    pub fn is_damaged(&self) -> bool {
        !self.is_resetting() && self.damage().next().is_some()
    }

    pub(super) fn damage(&self) -> impl Iterator<Item = &Damage> {
        self.damages.iter().flat_map(|damages| &damages.found).filter(|damage| damage.is_current(self))
    }

    /// The first damage to batches that ends after an offset.
    pub(super) fn damage_after(&self, offset: Offset) -> Option<&Damage> {
        let later = self.damage().filter(|damage| damage.batches.is_some() && damage.end_offset > offset);
        later.min_by_key(|damage| damage.first_offset())
    }

    /// The end of the known damage that begins at a boundary, or that boundary.
    pub(super) fn past_damage(&self, segment: &Segment, from: Cursor) -> Cursor {
        let own = self.damage().filter(|it| it.path == segment.file.path() && it.position <= from.position);
        let ends = own.filter_map(|damage| Some(damage.batches.as_ref()?.1.end));
        ends.chain([from]).max_by_key(|end| end.position).unwrap_or(from)
    }

    pub(super) fn note_damage(&mut self, damage: Damage) {
        let is_known = |known: &Damage| {
            let covers = known.position <= damage.position && known.end_offset >= damage.end_offset;
            known.path == damage.path && (damage.batches.is_none() || covers)
        };
        if damage.is_current(self) && !self.damage().any(is_known) {
            let found = self.damage().cloned().chain([damage]).collect();
            let damages = self.damages.get_or_insert_default();
            (damages.found, damages.untold_count) = (found, damages.untold_count + 1);
        }
    }

    /// Whether all its damage will be made good from a peer.
    pub(super) fn is_refillable(&self) -> bool {
        self.damages.as_ref().is_some_and(|damages| damages.is_refillable && damages.untold_count == 0)
    }

    /// For a file that is no segment. Reads that need it fail by themselves.
    pub(super) fn note_bad_file(&mut self, error: &StorageError) {
        let (path, position, what) = match error {
            StorageError::Damaged { path, position, what } => (path.clone(), *position, what.clone()),
            StorageError::Disk(error) if error.is_not_found() => (error.path.clone(), 0, "it is missing".into()),
            StorageError::Disk(error) if error.is_unreadable() => (error.path.clone(), 0, error.cause.to_string()),
            _ => return,
        };
        self.note_damage(Damage { path, position, what, batches: None, end_offset: self.high_watermark });
    }
}

impl Store {
    /// Damage that has just been found.
    pub fn poll_damage(&mut self) -> Option<(ReplicaId, Damage)> {
        while let Some(&replica) = self.newly_damaged.last() {
            let damages = self.logs.get_mut(&replica).and_then(|log| log.damages.as_mut());
            if let Some(Damages { found, untold_count: count @ 1.., .. }) = damages.map(Box::as_mut) {
                *count = (*count).min(found.len()) - 1;
                return Some((replica, found[found.len() - 1 - *count].clone()));
            }
            self.newly_damaged.pop();
        }
        None
    }

    /// The owner's answer to [`Self::poll_damage`].
    pub fn set_refillable(&mut self, replica: ReplicaId, has_peers: bool) {
        if let Some(damages) = self.logs.get_mut(&replica).and_then(|log| log.damages.as_mut()) {
            damages.is_refillable = has_peers;
        }
    }

    /// Call it after anything that may have noted damage in this log.
    pub(super) fn review_damage(&mut self, replica: ReplicaId) {
        let damages = self.logs.get(&replica).and_then(|log| log.damages.as_ref());
        if damages.is_some_and(|damages| damages.untold_count > 0) {
            self.newly_damaged.push(replica);
        }
    }
}
