//! What a journal round holds. A released layout never changes; a new one takes a new kind.

mod bounds;

use bytes::{Buf, Bytes};
use rkyv::rancor::Error;
use rkyv::{Archive, Deserialize, Serialize};

use crate::storage::Marks;
use crate::storage::aborted::Aborted;
use crate::storage::compaction::{Generation, Progress};
use crate::storage::segment::{Cursor, Times};
use crate::wire::{Offset, PartitionIndex, RaftIndex, ReplicaId, Term, TopicId};

/// Kind, replica id, and the lengths of the fields and of the payload.
const FRAME_BYTES: usize = 1 + 8 + 4 + 4;

/// Which partition a replica belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct LogName {
    pub topic: String,
    pub topic_id: TopicId,
    pub partition: PartitionIndex,
    pub is_witness: bool,
}

impl LogName {
    /// Kafka's name for the partition's folder. A witness never makes its own, and must not remove that one.
    pub fn folder(&self) -> String {
        format!("{}-{}{}", self.topic, self.partition, if self.is_witness { ".witness" } else { "" })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct EntryId {
    pub index: RaftIndex,
    pub term: Term,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Vote {
    pub term: Term,
    pub voted_for: Option<ReplicaId>,
}

/// A byte in a log: a segment's base offset, and a position in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Place {
    pub segment: Offset,
    pub position: u64,
}

/// A Raft entry. The payload is its batches, or without a place its owner's own bytes. It cancels the replica's earlier entries from its index on.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    /// When it was appended, from which producers expire.
    pub time_ms: i64,
    /// Where the batches belong.
    pub place: Option<Place>,
}

/// A Raft entry whose batches went straight to their segment, and were durable there before this was written.
/// The payload is what precedes their first whole block, and then what follows their last.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct DirectEntry {
    pub id: EntryId,
    pub time_ms: i64,
    pub place: Place,
    /// Of all the batches, with the payload.
    pub size_bytes: u64,
    /// The batches' own checksums do not cover their offsets.
    pub next_offset: Offset,
}

/// Committed batches that came by offset, and not in entries. The payload is the batches.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Shipment {
    /// The entries up to this one are committed, and those after it cancelled.
    pub after: RaftIndex,
    pub time_ms: i64,
    pub place: Option<Place>,
    pub next_offset: Offset,
    /// With these batches the log is as of this entry, and these are its owner's own bytes for it.
    pub reaches: Option<(EntryId, Vec<u8>)>,
}

/// A log as of one applied entry, all of whose bytes are durable in its segments. The payload is its owner's state.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Checkpoint {
    pub name: LogName,
    pub applied: EntryId,
    pub marks: Marks,
    pub segments: Vec<SegmentState>,
    /// Base offsets of segments that have left the log, and whose files are to be removed.
    pub doomed: Vec<Offset>,
    /// The log was emptied for a full copy. That cancels every entry and shipment before this record.
    pub is_reset: bool,
    pub compaction: Progress,
    pub aborted: Aborted,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct SegmentState {
    pub base_offset: Offset,
    pub end: Cursor,
    pub times: Times,
    pub generation: Option<Generation>,
    /// The file has been cut to `end`.
    pub exact: bool,
    pub filed_index_entries: u32,
}

/// The folder of a removed replica is gone, and its name is free.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Removed;

