//! What a partition's leader can tell of its traffic, and of how long it will keep a record.

use std::sync::Arc;

use super::Shard;
use crate::runtime::clock::Now;
use crate::wire::insight::{PartitionInsight, PartitionQuestion};
use crate::wire::{Offset, PartitionIndex, ReplicaId};

#[derive(Clone, Debug)]
pub struct BusyPartition {
    pub topic: Arc<str>,
    pub partition: PartitionIndex,
    pub records_per_second: f64,
    pub heaviest_key_share: f64,
}

impl Shard {
    pub fn inspect(&self, replica: ReplicaId, question: PartitionQuestion, now: Now) -> PartitionInsight {
        let rates = self.traffic.rates(replica, now.moment);
        let kept_ms = |offset| {
            let config = &self.replicas.get(replica)?.topic.as_ref()?.config.cleanup;
            self.stores.log(replica).kept_ms(Offset(offset), config, rates.bytes, now.wall_ms)
        };
        PartitionInsight {
            records_per_second: rates.records,
            bytes_per_second: rates.bytes,
            counted_seconds: rates.counted.as_secs_f64(),
            idle_seconds: rates.idle.as_secs_f64(),
            keys: question.wants_keys.then(|| self.traffic.keys(replica)),
            unread_age_ms: None,
            unread_kept_ms: question.unread_from.and_then(kept_ms),
        }
    }

    /// Of those that it leads, the busiest first.
    pub fn busiest_partitions(&self, count: usize, now: Now) -> Vec<BusyPartition> {
        let led = self.traffic.sketched().filter(|replica| self.replicas.leader(*replica, None).is_ok());
        let mut rated: Vec<_> = led.map(|replica| (self.traffic.rates(replica, now.moment).records, replica)).collect();
        rated.sort_by(|one, other| other.0.total_cmp(&one.0));
        let show = |(records_per_second, replica)| {
            let name = self.stores.log(replica).name();
            let heaviest_key_share = self.traffic.keys(replica).heaviest.first().map_or(0.0, |key| key.share);
            let (topic, partition) = (name.topic.as_str().into(), name.partition);
            BusyPartition { topic, partition, records_per_second, heaviest_key_share }
        };
        rated.into_iter().take(count).map(show).collect()
    }
}
