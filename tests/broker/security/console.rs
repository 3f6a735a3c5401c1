//! The console asks for what the client listeners do.

use penstock::cluster::Operation::{Describe, Read};
use penstock::cluster::ResourceKind::Topic;
use serde_json::json;

use super::certificates::Certificates;
use super::{authorizing, password, plain_users, speaking};
use crate::rig::requests::batch;
use crate::rig::{Cluster, Discovery, wait_until};

const READS: [&str; 6] = ["cluster", "load", "topics", "topic?name=orders", "groups", "group?name=g"];

#[test]
fn nothing_is_shown_or_done_before_a_login_or_after_a_logout() {
    let broker = authorizing();
    let mut browser = broker.browser();
    assert_eq!(READS.map(|route| browser.get(route).status), [401; 6]);
    assert_eq!(browser.post("topics", json!({ "name": "t" })).status, 401);
    for (user, secret) in [(Some("admin"), "wrong-hunter2"), (Some("admin"), ""), (Some("no\nbody"), "x"), (None, "x")]
    {
        assert_eq!((browser.log_in(user, secret).status, browser.cookie.as_str()), (401, ""));
    }
    broker.wait_for_line(&["refused a login from 127.0.0.1", "through the console", "\"admin\" gave a wrong password"]);
    broker.wait_for_line(&["\"no\\nbody\" does not exist"]);
    assert!(!broker.log().contains("hunter2"));

    assert!(browser.log_in(Some("admin"), &password("admin")).head.contains("HttpOnly; SameSite=Strict"));
    assert_eq!(browser.get("session").json()["user"], "admin");
    assert_eq!(browser.get("topics").json()["topics"], json!([]));
    let forged = format!("{}A", browser.cookie);
    assert_eq!(browser.send("GET /console/api/topics", &[("Cookie", &forged)], "").status, 401);
    browser.post("logout", json!(null)).json();
    assert_eq!(READS.map(|route| browser.get(route).status), [401; 6]);
}

#[test]
fn user_sees_and_does_only_what_her_acls_allow() {
    let broker = authorizing();
    for topic in ["orders", "wages"] {
        broker.log_in("admin").make_topic(topic);
        broker.log_in("admin").produce(topic, 0, batch(&["secret"])).unwrap();
    }
    broker.grant("alice", Describe, Topic, "orders");
    let mut alice = broker.browser();
    alice.log_in(Some("alice"), &password("alice")).json();
    assert!(alice.get("topics").body.contains("orders") && !alice.get("topics").body.contains("wages"));
    assert!(!alice.get("cluster").body.contains("wages"));
    assert_eq!(alice.get("topic?name=orders").json()["configs"], json!(null));
    let browse = || alice.post("topic/records?name=orders", json!({ "from": "start" }));
    for refused in [
        browse(),
        alice.get("load"),
        alice.get("topic?name=wages"),
        alice.post("topics", json!({ "name": "more" })),
        alice.post("topic/configs?name=orders", json!({ "name": "retention.ms", "value": "1" })),
        alice.post("topic/growth?name=orders", json!(2)),
        alice.get("group/history?name=g"),
        alice.post("group/lift?name=g", json!({ "topic": "orders", "partitions": [0] })),
        alice.post("group/reset?name=g", json!({ "orders": { "0": 0 } })),
    ] {
        assert_eq!(refused.status, 403, "{refused:?}");
    }
    broker.wait_for_line(&["refused Fetch of \"User:alice\" from 127.0.0.1", "no Read on Topic \"orders\""]);
    broker.grant("alice", Read, Topic, "orders");
    assert_eq!(browse().json()["records"][0]["value"], "secret");
}

#[test]
fn controller_has_a_broker_judge_its_logins_and_an_open_broker_is_no_way_into_a_locked_one() {
    let mut cluster = Cluster::prepare(&["controller", "broker", "broker"], Discovery::Voters);
    let locked = cluster.node(2);
    locked.set("listeners", format!("PLAINTEXT://{},LOCKED://127.0.0.1:0", locked.port.address));
    locked.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,LOCKED:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT");
    locked.set("sasl.enabled.mechanisms", "PLAIN").set("listener.name.locked.plain.sasl.jaas.config", plain_users());
    locked.launch();
    cluster.node(1).launch();
    let mut browser = cluster.node(1).browser();
    wait_until("a login", || browser.clone().log_in(Some("admin"), &password("admin")).status == 200);
    assert_eq!(READS.map(|route| browser.get(route).status), [401; 6]);
    assert_eq!(browser.log_in(Some("admin"), "wrong").status, 401);
    browser.log_in(Some("admin"), &password("admin")).json();
    assert_eq!(browser.get("load").json()["brokers"][0]["id"], 2);

    let open = cluster.node(3);
    open.start_secured();
    assert_eq!(open.browser().get("session").json()["login"], json!(null));
    wait_until("a refusal", || open.browser().get("load").body.contains("broker 2: it needs a login"));
}

#[test]
fn where_a_certificate_is_needed_a_password_does_not_do() {
    let certificates = Certificates::new();
    certificates.issue("node");
    for protocol in ["SSL", "SASL_SSL"] {
        let mut broker = speaking(protocol);
        certificates.install("node", &mut broker);
        broker.set("listener.name.plaintext.ssl.client.auth", "required").start_secured();
        let mut browser = broker.browser();
        for reply in [browser.log_in(Some("admin"), &password("admin")), browser.get("session"), browser.get("topics")]
        {
            assert!(reply.status == 403 && reply.body.contains("by their certificates"), "{reply:?}");
        }
    }
}
