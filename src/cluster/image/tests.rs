use std::ops::Range;

use super::*;
use crate::cluster::*;
use crate::wire::{DirectoryId, ReplicaId};

const ID: TopicId = TopicId(7);
const NODE: NodeId = NodeId(1);
const DIRECTORY: DirectoryId = DirectoryId(5);

fn partitions(indexes: Range<u64>) -> Vec<ReplicaSet> {
    let replica = |index| Replica { id: ReplicaId(2000 + index), node: NODE, directory: DIRECTORY };
    indexes.map(|index| ReplicaSet { replicas: vec![replica(index)], witness: None }).collect()
}

fn created(id: TopicId, name: &str, count: u64) -> MetadataRecord {
    let (name, overrides) = (name.into(), Overrides::from([("max.message.bytes".into(), "500".into())]));
    MetadataRecord::TopicCreated(TopicCreation { id, name, overrides, partitions: partitions(0..count) })
}

fn grown(indexes: Range<u64>) -> MetadataRecord {
    let from = PartitionIndex(indexes.start as i32);
    MetadataRecord::TopicGrown(TopicGrowth { id: ID, from, partitions: partitions(indexes) })
}

fn removed() -> MetadataRecord {
    let replicas = vec![(PartitionIndex(0), partitions(0..1)[0].replicas[0])];
    MetadataRecord::TopicRemoved(TopicRemoval { id: ID, name: "a".into(), replicas })
}

fn image_of(records: &[MetadataRecord]) -> Image {
    let mut image = Image::new(Arc::default());
    for record in records {
        image.apply(record);
    }
    image
}

fn led(epoch: i32, isr: &[NodeId]) -> Leadership {
    Leadership {
        replica: ReplicaId(1),
        survivor: None,
        leader: Some(NODE),
        epoch: LeaderEpoch(epoch),
        isr: isr.into(),
        settled_epoch: None,
    }
}

#[test]
fn topic_has_its_overrides_in_force() {
    assert_eq!(image_of(&[created(ID, "a", 1)]).topic("a").unwrap().config.batch_rules.max_bytes, 500);
}

#[test]
fn replicas_are_found_across_growths_and_nowhere_else() {
    let image = image_of(&[created(ID, "a", 2), grown(2..3), grown(3..6)]);
    let topic = image.topic("a").unwrap();
    for index in 0..6 {
        assert_eq!(
            topic.assignment(PartitionIndex(index)).unwrap().data_replica_on(NODE, |_| true).map(|it| it.id),
            Some(ReplicaId(2000 + index as u64))
        );
    }
    for index in [i32::MIN, -1, 6, i32::MAX] {
        assert!(topic.assignment(PartitionIndex(index)).is_none());
    }
    assert_eq!(topic.assignment(PartitionIndex(0)).unwrap().data_replica_on(NodeId(99), |_| true), None);
    assert_eq!((topic.partition_count(), image.partition_count()), (6, 6));
}

#[test]
fn clone_does_not_see_later_changes() {
    let mut image = image_of(&[created(ID, "a", 1)]);
    let before = image.clone();
    let Change::PartitionsAdded { topic, from } = image.apply(&grown(1..3)) else { panic!("nothing was added") };
    image.announce(ID, PartitionIndex(0), led(1, &[NODE]));
    assert_eq!((from, topic.partition_count()), (PartitionIndex(1), 3));
    assert_eq!(before.topic("a").unwrap().partition_count(), 1);
    assert_eq!(before.leadership(ID, PartitionIndex(0)), None);
}

#[test]
fn highest_epoch_wins_and_within_it_the_latest_word() {
    let mut image = image_of(&[created(ID, "a", 1)]);
    for leadership in [led(2, &[NODE]), led(2, &[NODE, NodeId(2)]), led(1, &[NODE])] {
        image.announce(ID, PartitionIndex(0), leadership);
    }
    assert_eq!(image.leadership(ID, PartitionIndex(0)), Some(&led(2, &[NODE, NodeId(2)])));
}

#[test]
fn topic_is_fully_led_once_each_of_its_partitions_is_announced() {
    let mut image = image_of(&[created(ID, "a", 2)]);
    let is_led = |image: &Image| image.is_fully_led(image.topic("a").unwrap());
    for (topic, index) in [(ID, 0), (ID, 0), (ID, 2), (TopicId(8), 1)] {
        image.announce(topic, PartitionIndex(index), led(1, &[NODE]));
        assert!(!is_led(&image));
    }
    image.announce(ID, PartitionIndex(1), led(1, &[NODE]));
    assert!(is_led(&image));
    image.apply(&grown(2..3));
    assert!(!is_led(&image));
}

#[test]
fn removal_leaves_nothing_of_a_topic() {
    let mut image = image_of(&[created(ID, "a", 1)]);
    image.announce(ID, PartitionIndex(0), led(1, &[NODE]));
    image.apply(&removed());
    assert!(image.topic("a").is_none() && image.topic_by_id(ID).is_none());
    assert_eq!((image.leadership(ID, PartitionIndex(0)), image.partition_count()), (None, 0));
}

#[test]
fn large_topic_is_built_again_from_several_records() {
    let image = image_of(&[created(ID, "a", 1), grown(1..2500)]);
    let records: Vec<_> = image.clone().into_records().collect();
    let assignments =
        |image: &Image| Vec::from_iter(image.topic("a").unwrap().partitions().map(|(_, it)| it.to_revision()));
    assert_eq!((records.len(), assignments(&image_of(&records))), (3, assignments(&image)));
}

