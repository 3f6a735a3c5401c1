use std::time::{Duration, Instant};

use kacrab_protocol::generated::alter_client_quotas_request::{
    AlterClientQuotasRequestData, EntityData, EntryData, OpData,
};
use kacrab_protocol::generated::{DescribeClientQuotasRequestData, MetadataRequestData};
use penstock::wire::ErrorCode;

use super::speaking;
use crate::rig::requests::{batch, fetch, fetched, produce};
use crate::rig::{Broker, numbered, wait_until};

/// Its clients can save up one second of their quotas.
fn metered() -> Broker {
    let mut broker = speaking("SASL_PLAINTEXT");
    broker.set("quota.window.num", 2).start_secured();
    broker.log_in("admin").make_topic("t");
    broker
}

/// No rate removes the quota.
fn set(broker: &Broker, (kind, name): (&str, Option<&str>), key: &str, rate: Option<f64>) -> ErrorCode {
    let entity = EntityData::default()
        .with_entity_type(kind.to_owned().into())
        .with_entity_name(name.map(|it| it.to_owned().into()));
    let op =
        OpData::default().with_key(key.to_owned().into()).with_value(rate.unwrap_or(0.0)).with_remove(rate.is_none());
    let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![op]);
    broker.log_in("admin").call(&AlterClientQuotasRequestData::default().with_entries(vec![entry])).entries[0]
        .error_code
        .into()
}

#[test]
fn one_users_connections_on_all_shards_share_a_rate_that_is_held_even_if_they_ignore_it() {
    let mut broker = metered();
    assert_eq!(set(&broker, ("user", Some("alice")), "producer_byte_rate", Some(100_000.0)), ErrorCode::None);
    broker.kill();
    broker.start_secured();
    let (request, mut connections) =
        (produce("t", 0, batch(&[numbered(0, 50_000)])), [(); 2].map(|()| broker.log_in("alice")));
    let start = Instant::now();
    let throttles: Vec<_> = (0..10).map(|number| connections[number % 2].call(&request).throttle_time_ms).collect();
    // A second's worth was saved up, and each connection's last write is not waited for.
    assert!(
        start.elapsed() >= Duration::from_secs(3) && throttles[0] == 0 && throttles.iter().any(|ms| *ms > 0),
        "{throttles:?}"
    );
    let mut bob = broker.log_in("bob");
    assert!((0..10).all(|_| bob.call(&request).throttle_time_ms == 0));

    assert_eq!(set(&broker, ("user", Some("alice")), "producer_byte_rate", None), ErrorCode::None);
    assert!((0..10).all(|_| connections[0].call(&request).throttle_time_ms == 0));
    assert_eq!(bob.call(&DescribeClientQuotasRequestData::default()).entries, Some(Vec::new()));
}

#[test]
fn new_connection_gets_no_records_while_its_client_id_is_past_its_rate() {
    let broker = metered();
    broker.log_in("admin").produce("t", 0, batch(&[numbered(0, 500_000)])).unwrap();
    assert_eq!(set(&broker, ("client-id", None), "consumer_byte_rate", Some(1000.0)), ErrorCode::None);
    let [first, second] = ["alice", "bob"].map(|user| broker.log_in(user).call(&fetch("t", &[(0, 0)])));
    assert!(fetched(&first)[0].1.len() == 1 && first.throttle_time_ms > 400_000);
    assert!(second.responses.is_empty() && second.throttle_time_ms > 400_000);
}

#[test]
fn time_spent_on_a_users_requests_throttles_it_for_a_window_at_most() {
    let broker = metered();
    assert_eq!(set(&broker, ("user", None), "request_percentage", Some(0.0001)), ErrorCode::None);
    let mut alice = broker.log_in("alice");
    wait_until("a throttle time", || alice.call(&MetadataRequestData::default()).throttle_time_ms == 1000);
}

#[test]
fn quota_that_would_not_be_held_is_refused() {
    let broker = metered();
    for (entity, key, rate) in [
        (("ip", Some("127.0.0.1")), "connection_creation_rate", 1.0),
        (("user", None), "controller_mutation_rate", 1.0),
        (("user", Some("")), "producer_byte_rate", 1.0),
        (("user", None), "producer_byte_rate", 0.5),
        (("user", None), "request_percentage", 0.0),
        (("user", None), "request_percentage", f64::NAN),
    ] {
        assert_eq!(set(&broker, entity, key, Some(rate)), ErrorCode::InvalidRequest, "{entity:?} {key} {rate}");
    }
}
