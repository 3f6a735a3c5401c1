//! Reads segments back to find damage before it matters: those that are being read first, and every log once a day.
//!
//! One read is out at a time. It keeps to a rate, unless damage is suspected or a replica waits to be refilled from here.

use std::collections::VecDeque;
use std::time::Duration;

use super::check::BatchCheck;
use super::damage::Damage;
use super::io::{DiskResult, Requester};
use super::log::Log;
use super::segment::{Cursor, Segment};
use super::{Limits, Store};
use crate::runtime::clock::Moment;
use crate::runtime::disk::{DiskOp, FileRef};
use crate::wire::{Offset, ReplicaId};

const ROUND_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// How long a check of a whole log speaks for it.
const VOUCHED_FOR: Duration = Duration::from_secs(60);
/// In each queue. What finds no place is asked for again by the next read.
const MOST_ERRANDS: usize = 16;
/// In one log. After that, a bad batch condemns the rest of its segment.
const MOST_EXACT_FINDINGS: usize = 16;
/// Errands that one turn may find to have nothing to read.
const ERRANDS_PER_TURN: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// The segment is being read, and the rest of it has not been checked.
    Reader,
    /// Something has failed in the segment.
    Suspicion,
    Round,
    Vouching,
}

struct Errand {
    replica: ReplicaId,
    cause: Cause,
    /// It is at the first segment that begins here or later.
    segment: Offset,
    check: Option<(FileRef, BatchCheck)>,
    /// A read that fails is tried once more.
    has_failed: bool,
}

#[derive(Default)]
pub(super) struct Scrub {
    hurried: VecDeque<Errand>,
    /// They take turns, and at most one is the round's.
    paced: VecDeque<Errand>,
    reading: Option<Errand>,
    next_read: Moment,
    /// The logs that the round has yet to come to.
    unchecked: Vec<ReplicaId>,
    next_round: Option<Moment>,
    vouched: Vec<(ReplicaId, Moment)>,
    pub read_bytes: u64,
}

impl Errand {
    fn new(replica: ReplicaId, cause: Cause, segment: Offset) -> Self {
        Self { replica, cause, segment, check: None, has_failed: false }
    }

    fn is_hurried(&self) -> bool {
        matches!(self.cause, Cause::Suspicion | Cause::Vouching)
    }

    /// `None` once it has ended. Only what a fetch would take from the file is checked.
    fn next_read(&mut self, log: &mut Log, limits: &Limits) -> Option<DiskOp> {
        let is_whole_log = matches!(self.cause, Cause::Round | Cause::Vouching);
        loop {
            let number = log.segments.partition_point(|it| it.base_offset < self.segment).max(log.expired_count());
            let segment = log.segments.get(number).filter(|it| is_whole_log || it.base_offset == self.segment)?;
            if self.check.as_ref().is_none_or(|(file, _)| file.is_retired() || segment.base_offset != self.segment) {
                let begun =
                    if self.cause == Cause::Reader { segment.checked } else { Cursor::start(segment.base_offset) };
                let from = log.past_damage(segment, begun);
                let end = (segment.cold_end(), segment.committed.next_offset);
                self.check = Some((segment.file.clone(), BatchCheck::new(from, end, log.compaction.has_gaps)));
                self.segment = segment.base_offset;
            }
            let (file, check) = self.check.as_ref()?;
            if let Some((position, size_bytes)) = check.next_piece(limits.scrub_step_bytes) {
                return Some(DiskOp::Read { file: file.clone(), position, size_bytes });
            }
            log.segments[number].checked = check.sound;
            (self.segment, self.check) = (self.segment + 1, None);
        }
    }

    /// Returns whether it goes on.
    fn take(&mut self, log: &mut Log, result: DiskResult) -> bool {
        let Some((file, check)) = &mut self.check else { return false };
        let is_exact = log.damage().count() < MOST_EXACT_FINDINGS;
        let Some(segment) = log.segment(self.segment).filter(|_| !file.is_retired()) else { return true };
        let has_failed_before = std::mem::replace(&mut self.has_failed, result.is_err());
        let what = match result.map(|reply| check.take(&reply.bytes)) {
            Ok(Ok(())) => return true,
            Err(_) if !has_failed_before => return true,
            Err(error) if !error.is_damage() => return false,
            Err(error) => error.cause.to_string(),
            Ok(Err(what)) => what.into(),
        };
        let known_end = Some(log.past_damage(segment, check.sound)).filter(|end| *end != check.sound);
        let end = known_end.or(check.past_bad_batch().filter(|_| is_exact)).unwrap_or(segment.committed);
        let damage = Damage::in_segment(segment, check.sound..end, &what);
        (*check, self.has_failed) = (check.resumed(end), false);
        log.note_damage(damage);
        true
    }
}

