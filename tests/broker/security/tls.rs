use std::fs;

use super::certificates::{Certificates, FOR_LOOPBACK, STORE_PASSWORD};
use super::clients::{Kcat, java_tool};
use super::{AUTHORIZER, speaking};
use crate::rig::{Broker, numbered, wait_until};

fn kcat(certificates: &Certificates, broker: &Broker, name: Option<&str>) -> Kcat {
    Kcat::new(broker.port.address, certificates.for_kcat("SSL", name))
}

fn shown_subject(certificates: &Certificates, broker: &Broker) -> String {
    let output = certificates.run(&format!("openssl s_client -connect {}", broker.port.address));
    output.lines().find(|line| line.starts_with("subject=")).unwrap().into()
}

#[test]
fn records_of_every_size_come_back_from_memory_and_from_the_disk() {
    let (certificates, mut broker) = (Certificates::new(), speaking("SSL"));
    certificates.issue("node");
    certificates.install("node", &mut broker);
    let lines: String = (0..400).map(|number| numbered(number, 1 + number * number) + "\n").collect();
    broker.start_secured();
    let client = kcat(&certificates, &broker, None);
    client.produce("t", &lines).unwrap();
    assert!(client.consume("t").unwrap() == lines);
    broker.stop();
    broker.set("ssl.enabled.protocols", "TLSv1.2").start_secured();
    assert!(client.consume("t").unwrap() == lines);

    let mut plain = broker.connect();
    plain.send(&kacrab_protocol::generated::ApiVersionsRequestData::default());
    plain.read_until_closed();
    broker.wait_for_line(&["refused a login from 127.0.0.1 on PLAINTEXT", "does not speak TLS"]);
}

#[test]
fn stores_are_read_as_keytool_and_openssl_write_them() {
    let certificates = Certificates::new();
    certificates.issue("node");
    certificates.issue("alice");
    let pkcs12 = certificates.pkcs12("node");
    certificates
        .run("openssl pkcs12 -export -in node.crt -inkey node.key -name n -passout pass:ascii-1 -out ascii.p12");
    certificates.run(&format!(
        "keytool -importkeystore -srckeystore ascii.p12 -srcstorepass ascii-1 -srcalias n -destkeystore node.jks \
         -deststoretype JKS -deststorepass {STORE_PASSWORD} -destkeypass key-hunter2"
    ));
    for kind in ["JKS", "PKCS12"] {
        certificates.run(&format!(
            "keytool -importcert -noprompt -file ca.crt -keystore ca.{kind} -storetype {kind} -storepass trusting"
        ));
    }
    let sealed = certificates.run("openssl pkcs8 -topk8 -in node.key -passout pass:key-hunter2");
    let with_crlf = certificates.write(
        "crlf.pem",
        format!("\u{feff}Bag Attributes\n{sealed}\n{}", certificates.text("node.crt")).replace('\n', "\r\n"),
    );
    let [key, chain, trusted] =
        ["node.key", "node.crt", "ca.crt"].map(|file| certificates.text(file).replace('\n', " "));
    let [jks, trusted_jks, trusted_pkcs12] = ["node.jks", "ca.JKS", "ca.PKCS12"].map(|file| certificates.path(file));
    let cases: [&[(&str, &str)]; 4] = [
        &[
            ("keystore.location", &jks),
            ("keystore.password", STORE_PASSWORD),
            ("key.password", "key-hunter2"),
            ("truststore.location", &trusted_jks),
        ],
        &[
            ("keystore.location", &pkcs12),
            ("keystore.password", STORE_PASSWORD),
            ("truststore.location", &trusted_pkcs12),
            ("truststore.password", "trusting"),
        ],
        &[
            ("keystore.type", "pem"),
            ("keystore.location", &with_crlf),
            ("key.password", "key-hunter2"),
            ("truststore.certificates", &trusted),
        ],
        &[("keystore.key", &key), ("keystore.certificate.chain", &chain), ("truststore.certificates", &trusted)],
    ];
    for settings in cases {
        let mut broker = speaking("SSL");
        for (key, value) in settings {
            broker.set(&format!("listener.name.plaintext.ssl.{key}"), value);
        }
        broker.set("ssl.client.auth", "required").start_secured();
        kcat(&certificates, &broker, Some("alice")).check_round_trip("t");
        assert!(!broker.log().contains("hunter2") && !broker.log().contains("not in force"), "{}", broker.log());
    }
}

