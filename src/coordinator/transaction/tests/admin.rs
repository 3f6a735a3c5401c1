use std::time::Duration;

use super::rig::Protocol::First;
use super::rig::{Rig, TIMEOUT};
use crate::coordinator::transaction::ListFilter;
use crate::wire::{ErrorCode, ProducerId};

#[test]
fn id_is_listed_only_if_it_passes_every_filter() {
    let (mut rig, producer) = Rig::open();
    rig.wait(Duration::from_secs(1));
    let is_listed = |states: &[&str], producers: &[ProducerId], older_than_ms| {
        let filter =
            ListFilter::new(&states.iter().copied().collect(), producers.iter().copied().collect(), older_than_ms);
        !rig.machine.list(&filter, rig.now).is_empty()
    };
    assert!(is_listed(&[], &[], None));
    assert!(is_listed(&["Ongoing", "Pondering"], &[producer.id], Some(999)));
    assert!(!is_listed(&["Pondering"], &[], None));
    assert!(!is_listed(&["Ongoing"], &[ProducerId(99)], None));
    assert!(!is_listed(&[], &[], Some(1000)));
}

#[test]
fn description_shows_the_producer_and_when_its_transaction_began() {
    let (rig, producer) = Rig::open();
    let described = rig.machine.describe("app").unwrap();
    assert_eq!((described.producer, described.started_ms), (producer, Some(rig.now.wall_ms)));
    assert_eq!(rig.machine.describe("other"), Err(ErrorCode::TransactionalIdNotFound));
}

#[test]
fn metrics_follow_transactions_across_a_failover() {
    let (mut rig, producer) = Rig::open();
    let metrics = rig.machine.metrics.clone();
    let held = || [&metrics.ids, &metrics.open, &metrics.ending].map(|gauge| gauge.get());
    assert_eq!(held(), [1, 1, 0]);
    rig.commit(producer, First).unwrap();
    rig.fail_over();
    assert_eq!(held(), [1, 0, 1]);
    rig.write_markers();
    rig.add(producer, [0]).unwrap();
    rig.wait(TIMEOUT);
    assert_eq!([&metrics.commits, &metrics.aborts, &metrics.timeouts].map(|counter| counter.get()), [1, 1, 1]);
    drop(rig);
    assert_eq!(held(), [0, 0, 0]);
}
