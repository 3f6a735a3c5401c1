//! Follower fetch: a leader sends a consumer to a replica in the consumer's own rack.

use std::collections::BTreeMap;

use super::{PartitionKey, Position};
use crate::api::Broker;
use crate::wire::NodeId;

/// The partitions led here that have a follower in sync in the client's rack, when this node is not in it.
pub(super) fn redirects(
    broker: &Broker,
    rack: &str,
    positions: &[(PartitionKey, Position)],
) -> BTreeMap<PartitionKey, NodeId> {
    let config = &broker.config;
    if !config.rack_aware_fetch || rack.is_empty() || config.rack.as_deref() == Some(rack) {
        return BTreeMap::new();
    }
    let image = broker.shard.published.image();
    let is_near = |node: &NodeId| {
        image.is_live(*node) && image.broker(*node).is_some_and(|broker| broker.rack.as_deref() == Some(rack))
    };
    let redirect = |(key, _): &(PartitionKey, Position)| {
        let leadership =
            image.leadership(key.0.find(&image).ok()?.id, key.1).filter(|led| led.leader == Some(config.node_id))?;
        Some((key.clone(), leadership.isr.iter().copied().find(is_near)?))
    };
    positions.iter().filter_map(redirect).collect()
}
