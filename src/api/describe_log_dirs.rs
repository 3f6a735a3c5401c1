//! DescribeLogDirs: this node's data folder, and the size of each replica in it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    DescribeLogDirsPartition, DescribeLogDirsRequestData, DescribeLogDirsResponseData, DescribeLogDirsResult,
    DescribeLogDirsTopic,
};

use super::Context;
use crate::runtime::mesh::ShardId;
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 1..=5;

pub async fn handle(context: &Context, request: DescribeLogDirsRequestData) -> DescribeLogDirsResponseData {
    let local = &context.broker.shard;
    let asked = request.topics.as_ref().map(|topics| {
        let pairs =
            topics.iter().flat_map(|asked| asked.partitions.iter().map(|partition| (asked.topic.as_str(), *partition)));
        pairs.collect::<BTreeSet<_>>()
    });
    let mut by_topic = BTreeMap::<_, BTreeMap<_, _>>::new();
    for shard in ShardId::all(local.sharding.shard_count.into()) {
        let sizes =
            local.ask(shard, |shard, reply, _| reply.send(shard.replica_sizes())).await.await.unwrap_or_default();
        for (topic, partition, size_bytes) in sizes {
            if asked.as_ref().is_none_or(|asked| asked.contains(&(&*topic, partition.0))) {
                by_topic.entry(topic).or_default().insert(partition.0, size_bytes as i64);
            }
        }
    }
    let topics = by_topic.into_iter().map(|(name, sizes)| {
        let describe = |(partition_index, partition_size)| DescribeLogDirsPartition {
            partition_index,
            partition_size,
            ..Default::default()
        };
        DescribeLogDirsTopic {
            name: name.to_string().into(),
            partitions: sizes.into_iter().map(describe).collect(),
            ..Default::default()
        }
    });

    let folder = context.config().log_dir.clone();
    let mut result = DescribeLogDirsResult {
        log_dir: folder.display().to_string().into(),
        topics: topics.collect(),
        ..Default::default()
    };
    match local.disk.space(folder).await {
        Ok(space) => {
            result.log_dir = space.folder.display().to_string().into();
            (result.total_bytes, result.usable_bytes) = (space.total_bytes as i64, space.usable_bytes as i64);
        }
        Err(_) => result.error_code = ErrorCode::KafkaStorageError.code(),
    }
    DescribeLogDirsResponseData { results: vec![result], ..Default::default() }
}
