//! Counts partitions by their health, as Metadata would show them. It reads only an image, so it needs no shard.

use crate::api::partition_view::PartitionView;
use crate::cluster::Image;

#[derive(Debug, Default)]
pub struct Census {
    /// This and the next two count what this node leads, so that they add up over a cluster.
    pub led: usize,
    pub under_replicated: usize,
    pub under_min_isr: usize,
    /// Of the whole cluster.
    pub offline: usize,
}

impl Census {
    pub fn take(image: &Image) -> Self {
        let mut census = Self::default();
        for topic in image.topics() {
            for (partition, assignment) in topic.partitions() {
                match image.live_leader(topic.id, partition) {
                    None => census.offline += 1,
                    Some((leader, _)) if leader == image.config().node_id => {
                        let in_sync = PartitionView::new(image, "", topic, partition).isr_nodes().len();
                        let wanted = assignment.replication_factor();
                        census.led += 1;
                        census.under_replicated += usize::from(in_sync < wanted);
                        census.under_min_isr += usize::from(in_sync < wanted.min(topic.config.min_insync_replicas));
                    }
                    Some(_) => {}
                }
            }
        }
        census
    }
}