macro_rules! records {
    ($($(#[$doc:meta])* $kind:literal => $variant:ident($fields:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Record {
            $($(#[$doc])* $variant($fields),)*
        }

        impl Record {
            fn encode_fields(&self, out: Vec<u8>) -> (u8, Result<Vec<u8>, Error>) {
                match self {
                    $(Self::$variant(fields) => ($kind, rkyv::api::high::to_bytes_in(fields, out)),)*
                }
            }

            fn decode_fields(kind: u8, bytes: &[u8]) -> Result<Self, Unreadable> {
                match kind {
                    $($kind => rkyv::from_bytes::<$fields, Error>(bytes).map(Self::$variant).map_err(|_| Unreadable::Malformed),)*
                    _ => Err(Unreadable::UnknownKind(kind)),
                }
            }
        }
    };
}

records! {
    1 => Entry(Entry),
    2 => DirectEntry(DirectEntry),
    3 => Vote(Vote),
    4 => Checkpoint(Checkpoint),
    /// The payload is the checkpointed part of a block that is about to be written again.
    5 => LastBlock(Place),
    /// The replica is no more, and its folder is to be removed.
    6 => Removing(LogName),
    7 => Removed(Removed),
    8 => Shipment(Shipment),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Malformed,
    UnknownKind(u8),
}

/// A record as it was read back.
#[derive(Debug, PartialEq, Eq)]
pub struct Framed {
    pub replica: ReplicaId,
    pub record: Record,
    pub payload: Bytes,
}

impl Record {
    /// Returns the frame, and leaves the fields in `scratch`. They are stored in that order, and then the payload.
    pub fn encode(&self, replica: ReplicaId, payload_bytes: usize, scratch: &mut Vec<u8>) -> [u8; FRAME_BYTES] {
        scratch.clear();
        let (kind, fields) = self.encode_fields(std::mem::take(scratch));
        *scratch = fields.expect("writing to memory cannot fail");
        let length = |size: usize| u32::try_from(size).expect("a record is smaller than 4 GiB").to_le_bytes();
        let mut frame = [kind; FRAME_BYTES];
        frame[1..9].copy_from_slice(&replica.0.to_le_bytes());
        frame[9..13].copy_from_slice(&length(scratch.len()));
        frame[13..].copy_from_slice(&length(payload_bytes));
        frame
    }
}

impl Framed {
    /// Takes the next record off a round's body.
    pub fn decode(body: &mut Bytes) -> Result<Self, Unreadable> {
        if body.len() < FRAME_BYTES {
            return Err(Unreadable::Malformed);
        }
        let (kind, replica) = (body.get_u8(), ReplicaId(body.get_u64_le()));
        let (fields_bytes, payload_bytes) = (body.get_u32_le() as usize, body.get_u32_le() as usize);
        if replica.0 == 0 || body.len() < fields_bytes + payload_bytes {
            return Err(Unreadable::Malformed);
        }
        let record = Record::decode_fields(kind, &body.split_to(fields_bytes))?;
        if !record.is_possible() {
            return Err(Unreadable::Malformed);
        }
        Ok(Self { replica, record, payload: body.split_to(payload_bytes) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(record: &Record) -> Vec<u8> {
        let mut fields = Vec::new();
        let frame = record.encode(ReplicaId(9), 7, &mut fields);
        [&frame[..], &fields, b"payload"].concat()
    }

    fn one_of_each_kind() -> Vec<Record> {
        let id = EntryId { index: RaftIndex(5), term: Term(2) };
        let place = Place { segment: Offset(100), position: 8192 };
        let name = LogName {
            topic: "a-long-topic-name".into(),
            topic_id: TopicId(3),
            partition: PartitionIndex(4),
            is_witness: false,
        };
        let segment = SegmentState {
            base_offset: Offset(0),
            end: Cursor { position: 100, ..Cursor::start(Offset(3)) },
            times: Times::default(),
            generation: Some(Generation(7)),
            exact: true,
            filed_index_entries: 1,
        };
        vec![
            Record::Entry(Entry { id, time_ms: 1, place: Some(place) }),
            Record::DirectEntry(DirectEntry { id, time_ms: 1, place, size_bytes: 1 << 20, next_offset: Offset(77) }),
            Record::Vote(Vote { term: Term(2), voted_for: Some(ReplicaId(9)) }),
            Record::Checkpoint(Checkpoint {
                name: name.clone(),
                applied: id,
                marks: Marks::default(),
                doomed: vec![Offset(0)],
                is_reset: false,
                compaction: Progress::default(),
                aborted: Aborted::default(),
                segments: vec![segment],
            }),
            Record::LastBlock(place),
            Record::Removing(name),
            Record::Removed(Removed),
            Record::Shipment(Shipment {
                after: id.index,
                time_ms: 1,
                place: None,
                next_offset: Offset(9),
                reaches: Some((id, vec![1])),
            }),
        ]
    }

    #[test]
    fn every_kind_reads_back_with_its_payload() {
        for record in one_of_each_kind() {
            let mut body = Bytes::from(encoded(&record));
            assert_eq!(
                Framed::decode(&mut body),
                Ok(Framed { replica: ReplicaId(9), record, payload: "payload".into() })
            );
            assert!(body.is_empty());
        }
    }

    #[test]
    fn record_cut_short_is_malformed() {
        for bytes in one_of_each_kind().iter().map(encoded) {
            for size in 0..bytes.len() {
                assert_eq!(Framed::decode(&mut Bytes::copy_from_slice(&bytes[..size])), Err(Unreadable::Malformed));
            }
        }
    }

    #[test]
    fn checkpoint_that_no_log_can_have_is_malformed() {
        let changes: [fn(&mut Checkpoint); 8] = [
            |it| it.name.topic = "../elsewhere".into(),
            |it| it.applied.index = RaftIndex(u64::MAX),
            |it| it.marks.start = Offset(-1),
            |it| it.marks.start = Offset(4),
            |it| it.segments[0].end.position = u64::MAX,
            |it| it.segments[0].end.position = 0,
            |it| it.segments[0].base_offset = Offset(3),
            |it| it.segments.push(it.segments[0].clone()),
        ];
        for (number, change) in changes.into_iter().enumerate() {
            let mut record = one_of_each_kind().remove(3);
            let Record::Checkpoint(checkpoint) = &mut record else { unreachable!() };
            change(checkpoint);
            assert_eq!(Framed::decode(&mut encoded(&record).into()), Err(Unreadable::Malformed), "change {number}");
        }
    }

    #[test]
    fn term_that_a_repair_could_not_raise_is_malformed() {
        let (term, place) = (Term(u64::MAX), None);
        let entry = Entry { id: EntryId { index: RaftIndex(5), term }, time_ms: 1, place };
        for record in [Record::Vote(Vote { term, voted_for: None }), Record::Entry(entry)] {
            assert_eq!(Framed::decode(&mut encoded(&record).into()), Err(Unreadable::Malformed));
        }
    }

    #[test]
    fn kind_from_a_later_version_is_named() {
        let mut bytes = encoded(&Record::Removed(Removed));
        bytes[0] = 200;
        assert_eq!(Framed::decode(&mut bytes.into()), Err(Unreadable::UnknownKind(200)));
    }
}
