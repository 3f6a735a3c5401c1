use super::{stores, three_nodes};
use crate::http::{get, metric_with};
use crate::rig::wait_until;

#[test]
fn lag_and_skew_are_metrics_of_one_node_each() {
    let (mut cluster, cli) = three_nodes(&[]);
    cli.ok("topic create sales --partitions 3 --config retention.ms=3600000");
    cli.feed("produce sales -K :", stores());
    cli.ok("group reset bill\"ing --topic sales --to start --yes");
    let (mut sum, group) = (
        |name: &str, labels: &str| (1..=3).map(|id| metric_with(cluster.node(id), name, labels)).sum::<f64>(),
        r#"group="bill\"ing",topic="sales""#,
    );
    wait_until("the lag", || sum("penstock_group_lag_records", group) == 1000.0);
    assert!(sum("penstock_group_lag_seconds", group) > 0.0);
    assert!((3000.0..3600.0).contains(&sum("penstock_group_unread_retention_seconds", group)));
    let hot = format!(r#"topic="sales",partition="{}""#, penstock::wire::partition_of(b"store-1", 3));
    wait_until("the key's share", || (0.95..0.97).contains(&sum("penstock_partition_heaviest_key_ratio", &hot)));
    assert!(sum("penstock_partition_records_rate", &hot) > 0.0);
    assert!((1..=3).all(|id| !get(cluster.node(id), "/metrics").1.contains("store-1")));
}
