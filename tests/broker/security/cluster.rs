use penstock::cluster::FormatLevels;
use penstock::peer::{Greeting, Hello, Incarnation, Lane};
use penstock::wire::{DirectoryId, NodeId};

use super::certificates::Certificates;
use super::clients::Kcat;
use super::{AUTHORIZER, SCRAM_MODULE, authorizing, password};
use crate::rig::{COMBINED, Cluster, Discovery, numbered, wait_until};

fn secure(cluster: &mut Cluster, id: i32, certificates: &Certificates) {
    let node = cluster.node(id);
    certificates.install("node", node);
    node.set("listener.security.protocol.map", "PLAINTEXT:SASL_SSL,CONTROLLER:SSL").set("ssl.client.auth", "required");
    node.set("sasl.enabled.mechanisms", "SCRAM-SHA-512").set("sasl.mechanism.inter.broker.protocol", "SCRAM-SHA-512");
    let login = format!("{SCRAM_MODULE} username=\"admin\" password={:?};", password("admin"));
    node.set("listener.name.plaintext.scram-sha-512.sasl.jaas.config", login);
    node.set("authorizer.class.name", AUTHORIZER).set("super.users", "User:admin;User:CN=node,OU=staff");
    node.set("default.replication.factor", 3).set("min.insync.replicas", 2);
}

#[test]
fn cluster_with_every_listener_secured_is_founded_and_survives_the_loss_of_each_node() {
    let (certificates, mut cluster) = (Certificates::new(), Cluster::prepare(&[COMBINED; 3], Discovery::Voters));
    certificates.issue("node");
    for id in 1..=3 {
        secure(&mut cluster, id, &certificates);
        cluster.node(id).launch();
    }
    (1..=3).for_each(|id| cluster.node(id).wait_for_line(&["ready for clients"]));
    let mut kcat = Kcat::new("", certificates.for_kcat("SASL_SSL", None)).with_user("SCRAM-SHA-512", "admin");
    kcat.settings.push("enable.idempotence=true".into());
    let mut written = String::new();
    for round in 0..=3 {
        if round > 0 {
            cluster.node(round).kill();
        }
        let lines: String = (0..100).map(|number| numbered(100 * round as usize + number, 20_000) + "\n").collect();
        kcat.servers = cluster.bootstrap_servers();
        kcat.produce("t", &lines).unwrap();
        written += &lines;
        if round > 0 {
            cluster.node(round).start_secured();
        }
    }
    assert!(kcat.consume("t").unwrap() == written);

    let mut browser = cluster.node(1).browser();
    assert_eq!(browser.log_in(Some("admin"), "wrong").status, 401);
    browser.log_in(Some("admin"), &password("admin")).json();
    wait_until("every broker's load", || browser.get("load").json()["brokers"].as_array().unwrap().len() == 3);
}

#[test]
fn node_with_a_certificate_for_another_host_or_the_wrong_password_says_so() {
    let (certificates, mut cluster) = (Certificates::new(), Cluster::prepare(&[COMBINED; 2], Discovery::Voters));
    certificates.issue_by("ca", "node", "/OU=staff/CN=node", "subjectAltName=DNS:elsewhere.invalid", 2);
    for id in 1..=2 {
        secure(&mut cluster, id, &certificates);
        cluster.node(id).launch();
    }
    cluster.node(1).wait_for_line(&["no link to node 2", "is not for the host 127.0.0.1"]);

    let wrong = format!("{SCRAM_MODULE} username=\"admin\" password=\"other\";");
    (1..=2).for_each(|id| cluster.node(id).kill());
    cluster.node(2).set("listener.name.plaintext.scram-sha-512.sasl.jaas.config", wrong);
    (1..=2).for_each(|id| cluster.node(id).set("ssl.endpoint.identification.algorithm", "").launch());
    wait_until("a refused login", || {
        let logs = cluster.node(1).log() + &cluster.node(2).log();
        logs.contains("user \"admin\" gave a wrong password") && logs.contains("it refused this node's login")
    });
}

#[test]
fn client_on_the_peers_listener_cannot_speak_their_protocol() {
    let broker = authorizing();
    let greeting = Greeting {
        node: NodeId(9),
        directory: DirectoryId(1),
        incarnation: Incarnation(1),
        is_controller: false,
        cluster_id: None,
        founding_id: None,
        levels: FormatLevels::OURS,
    };
    let hello = Hello { greeting: greeting.clone(), lane: Lane::Control, shard: 0, meant: None }.frame();
    let [mut nameless, mut alice, mut admin] = [broker.connect(), broker.log_in("alice"), broker.log_in("admin")];
    nameless.send_bytes(&hello);
    alice.send_bytes(&hello);
    assert!(nameless.gets_closed() && alice.skips_a_response() && alice.gets_closed());
    broker.wait_for_line(&["refused a link between nodes of \"User:alice\"", "no ClusterAction"]);
    admin.send_bytes(&hello);
    broker.wait_for_line(&["node 9 has not joined through a controller listener"]);
    let guess = Greeting { founding_id: Some(1), ..greeting };
    broker.log_in("admin").send_bytes(&Hello { greeting: guess, lane: Lane::Control, shard: 0, meant: None }.frame());
    broker.wait_for_line(&["node 9 belongs to another cluster"]);
    assert_eq!(broker.count_in_log("linked to node 9"), 0);
}
