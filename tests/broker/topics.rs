use futures_lite::future::block_on;
use rdkafka::admin::{AdminOptions, ConfigSource, NewPartitions, ResourceSpecifier};
use rdkafka::types::RDKafkaErrorCode;

use crate::rig::requests::{batch, values};
use crate::rig::{Broker, wait_until};

fn grow(broker: &Broker, topic: &str, count: usize) -> Result<(), RDKafkaErrorCode> {
    let results = block_on(broker.admin().create_partitions([&NewPartitions::new(topic, count)], &AdminOptions::new()));
    results.unwrap().remove(0).map(drop).map_err(|(_, code)| code)
}

fn delete(broker: &Broker, topic: &str) -> Result<(), RDKafkaErrorCode> {
    let results = block_on(broker.admin().delete_topics(&[topic], &AdminOptions::new()));
    results.unwrap().remove(0).map(drop).map_err(|(_, code)| code)
}

fn described(broker: &Broker, resource: ResourceSpecifier, key: &str) -> (String, ConfigSource) {
    let mut results = block_on(broker.admin().describe_configs([&resource], &AdminOptions::new())).unwrap();
    let entry = results.remove(0).unwrap().entries.into_iter().find(|entry| entry.name == key).unwrap();
    (entry.value.unwrap(), entry.source)
}

#[test]
fn first_write_creates_a_topic_with_the_default_partition_count() {
    let mut broker = Broker::prepare();
    broker.set("num.partitions", 3).start();
    let writer = broker.writer(&[]);
    writer.send_keyed("fresh", 0, "first");
    let written = writer.flush();
    assert_eq!(broker.connect().partition_count("fresh"), Some(3));
    assert_eq!(broker.read_all("fresh"), written);
}

#[test]
fn wrong_topic_requests_get_kafkas_errors_and_change_nothing() {
    let broker = Broker::running();
    broker.create_topic("taken", 2, &[]);
    assert_eq!(broker.try_create_topic("taken", 1, &[]), Err(RDKafkaErrorCode::TopicAlreadyExists));
    assert_eq!(broker.try_create_topic("a/b", 1, &[]), Err(RDKafkaErrorCode::InvalidTopic));
    assert_eq!(broker.try_create_topic("odd", 1, &[("retention.ms", "soon")]), Err(RDKafkaErrorCode::InvalidConfig));
    assert_eq!(grow(&broker, "taken", 1), Err(RDKafkaErrorCode::InvalidPartitions));
    assert_eq!(delete(&broker, "absent"), Err(RDKafkaErrorCode::UnknownTopicOrPartition));
    assert_eq!(broker.connect().metadata().topics.len(), 1);
    assert_eq!(broker.connect().partition_count("taken"), Some(2));
}

#[test]
fn grown_topic_keeps_its_records_and_its_new_partitions() {
    let mut broker = Broker::running();
    broker.create_topic("growing", 1, &[]);
    broker.connect().produce("growing", 0, batch(&["old"])).unwrap();
    grow(&broker, "growing", 4).unwrap();
    broker.wait_for_partitions("growing", Some(4));
    assert_eq!(broker.connect().produce("growing", 3, batch(&["new"])), Ok(0));
    broker.kill();
    broker.start();
    let records = broker.read_all("growing");
    assert!(records.iter().map(|record| (record.partition, &record.value[..])).eq([(0, "old"), (3, "new")]));
}

#[test]
fn recreated_topic_holds_nothing_of_the_deleted_one() {
    let mut broker = Broker::running();
    broker.create_topic("phoenix", 2, &[]);
    for partition in 0..2 {
        broker.connect().produce("phoenix", partition, batch(&["old", "older"])).unwrap();
    }
    broker.stop();
    broker.start();
    delete(&broker, "phoenix").unwrap();
    broker.wait_for_partitions("phoenix", None);
    broker.create_topic("phoenix", 1, &[]);
    assert_eq!(broker.connect().produce("phoenix", 0, batch(&["new"])), Ok(0));
    wait_until("the old partition's folder to go", || !broker.data_folder().join("phoenix-1").exists());

    broker.kill();
    broker.start();
    assert_eq!(broker.connect().partition_count("phoenix"), Some(1));
    assert_eq!(values(&broker.connect().fetch("phoenix", 0, 0)), ["new"]);
}

#[test]
fn described_configs_name_their_source() {
    let mut broker = Broker::prepare();
    broker.set("message.max.bytes", 500_000).start();
    broker.create_topic("tuned", 1, &[("retention.ms", "86400000")]);
    broker.stop();
    broker.start();
    let of_topic = |key| described(&broker, ResourceSpecifier::Topic("tuned"), key);
    assert_eq!(of_topic("retention.ms"), ("86400000".into(), ConfigSource::DynamicTopic));
    assert_eq!(of_topic("max.message.bytes"), ("500000".into(), ConfigSource::StaticBroker));
    assert_eq!(of_topic("cleanup.policy"), ("delete".into(), ConfigSource::Default));
    let of_broker = described(&broker, ResourceSpecifier::Broker(1), "message.max.bytes");
    assert_eq!(of_broker, ("500000".into(), ConfigSource::StaticBroker));
}