impl Scrub {
    /// A reader has gone to this segment's file.
    pub fn note_read(&mut self, replica: ReplicaId, segment: &Segment, limits: &Limits) {
        if segment.file.take_suspicion() {
            self.add(Errand::new(replica, Cause::Suspicion, segment.base_offset));
        } else if limits.scrub_bytes_per_second > 0 && segment.checked.position < segment.cold_end() {
            self.add(Errand::new(replica, Cause::Reader, segment.base_offset));
        }
    }

    fn add(&mut self, new: Errand) {
        let is_same = |old: &Errand| {
            (old.replica, old.cause) == (new.replica, new.cause)
                && (old.segment == new.segment || new.cause == Cause::Vouching)
        };
        let queue = if new.is_hurried() { &mut self.hurried } else { &mut self.paced };
        if queue.len() < MOST_ERRANDS && !queue.iter().chain(&self.reading).any(is_same) {
            queue.push_back(new);
        }
    }

    fn is_in_round(&self) -> bool {
        self.paced.iter().any(|errand| errand.cause == Cause::Round)
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        match self.reading {
            Some(_) => None,
            None if !self.hurried.is_empty() => Some(Moment::default()),
            None if !self.paced.is_empty() || !self.unchecked.is_empty() => Some(self.next_read),
            None => self.next_round,
        }
    }
}

impl Store {
    /// Has the segment with this offset checked at once.
    pub fn suspect(&mut self, replica: ReplicaId, offset: Offset) {
        let Some(log) = self.logs.get(&replica) else { return };
        let is_known = log.damage_after(offset).is_some_and(|damage| damage.first_offset() <= Some(offset));
        let segment = log.live_segments().iter().find(|segment| segment.committed.next_offset > offset);
        if let Some(segment) = segment.filter(|_| !is_known) {
            self.scrub.add(Errand::new(replica, Cause::Suspicion, segment.base_offset));
        }
    }

    /// Whether all of the log was checked just now, and is sound. If it was not checked, that begins; ask again.
    pub fn vouch(&mut self, replica: ReplicaId, now: Moment) -> bool {
        if self.logs.get(&replica).is_none_or(|log| log.is_damaged()) {
            return false;
        }
        self.scrub.vouched.retain(|(_, at)| now.since(*at) < VOUCHED_FOR);
        let is_checked = self.scrub.vouched.iter().any(|(vouched, _)| *vouched == replica);
        if !is_checked {
            self.scrub.add(Errand::new(replica, Cause::Vouching, Offset(0)));
        }
        is_checked
    }

    pub fn scrubbed_bytes(&self) -> u64 {
        self.scrub.read_bytes
    }

    pub(super) fn advance_scrub(&mut self, now: Moment) {
        let (scrub, rate) = (&mut self.scrub, self.limits.scrub_bytes_per_second);
        if rate > 0 {
            scrub.next_round.get_or_insert(now + self.limits.scrub_delay);
        }
        if scrub.poll_timeout().is_none_or(|due| now < due) {
            return;
        }
        if scrub.next_round.is_some_and(|due| due <= now) && scrub.unchecked.is_empty() && !scrub.is_in_round() {
            (scrub.unchecked, scrub.next_round) = (self.logs.keys().copied().collect(), Some(now + ROUND_INTERVAL));
            // A node that never stays up for a whole round then begins elsewhere each time.
            let first = self.journal.durable_round().count() % scrub.unchecked.len().max(1) as u64;
            scrub.unchecked.rotate_left(first as usize);
        }
        for _ in 0..ERRANDS_PER_TURN {
            if !scrub.is_in_round() {
                scrub.paced.extend(scrub.unchecked.pop().map(|replica| Errand::new(replica, Cause::Round, Offset(0))));
            }
            let next = scrub.hurried.pop_front().or_else(|| scrub.paced.pop_front_if(|_| scrub.next_read <= now));
            let Some(mut errand) = next else { return };
            match self.logs.get_mut(&errand.replica).and_then(|log| errand.next_read(log, &self.limits)) {
                Some(op) => {
                    if !errand.is_hurried() {
                        // A short read costs the disk nearly as much as a full one.
                        scrub.next_read =
                            now + Duration::from_secs_f64(self.limits.scrub_step_bytes as f64 / rate as f64);
                    }
                    scrub.reading = Some(errand);
                    return self.outbox.push(Requester::Scrub, op);
                }
                None => scrub.vouched.extend((errand.cause == Cause::Vouching).then_some((errand.replica, now))),
            }
        }
    }

    pub(super) fn handle_scrub_result(&mut self, result: DiskResult) {
        let mut errand = self.scrub.reading.take().expect("an errand outlasts its read");
        let replica = errand.replica;
        self.scrub.read_bytes += result.as_ref().map_or(0, |reply| reply.bytes.len() as u64);
        if self.logs.get_mut(&replica).is_some_and(|log| errand.take(log, result)) {
            if errand.is_hurried() { &mut self.scrub.hurried } else { &mut self.scrub.paced }.push_back(errand);
        }
        self.review_damage(replica);
    }
}
