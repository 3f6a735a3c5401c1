use super::*;
use crate::cluster::FormatLevels;
use crate::wire::TopicId;

fn reading(id: i32, lowest: u16, highest: u16) -> Broker {
    Broker { levels: FormatLevels { lowest, highest }, ..node(id) }
}

#[test]
fn wiped_node_gets_new_ids_for_its_replicas_witnesses_and_vote() {
    let mut rig = Rig::with_brokers(3);
    rig.create(assigned(&[(0, &[2, 1]), (1, &[2, 3])])).unwrap();
    let on_first_node = |image: &Image| {
        let hosted = image.all_topics().flat_map(|topic| topic.partitions()).flat_map(|(_, it)| it.hosted());
        Vec::from_iter(hosted.map(|(replica, _)| replica).filter(|replica| replica.node == NodeId(1)))
    };
    let old = on_first_node(&rig.view);
    rig.register(in_directory(1, 99)).unwrap();
    assert_eq!((old.len(), rig.keep_house(), on_first_node(&rig.view).len()), (3, vec![], 6));
    assert_eq!((rig.placed("a"), rig.assignment().is_being_reassigned()), (vec![vec![2, 1], vec![2, 3]], false));
    assert_eq!(rig.view.assignment(TopicId::METADATA, FIRST).unwrap().epoch(), 1);

    assert_eq!(rig.settle(), Vec::from_iter(old.iter().map(|replica| replica.id)));
    assert_eq!(Vec::from_iter(on_first_node(&rig.view).iter().map(|replica| replica.directory.0)), [99; 3]);
}

#[test]
fn one_start_without_the_disk_loses_nothing() {
    let mut rig = Rig::with_partition(2, &[2]);
    let before = rig.assignment();
    rig.settle();
    rig.register(in_directory(2, 99)).unwrap();
    let stand_in = rig.assignment().replicas()[0];
    assert_eq!(rig.keep_house(), []);
    rig.register(node(2)).unwrap();
    assert_eq!((rig.assignment().replicas(), rig.assignment().epoch()), (before.replicas(), 2));
    assert_eq!(rig.settle(), [stand_in.id]);
}

#[test]
fn node_keeps_a_role_that_its_replicas_need() {
    let mut rig = Rig::with_partition(3, &[1, 2]);
    let refusal = rig.register(Broker { is_controller: false, ..node(1) }).unwrap_err();
    assert!(refusal.message.contains("voter") && refusal.message.contains("process.roles"), "{refusal}");
    assert!(rig.register(controller_only(2)).unwrap_err().message.contains("topic \"a\""));
    rig.register(controller_only(3)).unwrap();
    assert_eq!(rig.witness_node(), Some(3));
    assert!(rig.view.voters().eq([NodeId(1)]));
}

#[test]
fn unregistered_broker_keeps_its_replicas_loses_its_witnesses_and_may_return() {
    let mut rig = Rig::with_partition(4, &[1, 2]);
    for (id, witness) in [(3, Some(4)), (4, None), (2, None)] {
        rig.ask(Unregister(NodeId(id))).unwrap();
        assert_eq!(rig.witness_node(), witness);
    }
    assert_eq!(rig.placed("a"), [[1, 2]]);
    assert_eq!(rig.create(spread("b", 1, 2)), Err(ErrorCode::InvalidReplicationFactor));
    rig.register(controller_only(5)).unwrap();
    for id in [2, 5] {
        assert_eq!(rig.ask(Unregister(NodeId(id))).unwrap_err().code, ErrorCode::BrokerIdNotRegistered);
    }
    rig.register(in_directory(2, 99)).unwrap();
    assert_eq!(rig.assignment().replicas()[1].directory, DirectoryId(99));
}

#[test]
fn format_level_rises_to_what_every_node_reads() {
    let mut rig = Rig::founded(&[1, 2]);
    let steps = [
        (reading(1, 1, 3), None),
        (reading(2, 1, 1), Some(1)),
        (reading(3, 1, 2), Some(1)),
        (reading(2, 1, 3), Some(2)),
    ];
    for (node, level) in steps {
        rig.register(node).unwrap();
        rig.keep_house();
        assert_eq!(rig.view.format_level(), level);
    }
    rig.ask(Unregister(NodeId(3))).unwrap();
    rig.keep_house();
    assert_eq!((rig.view.format_level(), rig.controller.housekeeping(&rig.view)), (Some(3), vec![]));
}

#[test]
fn node_that_cannot_read_the_clusters_level_is_refused() {
    let mut rig = Rig::with([reading(1, 2, 2)]);
    assert!(rig.register(reading(2, 1, 1)).unwrap_err().message.contains("node 1 reads none"));
    rig.keep_house();
    for node in [reading(2, 1, 1), reading(1, 3, 4)] {
        assert!(rig.register(node).unwrap_err().message.contains("at level 2"));
    }
}

#[test]
fn node_without_a_data_folder_is_refused_and_given_no_partition() {
    let mut rig = Rig::with_brokers(1);
    let refusal = rig.register(Broker { directories: Vec::new(), ..node(2) }).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::InvalidRegistration);
    assert_eq!(rig.create(assigned(&[(0, &[2])])), Err(ErrorCode::InvalidReplicaAssignment));
}
