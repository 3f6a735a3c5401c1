use std::collections::BTreeSet;

use super::*;

fn restarted(rig: Rig) -> Rig {
    Rig::load(rig.log)
}

/// Every replica id that a node which reads this log is told to delete.
fn removed_ids(log: &Log) -> BTreeSet<ReplicaId> {
    let mut image = Image::new(Arc::default());
    let removed = |(key, value): &(Vec<u8>, Option<Vec<u8>>)| match image
        .apply(&MetadataRecord::decode(key, value.as_deref()).unwrap())
    {
        Change::Reassigned { removed, .. } => removed,
        Change::TopicRemoved { replicas, .. } => replicas.iter().map(|(_, replica)| replica.id).collect(),
        _ => Vec::new(),
    };
    log.iter().flat_map(removed).collect()
}

pub fn random_step(rig: &mut Rig, random: &mut fastrand::Rng) {
    let (name, id) = (["a", "a", "b.c", "b_c"][random.usize(..4)], random.i32(1..5));
    let mut brokers = [1, 2, 3, 4];
    random.shuffle(&mut brokers);
    let resource = if random.bool() { Resource::Topic(name.into()) } else { Resource::Broker(None) };
    match random.u8(..16) {
        0 | 1 => drop(rig.create(spread(name, random.i32(1..4), random.i16(1..4)))),
        2 => drop(rig.grow(name, random.i32(1..9), None)),
        3 => drop(rig.remove(name)),
        4 => drop(rig.ask(NewProducerId)),
        5..=8 => drop(rig.reassign(Some(&brokers[..random.usize(1..4)]))),
        9 => drop(rig.reassign(None)),
        10 | 11 => drop(rig.register(in_directory(id, 10 * id as u64 + random.u64(..2)))),
        12 => drop(rig.ask(Unregister(NodeId(id)))),
        13 => drop(rig.ask(Reconfigure { resources: vec![set_min_isr(resource, id)], is_dry_run: false })),
        _ => drop(rig.settle()),
    }
}

/// Checks what the nodes that host replicas rely on, and gives the ids that they host.
fn hosted_ids(image: &Image) -> BTreeSet<ReplicaId> {
    let mut ids = BTreeSet::new();
    for (_, assignment) in image.all_topics().flat_map(|topic| topic.partitions()) {
        let (mut places, mut nodes) = (BTreeSet::new(), BTreeSet::new());
        for (replica, is_witness) in assignment.hosted() {
            assert!(ids.insert(replica.id) && places.insert((replica.directory, is_witness)), "{assignment:?}");
        }
        for member in assignment.replicas().iter().copied().chain(assignment.witness()) {
            assert!(nodes.insert(member.node), "{assignment:?}");
            assert!(
                image.broker(member.node).is_none_or(|node| node.directories.contains(&member.directory)),
                "{assignment:?}"
            );
        }
        assert!(!nodes.is_empty() && (assignment.witness().is_none() || nodes.len() == 3), "{assignment:?}");
    }
    ids
}

#[test]
fn cluster_is_founded_once_and_a_node_registers_only_when_it_changed() {
    let mut rig = restarted(Rig::with_brokers(1));
    assert_eq!(
        rig.controller.found(&Founding { least_epoch: None, cluster_id: "second".into(), id: 2, voters: Vec::new() }),
        []
    );
    rig.register(node(1)).unwrap();
    assert_eq!(rig.log.len(), 2);
    rig.register(in_rack(1, "east")).unwrap();
    let broker = rig.view.broker(NodeId(1)).unwrap();
    assert_eq!((rig.view.cluster_id(), broker.rack.as_deref()), (Some("first"), Some("east")));
    assert_eq!(broker.peer_address().unwrap().port, 9092);
}

#[test]
fn replica_is_hosted_until_a_record_removes_it_and_never_after() {
    for seed in 0..20 {
        let (mut rig, mut random) = (Rig::with_brokers(4), fastrand::Rng::with_seed(seed));
        let (mut ever, mut removed) = (BTreeSet::new(), BTreeSet::new());
        for _ in 0..150 {
            let from = rig.log.len();
            random_step(&mut rig, &mut random);
            removed.extend(removed_ids(&rig.log[from..].to_vec()));
            let hosted = hosted_ids(&rig.view);
            ever.extend(hosted.iter().copied());
            assert_eq!(hosted, &ever - &removed, "seed {seed}");
        }
        assert!(!removed.is_empty(), "seed {seed}");
    }
}

#[test]
fn producer_ids_cost_one_record_a_block_and_never_repeat() {
    let (mut rig, mut seen) = (Rig::with_brokers(0), BTreeSet::new());
    for count in [1, 1000, 1001] {
        for _ in 0..count {
            assert!(seen.insert(rig.ask(NewProducerId)));
        }
        rig = restarted(rig);
    }
    assert_eq!(rig.log.len(), 1 + 4);
}

#[test]
fn block_whose_record_was_not_taken_is_reserved_again() {
    let mut rig = Rig::with_brokers(0);
    drop(rig.controller.new_producer_id());
    let id = rig.ask(NewProducerId);
    assert!(restarted(rig).ask(NewProducerId) > id);
}

#[test]
fn recreated_topic_shares_no_id_with_its_forerunners() {
    let (mut rig, mut topic_ids, mut replica_ids) = (Rig::with_brokers(1), BTreeSet::new(), Vec::new());
    for _ in 0..3 {
        assert!(topic_ids.insert(rig.create(spread("a", 1, 1)).unwrap().id));
        rig.grow("a", 2, None).unwrap();
        replica_ids
            .extend(rig.controller.image.topic("a").unwrap().partitions().map(|(_, all)| all.replicas()[0].id.0));
        rig.remove("a").unwrap();
        rig = restarted(rig);
    }
    assert_eq!(replica_ids, Vec::from_iter(1024..1030));
}
