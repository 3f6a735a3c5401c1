use kacrab_protocol::generated::{ApiVersionsRequestData, MetadataRequestData};
use penstock::wire::ErrorCode;

use super::certificates::{Certificates, STORE_PASSWORD};
use super::clients::{Kcat, java_tool};
use super::{PLAIN_MODULE, SCRAM_MODULE, password, speaking};
use crate::rig::{Broker, wait_until};

#[test]
fn image_variables_and_a_jaas_file_serve_kcat_and_java_with_each_mechanism() {
    let (certificates, mut broker) = (Certificates::new(), Broker::prepare());
    certificates.issue("node");
    let jaas = format!(
        "// For {{ all }} listeners\r\nKafkaServer {{\r\n  {PLAIN_MODULE}\r\n  user_alice={:?};\r\n\r\n  /* and */ \
         {SCRAM_MODULE} username=\"admin\" password={:?};\r\n}};\r\nClient {{ com.example.Other required; }};",
        password("alice"),
        password("admin")
    );
    broker.set("listener.security.protocol.map", "PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT");
    broker.set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512");
    broker.set("sasl.mechanism.inter.broker.protocol", "SCRAM-SHA-512");
    let variables = [
        ("KAFKA_OPTS", format!("-Xss1m -Djava.security.auth.login.config={}", certificates.write("jaas.conf", jaas))),
        ("KAFKA_SSL_KEYSTORE_FILENAME", certificates.pkcs12("node")),
        ("KAFKA_SSL_KEYSTORE_CREDENTIALS", certificates.write("credentials", format!("{STORE_PASSWORD}\n"))),
        ("KAFKA_SSL_TRUSTSTORE_FILENAME", certificates.path("node.p12")),
        ("KAFKA_SSL_TRUSTSTORE_CREDENTIALS", certificates.path("credentials")),
    ];
    let start = |broker: &mut Broker| {
        let mut command = broker.command(&["serve"]);
        command.envs(variables.clone());
        broker.start_secured_with(command);
    };
    start(&mut broker);

    let address = broker.port.address.to_string();
    let configs = |mechanism: &str, user: &str, words: &[&str]| {
        let module = if mechanism == "PLAIN" { PLAIN_MODULE } else { SCRAM_MODULE };
        let client = format!(
            "security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location={}\n\
             sasl.mechanism={mechanism}\nsasl.jaas.config={module} username={user:?} password={:?};",
            certificates.path("ca.crt"),
            password(user)
        );
        let whom = ["--bootstrap-server", &address, "--command-config", &certificates.write("client", client)];
        java_tool("kafka.admin.ConfigCommand", &[], &[&whom, words].concat())
    };
    let credential = format!("SCRAM-SHA-256=[iterations=8192,password={}]", password("bob"));
    configs("SCRAM-SHA-512", "admin", &["--alter", "--user", "bob", "--add-config", &credential]).unwrap();
    let described = configs("SCRAM-SHA-256", "bob", &["--describe", "--entity-type", "users"]).unwrap();
    assert!(described.contains("SCRAM-SHA-256=iterations=8192") && described.contains("admin"), "{described}");

    let kcat = Kcat::new(&address, certificates.for_kcat("SASL_SSL", None));
    for (mechanism, user) in [("PLAIN", "alice"), ("SCRAM-SHA-256", "bob"), ("SCRAM-SHA-512", "admin")] {
        kcat.clone().with_user(mechanism, user).check_round_trip(user);
    }

    configs("PLAIN", "alice", &["--alter", "--user", "admin", "--delete-config", "SCRAM-SHA-512"]).unwrap();
    broker.kill();
    start(&mut broker);
    kcat.clone().with_user("SCRAM-SHA-256", "bob").check_round_trip("again");
    assert!(kcat.with_user("SCRAM-SHA-512", "admin").is_refused());
    broker.wait_for_line(&["with SCRAM-SHA-512, user \"admin\" does not exist"]);
    assert!(!broker.log().contains("hunter2") && !broker.log().contains("KAFKA_"), "{}", broker.log());
}

#[test]
fn stranger_gets_a_small_frame_a_deadline_and_no_answer_but_the_versions() {
    let mut broker = speaking("SASL_PLAINTEXT");
    broker.set("connections.max.idle.ms", 3000).start_secured();
    let [mut eager, mut large, mut wrong, mut chatty] = [(); 4].map(|()| broker.connect());
    eager.send(&MetadataRequestData::default());
    large.send_bytes(&65_537_u32.to_be_bytes());
    assert_eq!(wrong.log_in("ali\nce", "hunter2"), Err(ErrorCode::SaslAuthenticationFailed));
    assert!(eager.gets_closed() && large.gets_closed() && wrong.gets_closed());
    wait_until("the deadline", || {
        let frame = chatty.frame(&ApiVersionsRequestData::default());
        chatty.offer_bytes(&frame);
        !chatty.skips_a_response()
    });
    for cause in
        ["sent Metadata before its login", "sasl.server.max.receive.size", r#""ali\nce" does not exist"#, "within 3s"]
    {
        broker.wait_for_line(&["refused a login", cause]);
    }
    assert!(!broker.log().contains("hunter2"));
}

#[test]
fn client_of_the_first_handshake_version_sends_its_password_bare() {
    let mut broker = speaking("SASL_PLAINTEXT");
    broker.start_secured();
    let framed = |body: &[u8]| [&(body.len() as u32).to_be_bytes(), body].concat();
    let mut connection = broker.connect();
    connection.send_bytes(&framed(b"\0\x11\0\0\0\0\0\x01\0\0\0\x05PLAIN"));
    connection.send_bytes(&framed(format!("\0bob\0{}", password("bob")).as_bytes()));
    assert!(connection.skips_a_response() && connection.skips_a_response());
    assert_eq!(connection.metadata().brokers.len(), 1);
}

#[test]
fn session_ends_unless_the_same_user_logs_in_again() {
    let mut broker = speaking("SASL_PLAINTEXT");
    broker.set("listener.name.plaintext.plain.connections.max.reauth.ms", 1000).start_secured();
    let [mut lapsed, mut renewed, mut changed] = [(); 3].map(|()| broker.log_in("alice"));
    wait_until("the session's end", || {
        lapsed.send(&MetadataRequestData::default());
        !lapsed.skips_a_response()
    });
    assert_eq!(renewed.log_in("alice", &password("alice")), Ok(1000));
    assert_eq!(changed.log_in("admin", &password("admin")), Err(ErrorCode::SaslAuthenticationFailed));
    assert!(changed.gets_closed());
}
