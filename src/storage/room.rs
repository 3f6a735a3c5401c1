//! A full disk: seeing it come, keeping a reserve for the journal, and holding the operations that found no space.
//!
//! An operation that lacked only space is parked, and carried out again later; whoever asked for it sees a slow disk.
//! The reserve is a file that is cut back for those operations that producers wait for, or that lead to free space.

use std::path::Path;
use std::time::Duration;

use super::Store;
use super::io::{DiskResult, Requester};
use super::log::Log;
use crate::runtime::chunk::BLOCK_BYTES;
use crate::runtime::clock::Moment;
use crate::runtime::disk::{Access, DiskOp, FileRef, Space};
use crate::wire::{ReplicaId, TopicId};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// The reserve grows with use to this many rounds' worth, which is more than can be in flight.
const MOST_RESERVED_ROUNDS: u64 = 16;
/// Neither the margin nor the reserves take more than this part of a disk.
const DISK_PARTS: u64 = 16;
/// What a log's flush may take beyond its bytes: a folder, an index, and the rest of a block.
const FLUSH_OVERHEAD_BYTES: u64 = 3 * BLOCK_BYTES as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    Enough,
    /// Producers are refused. What leaders have taken already is still stored.
    Low,
    /// Leaders' batches are turned away too.
    Exhausted,
}

/// What the operation in flight is.
enum Step {
    Look,
    Grow(u64),
    Shrink(u64),
}

pub(super) struct Steward {
    pub room: Room,
    shard_count: u64,
    reserve: FileRef,
    /// What the reserve is known to hold, and what it may: an earlier run or a failed step leaves an unknown amount.
    reserved_bytes: (u64, u64),
    /// At most one for each requester.
    parked: Vec<(Requester, DiskOp)>,
    /// An operation has lacked space since the last look.
    was_refused: bool,
    step: Option<Step>,
    next_look: Option<Moment>,
    /// How much had been stored at the last look, and how much brings the next ahead of its time.
    stored_bytes: (u64, u64),
    is_sealed: bool,
}

impl Steward {
    pub fn new(journal_folder: &Path, shard_count: u16, round_bytes: usize) -> Self {
        Self {
            room: Room::Enough,
            shard_count: shard_count.into(),
            reserve: FileRef::new(journal_folder.join("reserve"), Access::Buffered),
            reserved_bytes: (0, round_bytes as u64),
            parked: Vec::new(),
            was_refused: false,
            step: None,
            next_look: Some(Moment::default()),
            stored_bytes: (0, 0),
            is_sealed: false,
        }
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.next_look.filter(|_| self.step.is_none() && !self.is_sealed)
    }

    pub fn is_idle(&self) -> bool {
        self.step.is_none() && self.parked.is_empty()
    }

    pub fn parked_flush_count(&self) -> usize {
        self.parked.iter().filter(|(requester, _)| matches!(requester, Requester::Flush(_))).count()
    }
}

impl Store {
    pub fn room(&self) -> Room {
        self.steward.room
    }

    /// Whether there is space for a leader's batches. Topics are deleted through the metadata log, so it always has.
    pub fn has_room_for(&self, replica: ReplicaId) -> bool {
        self.room() < Room::Exhausted || self.log(replica).name.topic_id == TopicId::METADATA
    }

    /// Whether a leader's entries must be turned away. It will send them again.
    pub fn turns_away(&self, replica: ReplicaId, has_batches: bool) -> bool {
        match self.room() {
            Room::Enough => self.is_full(),
            // Commands and metadata are the way to free space.
            _ if !has_batches || self.log(replica).name.topic_id == TopicId::METADATA => false,
            room => room == Room::Exhausted || self.is_full(),
        }
    }

    /// Whether what is left of the reserve is needed for votes, commands and checkpoints.
    pub fn is_starved(&self) -> bool {
        (self.room() > Room::Enough && self.is_full()) || (self.room() == Room::Exhausted && self.is_reserve_low())
    }

    pub fn is_reserve_low(&self) -> bool {
        self.steward.reserved_bytes.1 < self.limits.round_bytes as u64 / 2
    }

