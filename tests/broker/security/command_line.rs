//! The commands, with a `--command-config` file.

use serde_json::json;

use super::certificates::{Certificates, STORE_PASSWORD};
use super::{AUTHORIZER, PLAIN_MODULE, SCRAM_MODULE, password, speaking};
use crate::cli::{Cli, column};
use crate::rig::{COMBINED, Cluster, Discovery, wait_until};

pub fn login(mechanism: &str, user: &str, password: &str) -> String {
    let module = if mechanism == "PLAIN" { PLAIN_MODULE } else { SCRAM_MODULE };
    format!("sasl.mechanism={mechanism}\nsasl.jaas.config={module} \\\n  username={user:?} password={password:?};\n")
}

#[test]
fn user_made_by_the_command_line_logs_in_and_sees_what_her_acls_allow() {
    let (certificates, mut broker) = (Certificates::new(), speaking("SASL_SSL"));
    certificates.issue("node");
    certificates.install("node", &mut broker);
    broker.set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-512").set("connections.max.reauth.ms", 1000);
    broker.set("authorizer.class.name", AUTHORIZER).set("super.users", "User:admin").start_secured();
    let trust = format!("ssl.truststore.type=PEM\nssl.truststore.location={}\n", certificates.path("ca.crt"));
    let open = Cli::at(broker.port.address);
    let with = |name: &str, rest: &str| {
        open.with_config(&certificates.write(name, format!("security.protocol=SASL_SSL\n{trust}{rest}")))
    };
    let admin = with("admin", &login("PLAIN", "admin", &password("admin")));
    admin.ok("topic create hers theirs");
    admin.feed("user create carol", "first\r\n");
    admin.ok("acl create --principal carol --producer --consumer --topic hers --group hers");
    admin.ok("group reset theirs --topic theirs --to start --yes");

    let carol = with("carol", &login("SCRAM-SHA-512", "carol", "first"));
    assert_eq!(column(&carol.json("topic list --sizes"), "name"), json!(["hers"]));
    carol.feed("produce hers", "one\n");
    assert_eq!(carol.ok("consume hers --group hers --until end"), "one\n");
    // It outlasts the session.
    carol.ok("consume hers --group hers --timeout 1500ms");
    assert_eq!(column(&carol.json("group list"), "lag"), json!([0]));
    let topic = carol.json("topic describe hers");
    assert_eq!((&topic["partitions"][0]["end_offset"], &topic["configs"]), (&json!(1), &json!(null)));
    assert_eq!(topic["gaps"].as_array().unwrap().len(), 2, "{topic}");
    assert_eq!(carol.json("cluster status --check")["topics"], 1);
    for line in ["produce theirs", "topic create more", "topic delete hers --yes", "group describe theirs", "acl list"]
    {
        carol.refuses(line, "one\n", "not authorized");
    }

    admin.feed("user alter carol", "second\n");
    carol.refuses("topic list", "", "cannot log in");
    with("carol", &login("SCRAM-SHA-512", "carol", "second")).ok("topic list");
    with("other", &login("SCRAM-SHA-256", "carol", "second")).refuses("topic list", "", "\"SCRAM-SHA-512\"");
    open.refuses("topic list", "", "security.protocol");
    with("other", "").refuses("topic list", "", "Kerberos");
    with("other", "ssl.engine.factory.class=Own\n").refuses("topic list", "", "ssl.engine.factory.class");
    with("other", "request.timeout.ms=soon\n").refuses("topic list", "", "line 4");

    let untidy = format!("\u{feff}{}linger.ms = 5\nhunter2\n", certificates.text("admin")).replace('\n', "\r\n");
    let output = open.with_config(&certificates.write("untidy", untidy)).run("topic list", "");
    let warnings = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && warnings.contains("not in force: \"linger.ms\""), "{output:?}");
    assert!(warnings.contains("line 8") && !warnings.contains("hunter2"), "{warnings}");
}

#[test]
fn command_without_a_login_is_told_where_to_put_one() {
    let mut broker = speaking("SASL_PLAINTEXT");
    broker.set("sasl.enabled.mechanisms", "PLAIN").start_secured();
    Cli::at(broker.port.address).refuses("topic list", "", "security.protocol in the --command-config file");
}

#[test]
fn certificate_names_the_user_and_an_unknown_authority_is_refused() {
    let (certificates, mut broker) = (Certificates::new(), speaking("SSL"));
    certificates.issue("node");
    certificates.issue("alice");
    certificates.install("node", &mut broker);
    broker.set("ssl.client.auth", "required").set("authorizer.class.name", AUTHORIZER);
    broker.set("super.users", "User:CN=alice,OU=staff").start_secured();
    certificates.run("keytool -importcert -noprompt -file ca.crt -keystore ca.jks -storetype JKS -storepass trusting");
    let trust = format!("ssl.truststore.location={}\nssl.truststore.password=trusting\n", certificates.path("ca.jks"));
    let keys = format!(
        "ssl.keystore.type=PKCS12\nssl.keystore.location={}\nssl.keystore.password={STORE_PASSWORD}\n",
        certificates.pkcs12("alice")
    );
    let with = |rest: &str| {
        Cli::at(broker.port.address)
            .with_config(&certificates.write("client", format!("security.protocol=ssl\n{rest}")))
    };
    with(&(trust.clone() + &keys)).ok("topic create t");
    with(&keys).refuses("topic list", "", "certificate");
    with(&trust).refuses("topic list", "", &broker.port.address.to_string());
}

#[test]
fn drain_fails_while_a_topic_that_the_user_cannot_see_stays() {
    let (files, mut cluster) = (Certificates::new(), Cluster::prepare(&[COMBINED, "broker"], Discovery::Voters));
    for id in 1..=2 {
        let node = cluster.node(id);
        node.set("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT");
        node.set("sasl.enabled.mechanisms", "PLAIN").set("sasl.mechanism.inter.broker.protocol", "PLAIN");
        node.set("listener.name.plaintext.plain.sasl.jaas.config", super::plain_users());
        node.set("authorizer.class.name", AUTHORIZER).set("super.users", "User:admin;User:ANONYMOUS").launch();
    }
    (1..=2).for_each(|id| cluster.node(id).wait_for_line(&["ready for clients"]));
    let [admin, alice] = ["admin", "alice"].map(|user| {
        let text = format!("security.protocol=SASL_PLAINTEXT\n{}", login("PLAIN", user, &password(user)));
        Cli::at(cluster.node(1).port.address).with_config(&files.write(user, text))
    });
    wait_until("both brokers", || column(&admin.json("cluster status")["brokers"], "is_up") == json!([true, true]));
    admin.ok("topic create hidden seen --partitions 2");
    admin.ok("acl create --principal alice --operation alter --cluster --topic seen");
    alice.refuses("cluster drain 2 --yes", "", "topics that this user may not describe");
    assert_eq!(column(&admin.json("cluster status")["brokers"], "replicas"), json!([3, 1]));
    admin.ok("cluster drain 2 --yes");
}
