//! Keys that change while the broker runs, and the features that it announces.

use futures_lite::future::block_on;
use kacrab_protocol::generated::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kacrab_protocol::generated::{
    ApiVersionsRequestData, DescribeConfigsRequestData, DescribeConfigsResource, IncrementalAlterConfigsRequestData,
    ListConfigResourcesRequestData, MetadataRequestData,
};
use penstock::config::Source;
use penstock::wire::ErrorCode;
use rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};

use crate::rig::requests::batch;
use crate::rig::{Broker, Cluster, Connection, numbered, wait_until};

type Resource<'a> = (i8, &'a str);

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const GROUP: i8 = 32;

const ORDERS: Resource = (TOPIC, "orders");
const BILLING: Resource = (GROUP, "billing");
pub const ALL_BROKERS: Resource = (BROKER, "");
const SESSION: &str = "consumer.session.timeout.ms";

/// A key without a value is deleted. The error is the broker's message.
pub fn alter(connection: &mut Connection, resource: Resource, keys: &[(&str, Option<&str>)]) -> Result<(), String> {
    let config = |&(name, value): &(&str, Option<&str>)| AlterableConfig {
        name: name.to_owned().into(),
        value: value.map(|value| value.to_owned().into()),
        config_operation: value.is_none().into(),
        ..Default::default()
    };
    let resource = AlterConfigsResource {
        resource_type: resource.0,
        resource_name: resource.1.to_owned().into(),
        configs: keys.iter().map(config).collect(),
        ..Default::default()
    };
    let request = IncrementalAlterConfigsRequestData { resources: vec![resource], ..Default::default() };
    let response = connection.call(&request).responses.remove(0);
    if response.error_code == 0 { Ok(()) } else { Err(response.error_message.unwrap().to_string()) }
}

fn holds(connection: &mut Connection, resource: Resource, name: &str, value: &str, source: Source) -> bool {
    let resource = DescribeConfigsResource {
        resource_type: resource.0,
        resource_name: resource.1.to_owned().into(),
        configuration_keys: Some(vec![name.to_owned().into()]),
        ..Default::default()
    };
    let response = connection.call(&DescribeConfigsRequestData { resources: vec![resource], ..Default::default() });
    let entry = response.results[0].configs.first();
    entry.is_some_and(|entry| entry.value.as_ref().unwrap().as_str() == value && entry.config_source == source as i8)
}

fn list(connection: &mut Connection, resource_types: &[i8]) -> Vec<String> {
    let request = ListConfigResourcesRequestData { resource_types: resource_types.into(), ..Default::default() };
    connection.call(&request).config_resources.iter().map(|resource| resource.resource_name.to_string()).collect()
}

#[test]
fn alter_configs_replaces_a_topics_keys_and_the_open_log_follows() {
    let broker = Broker::running();
    broker.create_topic("orders", 1, &[("retention.ms", "86400000")]);
    let replacement = AlterConfig::new(ResourceSpecifier::Topic("orders")).set("max.message.bytes", "1000");
    block_on(broker.admin().alter_configs([&replacement], &AdminOptions::new())).unwrap().remove(0).unwrap();

    let mut connection = broker.connect();
    assert!(holds(&mut connection, ORDERS, "retention.ms", "604800000", Source::Default));
    assert_eq!(connection.produce("orders", 0, batch(&[numbered(0, 2000)])), Err(ErrorCode::MessageTooLarge));
    assert_eq!(connection.produce("orders", 0, batch(&[numbered(0, 500)])), Ok(0));
}

