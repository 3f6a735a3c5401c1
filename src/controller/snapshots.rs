//! Writes the controller's whole state into its log from time to time, so that all before it can be deleted.

use super::Controller;
use crate::cluster::{MetadataRecord, Restored, Restoring};
use crate::runtime::clock::Moment;
use crate::wire::Offset;

/// A step ends with the record that takes it past this.
const STEP_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub(super) struct Snapshots {
    /// Until a load has read to the end of the snapshot that its log starts with.
    restoring: Option<Restoring>,
    /// Where the last whole snapshot begins, and its size.
    last: Option<(Offset, u64)>,
    /// Of the other records since it began.
    grown_bytes: u64,
    /// The same two sizes, since a snapshot last began.
    open_bytes: (u64, u64),
    /// Not stored: when this controller began to count the interval.
    since: Option<Moment>,
    /// Not stored: where the snapshot that it is writing began, and what is left of it.
    writing: Option<(Offset, Box<dyn Iterator<Item = MetadataRecord>>)>,
    /// Not stored: the next step waits until this is committed, so that a snapshot never outruns the disk.
    step_end: Offset,
}

impl Controller {
    /// For a log that does not start at its first record. Call it before the load.
    pub fn expect_snapshot(&mut self) {
        self.snapshots.restoring = Some(Restoring::default());
    }

    /// After a load, it means that the state is incomplete.
    pub fn is_restoring(&self) -> bool {
        self.snapshots.restoring.is_some()
    }

    pub fn replay(&mut self, record: &MetadataRecord) {
        self.snapshots.count(record);
        match self.snapshots.restoring.as_mut().map(|restoring| restoring.take(record.clone())) {
            None => self.apply(record),
            Some(Restored::Part(part)) => self.apply(&part),
            Some(Restored::Nothing) => {}
            Some(Restored::Whole(later)) => {
                self.snapshots.restoring = None;
                later.iter().for_each(|record| self.apply(record));
            }
        }
    }

    /// Where the log may start.
    pub fn snapshot_start(&self, high_watermark: Offset) -> Option<Offset> {
        self.snapshots.last.map(|(began, _)| began).filter(|_| self.snapshots.step_end <= high_watermark)
    }

    pub fn is_snapshot_step_due(&self, high_watermark: Offset, now: Moment) -> bool {
        let (snapshots, config) = (&self.snapshots, self.config.snapshots);
        // A large state is not written again and again for small changes.
        let is_large = snapshots.grown_bytes >= config.max_bytes_between.max(snapshots.last.map_or(0, |last| last.1));
        let is_old = snapshots.since.zip(config.max_interval).is_some_and(|(since, most)| now.since(since) >= most);
        let is_wanted = snapshots.writing.is_some() || is_large || (is_old && snapshots.grown_bytes > 0);
        is_wanted && snapshots.step_end <= high_watermark
    }

    pub fn start_snapshot_interval(&mut self, now: Moment) {
        self.snapshots.since = Some(now);
    }

    /// The records are to be one batch, at the log's end.
    pub fn snapshot_step(&mut self, log_end: Offset, now: Moment) -> Vec<MetadataRecord> {
        let mut records = Vec::from_iter(self.snapshots.writing.is_none().then_some(MetadataRecord::SnapshotBegan));
        let (began, mut parts) = self.snapshots.writing.take().unwrap_or_else(|| (log_end, Box::new(self.parts())));
        let (most_bytes, mut size_bytes) = (STEP_BYTES.min(self.config.snapshots.max_bytes_between), 0);
        loop {
            let Some(part) = parts.next() else {
                records.push(MetadataRecord::SnapshotEnded { began });
                self.start_snapshot_interval(now);
                break;
            };
            size_bytes += part.size_bytes();
            records.push(MetadataRecord::SnapshotPart(Box::new(part)));
            if size_bytes >= most_bytes {
                self.snapshots.writing = Some((began, parts));
                break;
            }
        }
        self.snapshots.step_end = log_end + records.len() as i64;
        records
    }

    /// The state as it is now, whatever changes while they are taken.
    fn parts(&self) -> impl Iterator<Item = MetadataRecord> + use<> {
        let counters = [
            MetadataRecord::ReplicaIdsTaken { below: self.next_replica_id },
            MetadataRecord::ProducerIdsReserved { below: self.producer_ids_reserved_below },
        ];
        self.image.clone().into_records().chain(counters).chain(self.removed.clone().into_records())
    }
}

impl Snapshots {
    fn count(&mut self, record: &MetadataRecord) {
        let (own_bytes, other_bytes) = self.open_bytes;
        match record {
            MetadataRecord::SnapshotBegan => self.open_bytes = (0, 0),
            MetadataRecord::SnapshotPart(part) => self.open_bytes.0 += part.size_bytes(),
            MetadataRecord::SnapshotEnded { began } => {
                (self.last, self.grown_bytes) = (Some((*began, own_bytes)), other_bytes);
            }
            _ => {
                let size_bytes = record.size_bytes();
                self.grown_bytes += size_bytes;
                self.open_bytes.1 += size_bytes;
            }
        }
    }
}