#[test]
fn store_that_cannot_be_used_is_named_at_the_start() {
    let certificates = Certificates::new();
    certificates.issue("node");
    certificates.issue_by("ca", "old", "/CN=old", FOR_LOOPBACK, -1);
    let mismatched =
        certificates.write("mismatched.pem", certificates.text("old.key") + &certificates.text("node.crt"));
    for (kind, path, cause) in [
        ("PKCS12", certificates.pkcs12("node"), "password is wrong; correct ssl.keystore.password"),
        ("PEM", certificates.pem("old"), "\"CN=old\" expired on"),
        ("PEM", mismatched, "not that of its key"),
        ("PEM", certificates.path("node.crt"), "no private key"),
        ("JKS", certificates.pem("node"), "set ssl.keystore.type to PEM"),
        ("JKS", certificates.path("absent"), "No such file"),
    ] {
        let mut broker = speaking("SSL");
        broker
            .set("ssl.keystore.type", kind)
            .set("ssl.keystore.location", &path)
            .set("ssl.keystore.password", "hunter2");
        let line = broker.refusal();
        assert!([cause, &path, "listener PLAINTEXT"].iter().all(|part| line.contains(part)), "{line}");
        assert!(!line.contains("hunter2") && !broker.data_folder().exists());
    }
}

#[test]
fn only_a_trusted_certificate_names_a_user() {
    let (certificates, mut broker) = (Certificates::new(), speaking("SSL"));
    certificates.issue("node");
    certificates.issue("bob");
    certificates.install("node", &mut broker);
    certificates.issue_by("ca", "bare", "/OU=staff/CN=Admin", "", 2);
    certificates.issue_by("ca", "middle", "/CN=middle", "basicConstraints=CA:TRUE", 2);
    certificates.issue_by("middle", "chained", "/OU=staff/CN=admin", FOR_LOOPBACK, 2);
    certificates.write("chained.crt", certificates.text("chained.crt") + &certificates.text("middle.crt"));
    certificates.sign_itself("pinned", "/OU=staff/CN=admin", "basicConstraints=CA:FALSE");
    certificates.sign_itself("twin", "/CN=ca", "basicConstraints=critical,CA:TRUE");
    let trusted = certificates.write("trusted.pem", certificates.text("ca.crt") + &certificates.text("pinned.crt"));
    broker.set("ssl.truststore.location", trusted).set("ssl.client.auth", "requested");
    broker.set("ssl.principal.mapping.rules", "RULE:^CN=(.*),OU=staff$/$1/L");
    broker.set("authorizer.class.name", AUTHORIZER).set("super.users", "User:admin").start_secured();

    for name in ["bare", "chained", "pinned"] {
        kcat(&certificates, &broker, Some(name)).check_round_trip(name);
    }
    for (name, principal) in [(Some("bob"), "User:bob"), (None, "User:ANONYMOUS")] {
        assert!(kcat(&certificates, &broker, name).consume("bare").unwrap_err().contains("authorization failed"));
        broker.wait_for_line(&["refused Metadata", principal, "no Describe on Topic \"bare\""]);
    }
    for (name, issuer, extension, days) in [
        ("forged-bare", "twin", "", 2),
        ("forged", "twin", FOR_LOOPBACK, 2),
        ("by-a-user", "pinned", FOR_LOOPBACK, 2),
        ("bare-by-a-user", "pinned", "", 2),
        ("expired", "ca", "", -1),
        ("for-servers", "ca", "extendedKeyUsage=serverAuth", 2),
    ] {
        certificates.issue_by(issuer, name, &format!("/OU=staff/CN={name}"), extension, days);
        let [address, key, certificate] =
            [broker.port.address.to_string(), format!("{name}.key"), format!("{name}.crt")];
        let mut openssl = std::process::Command::new("openssl");
        openssl.args([
            "s_client",
            "-connect",
            &address,
            "-key",
            &certificates.path(&key),
            "-cert",
            &certificates.path(&certificate),
        ]);
        openssl.output().unwrap();
        broker.wait_for_line(&["refused a login", &format!("\"CN={name},OU=staff\"")]);
    }
    certificates.issue_by("ca", "guest", "/OU=guests/CN=admin", FOR_LOOPBACK, 2);
    assert!(kcat(&certificates, &broker, Some("guest")).is_refused());
    broker.wait_for_line(&["no rule of ssl.principal.mapping.rules", "CN=admin,OU=guests"]);
}

