//! The console's routes. Its logins are tested in `security`, and its pages in `console/tests`.

use serde_json::json;

use crate::rig::requests::batch;
use crate::rig::{Broker, Cluster, Discovery, numbered, wait_for, wait_until};

#[test]
fn other_sites_can_neither_read_nor_act_and_the_probes_answer_to_any_name() {
    let mut broker = Broker::prepare();
    broker.set("penstock.http.allowed.hosts", "one.example, Console.Example").start();
    let browser = broker.browser();
    let statuses = |headers: &[(&str, &str)]| {
        ["GET /console/main.js", "GET /console/api/topics", "POST /console/api/topics"].map(|line| {
            browser.send(line, headers, if line.starts_with("POST") { r#"{"name":"made"}"# } else { "" }).status
        })
    };
    for foreign in [
        &[("Host", "rebound.example")][..],
        &[("Host", "rebound.example:80"), ("Origin", "http://rebound.example:80")],
        &[("Host", "localhost.rebound.example")],
        &[("Origin", "http://other.example")],
        &[("Origin", "http://127.0.0.1:1")],
        &[("Origin", "null")],
        &[("Sec-Fetch-Site", "same-site")],
        &[("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Dest", "document")],
    ] {
        assert_eq!(statuses(foreign), [403; 3], "{foreign:?}");
        assert_eq!(browser.send("GET /metrics", foreign, "").status, 200);
    }
    assert_eq!(statuses(&[("Content-Type", "text/plain")])[2], 415);
    assert_eq!(browser.get("topics").json()["topics"], json!([]));
    assert!(browser.send("GET /", &[("Host", "rebound.example")], "").body.contains("penstock.http.allowed.hosts"));

    let from = |place| browser.send("GET /", &[("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Dest", place)], "");
    assert_eq!([from("document").status, from("iframe").status], [200, 403]);
    assert!(
        ["frame-ancestors 'none'", "default-src 'none'", "nosniff"].iter().all(|it| from("document").head.contains(it))
    );
    for host in ["localhost:1", "[::1]:1", "10.1.2.3", "CONSOLE.example"] {
        assert_eq!(browser.send("GET /console/api/topics", &[("Host", host)], "").status, 200, "{host}");
    }
    assert_eq!(statuses(&[("Host", "console.example"), ("Origin", "https://console.example")]), [200; 3]);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let broker = Broker::running();
    let browser = broker.browser();
    broker.create_topic("t", 1, &[]);
    for (reply, status, cause) in [
        (browser.get("topic"), 400, "is missing"),
        (browser.get("topic?name=absent"), 404, "does not exist"),
        (browser.get("nothing"), 404, "no such route"),
        (browser.send("GET /console/../Cargo.toml", &[], ""), 404, "no such route"),
        (browser.send("POST /console/api/topics", &[], "{"), 400, "not valid"),
        (browser.send("POST /console/api/topics", &[], &" ".repeat((1 << 20) + 1)), 413, "1 MiB"),
        (browser.post("topics", json!({ "name": "a b" })), 400, "cannot create"),
        (browser.post("topic/records?name=t", json!({ "from": "soon" })), 400, "not an offset or a time"),
        (browser.post("topic/configs?name=t", json!({ "name": "retention.ms", "value": "x" })), 400, "retention.ms"),
    ] {
        assert!(reply.status == status && reply.body.contains(cause), "{reply:?}");
    }
    let extreme = json!({ "from": "start", "resume": { "0": i64::MIN } });
    assert_ne!(browser.post("topic/records?name=t", extreme).status, 503);
    assert_eq!(browser.get("topics").json()["topics"].as_array().unwrap().len(), 1);
}

#[test]
fn every_node_shows_the_whole_cluster_and_its_records_from_the_disk_and_a_broker_that_is_down() {
    let mut cluster = Cluster::running(&["controller", "broker", "broker"], Discovery::Voters);
    wait_until("the controller to see both", || {
        cluster.node(1).browser().get("load").body.matches("shards").count() == 2
    });
    cluster.node(1).browser().post("topics", json!({ "name": "t", "partitions": 2, "replication_factor": 1 })).json();
    let values: Vec<_> = (0..20).map(|number| numbered(number, 40_000)).collect();
    for partition in cluster.settled("t") {
        cluster.node(partition.leader_id).connect().produce("t", partition.partition_index, batch(&values)).unwrap();
    }
    (2..=3).for_each(|id| cluster.node(id).stop());
    (2..=3).for_each(|id| cluster.node(id).launch());
    cluster.wait_for_brokers();
    cluster.settled("t");
    for id in 1..=3 {
        let browser = cluster.node(id).browser();
        let page = wait_for("both partitions", || {
            let reply = browser.post("topic/records?name=t", json!({ "from": "start" }));
            let page = (reply.status == 200).then(|| reply.json())?;
            (page["records"].as_array().unwrap().len() == 40).then_some(page)
        });
        let records = page["records"].as_array().unwrap();
        assert!(records.iter().all(|record| record["value"] == values[record["offset"].as_u64().unwrap() as usize]));
        wait_until("the load of each core", || {
            let load = browser.get("load").json();
            let cores =
                load["brokers"].as_array().unwrap().iter().map(|it| it["totals"]["shards"].as_array().unwrap().len());
            cores.eq([3, 1])
        });
    }
    cluster.node(2).kill();
    let browser = cluster.node(1).browser();
    wait_until("the loss to show", || browser.get("cluster").body.contains("broker 2 is down"));
}
