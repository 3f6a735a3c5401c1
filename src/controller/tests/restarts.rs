use std::collections::{BTreeMap, BTreeSet};

use super::*;

fn restarted(rig: Rig) -> Rig {
    Rig::load(BrokerConfig::default(), rig.log)
}

/// The last record of each key, without tombstones.
fn compacted(log: &Log) -> Log {
    let last: BTreeMap<_, _> = log.iter().enumerate().map(|(at, (key, _))| (key, at)).collect();
    let kept = log.iter().enumerate().filter(|(at, (key, value))| last[key] == *at && value.is_some());
    kept.map(|(_, record)| record.clone()).collect()
}

fn stored_state(controller: &Controller) -> String {
    let topics: Vec<_> = controller.image.topics().collect();
    let counters = (controller.next_replica_id, controller.producer_ids_reserved_below);
    format!("{topics:?} {:?} {counters:?} {}", controller.names, controller.image.partition_count())
}

#[test]
fn cluster_is_founded_once_and_a_node_registers_only_when_it_changed() {
    let mut rig = Rig::load(BrokerConfig::default(), Log::new());
    rig.run(|controller| controller.register_self("first"));
    let mut rig = restarted(rig);
    rig.run(|controller| controller.register_self("second"));
    assert_eq!(rig.log.len(), 2);

    let mut rig = Rig::load(BrokerConfig::from_pairs(&[("broker.rack", "east")]).unwrap(), rig.log);
    rig.run(|controller| controller.register_self("third"));
    let image = &rig.controller.image;
    let broker = image.broker(rig.controller.config.node_id).unwrap();
    assert_eq!((image.cluster_id(), broker.rack.as_deref()), (Some("first"), Some("east")));
    assert_eq!(broker.listener("PLAINTEXT").unwrap().port, 9092);
}

#[test]
fn producer_ids_cost_one_record_a_block_and_never_repeat() {
    let (mut rig, mut seen) = (Rig::with_brokers(0), BTreeSet::new());
    for count in [1, 1000, 1001] {
        for _ in 0..count {
            assert!(seen.insert(rig.run(Controller::new_producer_id)));
        }
        rig = restarted(rig);
    }
    assert_eq!(rig.log.len(), 4);
}

#[test]
fn block_whose_record_was_not_taken_is_reserved_again() {
    let mut rig = Rig::with_brokers(0);
    drop(rig.controller.new_producer_id());
    let id = rig.run(Controller::new_producer_id);
    assert!(restarted(rig).run(Controller::new_producer_id) > id);
}

#[test]
fn recreated_topic_shares_no_id_with_its_forerunners() {
    let (mut rig, mut topic_ids, mut replica_ids) = (Rig::with_brokers(1), BTreeSet::new(), Vec::new());
    for _ in 0..3 {
        assert!(topic_ids.insert(rig.create(spread("a", 1, 1)).unwrap().id));
        rig.grow("a", 2, None).unwrap();
        replica_ids.extend(rig.controller.image.topic("a").unwrap().partitions().map(|(_, all)| all[0].id.0));
        rig.remove("a").unwrap();
        rig = Rig::load(BrokerConfig::default(), compacted(&rig.log));
    }
    assert_eq!(replica_ids, Vec::from_iter(1024..1030));
}

#[test]
fn compacted_log_rebuilds_the_same_state() {
    for seed in 0..20 {
        let (mut rig, mut random) = (Rig::with_brokers(3), fastrand::Rng::with_seed(seed));
        for _ in 0..100 {
            let name = ["a.b", "a_b", "c", "d"][random.usize(..4)];
            match random.u8(..4) {
                0 => drop(rig.create(spread(name, random.i32(1..4), random.i16(1..4)))),
                1 => drop(rig.grow(name, random.i32(1..9), None)),
                2 => drop(rig.remove(name)),
                _ => drop(rig.run(Controller::new_producer_id)),
            }
        }
        let snapshot = Rig::load(BrokerConfig::default(), compacted(&rig.log));
        assert!(snapshot.log.len() < rig.log.len(), "seed {seed}");
        assert_eq!(stored_state(&snapshot.controller), stored_state(&rig.controller), "seed {seed}");
    }
}

#[test]
fn removed_topic_compacts_to_one_record_that_names_every_replica() {
    let mut rig = Rig::with_brokers(2);
    rig.create(spread("a", 1, 2)).unwrap();
    rig.grow("a", 3, None).unwrap();
    rig.remove("a").unwrap();
    let log = compacted(&rig.log);
    let records: Vec<_> =
        log.iter().map(|(key, value)| MetadataRecord::decode(key, value.as_deref()).unwrap()).collect();
    let [_, _, MetadataRecord::ReplicaIdsTaken { .. }, MetadataRecord::TopicRemoved(removal)] = &records[..] else {
        panic!("left {records:?}");
    };
    assert!(removal.replicas.iter().map(|(_, replica)| replica.id.0).eq(1024..1030));
}
