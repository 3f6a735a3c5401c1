use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::restarts::random_step;
use super::*;
use crate::controller::removed::MAX_AWAITED_REPLICAS;
use crate::runtime::clock::Moment;

const COMMITTED: Offset = Offset(i64::MAX);

fn end(rig: &Rig) -> Offset {
    Offset(rig.log.len() as i64)
}

fn with_threshold(mut rig: Rig, size_bytes: &str) -> Rig {
    let pairs = [("metadata.log.max.record.bytes.between.snapshots", size_bytes)];
    rig.controller.config = BrokerConfig::from_pairs(&pairs).unwrap().into();
    rig.controller.start_snapshot_interval(Moment::default());
    rig
}

/// Returns whether that ended the snapshot.
fn step(rig: &mut Rig) -> bool {
    let records = rig.controller.snapshot_step(end(rig), Moment::default());
    let is_last = matches!(records.last(), Some(MetadataRecord::SnapshotEnded { .. }));
    rig.commit(records);
    is_last
}

pub(super) fn snapshot(rig: &mut Rig) {
    while !step(rig) {}
}

/// A controller that has read the log from its last whole snapshot on.
pub(super) fn restored(rig: &Rig) -> Controller {
    let mut controller = Controller::new(Arc::default(), [7; 32]);
    controller.expect_snapshot();
    for (key, value) in &rig.log[rig.controller.snapshot_start(COMMITTED).unwrap().0 as usize..] {
        controller.replay(&MetadataRecord::decode(key, value.as_deref()).unwrap());
    }
    assert!(!controller.is_restoring());
    controller
}

fn stored_state(controller: &Controller) -> String {
    let Controller { image, names, unfinished, lacking_witness, readable_level, .. } = controller;
    let topics = Vec::from_iter(
        image
            .all_topics()
            .map(|topic| (topic.id, &topic.name, &topic.overrides, &topic.config, Vec::from_iter(topic.partitions()))),
    );
    let groups = Vec::from_iter(image.configured_groups().map(|id| (id, image.group_overrides(id))));
    let nodes =
        (Vec::from_iter(image.brokers()), image.broker_overrides(None), image.cluster_id(), image.format_level());
    let counters = (controller.next_replica_id, controller.producer_ids_reserved_below, image.partition_count());
    let derived = (names, unfinished, lacking_witness, readable_level, awaited(controller));
    format!("{topics:?} {groups:?} {nodes:?} {counters:?} {derived:?}")
}

fn awaited(controller: &Controller) -> BTreeSet<(DirectoryId, ReplicaId)> {
    let named = controller.removed.clone().into_records().flat_map(|record| match record {
        MetadataRecord::ReplicasRemoved { directory, replicas } => replicas.into_iter().map(move |id| (directory, id)),
        other => panic!("{other:?} removes no replica"),
    });
    named.collect()
}

#[test]
fn snapshot_amid_other_changes_and_failovers_gives_the_same_state() {
    for seed in 0..20 {
        let (mut rig, mut random) = (with_threshold(Rig::with_brokers(4), "300"), fastrand::Rng::with_seed(seed));
        let overrides = Overrides::from([("consumer.session.timeout.ms".into(), "50000".into())]);
        rig.commit(vec![MetadataRecord::GroupReconfigured { group: "billing".into(), overrides }]);
        snapshot(&mut rig);
        for _ in 0..150 {
            random_step(&mut rig, &mut random);
            match random.u8(..30) {
                0 => rig = with_threshold(Rig::load(rig.log), "300"),
                1..15 => drop(step(&mut rig)),
                _ => assert_eq!(stored_state(&restored(&rig)), stored_state(&rig.controller), "seed {seed}"),
            }
        }
    }
}

#[test]
fn next_snapshot_waits_for_as_many_bytes_as_the_last_took_or_for_the_interval() {
    let mut rig = with_threshold(Rig::with_brokers(3), "100");
    let (start, much_later) = (Moment::default(), Moment::default() + Duration::from_secs(3600));
    let is_due = |rig: &Rig, now| rig.controller.is_snapshot_step_due(COMMITTED, now);
    rig.create(spread("large", 100, 3)).unwrap();
    assert!(is_due(&rig, start));
    snapshot(&mut rig);
    assert!(!is_due(&rig, much_later));
    rig.create(spread("small", 10, 3)).unwrap();
    assert!(!is_due(&rig, start) && is_due(&rig, much_later));
    rig.create(spread("larger", 200, 3)).unwrap();
    assert!(is_due(&rig, start));
}

#[test]
fn neither_the_next_step_nor_the_start_comes_before_the_last_step_has_committed() {
    let mut rig = with_threshold(Rig::with_brokers(3), "100");
    let began = end(&rig);
    assert!(!step(&mut rig));
    assert!(!rig.controller.is_snapshot_step_due(end(&rig) + -1, Moment::default()));
    assert_eq!(rig.controller.snapshot_start(end(&rig)), None);
    snapshot(&mut rig);
    assert_eq!([end(&rig) + -1, end(&rig)].map(|at| rig.controller.snapshot_start(at)), [None, Some(began)]);
}

#[test]
fn removed_replica_is_named_until_its_folder_has_removed_it() {
    let mut rig = Rig::with_partition(2, &[1, 2]);
    let [first, second] = [1, 2].map(|id| node(id).directories[0]);
    let before = end(&rig);
    rig.remove("a").unwrap();
    rig.controller.forget_removed(end(&rig), &[(first, end(&rig)), (second, before)].into());
    snapshot(&mut rig);
    let mut successor = restored(&rig);
    assert_eq!(Vec::from_iter(awaited(&successor)), [(second, ReplicaId(1025))]);
    successor.forget_removed(end(&rig), &[(second, end(&rig))].into());
    assert!(awaited(&successor).is_empty());
}

#[test]
fn folders_that_stay_away_are_awaited_within_a_bound() {
    let mut rig = Rig::with_brokers(1);
    let removed = |directory, ids: std::ops::Range<usize>| MetadataRecord::ReplicasRemoved {
        directory: DirectoryId(directory),
        replicas: ids.map(|id| ReplicaId(id as u64)).collect(),
    };
    rig.controller.replay(&removed(8, 10..MAX_AWAITED_REPLICAS + 7));
    rig.controller.replay(&removed(9, 0..10));
    rig.controller.forget_removed(end(&rig), &BTreeMap::new());
    let last = rig.controller.removed.clone().into_records().last();
    assert_eq!(last, Some(removed(9, 7..10)));
}