    /// The process is ending, so nothing waits for space to come back.
    pub fn seal(&mut self) {
        self.steward.is_sealed = true;
    }

    /// Whether it is sealed, and all that it has left to do is parked.
    pub fn is_stuck(&self) -> bool {
        self.steward.is_sealed && !self.steward.parked.is_empty() && self.ops_out == 0 && self.outbox.is_empty()
    }

    /// Gives the result back unless the operation is parked.
    pub(super) fn park(&mut self, requester: Requester, mut result: DiskResult) -> Option<(Requester, DiskResult)> {
        let may_wait = match requester {
            Requester::Round | Requester::SpareFile | Requester::Marker | Requester::Removal => true,
            Requester::Flush(replica) | Requester::Direct(replica) => self.logs.contains_key(&replica),
            _ => false,
        };
        let Some(op) = result.as_mut().err().filter(|_| may_wait).and_then(|error| error.repeat.take()) else {
            return Some((requester, result));
        };
        self.steward.parked.push((requester, *op));
        self.steward.was_refused = true;
        self.steward.room = Room::Exhausted;
        None
    }

    pub(super) fn advance_room(&mut self, now: Moment) {
        let stored_bytes = self.direct.bytes.journaled + self.direct.bytes.direct;
        if self.steward.step.is_some() || (self.room() < Room::Exhausted && !self.is_look_due(stored_bytes, now)) {
            return;
        }
        // A removed log's folder stays while an operation on it is out.
        self.resume_parked(|store, requester| {
            matches!(requester, Requester::Flush(it) | Requester::Direct(it) if !store.logs.contains_key(it))
        });
        let urgent = self.steward.parked.iter().filter(|(requester, _)| self.is_urgent(requester));
        let needed_bytes: u64 = urgent.map(|(_, op)| need_of(op)).sum();
        if needed_bytes > 0 && self.steward.reserved_bytes.1 > 0 {
            let size_bytes = self.steward.reserved_bytes.1.saturating_sub(needed_bytes);
            self.take_step(Step::Shrink(size_bytes));
        } else if self.is_look_due(stored_bytes, now) {
            (self.steward.next_look, self.steward.stored_bytes.0) = (None, stored_bytes);
            self.take_step(Step::Look);
        }
    }

    /// An idle store with room does not look.
    fn is_look_due(&mut self, stored_bytes: u64, now: Moment) -> bool {
        let steward = &mut self.steward;
        let (seen_bytes, alarming_bytes) = steward.stored_bytes;
        if stored_bytes == seen_bytes && steward.room == Room::Enough && steward.next_look.is_none() {
            return false;
        }
        let is_time = *steward.next_look.get_or_insert(now + LOOK_INTERVAL) <= now;
        (is_time || stored_bytes > alarming_bytes) && !steward.is_sealed
    }

    fn is_urgent(&self, requester: &Requester) -> bool {
        match requester {
            Requester::SpareFile => !self.journal.is_writable(),
            Requester::Flush(replica) => self.logs.get(replica).is_some_and(|log| log.is_shedding()),
            _ => true,
        }
    }

    fn take_step(&mut self, step: Step) {
        let file = self.steward.reserve.clone();
        let op = match step {
            Step::Look => DiskOp::Measure(self.root.clone()),
            Step::Grow(size_bytes) => DiskOp::Allocate { file, size_bytes },
            Step::Shrink(size_bytes) => DiskOp::SetLength { file, size_bytes },
        };
        self.steward.step = Some(step);
        self.outbox.push(Requester::Room, op);
    }

    /// No failure here stops the store. A file system that cannot allocate goes without a reserve.
    pub(super) fn handle_room_result(&mut self, result: DiskResult) {
        let (known_bytes, most_bytes) = &mut self.steward.reserved_bytes;
        match (self.steward.step.take().expect("a step was taken"), result) {
            (Step::Look, Ok(reply)) => self.handle_space(reply.space),
            (Step::Look, Err(_)) => {
                self.steward.stored_bytes.1 = u64::MAX;
                self.resume_parked(|_, _| true);
            }
            (Step::Grow(size_bytes), result) => {
                *most_bytes = size_bytes.max(*most_bytes);
                if result.is_err_and(|error| error.repeat.is_some()) {
                    (self.steward.room, self.steward.was_refused) = (Room::Exhausted, true);
                } else {
                    *known_bytes = size_bytes;
                }
            }
            (Step::Shrink(size_bytes), result) => {
                *most_bytes = if result.is_ok() { size_bytes } else { 0 };
                *known_bytes = (*known_bytes).min(*most_bytes);
                self.resume_parked(Self::is_urgent);
            }
        }
    }

