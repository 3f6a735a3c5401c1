//! Each anomaly is caught, and nothing that a correct broker may do is taken for one.

use super::Isolation::{Committed, Uncommitted};
use super::anomaly::Anomaly::{self, *};
use super::*;

fn acknowledged(offset: i64) -> Write {
    Write { partition: 0, session: Some(0), transaction: None, outcome: Outcome::Acknowledged(Some(offset)) }
}

fn unknown() -> Write {
    Write { outcome: Outcome::Unknown, ..acknowledged(0) }
}

/// Pairs of an offset in partition 0 and a record.
fn live(isolation: Isolation, seen: &[(i64, RecordId)]) -> Reading {
    let seen = seen.iter().map(|&(offset, record)| (Place { partition: 0, offset }, Some(record))).collect();
    Reading { seen, ..Reading::new(isolation) }
}

fn complete(isolation: Isolation, seen: &[(i64, RecordId)]) -> Reading {
    Reading { is_complete: true, ..live(isolation, seen) }
}

fn found(writes: &[Write], readings: Vec<Reading>) -> Vec<(Anomaly, usize)> {
    judge(&History { writes: writes.to_vec(), transactions: Vec::new(), readings }).counts().collect()
}

/// Records 0 and 1 are one transaction, at offset 0 of partitions 0 and 1. Each reader is given those that it lists.
fn found_in_transaction(ending: Ending, readers: &[(Isolation, bool, &[RecordId])]) -> Vec<(Anomaly, usize)> {
    let writes = (0..2).map(|partition| Write { partition, transaction: Some(0), ..acknowledged(0) }).collect();
    let reading = |&(isolation, is_complete, records): &(Isolation, bool, &[RecordId])| {
        let seen = records.iter().map(|&id| (Place { partition: id as i32, offset: 0 }, Some(id))).collect();
        Reading { seen, is_complete, ..Reading::new(isolation) }
    };
    let readings = readers.iter().map(reading).collect();
    judge(&History { writes, transactions: vec![ending], readings }).counts().collect()
}

#[test]
fn gaps_in_offsets_and_a_reader_that_lags_are_allowed() {
    let readings = vec![live(Committed, &[(0, 0)]), live(Committed, &[]), complete(Committed, &[(0, 0), (5, 1)])];
    assert_eq!(found(&[acknowledged(0), acknowledged(5)], readings), []);
}

#[test]
fn an_acknowledged_record_that_is_missing_at_the_end_is_lost_once() {
    let readings = Isolation::BOTH.map(|isolation| complete(isolation, &[(0, 0)])).into();
    assert_eq!(found(&[acknowledged(0), acknowledged(1)], readings), [(Lost, 1)]);
}

#[test]
fn an_acknowledgement_without_an_offset_binds_too() {
    let writes = [Write { outcome: Outcome::Acknowledged(None), ..unknown() }];
    assert_eq!(found(&writes, vec![complete(Uncommitted, &[(7, 0)])]), []);
    assert_eq!(found(&writes, vec![complete(Uncommitted, &[])]), [(Lost, 1)]);
}

#[test]
fn an_unknown_write_may_be_stored_or_not() {
    assert_eq!(found(&[unknown(), unknown()], vec![complete(Uncommitted, &[(0, 1)])]), []);
}

#[test]
fn an_unknown_write_that_was_read_must_stay() {
    assert_eq!(found(&[unknown()], vec![live(Uncommitted, &[(0, 0)]), complete(Uncommitted, &[])]), [(Lost, 1)]);
}

#[test]
fn a_record_at_two_offsets_is_duplicated() {
    for write in [acknowledged(0), unknown()] {
        assert_eq!(found(&[write], vec![complete(Uncommitted, &[(0, 0), (1, 0)])]), [(Duplicated, 1)]);
    }
}

#[test]
fn without_idempotence_a_record_may_have_copies_but_each_must_stay() {
    let writes = [Write { session: None, ..acknowledged(1) }];
    let both = [(0, 0), (1, 0)];
    assert_eq!(found(&writes, vec![live(Uncommitted, &both[..1]), complete(Uncommitted, &both)]), []);
    assert_eq!(found(&writes, vec![complete(Uncommitted, &both[..1])]), [(Lost, 1)]);
    assert_eq!(found(&writes, vec![live(Uncommitted, &both), complete(Uncommitted, &both[1..])]), [(Lost, 1)]);
}

#[test]
fn a_record_must_be_where_it_was_acknowledged() {
    assert_eq!(found(&[acknowledged(0)], vec![complete(Uncommitted, &[(1, 0)])]), [(Duplicated, 1)]);
}

#[test]
fn order_is_owed_only_within_an_idempotent_session() {
    let swapped = |first, second| {
        let writes = [Write { session: first, ..unknown() }, Write { session: second, ..acknowledged(0) }];
        found(&writes, vec![complete(Uncommitted, &[(0, 1), (1, 0)])])
    };
    assert_eq!(swapped(Some(0), Some(0)), [(Reordered, 1)]);
    assert_eq!(swapped(Some(0), Some(1)), []);
    assert_eq!(swapped(None, None), []);
}

