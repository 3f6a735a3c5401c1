use super::*;
use crate::cluster::Barrier::{self, At, Passed, Unsettled};

fn ordered(more: &[(&str, &str)]) -> Rig {
    let mut rig = Rig::with_brokers(1);
    let keys = [("penstock.ordered.growth", "true")].iter().chain(more);
    let overrides = keys.map(|(key, value)| (key.to_string(), value.to_string())).collect();
    rig.create(NewTopic { overrides, ..spread("a", 2, 1) }).unwrap();
    rig
}

fn report(rig: &mut Rig, parent: i32, barrier: Barrier) -> Vec<Barrier> {
    let topic = rig.view.topic("a").unwrap().id;
    rig.ask(SetBarriers(vec![((topic, 2, PartitionIndex(parent)), barrier)]));
    rig.view.splits(topic)[0].barriers.clone()
}

#[test]
fn ordered_topic_grows_only_by_a_multiple_and_once_its_last_growth_has_settled() {
    let mut rig = ordered(&[]);
    assert_eq!([1, 2, 5].map(|count| rig.grow("a", count, None)), [Err(ErrorCode::InvalidPartitions); 3]);
    rig.grow("a", 6, None).unwrap();
    report(&mut rig, 0, At(Offset(5)));
    let mut rig = Rig::load(rig.log);
    assert_eq!(rig.grow("a", 12, None), Err(ErrorCode::PolicyViolation));
    report(&mut rig, 1, Passed);
    assert_eq!(rig.grow("a", 12, None), Ok(()));
}

#[test]
fn compacted_topic_cannot_grow_in_order() {
    assert_eq!(ordered(&[("cleanup.policy", "delete,compact")]).grow("a", 4, None), Err(ErrorCode::PolicyViolation));
}

#[test]
fn first_barrier_stands_until_it_is_passed_and_is_in_snapshots() {
    let mut rig = ordered(&[]);
    rig.grow("a", 4, None).unwrap();
    for (parent, barrier) in [(0, At(Offset(5))), (0, At(Offset(3))), (0, Unsettled), (2, Passed), (-1, Passed)] {
        assert_eq!(report(&mut rig, parent, barrier), [At(Offset(5)), Unsettled]);
    }
    let mut rig = Rig::load(rig.view.clone().into_records().map(|record| record.encode()).collect());
    assert_eq!(report(&mut rig, 1, At(Offset(7))), [At(Offset(5)), At(Offset(7))]);
    assert_eq!(report(&mut rig, 0, Passed), [Passed, At(Offset(7))]);
    rig.remove("a").unwrap();
    assert!(!rig.view.has_splits());
}