    /// The other shards share the disk, and are taken to need as much as this one.
    fn handle_space(&mut self, Space { total_bytes, usable_bytes }: Space) {
        let (shard_count, round_bytes) = (self.steward.shard_count, self.limits.round_bytes as u64);
        let part_bytes = total_bytes / DISK_PARTS / shard_count;
        let margin_bytes = (2 * self.limits.journal_file_bytes + 4 * round_bytes).min(part_bytes);
        let seen_bytes = self.steward.stored_bytes.0;
        let reserve_bytes =
            seen_bytes.next_power_of_two().clamp(round_bytes, MOST_RESERVED_ROUNDS * round_bytes).min(part_bytes);
        let missing_bytes = reserve_bytes.saturating_sub(self.steward.reserved_bytes.0);
        let own_bytes = usable_bytes / shard_count;

        let mut unwritten_bytes = self.cache.held_bytes() as u64 + self.logs.len() as u64 * FLUSH_OVERHEAD_BYTES;
        if own_bytes < unwritten_bytes + missing_bytes + 2 * margin_bytes {
            unwritten_bytes = self.logs.values().map(|log| log.flush_bytes()).sum();
        }
        let spare_bytes = own_bytes.saturating_sub(unwritten_bytes + missing_bytes);
        let is_refused = std::mem::take(&mut self.steward.was_refused) || !self.steward.parked.is_empty();
        self.steward.room = match spare_bytes {
            _ if is_refused || spare_bytes < margin_bytes / 2 => Room::Exhausted,
            _ if spare_bytes < margin_bytes => Room::Low,
            _ if spare_bytes < margin_bytes + margin_bytes / 4 => self.room().min(Room::Low),
            _ => Room::Enough,
        };
        // Another program may take the rest at any time, and the reserve must have kept up by then.
        let step_bytes = (spare_bytes.saturating_sub(margin_bytes) / 8).max(margin_bytes / 16).min(reserve_bytes);
        self.steward.stored_bytes.1 = seen_bytes + step_bytes;
        // What was cut from a reserve is not for other flushes to take.
        let is_ample = own_bytes >= margin_bytes / 2;
        self.resume_parked(|store, requester| is_ample || store.is_urgent(requester));
        if missing_bytes > 0 && spare_bytes > 0 {
            self.take_step(Step::Grow(reserve_bytes));
        }
    }

    fn resume_parked(&mut self, is_due: impl Fn(&Self, &Requester) -> bool) {
        for (requester, op) in std::mem::take(&mut self.steward.parked) {
            if is_due(self, &requester) {
                self.outbox.push(requester, op);
            } else {
                self.steward.parked.push((requester, op));
            }
        }
    }
}

impl Log {
    /// The space that bringing its segments up to date would take.
    fn flush_bytes(&self) -> u64 {
        let unwritten = self.segments.iter().rev().map(|it| it.end.position.saturating_sub(it.on_disk.written));
        unwritten.take_while(|size_bytes| *size_bytes > 0).map(|size_bytes| size_bytes + FLUSH_OVERHEAD_BYTES).sum()
    }

    /// Whether its next checkpoints remove files.
    fn is_shedding(&self) -> bool {
        self.expired_count() > 0 || !self.leaving.doomed.is_empty() || self.is_resetting()
    }
}

fn need_of(op: &DiskOp) -> u64 {
    let parts = if let DiskOp::Write { parts, .. } = op { &parts[..] } else { &[] };
    parts.iter().map(|part| part.len() as u64).sum::<u64>() + FLUSH_OVERHEAD_BYTES
}
