use super::*;
use crate::partition::producer::LATE_MARKER_MS;
use crate::wire::{BatchBuilder, ErrorCode, MarkerWrite, ProducerStamp};

const WRITTEN_MS: i64 = 100;

/// A log's producers, and the ranges that its commits have aborted.
#[derive(Default)]
struct Rig {
    producers: Producers,
    end: i64,
    aborted: Vec<(i64, i64, i64, i64)>,
}

fn batch(id: i64, epoch: i16, first_sequence: i32, is_transactional: bool) -> BatchHeader {
    let mut builder = BatchBuilder::new(0);
    if is_transactional {
        builder.transactional(ProducerId(id), epoch);
    }
    builder.producer(ProducerStamp { id: ProducerId(id), epoch, first_sequence });
    builder.push(None, None);
    *builder.finish().unwrap().header()
}

fn plain(id: i64, first_sequence: i32) -> BatchHeader {
    batch(id, 0, first_sequence, false)
}

fn marker(id: i64, producer_epoch: i16, commits: bool, decided_ms: Option<i64>) -> Marker {
    Marker { producer_id: ProducerId(id), producer_epoch, commits, coordinator_epoch: 3, decided_ms }
}

impl Rig {
    fn write(&mut self, batch: BatchHeader) {
        self.producers.record(&batch.at(Offset(self.end)), None, WRITTEN_MS);
        self.end += 1;
    }

    fn end(&mut self, marker: Marker) {
        self.producers.record(&marker.batch(0).header().at(Offset(self.end)), Some(marker), WRITTEN_MS);
        self.end += 1;
    }

    /// Gives the last stable offset.
    fn commit(&mut self, high_watermark: i64) -> i64 {
        self.producers.commit(Offset(high_watermark), |range| {
            self.aborted.push((range.producer_id.0, range.first_offset.0, range.marker_offset.0, range.stable_offset.0))
        });
        self.producers.unstable().stable_offset(Offset(high_watermark)).0
    }

    fn truncate(&mut self, end: i64) {
        self.producers.truncate(Offset(end));
        self.end = end;
    }

    fn restart(&mut self, expired_ms: i64) {
        self.producers = Producers::restore(self.producers.checkpoint(expired_ms));
    }

    fn check(&self, batch: BatchHeader) -> Result<Verdict, ErrorCode> {
        self.producers.check(&batch, 0).map_err(|refusal| refusal.code)
    }

    fn is_new(&self, marker: Marker, raises_epoch: bool) -> Result<bool, ErrorCode> {
        let known = self.producers.get(marker.producer_id).unwrap();
        known.check_marker(MarkerWrite { marker, raises_epoch }).map_err(|refusal| refusal.code)
    }
}

#[test]
fn sequence_wraps_to_zero() {
    let mut rig = Rig::default();
    rig.write(plain(1, i32::MAX));
    assert_eq!(rig.check(plain(1, 0)), Ok(Verdict::InSequence));
    assert_eq!(rig.check(plain(1, 1)), Err(ErrorCode::OutOfOrderSequenceNumber));
    assert_eq!(rig.producers.check(&plain(1, 1), WRITTEN_MS), Ok(Verdict::Unknown));
}

#[test]
fn checkpoint_leaves_out_pending_batches() {
    let mut rig = Rig::default();
    [plain(1, 0), plain(1, 1), plain(2, 0), plain(1, 2)].into_iter().for_each(|batch| rig.write(batch));
    rig.commit(1);
    assert!(matches!(rig.check(plain(1, 1)), Ok(Verdict::Duplicate(batch)) if batch.base_offset == Offset(1)));
    rig.restart(0);
    assert_eq!(rig.check(plain(1, 1)), Ok(Verdict::InSequence));
    assert_eq!(rig.check(plain(2, 0)), Ok(Verdict::Unknown));
}

#[test]
fn table_past_its_bound_forgets_the_longest_silent_unless_its_transaction_is_open() {
    let mut rig = Rig::default();
    rig.write(batch(0, 0, 0, true));
    (1..=MAX_PRODUCERS as i64).for_each(|id| rig.write(plain(id, 0)));
    assert!(rig.producers.table.len() < MAX_PRODUCERS);
    assert_eq!(rig.check(batch(0, 0, 1, true)), Ok(Verdict::InSequence));
    assert_eq!(rig.check(plain(1, 1)), Ok(Verdict::Unknown));
    assert_eq!(rig.check(plain(MAX_PRODUCERS as i64, 1)), Ok(Verdict::InSequence));
}

#[test]
fn producer_with_an_open_transaction_never_expires() {
    let mut rig = Rig::default();
    rig.write(plain(1, 0));
    rig.write(batch(2, 0, 0, true));
    rig.commit(2);
    rig.restart(i64::MAX);
    assert!(rig.producers.get(ProducerId(1)).is_none());
    assert_eq!(rig.producers.check(&batch(2, 0, 1, true), i64::MAX), Ok(Verdict::InSequence));
    assert_eq!(rig.commit(2), 1);
}

