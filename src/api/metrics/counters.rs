//! The counters of all of a node's shards, which any thread may read without asking one.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Unit;
use serde::{Deserialize, Serialize};

use super::{ApiMetrics, ERROR_CODES, FETCH_ROW, PRODUCE_ROW, error_of};
use crate::api::table::APIS;
use crate::runtime::clock::Moment;
use crate::runtime::latencies::{Latencies, LatencyCounts};
use crate::runtime::load::LoadMetrics;
use crate::runtime::mesh::ShardId;

pub struct ShardCounters {
    pub api: ApiMetrics,
    pub load: LoadMetrics,
    pub connections: Gauge,
    pub flushes: Latencies,
}

#[derive(Clone)]
pub struct NodeCounters(Arc<[ShardCounters]>);

/// Totals since the node started. Rates come from the difference between two.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeSnapshot {
    /// On the node's monotonic clock. It is lower than an earlier one's only after a restart.
    pub uptime_seconds: f64,
    pub shards: Vec<ShardSnapshot>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShardSnapshot {
    /// The shard's load is the growth of this over that of `watched_seconds`. Both move every 100 ms.
    pub busy_seconds: f64,
    pub watched_seconds: f64,
    pub stalls: u64,
    /// Open now.
    pub connections: u64,
    pub requests: u64,
    pub produced_records: u64,
    pub produced_bytes: u64,
    /// Batches are sent unread, so their records are not counted.
    pub fetched_bytes: u64,
    pub produce_latency: LatencyCounts,
    pub flush_latency: LatencyCounts,
}

impl NodeCounters {
    pub fn new(shards: impl IntoIterator<Item = ShardCounters>) -> Self {
        Self(shards.into_iter().collect())
    }

    pub fn shard(&self, id: ShardId) -> &ShardCounters {
        &self.0[id.index()]
    }

    pub fn snapshot(&self) -> NodeSnapshot {
        let read = |ShardCounters { api, load, connections, flushes }: &ShardCounters| ShardSnapshot {
            busy_seconds: load.busy.get(),
            watched_seconds: load.watched.get(),
            stalls: load.stalls.get(),
            connections: connections.get() as u64,
            requests: api.requests.iter().map(|counter| counter.get()).sum(),
            produced_records: api.produced_records.get(),
            produced_bytes: api.produced_bytes.get(),
            fetched_bytes: api.fetched_bytes.get(),
            produce_latency: api.durations[PRODUCE_ROW].read(),
            flush_latency: flushes.read(),
        };
        let uptime_seconds = Moment::read().since(Moment::default()).as_secs_f64();
        NodeSnapshot { uptime_seconds, shards: self.0.iter().map(read).collect() }
    }
}

/// These are summed over the shards, or a large host would have tens of thousands of series.
impl Collector for NodeCounters {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let label = |row: usize| ("api", format!("{:?}", APIS[row].key));
        let help = "Time from taking up a request to its response, long polls and rebalances included";
        let mut family =
            encoder.encode_descriptor("request_duration", help, Some(&Unit::Seconds), MetricType::Histogram)?;
        for row in 0..APIS.len() {
            let of_shards = self.0.iter().map(|shard| shard.api.durations[row].read());
            let sum = of_shards.fold(LatencyCounts::default(), LatencyCounts::plus);
            if sum.count() > 0 || [PRODUCE_ROW, FETCH_ROW].contains(&row) {
                sum.encode(family.encode_family(&[label(row)])?)?;
            }
        }
        let help = "Partitions that a Produce or Fetch response gave an error for";
        let mut family = encoder.encode_descriptor("partition_errors", help, None, MetricType::Counter)?;
        for (row, place) in
            [PRODUCE_ROW, FETCH_ROW].into_iter().flat_map(|row| (0..ERROR_CODES).map(move |it| (row, it)))
        {
            let sum: u64 = self.0.iter().map(|shard| shard.api.errors[row][place].load(Ordering::Relaxed)).sum();
            if sum > 0 {
                let labels = [label(row), ("error", format!("{:?}", error_of(place)))];
                family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&sum, None)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for NodeCounters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.snapshot().fmt(formatter)
    }
}
