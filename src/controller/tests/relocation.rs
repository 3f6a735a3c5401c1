use super::*;

const FOLDERS: [DirectoryId; 2] = [DirectoryId(10), DirectoryId(11)];

/// Broker 1 has two folders, and topic "a" starts in the first.
fn with_two_folders(replicas: &[i32]) -> Rig {
    let mut rig = Rig::with([Broker { directories: FOLDERS.into(), ..node(1) }, node(2), node(3)]);
    rig.create(assigned(&[(0, replicas)])).unwrap();
    assert_eq!(rig.assignment().replicas()[0].directory, FOLDERS[0]);
    rig
}

fn relocate(rig: &mut Rig, node: i32, directory: DirectoryId) -> Result<(), ErrorCode> {
    let moves = vec![(rig.view.topic("a").unwrap().id, FIRST, directory)];
    only(rig.ask(Relocate { node: NodeId(node), moves }))
}

fn report_lost(rig: &mut Rig, replica: Replica) {
    let topic = rig.view.topic("a").unwrap().id;
    rig.ask(ReplaceLost(vec![(topic, FIRST, replica.id)]));
}

#[test]
fn moved_replica_is_removed_only_once_its_successor_has_settled() {
    let mut rig = with_two_folders(&[1]);
    let old = rig.assignment().replicas()[0];
    relocate(&mut rig, 1, FOLDERS[1]).unwrap();
    assert_eq!((rig.assignment().replicas()[0].directory, rig.keep_house()), (FOLDERS[1], Vec::new()));
    assert_eq!(rig.settle(), [old.id]);
}

#[test]
fn move_that_is_turned_back_keeps_the_replica_that_has_the_data() {
    let mut rig = with_two_folders(&[1]);
    let old = rig.assignment().replicas()[0];
    relocate(&mut rig, 1, FOLDERS[1]).unwrap();
    relocate(&mut rig, 1, FOLDERS[0]).unwrap();
    assert!(!rig.settle().contains(&old.id));
    assert_eq!(rig.assignment().replicas(), [old]);
}

#[test]
fn move_needs_a_replica_on_the_node_and_a_folder_of_its_own() {
    let mut rig = with_two_folders(&[1]);
    assert_eq!(relocate(&mut rig, 2, DirectoryId(20)), Err(ErrorCode::ReplicaNotAvailable));
    assert_eq!(relocate(&mut rig, 1, DirectoryId(20)), Err(ErrorCode::LogDirNotFound));
}

#[test]
fn lost_replica_is_replaced_once_and_never_if_it_alone_has_the_data() {
    let mut rig = with_two_folders(&[1, 2, 3]);
    let lost = rig.assignment().replicas()[0];
    report_lost(&mut rig, lost);
    let successor = rig.assignment().replicas()[0];
    report_lost(&mut rig, lost);
    assert!(successor.id != lost.id && rig.assignment().replicas()[0] == successor);

    let mut rig = with_two_folders(&[1]);
    let sole = rig.assignment().replicas()[0];
    for folder in FOLDERS {
        relocate(&mut rig, 1, folder).unwrap();
        report_lost(&mut rig, sole);
        assert!(rig.assignment().hosted().any(|(replica, _)| replica == sole));
    }
}

#[test]
fn lone_replica_is_not_replaced_while_others_join_it() {
    let mut rig = with_two_folders(&[1]);
    rig.reassign(Some(&[1, 2, 3])).unwrap();
    let before = rig.assignment().replicas().to_vec();
    report_lost(&mut rig, before[0]);
    assert_eq!(rig.assignment().replicas(), before);
    report_lost(&mut rig, before[1]);
    assert_ne!(rig.assignment().replicas()[1], before[1]);
}
