use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::controller::housekeeping::STEP_PARTITIONS;

fn tally(nodes: impl IntoIterator<Item = i32>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    nodes.into_iter().for_each(|node| *counts.entry(node).or_default() += 1);
    counts.into_values().collect()
}

#[test]
fn leaders_replicas_and_each_leaders_successors_are_spread_evenly() {
    let mut rig = Rig::with_brokers(5);
    rig.create(spread("a", 60, 3)).unwrap();
    let placed = rig.placed("a");
    assert_eq!(tally(placed.concat()), [36; 5]);
    for leader in 1..=5 {
        assert_eq!(tally(placed.iter().filter(|nodes| nodes[0] == leader).map(|nodes| nodes[1])), [3; 4]);
    }
}

#[test]
fn replicas_cover_as_many_racks_as_they_can() {
    for racks in ["aabb", "aaab", "abcabc", "aabbc"] {
        for factor in 2..=4 {
            let mut rig = Rig::with((1..).zip(racks.chars()).map(|(id, rack)| in_rack(id, &rack.to_string())));
            rig.create(spread("a", 120, factor)).unwrap();
            let (placed, rack_count) = (rig.placed("a"), BTreeSet::from_iter(racks.bytes()).len());
            for nodes in &placed {
                let used = BTreeSet::from_iter(nodes.iter().map(|&node| racks.as_bytes()[node as usize - 1]));
                assert_eq!(used.len(), rack_count.min(factor as usize), "{racks} {nodes:?}");
            }
            assert_eq!(tally(placed.iter().map(|nodes| nodes[0])), vec![120 / racks.len(); racks.len()]);
            if matches!(racks, "aabb" | "abcabc") {
                assert_eq!(tally(placed.concat()), vec![120 * factor as usize / racks.len(); racks.len()]);
            }
        }
    }
}

#[test]
fn broker_that_is_down_is_used_only_if_needed_and_a_controller_never() {
    let mut rig = Rig::with([controller_only(1), node(2), node(3), node(4)]);
    rig.set_live(&[1, 2, 3]);
    rig.create(spread("two", 2, 2)).unwrap();
    rig.create(spread("three", 2, 3)).unwrap();
    assert_eq!(rig.placed("two"), [[2, 3], [3, 2]]);
    assert_eq!(rig.placed("three"), [[2, 3, 4], [3, 2, 4]]);
    assert_eq!(rig.create(spread("a", 1, 4)), Err(ErrorCode::InvalidReplicationFactor));
    for nodes in [&[1, 2][..], &[4]] {
        assert_eq!(rig.create(assigned(&[(0, nodes)])), Err(ErrorCode::InvalidReplicaAssignment));
    }
    rig.set_live(&[1]);
    assert_eq!(rig.create(spread("a", 1, 1)), Err(ErrorCode::InvalidReplicationFactor));
}

#[test]
fn two_replicas_get_a_hidden_witness_on_a_third_node_and_a_live_one_if_there_is_one() {
    for (live, witness) in [(&[1, 2, 3][..], 1), (&[2, 3, 4], 4), (&[2, 3], 4)] {
        let mut rig = Rig::with([controller_only(1), node(2), node(3), node(4)]);
        rig.set_live(live);
        rig.create(assigned(&[(0, &[2, 3])])).unwrap();
        assert_eq!((rig.witness_node(), rig.placed("a")), (Some(witness), vec![vec![2, 3]]));
        assert_eq!(
            rig.view.topic("a").unwrap().assignment(FIRST).unwrap().data_replica_on(NodeId(witness), |_| true),
            None
        );
    }
    assert_eq!(Rig::with_partition(4, &[1, 2, 3]).witness_node(), None);
}

#[test]
fn witnesses_are_added_in_steps_once_a_third_node_registers() {
    let mut rig = Rig::founded(&[1, 2]);
    (1..=2).for_each(|id| rig.register(node(id)).unwrap());
    rig.create(spread("a", STEP_PARTITIONS as i32 + 1, 2)).unwrap();
    let witnesses_after_a_step = |rig: &mut Rig| {
        rig.keep_house();
        rig.view.all_topics().flat_map(|topic| topic.partitions()).filter(|(_, it)| it.witness().is_some()).count()
    };
    assert_eq!(witnesses_after_a_step(&mut rig), 0);
    rig.register(controller_only(3)).unwrap();
    assert_eq!([(); 3].map(|()| witnesses_after_a_step(&mut rig) - STEP_PARTITIONS), [0, 1, 1]);
    assert_eq!((rig.assignment().epoch(), rig.assignment().founders().1), (1, None));
    assert_eq!(rig.controller.housekeeping(&rig.view), []);
}
