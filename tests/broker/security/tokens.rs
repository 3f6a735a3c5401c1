//! OAUTHBEARER, with an issuer that the test runs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::json;

use super::certificates::Certificates;
use super::clients::java_tool;
use crate::rig::{COMBINED, Cluster, Discovery, wait_until};

const MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";
/// `app:hunter2`.
const CLIENT_LOGIN: &str = "Basic YXBwOmh1bnRlcjI=";

/// Serves `/keys` and `/token`, with the key that it holds at the time.
fn start_issuer(key: Arc<Mutex<(String, EncodingKey)>>) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<_> =
                (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            drop(stream.read_exact(&mut vec![0; length.unwrap_or(0)]));
            let ((id, key), now) = (key.lock().unwrap().clone(), get_current_timestamp());
            let body = if head.iter().any(|line| line.ends_with(CLIENT_LOGIN)) {
                let claims = json!({ "sub": "app", "iss": "us", "aud": "kafka", "iat": now, "exp": now + 600 });
                let header = Header { kid: Some(id), ..Header::new(Algorithm::ES256) };
                json!({ "access_token": jsonwebtoken::encode(&header, &claims, &key).unwrap() })
            } else {
                let mut jwk = Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap();
                jwk.common.key_id = Some(id);
                json!({ "keys": [jwk] })
            };
            let body = body.to_string();
            drop(write!(
                stream.get_mut(),
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            ));
        }
    });
    address
}

fn new_key(id: &str) -> (String, EncodingKey) {
    (
        id.into(),
        EncodingKey::from_ec_der(
            &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der(),
        ),
    )
}

#[test]
fn nodes_and_clients_log_in_with_an_issuers_tokens_also_after_its_key_has_changed() {
    let (certificates, key) = (Certificates::new(), Arc::new(Mutex::new(new_key("first"))));
    let issuer = start_issuer(Arc::clone(&key));
    let (token_url, login) =
        (format!("http://{issuer}/token"), format!("{MODULE} clientId=\"app\" clientSecret=\"hunter2\";"));
    let mut cluster = Cluster::prepare(&[COMBINED; 2], Discovery::Voters);
    certificates.issue("node");
    for id in 1..=2 {
        let node = cluster.node(id);
        certificates.install("node", node);
        node.set("listener.security.protocol.map", "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_PLAINTEXT");
        for key in ["enabled.mechanisms", "mechanism.inter.broker.protocol", "mechanism.controller.protocol"] {
            node.set(&format!("sasl.{key}"), "OAUTHBEARER");
        }
        for listener in ["plaintext", "controller"] {
            node.set(&format!("listener.name.{listener}.oauthbearer.sasl.jaas.config"), &login);
        }
        node.set("sasl.oauthbearer.jwks.endpoint.url", format!("http://{issuer}/keys"));
        node.set("sasl.oauthbearer.expected.issuer", "us").set("sasl.oauthbearer.expected.audience", "kafka");
        node.set("sasl.oauthbearer.token.endpoint.url", &token_url).launch();
    }
    (1..=2).for_each(|id| cluster.node(id).wait_for_line(&["ready for clients"]));

    let client = format!(
        "security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location={}\nsasl.mechanism=OAUTHBEARER\n\
         sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler\n\
         sasl.oauthbearer.token.endpoint.url={token_url}\nsasl.jaas.config={login}",
        certificates.path("ca.crt")
    );
    let (servers, client) = (cluster.bootstrap_servers(), certificates.write("client", client));
    let allowed = format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={token_url}");
    let words = [
        "--bootstrap-server",
        &servers,
        "--command-config",
        &client,
        "--create",
        "--topic",
        "t",
        "--replication-factor",
        "2",
    ];
    java_tool("org.apache.kafka.tools.TopicCommand", &[&allowed], &words).unwrap();
    let cli = crate::cli::Cli::at(&servers).with_config(&client);
    wait_until("the command line to list the topic", || cli.json("topic list")[0]["name"] == "t");

    let (mut browser, (id, signing)) = (cluster.node(1).browser(), key.lock().unwrap().clone());
    for (audience, status) in [("other", 401), ("kafka", 200)] {
        let claims = json!({ "sub": "app", "iss": "us", "aud": audience, "iat": get_current_timestamp(), "exp": get_current_timestamp() + 600 });
        let header = Header { kid: Some(id.clone()), ..Header::new(Algorithm::ES256) };
        assert_eq!(browser.log_in(None, &jsonwebtoken::encode(&header, &claims, &signing).unwrap()).status, status);
    }
    assert_eq!(browser.get("session").json()["user"], "app");

    *key.lock().unwrap() = new_key("second");
    let list = [&words[..4], &["--list"]].concat();
    let listed = || java_tool("org.apache.kafka.tools.TopicCommand", &[&allowed], &list);
    wait_until("the new key to be known", || listed().is_ok_and(|topics| topics.trim() == "t"));
    let logs = cluster.node(1).log() + &cluster.node(2).log();
    assert!(logs.contains("\"second\", which the issuer does not list") && !logs.contains("hunter2"), "{logs}");
}
