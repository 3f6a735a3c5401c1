//! The metrics that are worked out at a scrape, from the published image and the data folders.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::exposition::gauge;
use crate::api::Census;
use crate::cluster::Image;
use crate::runtime::disk::Space;
use crate::shard::Published;

struct NodeMetrics(Arc<Published>);

pub(super) fn register(registry: &mut Registry, published: Arc<Published>) {
    let node = published.image().config().node_id;
    let labels = [("version", env!("CARGO_PKG_VERSION").into()), ("node_id", node.to_string())];
    registry.register("build", "Always 1. Its labels name the version and the node", Info::new(labels));
    registry.register_collector(Box::new(NodeMetrics(published)));
}

impl Collector for NodeMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let image = self.0.image();
        encode_cluster(&image, &mut encoder)?;
        encode_space(&image, &mut encoder)
    }
}

fn encode_cluster(image: &Image, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let Census { led, under_replicated, under_min_isr, offline } = Census::take(image);
    let brokers = image.brokers().filter(|broker| broker.is_broker).count();
    let counts = [
        ("led_partitions", "Partitions that this node leads.", led),
        ("under_replicated_partitions", "Partitions led here with a replica out of sync.", under_replicated),
        ("under_min_isr_partitions", "Partitions led here with fewer in sync than min.insync.replicas.", under_min_isr),
        ("offline_partitions", "Partitions of the cluster for which this node knows no live leader.", offline),
        ("cluster_partitions", "Partitions of the cluster.", image.partition_count()),
        ("cluster_topics", "Topics of the cluster.", image.topics().count()),
        ("registered_brokers", "Brokers that the cluster knows, up or down.", brokers),
        ("live_brokers", "Brokers that this node sees serving.", image.live_brokers().count()),
    ];
    counts.into_iter().try_for_each(|(name, help, count)| gauge(encoder, name, help, count as i64))
}

/// A folder that cannot be measured has no series.
fn encode_space(image: &Image, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let measure =
        |folder| Some(([("folder", std::path::absolute(folder).ok()?.display().to_string())], Space::of(folder).ok()?));
    let folders: Vec<_> = image.config().log_dirs.iter().map(AsRef::as_ref).filter_map(measure).collect();
    let mut encode = |name, help, pick: fn(&Space) -> u64| {
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        folders.iter().try_for_each(|(label, space)| family.encode_family(label)?.encode_gauge(&(pick(space) as i64)))
    };
    encode("folder_size_bytes", "The size of a data folder's file system.", |space| space.total_bytes)?;
    encode("folder_free_bytes", "What the broker may still write there.", |space| space.usable_bytes)
}

impl fmt::Debug for NodeMetrics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("NodeMetrics")
    }
}
