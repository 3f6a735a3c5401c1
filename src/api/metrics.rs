//! What one shard's connections count.

use std::borrow::Cow;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::{Registry, Unit};

use super::table::APIS;

pub struct ApiMetrics {
    /// One for each row of the API table.
    pub(super) requests: Vec<Counter>,
    pub(super) produced_records: Counter,
    pub(super) produced_bytes: Counter,
    pub(super) fetched_bytes: Counter,
    pub(super) refused_logins: Counter,
    pub(super) refusals: Counter,
    pub(super) throttled_requests: Counter,
}

impl ApiMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let [produced_records, produced_bytes, fetched_bytes] = std::array::from_fn(|_| Counter::default());
        registry.register("produced_records", "Records in batches that passed validation", produced_records.clone());
        registry.register_with_unit("produced", "Batches that passed validation", Unit::Bytes, produced_bytes.clone());
        registry.register_with_unit("fetched", "Batches in Fetch responses", Unit::Bytes, fetched_bytes.clone());
        let [refused_logins, refusals, throttled_requests] = std::array::from_fn(|_| Counter::default());
        registry.register("refused_logins", "Connections refused by TLS or SASL", refused_logins.clone());
        registry.register("acl_refusals", "Operations refused for want of an ACL", refusals.clone());
        registry.register("throttled_requests", "Requests answered with a throttle time", throttled_requests.clone());
        let requests = APIS.iter().map(|api| {
            let (label, counter) = ((Cow::from("api"), Cow::from(format!("{:?}", api.key))), Counter::default());
            registry.sub_registry_with_label(label).register("requests", "Requests received", counter.clone());
            counter
        });
        Self {
            requests: requests.collect(),
            produced_records,
            produced_bytes,
            fetched_bytes,
            refused_logins,
            refusals,
            throttled_requests,
        }
    }
}
