//! What one partition knows of one producer, and the rules that follow from it.

use rkyv::{Archive, Deserialize, Serialize};

use crate::wire::{BatchHeader, ErrorCode, Marker, MarkerWrite, Offset, ProducerId, ProducerStamp, Refusal};

/// Clients keep at most this many requests in flight.
const REMEMBERED_BATCHES: usize = 5;
/// Far longer than a call between nodes is on its way.
pub(super) const LATE_MARKER_MS: i64 = 15 * 60 * 1000;
const NO_COORDINATOR_EPOCH: i32 = -1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(super) struct Remembered {
    first_sequence: i32,
    last_offset_delta: i32,
    pub base_offset: Offset,
    pub max_timestamp_ms: i64,
}

impl Remembered {
    /// Sequences wrap from `i32::MAX` to zero.
    fn last_sequence(&self) -> i32 {
        self.first_sequence.wrapping_add(self.last_offset_delta) & i32::MAX
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(super) struct Producer {
    epoch: i16,
    /// Whether `batches` holds any. An epoch that a marker began has none at first.
    has_batches: bool,
    /// The highest of its markers'.
    coordinator_epoch: i32,
    /// By this replica's clock.
    last_write_ms: i64,
    last_timestamp_ms: i64,
    /// Of its last batch or marker.
    pub last_offset: Offset,
    /// The first offset of its open transaction.
    pub open_since: Option<Offset>,
    /// Of the last marker that a coordinator wrote in this epoch.
    decided_ms: Option<i64>,
    /// Newest first. A producer with fewer batches repeats its oldest.
    batches: [Remembered; REMEMBERED_BATCHES],
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The producer is new here, or has expired, so any sequence may follow.
    Unknown,
    InSequence,
    Duplicate(Remembered),
}

/// A producer as DescribeProducers shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActiveProducer {
    pub id: ProducerId,
    pub epoch: i16,
    pub last_sequence: Option<i32>,
    pub last_timestamp_ms: i64,
    pub coordinator_epoch: i32,
    pub open_since: Option<Offset>,
}

impl Producer {
    pub fn new(epoch: i16) -> Self {
        Self {
            epoch,
            has_batches: false,
            coordinator_epoch: NO_COORDINATOR_EPOCH,
            last_write_ms: 0,
            last_timestamp_ms: 0,
            last_offset: Offset(0),
            open_since: None,
            decided_ms: None,
            batches: [Remembered::default(); REMEMBERED_BATCHES],
        }
    }

    /// A producer that last wrote at or before `expired_ms` has expired, unless its transaction is open.
    pub fn is_live(&self, expired_ms: i64) -> bool {
        self.last_write_ms > expired_ms || self.open_since.is_some()
    }

    /// Only what it knows of its last marker keeps a late copy of that from ending the next transaction, so it is kept
    /// for a while after it has expired, however short the expiration is.
    pub fn is_needed(&self, expired_ms: i64) -> bool {
        self.is_live(expired_ms.saturating_sub(self.decided_ms.map_or(0, |_| LATE_MARKER_MS)))
    }

    pub fn last_batch(&self) -> Option<&Remembered> {
        self.has_batches.then_some(&self.batches[0])
    }

    fn next_sequence(&self) -> i32 {
        self.last_batch().map_or(0, |batch| batch.last_sequence().wrapping_add(1) & i32::MAX)
    }

    pub fn is_open_in(&self, epoch: i16) -> bool {
        self.open_since.is_some() && self.epoch == epoch
    }

    pub fn check_epoch(&self, id: ProducerId, epoch: i16) -> Result<(), Refusal> {
        if epoch >= self.epoch {
            return Ok(());
        }
        let message = format!("producer {id} sent epoch {epoch}, but has already used epoch {}", self.epoch);
        Err(Refusal::new(ErrorCode::InvalidProducerEpoch, message))
    }

