//! DescribeLogDirs: this node's data folders, and the size of each replica in them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use kacrab_protocol::generated::{
    DescribeLogDirsPartition, DescribeLogDirsRequestData, DescribeLogDirsResponseData, DescribeLogDirsResult,
    DescribeLogDirsTopic,
};

use super::Context;
use crate::cluster::Operation;
use crate::runtime::disk::{DiskOp, DiskReply};
use crate::runtime::mesh::ShardId;
use crate::shard::ReplicaSize;
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 1..=5;

const FIRST_WITH_ERROR_CODE: i16 = 3;

type Topics = BTreeMap<Arc<str>, Vec<DescribeLogDirsPartition>>;

pub async fn handle(context: &Context, request: DescribeLogDirsRequestData) -> DescribeLogDirsResponseData {
    if let Err(code) = context.access.cluster(Operation::Describe) {
        let error_code = if context.version >= FIRST_WITH_ERROR_CODE { code.code() } else { 0 };
        return DescribeLogDirsResponseData { error_code, ..Default::default() };
    }
    let local = &context.broker.shard;
    let asked = request.topics.as_ref().map(|topics| {
        let pairs =
            topics.iter().flat_map(|asked| asked.partitions.iter().map(|partition| (asked.topic.as_str(), *partition)));
        pairs.collect::<BTreeSet<_>>()
    });
    let mut by_folder = BTreeMap::<_, Topics>::new();
    for shard in ShardId::all(local.sharding.shard_count.into()) {
        let sizes =
            local.ask(shard, |shard, reply, _| reply.send(shard.replica_sizes())).await.await.unwrap_or_default();
        for ReplicaSize { directory, topic, partition, size_bytes, future_lag } in sizes {
            if asked.as_ref().is_none_or(|asked| asked.contains(&(&*topic, partition.0))) {
                let described = DescribeLogDirsPartition {
                    partition_index: partition.0,
                    partition_size: size_bytes as i64,
                    offset_lag: future_lag.unwrap_or(0),
                    is_future_key: future_lag.is_some(),
                    ..Default::default()
                };
                by_folder.entry(directory).or_default().entry(topic).or_default().push(described);
            }
        }
    }
    let mut results = Vec::new();
    for folder in local.folders.online() {
        let (directory, mut result) = (folder.identity().directory, offline(folder.root()));
        if context.image().directory(directory).is_some()
            && let Ok(DiskReply { space, .. }) = local.disk.run(DiskOp::Measure(folder.root().to_owned())).await
        {
            (result.total_bytes, result.usable_bytes) = (space.total_bytes as i64, space.usable_bytes as i64);
            (result.error_code, result.topics) = (0, describe(by_folder.remove(&directory).unwrap_or_default()));
        }
        results.push(result);
    }
    results.extend(local.folders.offline().iter().map(|(root, _)| offline(root)));
    DescribeLogDirsResponseData { results, ..Default::default() }
}

fn offline(root: &Path) -> DescribeLogDirsResult {
    let (log_dir, error_code) = (root.display().to_string().into(), ErrorCode::KafkaStorageError.code());
    DescribeLogDirsResult { log_dir, error_code, ..Default::default() }
}

fn describe(topics: Topics) -> Vec<DescribeLogDirsTopic> {
    let describe = |(name, mut partitions): (Arc<str>, Vec<DescribeLogDirsPartition>)| {
        partitions.sort_by_key(|partition| partition.partition_index);
        DescribeLogDirsTopic { name: name.to_string().into(), partitions, ..Default::default() }
    };
    topics.into_iter().map(describe).collect()
}