#[test]
fn certificate_is_replaced_without_a_restart_and_a_broken_one_changes_nothing() {
    let (certificates, mut broker) = (Certificates::new(), speaking("SSL"));
    ["first", "second", "third"].into_iter().for_each(|name| certificates.issue(name));
    certificates.install("first", &mut broker);
    broker.start_secured();

    certificates.write("first.pem", "half a file");
    broker.wait_for_line(&["first.pem", "The earlier stores stay in use"]);
    assert!(shown_subject(&certificates, &broker).contains("first"));
    fs::rename(certificates.pem("second"), certificates.path("first.pem")).unwrap();
    wait_until("the second certificate", || shown_subject(&certificates, &broker).contains("second"));

    let trusting = format!(
        "security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location={}",
        certificates.path("ca.crt")
    );
    let (address, client) = (broker.port.address.to_string(), certificates.write("client.properties", trusting));
    let configs = |words: &[&str]| {
        let whom = ["--bootstrap-server", &address, "--command-config", &client, "--broker", "1"];
        java_tool("kafka.admin.ConfigCommand", &[], &[&whom, words].concat())
    };
    let switch = |password: &str| {
        let edits = [("type", "PKCS12"), ("location", &certificates.pkcs12("third")), ("password", password)];
        let edits = edits.map(|(key, value)| format!("listener.name.plaintext.ssl.keystore.{key}={value}"));
        configs(&["--alter", "--add-config", &edits.join(",")])
    };
    assert!(switch("wrong").unwrap_err().contains("its password is wrong"));
    let set = |edit: &str| configs(&["--alter", "--add-config", edit]).unwrap_err();
    assert!(set("listener.name.plaintext.ssl.keystore.location=[]").contains("has no certificate"));
    assert!(set("listener.name.plaintxt.ssl.keystore.location=a.pem").contains("check the listener's name"));
    switch(STORE_PASSWORD).unwrap();
    wait_until("the third certificate", || shown_subject(&certificates, &broker).contains("third"));
    let described = configs(&["--describe"]).unwrap();
    assert!(described.contains("third.p12") && !(described + &broker.log()).contains("hunter2"));
    broker.kill();
    broker.start_secured();
    assert!(shown_subject(&certificates, &broker).contains("third"));
}

#[test]
fn start_warns_of_a_certificate_that_others_will_refuse() {
    let (certificates, mut broker) = (Certificates::new(), speaking("SSL"));
    certificates.issue_by("ca", "node", "/CN=node", "subjectAltName=DNS:other.example\nextendedKeyUsage=serverAuth", 2);
    certificates.install("node", &mut broker);
    broker.set("ssl.client.auth", "required").start_secured();
    broker.wait_for_line(&["WARN", "listener PLAINTEXT", "is not for 127.0.0.1"]);
    broker.wait_for_line(&["WARN", "cannot link", "lacks the extended key usage clientAuth"]);
}