#[test]
fn a_reader_must_not_go_back_or_stand_still() {
    let writes = [acknowledged(0), acknowledged(1)];
    assert_eq!(found(&writes, vec![live(Uncommitted, &[(1, 1), (0, 0)])]), [(Reordered, 1)]);
    assert_eq!(found(&writes, vec![live(Uncommitted, &[(0, 0), (0, 0)])]), [(Reordered, 1)]);
}

#[test]
fn an_offset_has_one_value_for_readers_and_writers() {
    let readings = vec![live(Uncommitted, &[(0, 0)]), live(Uncommitted, &[(0, 1)])];
    assert_eq!(found(&[unknown(), unknown()], readings), [(TwoValues, 1), (Skipped, 2)]);
    assert_eq!(found(&[acknowledged(0), acknowledged(0)], Vec::new()), [(TwoValues, 1)]);
}

#[test]
fn a_record_that_a_reader_passed_over_is_skipped() {
    let readings = vec![live(Committed, &[(1, 1)]), complete(Committed, &[(0, 0), (1, 1)])];
    assert_eq!(found(&[acknowledged(0), acknowledged(1)], readings), [(Skipped, 1)]);
}

#[test]
fn foreign_unsent_and_misplaced_records_were_never_written() {
    let writes = [Write { outcome: Outcome::Unsent, ..unknown() }, Write { partition: 1, ..unknown() }];
    let mut reading = live(Uncommitted, &[(0, 0), (1, 1), (2, 99)]);
    reading.seen.push((Place { partition: 0, offset: 3 }, None));
    assert_eq!(found(&writes, vec![reading]), [(NeverWritten, 4)]);
}

#[test]
fn a_log_that_shrank_under_a_reader_is_reported() {
    let reading = Reading { lost_position: Some("out of range".into()), ..Reading::new(Committed) };
    assert_eq!(found(&[], vec![reading]), [(LostPosition, 1)]);
}

#[test]
fn aborted_records_are_for_read_uncommitted_alone() {
    assert_eq!(found_in_transaction(Ending::Aborted, &[(Uncommitted, true, &[0, 1]), (Committed, true, &[])]), []);
    assert_eq!(found_in_transaction(Ending::Aborted, &[(Committed, false, &[1])]), [(AbortedRead, 1)]);
    assert_eq!(found_in_transaction(Ending::Aborted, &[(Uncommitted, true, &[0])]), [(Lost, 1)]);
}

#[test]
fn a_committed_transaction_is_visible_whole() {
    assert_eq!(found_in_transaction(Ending::Committed, &[(Committed, true, &[0, 1])]), []);
    assert_eq!(found_in_transaction(Ending::Committed, &[(Committed, true, &[0])]), [(PartlyVisible, 1)]);
    assert_eq!(found_in_transaction(Ending::Committed, &[(Committed, true, &[])]), [(Lost, 2)]);
}

#[test]
fn a_commit_may_reach_one_partition_before_another() {
    assert_eq!(found_in_transaction(Ending::Committed, &[(Committed, false, &[1])]), []);
}

#[test]
fn an_unknown_commit_is_all_or_nothing_for_every_reader() {
    let found = |readers| found_in_transaction(Ending::Unknown, readers);
    assert_eq!(found(&[(Committed, true, &[0, 1])]), []);
    assert_eq!(found(&[(Uncommitted, true, &[0, 1]), (Committed, true, &[])]), []);
    assert_eq!(found(&[(Committed, true, &[1])]), [(PartlyVisible, 1)]);
    assert_eq!(found(&[(Committed, false, &[1]), (Committed, true, &[])]), [(Lost, 2)]);
}

#[test]
fn a_run_that_lacks_any_kind_of_work_checked_too_little() {
    let is_enough = |spoil: fn(&mut History)| {
        let mut history = History {
            writes: vec![acknowledged(0); 500],
            transactions: [[Ending::Committed; 5], [Ending::Aborted; 5]].concat(),
            readings: Isolation::BOTH.map(|isolation| live(isolation, &[(0, 0); 250])).into(),
        };
        spoil(&mut history);
        let mut tally = Tally::default();
        tally.add(&history);
        tally.ensure_enough().is_ok()
    };
    assert!(is_enough(|_| {}));
    assert!(!is_enough(|history| history.writes.fill(unknown())));
    assert!(!is_enough(|history| history.transactions.fill(Ending::Committed)));
    assert!(!is_enough(|history| history.transactions.fill(Ending::Aborted)));
    assert!(!is_enough(|history| history.readings[0].seen.clear()));
    assert!(!is_enough(|history| history.readings[1].is_complete = true));
    assert!(Tally::default().ensure_enough().is_err());
}