#[test]
fn only_a_committed_marker_moves_the_stable_offset() {
    let mut rig = Rig::default();
    rig.write(batch(1, 0, 0, true));
    rig.write(batch(2, 0, 0, true));
    rig.end(marker(1, 0, false, Some(1)));
    rig.write(batch(1, 0, 1, true));
    rig.end(marker(2, 0, true, Some(1)));
    rig.end(marker(1, 0, false, Some(2)));
    assert_eq!([2, 3, 4, 5, 6].map(|high_watermark| rig.commit(high_watermark)), [0, 1, 1, 3, 6]);
    assert_eq!(rig.aborted, [(1, 0, 2, 1), (1, 3, 5, 6)]);
}

#[test]
fn marker_that_is_cut_off_or_not_in_the_checkpoint_leaves_its_transaction_open() {
    for undo in [|rig: &mut Rig| rig.truncate(1), |rig: &mut Rig| rig.restart(0)] {
        let mut rig = Rig::default();
        rig.write(batch(1, 0, 0, true));
        rig.end(marker(1, 1, false, Some(1)));
        rig.write(batch(2, 0, 0, true));
        rig.commit(1);
        undo(&mut rig);
        rig.end = 1;
        rig.write(batch(1, 0, 1, true));
        assert_eq!(rig.commit(2), 0);
        assert_eq!(rig.is_new(marker(1, 1, true, Some(1)), true), Ok(true));
        rig.end(marker(1, 1, true, Some(1)));
        assert_eq!((rig.commit(3), rig.aborted.len()), (3, 0));
    }
}

#[test]
fn repeated_marker_never_ends_the_next_transaction() {
    for raises_epoch in [false, true] {
        let (mut rig, epoch) = (Rig::default(), i16::from(raises_epoch));
        rig.write(batch(1, 0, 0, true));
        rig.end(marker(1, epoch, false, Some(7)));
        rig.write(batch(1, epoch, (!raises_epoch).into(), true));
        rig.commit(3);
        rig.restart(0);
        let from_a_later_coordinator = Marker { coordinator_epoch: 4, ..marker(1, epoch, false, Some(7)) };
        assert_eq!(rig.is_new(from_a_later_coordinator, raises_epoch), Ok(false));
        assert_eq!(rig.is_new(marker(1, epoch, true, Some(6)), raises_epoch), Ok(false));
        assert_eq!(rig.is_new(marker(1, 2 * epoch, true, Some(8)), raises_epoch), Ok(true));
    }
}

#[test]
fn administrators_marker_needs_the_present_epochs_and_hides_no_decision() {
    let mut rig = Rig::default();
    rig.end(marker(1, 5, true, Some(7)));
    rig.write(batch(1, 5, 0, true));
    let abort = marker(1, 5, false, None);
    assert_eq!(rig.is_new(Marker { producer_epoch: 4, ..abort }, false), Err(ErrorCode::InvalidProducerEpoch));
    assert_eq!(rig.is_new(abort, true), Err(ErrorCode::InvalidProducerEpoch));
    assert_eq!(
        rig.is_new(Marker { coordinator_epoch: 2, ..abort }, false),
        Err(ErrorCode::TransactionCoordinatorFenced)
    );
    rig.end(Marker { coordinator_epoch: 99, ..abort });
    assert_eq!([7, 8].map(|ms| rig.is_new(marker(1, 5, true, Some(ms)), false)), [Ok(false), Ok(true)]);
}

#[test]
fn sequences_go_on_across_markers_until_one_raises_the_epoch() {
    let mut rig = Rig::default();
    rig.write(batch(1, 0, 0, true));
    assert_eq!(rig.check(plain(1, 1)), Err(ErrorCode::InvalidTxnState));
    rig.end(marker(1, 0, true, Some(1)));
    assert_eq!(rig.check(batch(1, 0, 1, true)), Ok(Verdict::InSequence));
    rig.end(marker(1, 1, true, Some(2)));
    assert_eq!(rig.check(batch(1, 0, 1, true)), Err(ErrorCode::InvalidProducerEpoch));
    assert_eq!(rig.check(batch(1, 1, 1, true)), Err(ErrorCode::OutOfOrderSequenceNumber));
    assert_eq!(rig.check(batch(1, 1, 0, true)), Ok(Verdict::InSequence));
}

#[test]
fn late_marker_is_known_as_one_after_its_producer_has_expired() {
    let (mut rig, last) = (Rig::default(), marker(1, 0, true, Some(7)));
    rig.write(batch(1, 0, 0, true));
    rig.end(last);
    rig.commit(2);
    rig.restart(WRITTEN_MS);
    assert_eq!(rig.producers.check(&batch(1, 0, 9, true), WRITTEN_MS), Ok(Verdict::Unknown));
    rig.write(batch(1, 0, 9, true));
    assert_eq!(rig.is_new(last, false), Ok(false));

    rig.end(marker(1, 0, false, Some(8)));
    rig.commit(4);
    rig.restart(WRITTEN_MS + LATE_MARKER_MS);
    assert!(rig.producers.get(ProducerId(1)).is_none());
}
