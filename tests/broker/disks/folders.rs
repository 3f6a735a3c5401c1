//! Several folders in `log.dirs`.

use std::fs;
use std::path::{Path, PathBuf};

use kacrab_protocol::generated::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic, AlterReplicaLogDirsRequestData, DescribeLogDirsRequestData,
};
use penstock::wire::ErrorCode;

use super::{data, write};
use crate::rig::{Broker, wait_until};

fn with_two_folders() -> (Broker, [PathBuf; 2]) {
    let mut broker = Broker::prepare();
    let folders = [broker.data_folder(), broker.data_folder().with_file_name("more")];
    broker.set("log.dirs", format!("{}, {}", folders[0].display(), folders[1].display())).start();
    (broker, folders)
}

/// The partitions of the one topic in a folder, each with whether it is yet to take over.
fn hosted(broker: &Broker, folder: &Path) -> Result<Vec<(i32, bool)>, ErrorCode> {
    let results = broker.connect().call(&DescribeLogDirsRequestData { topics: None, ..Default::default() }).results;
    let result = results.into_iter().find(|result| Path::new(result.log_dir.as_str()) == folder).unwrap();
    let partitions = result.topics.iter().flat_map(|topic| &topic.partitions);
    let partitions = partitions.map(|partition| (partition.partition_index, partition.is_future_key)).collect();
    if result.error_code == 0 { Ok(partitions) } else { Err(result.error_code.into()) }
}

fn relocate(broker: &Broker, topic: &str, partition: i32, folder: &Path) -> ErrorCode {
    let topics = vec![AlterReplicaLogDirTopic {
        name: topic.to_owned().into(),
        partitions: vec![partition],
        ..Default::default()
    }];
    let dirs = vec![AlterReplicaLogDir { path: folder.display().to_string().into(), topics, ..Default::default() }];
    broker.connect().call(&AlterReplicaLogDirsRequestData { dirs, ..Default::default() }).results[0].partitions[0]
        .error_code
        .into()
}

#[test]
fn replicas_spread_over_the_folders_and_move_under_load() {
    let (mut broker, [first, second]) = with_two_folders();
    broker.create_topic("orders", 4, &[]);
    assert_eq!(hosted(&broker, &first), Ok(vec![(0, false), (2, false)]));
    assert_eq!(hosted(&broker, &second), Ok(vec![(1, false), (3, false)]));
    assert_eq!(relocate(&broker, "orders", 0, Path::new("/elsewhere")), ErrorCode::LogDirNotFound);
    assert_eq!(relocate(&broker, "orders", 9, &second), ErrorCode::ReplicaNotAvailable);
    assert_eq!(relocate(&broker, "clicks", 0, &second), ErrorCode::ReplicaNotAvailable);

    let writer = broker.writer(&[("enable.idempotence", "true")]);
    (0..2000).for_each(|key| writer.send_keyed("orders", key, "before"));
    assert_eq!(relocate(&broker, "orders", 0, &second), ErrorCode::None);
    let mut acknowledged = Vec::new();
    wait_until("the move", || {
        (0..20).for_each(|key| writer.send_keyed("orders", key, "during"));
        acknowledged.extend(writer.acknowledged());
        hosted(&broker, &first) == Ok(vec![(2, false)])
    });
    acknowledged.extend(writer.flush());
    acknowledged.sort();
    broker.stop();
    assert!(!first.join("orders-0").exists() && second.join("orders-0").exists());
    broker.start();
    assert_eq!(broker.read_all("orders"), acknowledged);
}

#[test]
fn disk_that_is_not_mounted_is_named() {
    let (mut broker, [_, second]) = with_two_folders();
    broker.create_topic("orders", 2, &[]);
    write(&broker, "orders", 1, 0..3);
    broker.stop();
    fs::rename(&second, second.with_file_name("away")).unwrap();
    fs::create_dir(&second).unwrap();
    assert!(matches!(data(&broker, "verify", &[]), (false, said) if said.contains("holds no Penstock data")));
    broker.launch();
    broker.wait_for_line(&["1 partition(s), such as \"orders-1\", are offline", "mounted"]);
}

#[test]
fn failed_folder_takes_only_its_own_replicas_offline() {
    let (mut broker, [first, second]) = with_two_folders();
    broker.create_topic("orders", 2, &[]);
    (0..2).for_each(|partition| write(&broker, "orders", partition, 0..3));
    broker.kill();
    let away = second.with_file_name("away");
    fs::rename(&second, &away).unwrap();
    fs::write(&second, "no folder").unwrap();

    broker.launch();
    broker.wait_for_line(&["more", "are offline"]);
    wait_until("the listener", || broker.try_connect().is_some());
    write(&broker, "orders", 0, 3..4);
    let offline = broker.connect().metadata().topics.remove(0).partitions.remove(1);
    assert_eq!((offline.leader_id, offline.offline_replicas), (-1, vec![1]));
    assert_eq!(hosted(&broker, &second), Err(ErrorCode::KafkaStorageError));
    assert_eq!(relocate(&broker, "orders", 0, &second), ErrorCode::KafkaStorageError);
    assert_eq!(hosted(&broker, &first), Ok(vec![(0, false)]));
    broker.stop();

    fs::remove_file(&second).unwrap();
    fs::rename(&away, &second).unwrap();
    broker.start();
    assert_eq!(broker.read_all("orders").len(), 7);
}

#[test]
fn start_is_refused_without_the_metadata_log_or_with_a_copied_folder() {
    let (mut broker, [first, second]) = with_two_folders();
    broker.stop();
    assert!(broker.set("log.dirs", second.display()).refusal().contains("holds the metadata log"));
    fs::copy(first.join("penstock.manifest"), second.join("penstock.manifest")).unwrap();
    let both = format!("{},{}", first.display(), second.display());
    assert!(broker.set("log.dirs", both).refusal().contains("is a copy of another data folder"));
}
