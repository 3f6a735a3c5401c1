//! A throttled catch-up must not hold writes up.

use kacrab_protocol::generated::IncrementalAlterConfigsRequestData;
use kacrab_protocol::generated::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};

use crate::rig::requests::batch;
use crate::rig::{Cluster, Discovery, numbered, wait_for};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

fn set(cluster: &mut Cluster, node: i32, (resource_type, resource): (i8, &str), name: &str, value: &str) {
    let text = |text: &str| text.to_owned().into();
    let configs = vec![AlterableConfig { name: text(name), value: Some(text(value)), ..Default::default() }];
    let resources =
        vec![AlterConfigsResource { resource_type, resource_name: text(resource), configs, ..Default::default() }];
    let request = IncrementalAlterConfigsRequestData { resources, ..Default::default() };
    assert_eq!(cluster.node(node).connect().call(&request).responses[0].error_code, 0);
}

fn write(cluster: &mut Cluster, node: i32, size_bytes: usize) -> i64 {
    wait_for("a write", || {
        cluster.node(node).try_connect()?.produce("orders", 0, batch(&[numbered(0, size_bytes)])).ok()
    })
}

#[test]
fn writes_go_on_while_a_replica_of_two_is_far_behind() {
    let mut cluster = Cluster::prepare(&["broker", "broker", "controller"], Discovery::Voters);
    (1..=3).for_each(|id| cluster.node(id).set("replica.lag.time.max.ms", 600_000).launch());
    cluster.wait_for_brokers();
    cluster.create_topic("orders", 1, 2);
    set(&mut cluster, 1, (BROKER, "1"), "leader.replication.throttled.rate", "1000");
    set(&mut cluster, 1, (TOPIC, "orders"), "leader.replication.throttled.replicas", "*");
    cluster.node(2).stop();
    (0..80).for_each(|_| _ = write(&mut cluster, 1, 60_000));
    cluster.node(2).launch();
    cluster.wait_for_brokers();

    // The new leader needs the witness at once.
    cluster.node(1).stop();
    cluster.node(1).launch();
    let offset = write(&mut cluster, 1, 10);
    let metadata = cluster.node(1).connect().metadata();
    assert!(metadata.topics.iter().flat_map(|topic| &topic.partitions).all(|partition| partition.isr_nodes != [1, 2]));

    // Without the witness it needs the follower, whatever the throttle says.
    cluster.node(3).kill();
    assert!(write(&mut cluster, 1, 10) > offset);
}