#[test]
fn one_bad_key_changes_nothing_and_is_named_with_its_value_and_range() {
    let broker = Broker::running();
    broker.create_topic("orders", 1, &[]);
    let mut connection = broker.connect();
    for (resource, (good, default), bad, range) in [
        (ORDERS, ("retention.ms", "604800000"), "segment.bytes", "from 1048576 to 2147483647"),
        (BILLING, (SESSION, "45000"), "consumer.heartbeat.interval.ms", "from 5000 to 15000"),
        ((BROKER, "1"), ("message.max.bytes", "1048588"), "log.segment.bytes", "from 1048576 to 2147483647"),
    ] {
        let message = alter(&mut connection, resource, &[(good, Some("50000")), (bad, Some("17"))]).unwrap_err();
        assert!(message.contains(&format!("{bad}=\"17\"")) && message.contains(range), "{message}");
        assert!(holds(&mut connection, resource, good, default, Source::Default));
    }
}

#[test]
fn changes_reach_every_node_and_survive_the_death_of_all() {
    let mut cluster = Cluster::of_three();
    cluster.create_topic("orders", 1, 3);
    let mut connection = cluster.node(1).connect();
    alter(&mut connection, ORDERS, &[("retention.bytes", Some("5000"))]).unwrap();
    alter(&mut connection, ALL_BROKERS, &[("log.retention.ms", Some("7200000"))]).unwrap();
    alter(&mut connection, (BROKER, "2"), &[("log.retention.ms", Some("3600000"))]).unwrap();
    alter(&mut connection, BILLING, &[(SESSION, Some("50000"))]).unwrap();

    let check = |cluster: &mut Cluster| {
        let shared = ("7200000", Source::DynamicDefault);
        for (id, (retention, source)) in (1..).zip([shared, ("3600000", Source::DynamicBroker), shared]) {
            let mut connection = cluster.node(id).connect();
            wait_until("the last change", || holds(&mut connection, BILLING, SESSION, "50000", Source::Group));
            assert!(holds(&mut connection, ORDERS, "retention.bytes", "5000", Source::Topic));
            assert!(holds(&mut connection, ORDERS, "retention.ms", retention, source));
        }
    };
    check(&mut cluster);
    (1..=3).for_each(|id| cluster.node(id).kill());
    (1..=3).for_each(|id| cluster.node(id).launch());
    cluster.wait_for_brokers();
    check(&mut cluster);
}

#[test]
fn group_is_listed_while_it_has_keys() {
    let broker = Broker::running();
    broker.create_topic("orders", 1, &[]);
    let mut connection = broker.connect();
    alter(&mut connection, BILLING, &[(SESSION, Some("50000"))]).unwrap();
    assert_eq!(list(&mut connection, &[]), ["billing", "1", "orders"]);
    assert_eq!(list(&mut connection, &[GROUP, GROUP]), ["billing"]);
    alter(&mut connection, BILLING, &[(SESSION, None)]).unwrap();
    assert!(list(&mut connection, &[GROUP]).is_empty());
}

#[test]
fn raising_max_connections_admits_a_client_that_waits() {
    let mut broker = Broker::prepare();
    broker.set("max.connections", 1).start();
    let mut first = broker.connect();
    first.metadata();
    let mut second = broker.connect();
    let asked = second.send(&MetadataRequestData::default());
    assert!(second.stays_silent());
    alter(&mut first, ALL_BROKERS, &[("max.connections", Some("2"))]).unwrap();
    assert_eq!(second.receive::<MetadataRequestData>(asked).brokers.len(), 1);
}

#[test]
fn each_feature_is_finalized_at_its_one_supported_level() {
    let broker = Broker::running();
    let request = ApiVersionsRequestData {
        client_software_name: "tests".to_owned().into(),
        client_software_version: "1".to_owned().into(),
        ..Default::default()
    };
    let response = broker.connect().call(&request);
    let expected = [("group.version", 1, 1), ("metadata.version", 30, 30), ("transaction.version", 2, 2)];
    let (supported, finalized) = (response.supported_features.iter(), response.finalized_features.iter());
    assert!(supported.map(|feature| (feature.name.as_str(), feature.min_version, feature.max_version)).eq(expected));
    assert!(finalized.map(|it| (it.name.as_str(), it.min_version_level, it.max_version_level)).eq(expected));
    assert!(response.finalized_features_epoch >= 0);
}
