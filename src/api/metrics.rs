//! What one shard's connections count.

mod census;
mod counters;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use census::Census;
pub use counters::{NodeCounters, NodeSnapshot, ShardCounters, ShardSnapshot};
use kacrab_protocol::generated::ApiKey;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::{Registry, Unit};

use super::table::APIS;
use crate::runtime::clock::Moment;
use crate::runtime::latencies::Latencies;
use crate::wire::ErrorCode;

pub(super) const PRODUCE_ROW: usize = 0;
pub(super) const FETCH_ROW: usize = 1;
const _: () = assert!(matches!((APIS[PRODUCE_ROW].key, APIS[FETCH_ROW].key), (ApiKey::Produce, ApiKey::Fetch)));

/// Kafka's begin at -1, and end well before this many.
const ERROR_CODES: usize = 192;

#[derive(Clone)]
pub struct ApiMetrics {
    /// One for each row of the API table.
    pub(super) requests: Vec<Counter>,
    /// Likewise.
    durations: Vec<Latencies>,
    /// By code, for the rows of Produce and Fetch.
    errors: Arc<[[AtomicU64; ERROR_CODES]; 2]>,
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
            durations: APIS.iter().map(|_| Latencies::default()).collect(),
            errors: Arc::new([const { [const { AtomicU64::new(0) }; ERROR_CODES] }; 2]),
            produced_records,
            produced_bytes,
            fetched_bytes,
            refused_logins,
            refusals,
            throttled_requests,
        }
    }

    pub(super) fn answered(&self, row: usize, started: Moment) {
        self.durations[row].observe(Moment::read().since(started));
    }

    /// For the outcome of one partition of a Produce or a Fetch.
    pub(super) fn count_error(&self, row: usize, code: i16) {
        if let Some(count) = self.errors[row].get(code.wrapping_add(1) as usize).filter(|_| code != 0) {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }
}

fn error_of(place: usize) -> ErrorCode {
    (place as i16 - 1).into()
}
