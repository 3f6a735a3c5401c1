//! What holds of every record that a shard journals. Recovery computes with these fields, and makes paths of them.

use super::{Checkpoint, EntryId, LogName, Place, Record, SegmentState};
use crate::cluster::check_topic_name;
use crate::wire::{BatchHeader, Offset};

/// All are far beyond any log, and far from overflow.
const TERM_LIMIT: u64 = 1 << 62;
const INDEX_LIMIT: u64 = 3 << 62;
const POSITION_LIMIT: u64 = 1 << 40;

impl Record {
    pub(super) fn is_possible(&self) -> bool {
        match self {
            Self::Entry(entry) => is_entry(entry.id) && entry.place.is_none_or(is_place),
            Self::DirectEntry(entry) => {
                is_entry(entry.id) && is_place(entry.place) && entry.size_bytes < POSITION_LIMIT
            }
            Self::Shipment(shipment) => {
                shipment.place.is_none_or(is_place) && shipment.reaches.as_ref().is_none_or(|(id, _)| is_entry(*id))
            }
            Self::Checkpoint(checkpoint) => is_checkpoint(checkpoint),
            Self::LastBlock(place) => is_place(*place),
            Self::Removing(name) => is_name(name),
            Self::Vote(vote) => vote.term.0 < TERM_LIMIT,
            Self::Removed(_) => true,
        }
    }
}

fn is_entry(id: EntryId) -> bool {
    id.index.0 < INDEX_LIMIT && id.term.0 < TERM_LIMIT
}

/// The last batch may end past the limit.
fn is_offset(offset: Offset) -> bool {
    (0..=BatchHeader::OFFSET_LIMIT + i64::from(i32::MAX)).contains(&offset.0)
}

fn is_place(place: Place) -> bool {
    is_offset(place.segment) && place.position < POSITION_LIMIT
}

fn is_name(name: &LogName) -> bool {
    check_topic_name(&name.topic).is_ok() && name.partition.0 >= 0
}

/// A checkpoint lists only segments with a committed batch.
fn is_segment(&SegmentState { base_offset, end, .. }: &SegmentState) -> bool {
    is_offset(base_offset)
        && is_offset(end.next_offset)
        && base_offset < end.next_offset
        && (1..POSITION_LIMIT).contains(&end.position)
}

fn is_checkpoint(Checkpoint { name, applied, marks, segments, aborted, .. }: &Checkpoint) -> bool {
    is_name(name)
        && is_entry(*applied)
        && is_offset(marks.start)
        && segments.iter().all(is_segment)
        && segments.is_sorted_by(|one, next| one.end.next_offset <= next.base_offset)
        && segments.last().is_none_or(|last| marks.start <= last.end.next_offset)
        && aborted.is_possible()
}
