//! A topic's own keys, laid over the broker's.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::broker::BrokerConfig;
use super::cleanup::CleanupConfig;
use super::key::{Key, items, replica};
use super::registry;
use crate::wire::{BatchRules, Codec, NodeId, PartitionIndex, TimestampType};

/// The keys that were set at run time on one topic, group or broker.
pub type Overrides = BTreeMap<String, String>;

/// What a partition runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicConfig {
    pub batch_rules: BatchRules,
    pub segment_bytes: u64,
    pub cleanup: CleanupConfig,
    pub min_insync_replicas: usize,
    /// When it grows.
    pub keeps_order: bool,
    pub settling_time: Duration,
    throttled_leaders: Throttled,
    throttled_followers: Throttled,
}

/// The replicas whose catching up counts against a broker's throttle rate.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Throttled {
    None,
    All,
    Listed(Arc<BTreeSet<(PartitionIndex, NodeId)>>),
}

impl Throttled {
    fn parse(text: &str) -> Self {
        match text {
            "" => Self::None,
            "*" => Self::All,
            _ => Self::Listed(Arc::new(items(text).filter_map(replica).collect())),
        }
    }

    fn covers(&self, partition: PartitionIndex, node: NodeId) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Listed(replicas) => replicas.contains(&(partition, node)),
        }
    }
}

impl TopicConfig {
    /// An override that `check_topic_overrides` would refuse counts as not set.
    pub fn resolve(broker: &BrokerConfig, overrides: &Overrides) -> Self {
        let topic = Topic { broker, overrides };
        let cleanup = CleanupConfig::resolve(&topic);
        let batch_rules = BatchRules {
            max_bytes: topic.typed("max.message.bytes"),
            codec: match topic.text("compression.type").as_str() {
                "uncompressed" => Some(Codec::None),
                "gzip" => Some(Codec::Gzip),
                "snappy" => Some(Codec::Snappy),
                "lz4" => Some(Codec::Lz4),
                "zstd" => Some(Codec::Zstd),
                _ => None,
            },
            gzip_level: topic.typed("compression.gzip.level"),
            zstd_level: topic.typed("compression.zstd.level"),
            timestamp_type: match topic.text("message.timestamp.type").as_str() {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max_ms: topic.typed("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: topic.typed("message.timestamp.after.max.ms"),
            keys_required: cleanup.compacts,
        };
        Self {
            batch_rules,
            segment_bytes: topic.typed("segment.bytes"),
            cleanup,
            min_insync_replicas: topic.typed("min.insync.replicas"),
            keeps_order: topic.typed("penstock.ordered.growth"),
            settling_time: Duration::from_millis(topic.typed("penstock.ordered.growth.settle.ms")),
            throttled_leaders: Throttled::parse(&topic.text("leader.replication.throttled.replicas")),
            throttled_followers: Throttled::parse(&topic.text("follower.replication.throttled.replicas")),
        }
    }

    pub fn is_leader_throttled(&self, partition: PartitionIndex, node: NodeId) -> bool {
        self.throttled_leaders.covers(partition, node)
    }

    pub fn is_follower_throttled(&self, partition: PartitionIndex, node: NodeId) -> bool {
        self.throttled_followers.covers(partition, node)
    }
}

pub(super) struct Topic<'a> {
    broker: &'a BrokerConfig,
    overrides: &'a Overrides,
}

impl Topic<'_> {
    pub fn text(&self, name: &str) -> String {
        let key = &registry::topic_keys()[name];
        own_value(self.overrides, key).or_else(|| self.broker.values.inherited(key)).unwrap_or_default()
    }

    pub fn typed<T: FromStr>(&self, name: &str) -> T {
        self.text(name).parse().unwrap_or_else(|_| panic!("the registry lets {name} hold what its field cannot"))
    }
}

pub(super) fn own_value(overrides: &Overrides, key: &Key) -> Option<String> {
    key.normalise(overrides.get(key.name)?)
}