#[test]
fn rebuilt_image_keeps_the_leaders_of_the_topics_that_remain() {
    let (mut before, first) = (image_of(&[created(ID, "a", 1), created(TopicId(3), "b", 1)]), PartitionIndex(0));
    before.set_live([NODE]);
    [ID, TopicId(3)].into_iter().for_each(|id| before.announce(id, first, led(4, &[NODE])));
    let mut after = image_of(&[created(ID, "a", 1)]);
    assert_eq!(after.succeed(&before), [TopicId(3)]);
    assert_eq!(
        (after.live_leader(ID, first), after.leadership(TopicId(3), first)),
        (Some((NODE, LeaderEpoch(4))), None)
    );
}

#[test]
fn topics_are_listed_by_name_from_any_point() {
    let image = image_of(&[created(TopicId(2), "c", 1), created(TopicId(3), "a", 1), created(TopicId(4), "b", 1)]);
    let from = |name| image.topics_from(name).map(|topic| &*topic.name).collect::<String>();
    assert_eq!([from(""), from("aa"), from("c"), from("d")], ["abc", "bc", "c", ""]);
}

#[test]
fn leader_counts_only_while_it_is_live_and_has_not_stepped_down() {
    let (mut image, first) = (image_of(&[created(ID, "a", 1)]), PartitionIndex(0));
    image.announce(ID, first, led(3, &[NODE]));
    assert_eq!(image.live_leader(ID, first), None);
    image.set_live([NODE]);
    assert_eq!(image.live_leader(ID, first), Some((NODE, LeaderEpoch(3))));
    image.announce(ID, first, Leadership { survivor: None, leader: None, ..led(3, &[]) });
    assert_eq!(image.live_leader(ID, first), None);
    assert!(!image.is_fully_led(image.topic("a").unwrap()));
}

#[test]
fn forced_survivor_leads_only_once_the_controller_has_chosen_it() {
    let (mut image, first) = (image_of(&[created(ID, "a", 1)]), PartitionIndex(0));
    let claim = |id, epoch| Leadership { survivor: Some((ReplicaId(id), LeaderEpoch(epoch))), ..led(epoch, &[NODE]) };
    image.announce(ID, first, claim(2000, 50));
    image.announce(ID, first, claim(1, 60));
    assert!(image.forced().eq([((ID, first), (ReplicaId(2000), LeaderEpoch(50)))]));
    assert_eq!(image.leadership(ID, first), None);
    image.announce(ID, first, led(51, &[NODE]));
    assert_eq!(image.leadership(ID, first), Some(&led(51, &[NODE])));
}

#[test]
fn metadata_log_has_a_topic_that_clients_never_see() {
    let founding =
        Founding { least_epoch: None, cluster_id: "c".into(), id: 9, voters: partitions(0..1).remove(0).replicas };
    let mut image = image_of(&[]);
    assert!(matches!(image.apply(&MetadataRecord::Founded(founding)), Change::PartitionsAdded { .. }));
    image.announce(TopicId::METADATA, PartitionIndex(0), led(1, &[NODE]));
    assert!(image.leadership(TopicId::METADATA, PartitionIndex(0)).is_some() && image.voters().eq([NODE]));
    assert!(image.topic(METADATA_TOPIC).is_none() && image.topic_by_id(TopicId::METADATA).is_none());
    assert_eq!((image.topics().count(), image.partition_count()), (0, 0));
}

#[test]
fn reassignment_shares_the_other_partitions_with_older_images() {
    let mut image = image_of(&[created(ID, "a", 10_000)]);
    let before = image.clone();
    let revision = Revision {
        least_epoch: None,
        epoch: 1,
        target: partitions(7..8).remove(0),
        leaving: Vec::new(),
        original: None,
    };
    let partition = PartitionIndex(0);
    image.apply(&MetadataRecord::Reassigned(Reassignment { topic: ID, partition, revision, removed: Vec::new() }));
    let [old, new] = [&before, &image].map(|image| image.assignment(ID, partition).unwrap());
    assert_eq!((old.epoch(), new.epoch(), new.founders()), (0, 1, old.founders()));
    let [old, new] = [&before, &image].map(|image| image.assignment(ID, PartitionIndex(1)).unwrap());
    assert!(std::ptr::eq(old, new));
}

#[test]
fn dynamic_keys_of_this_node_beat_the_shared_ones_and_reach_existing_topics() {
    let mut image = image_of(&[created(ID, "a", 1)]);
    let mut set = |node: Option<i32>, value: Option<&str>| {
        let pairs = ["min.insync.replicas", LEADER_RATE].map(|name| Some((name.to_owned(), value?.to_owned())));
        let overrides = pairs.into_iter().flatten().collect();
        image.apply(&MetadataRecord::BrokerReconfigured { node: node.map(NodeId), overrides });
        let rates = [NODE, NodeId(2)].map(|node| image.throttle_rates(node).0);
        (image.topic("a").unwrap().config.min_insync_replicas, rates)
    };
    assert_eq!(set(Some(2), Some("5")), (1, [None, Some(5)]));
    assert_eq!(set(None, Some("2")), (2, [Some(2), Some(5)]));
    assert_eq!(set(Some(1), Some("3")), (3, [Some(3), Some(5)]));
    assert_eq!(set(Some(1), None), (2, [Some(2), Some(5)]));
}