    pub fn check_batch(&self, stamp: ProducerStamp, batch: &BatchHeader) -> Result<Verdict, Refusal> {
        let ProducerStamp { id, epoch, first_sequence } = stamp;
        self.check_epoch(id, epoch)?;
        let expected = if epoch == self.epoch { self.next_sequence() } else { 0 };
        if first_sequence != expected {
            let is_same = |known: &&Remembered| {
                (known.first_sequence, known.last_offset_delta) == (first_sequence, batch.last_offset_delta)
            };
            let first = self.batches.iter().find(is_same).filter(|_| self.has_batches && epoch == self.epoch);
            return first.map(|first| Verdict::Duplicate(*first)).ok_or_else(|| out_of_order(stamp, expected));
        }
        if self.open_since.is_some() && !batch.is_transactional() {
            let message =
                format!("producer {id} has a transaction open here, and must end it before it writes outside");
            return Err(Refusal::new(ErrorCode::InvalidTxnState, message));
        }
        Ok(Verdict::InSequence)
    }

    /// Whether the marker is new. One that is not would end the producer's next transaction.
    pub fn check_marker(&self, MarkerWrite { marker, raises_epoch }: MarkerWrite) -> Result<bool, Refusal> {
        let (id, is_same_epoch) = (marker.producer_id, marker.producer_epoch == self.epoch);
        self.check_epoch(id, marker.producer_epoch)?;
        if is_same_epoch && marker.decided_ms.is_some() && marker.decided_ms <= self.decided_ms {
            return Ok(false);
        }
        if is_same_epoch && raises_epoch && self.open_since.is_some() {
            let message = format!("the marker ends an epoch of producer {id} that is before its open transaction's");
            return Err(Refusal::new(ErrorCode::InvalidProducerEpoch, message));
        }
        // A coordinator's decision is committed before its markers leave, so it holds whoever delivers it. Refusing it
        // for an epoch that an administrator chose would leave the transaction open for good.
        if marker.decided_ms.is_none() && marker.coordinator_epoch < self.coordinator_epoch {
            let message = format!("producer {id} has had a marker of coordinator epoch {}", self.coordinator_epoch);
            return Err(Refusal::new(ErrorCode::TransactionCoordinatorFenced, message));
        }
        Ok(true)
    }

    pub fn record(&mut self, stamp: ProducerStamp, batch: &BatchHeader, marker: Option<Marker>, time_ms: i64) {
        let BatchHeader { base_offset, last_offset_delta, max_timestamp_ms, .. } = *batch;
        if stamp.epoch != self.epoch {
            (self.epoch, self.has_batches, self.decided_ms) = (stamp.epoch, false, None);
        }
        (self.last_write_ms, self.last_timestamp_ms, self.last_offset) = (time_ms, max_timestamp_ms, base_offset);
        if batch.is_control() {
            self.open_since = None;
            if let Some(marker) = marker {
                self.coordinator_epoch = self.coordinator_epoch.max(marker.coordinator_epoch);
                self.decided_ms = self.decided_ms.max(marker.decided_ms);
            }
            return;
        }
        // A batch that compaction has emptied may have outlived its marker.
        if batch.is_transactional() && batch.record_count > 0 {
            self.open_since.get_or_insert(base_offset);
        }
        let first_sequence = stamp.first_sequence;
        let newest = Remembered { first_sequence, last_offset_delta, base_offset, max_timestamp_ms };
        if self.has_batches && self.next_sequence() == first_sequence {
            self.batches.copy_within(..REMEMBERED_BATCHES - 1, 1);
            self.batches[0] = newest;
        } else {
            (self.batches, self.has_batches) = ([newest; REMEMBERED_BATCHES], stamp.has_sequence());
        }
    }

    pub fn describe(&self, id: ProducerId) -> ActiveProducer {
        let Self { epoch, last_timestamp_ms, coordinator_epoch, open_since, .. } = *self;
        let last_sequence = self.last_batch().map(Remembered::last_sequence);
        ActiveProducer { id, epoch, last_sequence, last_timestamp_ms, coordinator_epoch, open_since }
    }
}

pub(super) fn out_of_order(ProducerStamp { id, epoch, first_sequence }: ProducerStamp, expected: i32) -> Refusal {
    let message = format!("producer {id} sent sequence {first_sequence} in epoch {epoch}, but {expected} is next");
    Refusal::new(ErrorCode::OutOfOrderSequenceNumber, message)
}
