//! What clients have learnt of one partition. It may have gaps, where a batch was neither acknowledged nor read.

use std::collections::BTreeMap;

use penstock::wire::{BatchHeader, LeaderEpoch, Offset};

use super::start::Start;
use super::{BatchId, WriterId};

#[derive(Clone, Copy, Debug)]
pub struct Placed {
    pub id: BatchId,
    /// With its offset and, once it has been read, its leader epoch.
    pub header: BatchHeader,
}

#[derive(Default)]
pub struct LogHistory {
    pub start: Start,
    batches: BTreeMap<Offset, Placed>,
    offsets: BTreeMap<(WriterId, BatchId), Offset>,
    committed_end: Offset,
    acknowledged_end: Offset,
    newest_epoch: Option<LeaderEpoch>,
}

impl LogHistory {
    /// All before this is committed, so a lone node's high watermark can never again be below it.
    pub fn committed_end(&self) -> Offset {
        self.committed_end
    }

    /// No leader may list an end below this. A follower may have served more than its leader has flushed.
    pub fn acknowledged_end(&self) -> Offset {
        self.acknowledged_end
    }

    pub fn note_acknowledged(&mut self, end: Offset) {
        self.acknowledged_end = self.acknowledged_end.max(end);
    }

    pub fn note_high_watermark(&mut self, offset: Offset) {
        self.committed_end = self.committed_end.max(offset);
    }

    pub fn note_newest_epoch(&mut self, epoch: LeaderEpoch) {
        assert!(Some(epoch) >= self.newest_epoch, "the leader epoch fell from {:?} to {epoch}", self.newest_epoch);
        self.newest_epoch = Some(epoch);
    }

    pub fn forget_epoch(&mut self) {
        self.newest_epoch = None;
    }

    pub fn batches_from(&self, offset: Offset) -> impl Iterator<Item = &BatchHeader> {
        self.batches.range(offset..).map(|(_, placed)| &placed.header)
    }

    pub fn batch_holding(&self, offset: Offset) -> Option<&BatchHeader> {
        let (_, placed) = self.batches.range(..=offset).next_back()?;
        (offset < placed.header.next_offset()).then_some(&placed.header)
    }

    /// A batch was acknowledged or read at this offset.
    pub fn place(&mut self, writer: WriterId, mut placed: Placed) {
        let (id, offset) = (placed.id, placed.header.base_offset);
        if let Some(known) = self.batches.get(&offset) {
            assert_eq!(known.id, id, "offset {offset} has been given to another batch");
            let (was, is) = (known.header.leader_epoch, placed.header.leader_epoch);
            assert!(was.is_none() || is.is_none() || was == is, "the epoch at {offset} went from {was:?} to {is:?}");
            placed.header.leader_epoch = is.or(was);
        }
        self.check_neighbours(&placed.header);
        self.check_order(writer, id, offset);
        self.batches.insert(offset, placed);
        self.newest_epoch = self.newest_epoch.max(placed.header.leader_epoch);
        self.note_high_watermark(placed.header.next_offset());
    }

    fn check_neighbours(&self, batch: &BatchHeader) {
        let before = self.batches.range(..batch.base_offset).next_back().map(|(_, before)| (&before.header, batch));
        let after = self.batches_from(batch.base_offset + 1).next().map(|after| (batch, after));
        for (first, second) in before.into_iter().chain(after) {
            assert!(first.next_offset() <= second.base_offset, "two batches share offsets: {first:?}, {second:?}");
            let epochs = first.leader_epoch.zip(second.leader_epoch);
            assert!(epochs.is_none_or(|(first, second)| first <= second), "epochs fall: {first:?}, {second:?}");
        }
    }

    /// A writer's batches are numbered as it makes them, and only an idempotent one ever sends a batch again.
    fn check_order(&mut self, writer: WriterId, id: BatchId, offset: Offset) {
        let known = self.offsets.insert((writer, id), offset);
        assert!(known.is_none_or(|known| known == offset), "{id:?} is stored twice, at {known:?} and {offset}");
        let earlier = self.offsets.range(..(writer, id)).next_back();
        let later = self.offsets.range((writer, id)..).nth(1);
        for (&(_, other), &at) in earlier.into_iter().chain(later).filter(|((by, _), _)| *by == writer) {
            assert_eq!(other < id, at < offset, "{id:?} at {offset} and {other:?} at {at} have changed places");
        }
    }
}
