//! AlterReplicaLogDirs: moves replicas between this node's data folders. The answer does not wait for any data to move.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use kacrab_protocol::generated::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult, AlterReplicaLogDirsRequestData,
    AlterReplicaLogDirsResponseData,
};

use super::{Context, mentions, topic_changes};
use crate::cluster::Operation;
use crate::controller::{REQUEST_MAX_PARTITIONS, Relocate};
use crate::wire::{DirectoryId, ErrorCode, PartitionIndex, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 1..=2;

pub async fn handle(context: &Context, request: AlterReplicaLogDirsRequestData) -> AlterReplicaLogDirsResponseData {
    // As in Kafka, the last folder that is named for a partition counts.
    let mut asked = BTreeMap::<_, BTreeMap<_, _>>::new();
    for folder in &request.dirs {
        let directory = find_folder(context, Path::new(folder.path.as_str()));
        for topic in &folder.topics {
            asked.entry(topic.name.as_str()).or_default().extend(topic.partitions.iter().map(|it| (*it, directory)));
        }
    }
    let (image, node) = (context.image(), context.config().node_id);
    let length = mentions::check_count(asked.values().map(BTreeMap::len).sum(), REQUEST_MAX_PARTITIONS);
    let allowed = context.access.cluster(Operation::Alter).and(length.map_err(|refusal| refusal.code));
    let mut screened = Vec::new();
    for (name, partitions) in &asked {
        let topic = image.topic(name).map(|topic| topic.id).ok_or(ErrorCode::ReplicaNotAvailable);
        screened.extend(partitions.iter().map(|(partition, directory)| {
            allowed?;
            directory.and_then(|directory| Ok((topic?, PartitionIndex(*partition), directory)))
        }));
    }
    let screened = screened.into_iter().map(|it| it.map_err(|code| Refusal::new(code, "")));
    let mut verdicts = topic_changes::decide(context, screened, |moves| Relocate { node, moves }).await.into_iter();
    let results = asked.into_iter().map(|(name, partitions)| {
        let answer = |(partition_index, verdict): (i32, Result<(), Refusal>)| AlterReplicaLogDirPartitionResult {
            partition_index,
            error_code: verdict.map_or_else(|refusal| refusal.code.code(), |()| 0),
            ..Default::default()
        };
        let partitions = partitions.into_keys().zip(&mut verdicts).map(answer).collect();
        AlterReplicaLogDirTopicResult { topic_name: name.to_owned().into(), partitions, ..Default::default() }
    });
    AlterReplicaLogDirsResponseData { results: results.collect(), ..Default::default() }
}

/// The path is only compared with those of `log.dirs`, and never opened.
fn find_folder(context: &Context, path: &Path) -> Result<DirectoryId, ErrorCode> {
    let folders = &context.broker.shard.folders;
    match folders.online().iter().find(|folder| folder.root() == path).map(|folder| folder.identity().directory) {
        Some(directory) if context.image().directory(directory).is_some() => Ok(directory),
        None if folders.offline().iter().all(|(root, _)| root != path) => Err(ErrorCode::LogDirNotFound),
        _ => Err(ErrorCode::KafkaStorageError),
    }
}
