use super::*;
use crate::controller::housekeeping::STEP_PARTITIONS;

#[test]
fn dropped_replica_stays_until_a_leader_has_settled_on_the_current_target() {
    let mut rig = Rig::with_partition(4, &[1, 2, 3]);
    let before = rig.assignment();
    rig.reassign(Some(&[4, 3, 2])).unwrap();
    let (moving, topic) = (rig.assignment(), rig.view.topic("a").unwrap().id);
    assert_eq!((moving.epoch(), rig.placed("a")), (1, vec![vec![4, 3, 2, 1]]));
    assert!(moving.adding().eq([NodeId(4)]) && moving.removing().eq([NodeId(1)]));
    assert_eq!(moving.replicas()[1..], [before.replicas()[2], before.replicas()[1]]);

    for announced in [settled_at(0), Leadership { leader: None, ..settled_at(1) }] {
        rig.view.announce(topic, FIRST, announced);
        assert_eq!((rig.keep_house(), rig.assignment().hosted().count()), (vec![], 4));
    }
    assert_eq!(rig.settle(), [before.replicas()[0].id]);
    let after = rig.assignment();
    assert_eq!((after.epoch(), after.hosted().count(), after.is_being_reassigned()), (1, 3, false));
    assert_eq!((after.founders(), rig.placed("a")), (before.founders(), vec![vec![4, 3, 2]]));
}

#[test]
fn cancelling_restores_the_first_replicas_and_ends_the_listing_at_once() {
    let mut rig = Rig::with_partition(5, &[1, 2, 3]);
    let before = rig.assignment();
    assert_eq!(rig.reassign(None), Err(ErrorCode::NoReassignmentInProgress));
    rig.reassign(Some(&[4, 2, 1])).unwrap();
    rig.reassign(Some(&[5, 2, 1])).unwrap();
    assert_eq!(rig.placed("a"), [[5, 2, 1, 3]]);
    rig.reassign(None).unwrap();
    let after = rig.assignment();
    assert_eq!((after.replicas(), after.epoch(), after.is_being_reassigned()), (before.replicas(), 3, false));
    assert_eq!((rig.placed("a"), rig.settle().len()), (vec![vec![1, 2, 3]], 2));
}

#[test]
fn cancelling_goes_back_even_to_a_broker_that_was_unregistered() {
    let mut rig = Rig::with_partition(2, &[2]);
    let before = rig.assignment();
    rig.reassign(Some(&[1])).unwrap();
    rig.ask(Unregister(NodeId(2))).unwrap();
    rig.reassign(None).unwrap();
    assert_eq!(rig.assignment().replicas(), before.replicas());
}

#[test]
fn broker_gets_its_id_back_while_it_is_leaving_and_not_once_it_is_removed() {
    for is_removed in [false, true] {
        let mut rig = Rig::with_partition(2, &[1]);
        let before = rig.assignment();
        rig.reassign(Some(&[2])).unwrap();
        if is_removed {
            rig.settle();
        }
        rig.reassign(Some(&[1])).unwrap();
        assert_eq!(rig.assignment().replicas() != before.replicas(), is_removed);
    }
}

#[test]
fn another_order_is_a_change_and_the_same_order_is_none() {
    let mut rig = Rig::with_partition(3, &[1, 2, 3]);
    for (target, epoch) in [([1, 2, 3], 0), ([3, 2, 1], 1), ([3, 2, 1], 1)] {
        rig.reassign(Some(&target)).unwrap();
        assert_eq!((rig.assignment().epoch(), rig.placed("a")), (epoch, vec![target.to_vec()]));
    }
    assert_eq!((rig.settle(), rig.assignment().is_being_reassigned()), (vec![], false));
}

#[test]
fn witness_follows_the_factor_and_leaves_a_node_that_gains_data() {
    let mut rig = Rig::with_partition(3, &[1, 2]);
    let witness = rig.assignment().witness();
    rig.reassign(Some(&[1, 2, 3])).unwrap();
    assert_eq!(rig.witness_node(), None);
    rig.reassign(None).unwrap();
    assert_eq!(rig.assignment().witness(), witness);
    rig.reassign(Some(&[1, 3])).unwrap();
    assert_eq!(rig.witness_node(), Some(2));
    assert!(rig.settle().contains(&witness.unwrap().id));
}

#[test]
fn move_that_cannot_be_made_is_refused_alone() {
    let mut rig = Rig::with_brokers(3);
    rig.create(spread("a", 6, 1)).unwrap();
    let (moves, wanted): (Vec<_>, Vec<_>) = [
        ("a", 0, &[2][..], None),
        ("a", 0, &[3], Some(ErrorCode::InvalidRequest)),
        ("a", 1, &[], Some(ErrorCode::InvalidReplicaAssignment)),
        ("a", 2, &[9], Some(ErrorCode::InvalidReplicaAssignment)),
        ("a", 3, &[1, 1], Some(ErrorCode::InvalidReplicaAssignment)),
        ("a", 4, &[1, 2], Some(ErrorCode::InvalidReplicationFactor)),
        ("a", 6, &[1], Some(ErrorCode::UnknownTopicOrPartition)),
        ("__cluster_metadata", 0, &[2], Some(ErrorCode::UnknownTopicOrPartition)),
    ]
    .into_iter()
    .map(|(topic, index, to, code)| {
        (Move { topic: topic.into(), partition: PartitionIndex(index), target: Some(nodes(to)) }, code)
    })
    .unzip();
    let results = rig.ask(Reassign { moves, may_change_factor: false });
    assert_eq!(Vec::from_iter(results.into_iter().map(|result| result.err().map(|refusal| refusal.code))), wanted);
    assert_eq!(rig.view.topic("a").unwrap().reassignments().count(), 1);
}

#[test]
fn partitions_that_never_settle_do_not_hold_up_the_others() {
    let mut rig = Rig::with_brokers(1);
    let last = PartitionIndex(STEP_PARTITIONS as i32);
    let topic = rig.create(spread("a", last.0 + 1, 1)).unwrap().id;
    rig.register(in_directory(1, 99)).unwrap();
    rig.view.announce(topic, last, settled_at(1));
    assert_eq!([(); 3].map(|()| rig.keep_house().len()), [0, 1, 0]);
}
