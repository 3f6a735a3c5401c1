//! Group commit. A round starts as soon as there is work and the last has completed; nothing lingers.

use std::collections::BTreeSet;
use std::time::Duration;

use super::files::Files;
use super::marker::Marker;
use super::record::Record;
use super::round::{RoundBuilder, RoundHeader};
use super::{FileNumber, JournalEnd, JournalHome, RoundNumber};
use crate::runtime::clock::Moment;
use crate::runtime::disk::DiskOp;
use crate::storage::io::{Outbox, Requester};
use crate::wire::ReplicaId;

/// After this long without work an empty round follows the last, so that damage to it cannot pass for a torn end.
const IDLE_DELAY: Duration = Duration::from_millis(200);

pub struct Journal {
    salt: u64,
    files: Files,
    marker: Marker,
    pending: RoundBuilder,
    /// The header of the round being written, and whether it has records.
    in_flight: Option<(RoundHeader, bool)>,
    durable: RoundNumber,
    /// The oldest file that the last durable round asks for.
    oldest_recorded: FileNumber,
    /// The oldest file that each replica needs.
    pins: BTreeSet<(FileNumber, ReplicaId)>,
    empty_round_due: Option<Moment>,
    round_start: Moment,
    /// A moving average.
    usual_round_bytes: u64,
}

impl Journal {
    pub fn new(home: JournalHome, file_bytes: u64, end: &JournalEnd) -> Self {
        Self {
            salt: home.salt,
            marker: Marker::new(home.folder.clone(), end.marked),
            files: Files::new(home, file_bytes, end),
            pending: RoundBuilder::default(),
            in_flight: None,
            durable: end.last_round,
            oldest_recorded: end.live.first().copied().unwrap_or_default(),
            pins: BTreeSet::new(),
            empty_round_due: Some(Moment::default()),
            round_start: Moment::default(),
            usual_round_bytes: 0,
        }
    }

    /// Adds a record to the next round.
    pub fn push<'a>(&mut self, replica: ReplicaId, record: &Record, payload: impl Iterator<Item = &'a [u8]> + Clone) {
        self.pending.push(replica, record, payload);
    }

    pub fn pending_bytes(&self) -> usize {
        self.pending.body_bytes()
    }

    /// The round that will hold what is pushed now.
    pub fn pending_round(&self) -> RoundNumber {
        self.in_flight.map_or(self.durable, |(header, _)| header.number).next()
    }

    pub fn durable_round(&self) -> RoundNumber {
        self.durable
    }

    /// What is pushed now goes to this file or a later one.
    pub fn current_file(&self) -> FileNumber {
        self.files.current()
    }

    pub fn live_files(&self) -> u64 {
        self.files.live_count()
    }

    /// Files before this one are more than the journal should keep.
    pub fn horizon(&self, files_to_keep: u64) -> Option<FileNumber> {
        self.files.horizon(files_to_keep)
    }

    pub fn pin(&mut self, replica: ReplicaId, file: FileNumber) {
        self.pins.insert((file, replica));
    }

    pub fn unpin(&mut self, replica: ReplicaId, file: FileNumber) {
        self.pins.remove(&(file, replica));
    }

    pub fn pinning_before(&self, file: FileNumber) -> impl Iterator<Item = ReplicaId> {
        self.pins.range(..(file, ReplicaId(0))).map(|(_, replica)| *replica)
    }

    /// When the round in flight began.
    pub fn busy_since(&self) -> Option<Moment> {
        self.in_flight.map(|_| self.round_start)
    }

    pub fn usual_round_bytes(&self) -> u64 {
        self.usual_round_bytes
    }

    /// Whether there is a file for the next round.
    pub fn is_writable(&self) -> bool {
        self.files.is_writable()
    }

    pub fn can_start_round(&self) -> bool {
        self.in_flight.is_none() && self.files.is_writable()
    }

    /// Nothing is pending or in flight, and an empty round ends the journal.
    pub fn is_settled(&self) -> bool {
        self.in_flight.is_none()
            && self.pending_bytes() == 0
            && self.empty_round_due.is_none()
            && !self.files.is_busy()
            && self.marker.is_settled()
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.empty_round_due.filter(|_| self.can_start_round())
    }

    /// Starts a round and the preparation of a file, as far as they are due. `hurry` skips the idle delay.
    pub fn advance(&mut self, now: Moment, hurry: bool, outbox: &mut Outbox) {
        if self.can_start_round() {
            let frees_files = self.oldest_needed() > self.oldest_recorded;
            if self.pending_bytes() > 0 || frees_files || self.empty_round_due.is_some_and(|due| hurry || due <= now) {
                self.round_start = now;
                self.start_round(outbox);
            }
        }
        if !(hurry && self.files.is_writable() && self.in_flight.is_none())
            && let Some(op) = self.files.poll_spare()
        {
            outbox.push(Requester::SpareFile, op);
        }
        if let Some(op) = self.marker.poll_op() {
            outbox.push(Requester::Marker, op);
        }
    }

    pub fn handle_round_written(&mut self, now: Moment) {
        let (header, had_records) = self.in_flight.take().expect("a round was in flight");
        self.durable = header.number;
        self.oldest_recorded = header.oldest_file;
        self.files.release_before(header.oldest_file);
        self.marker.note_durable_round(header.file);
        self.empty_round_due = had_records.then(|| now + IDLE_DELAY);
    }

    pub fn handle_spare_step_done(&mut self) {
        self.files.handle_spare_step_done();
    }

    pub fn handle_marker_moved(&mut self) {
        self.marker.handle_op_done();
    }

    fn oldest_needed(&self) -> FileNumber {
        self.pins.first().map_or(self.files.current(), |(file, _)| *file)
    }

    fn start_round(&mut self, outbox: &mut Outbox) {
        let (file, position) = self.files.next_place().expect("the journal is writable");
        let header = RoundHeader {
            salt: self.salt,
            file: file.number,
            number: self.durable.next(),
            oldest_file: self.oldest_needed(),
        };
        self.in_flight = Some((header, self.pending_bytes() > 0));
        self.usual_round_bytes = (7 * self.usual_round_bytes + self.pending_bytes() as u64) / 8;
        let parts = self.pending.seal(header);
        self.files.advance(parts.iter().map(|part| part.len() as u64).sum());
        outbox.push(Requester::Round, DiskOp::Write { file: file.file, position, parts });
    }
}
