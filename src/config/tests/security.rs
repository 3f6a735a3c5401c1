use super::*;

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const JAAS: &str = "listener.name.in.plain.sasl.jaas.config";
const SASL_NODE: &str = "\
listeners=IN://:1,OUT://:2
listener.security.protocol.map=IN:SASL_PLAINTEXT,OUT:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
";

fn passwords(loaded: &Loaded) -> Vec<(&str, &str)> {
    let Check::Passwords(users) = &loaded.config.security.channels["IN"].sasl.as_ref().unwrap().offers[0].check else {
        panic!("not PLAIN")
    };
    users.iter().map(|(user, password)| (user.as_str(), password.reveal())).collect()
}

fn with_jaas_file(text: &str) -> Result<Loaded, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    load_all(
        SASL_NODE,
        &[("KAFKA_OPTS", &format!("-Djava.security.auth.login.config=={}", file.path().display()))],
        &[],
    )
}

#[test]
fn jaas_text_is_read_with_javas_quotes_and_comments() {
    let jaas = format!(r#"{JAAS}={PLAIN} user_a="x;\"y\101 //" /* b */ user_b = 'it\'s' user_c-d=e$f ;"#);
    let loaded = load_all(SASL_NODE, &[], &[&jaas]).unwrap();
    assert_eq!(passwords(&loaded), [("a", "x;\"yA //"), ("b", "it's"), ("c-d", "e$f")]);
    assert!(loaded.notices.is_empty() && !format!("{loaded:?}").contains("e$f"), "{:?}", loaded.notices);
}

#[test]
fn listeners_own_section_comes_before_the_general_one_however_the_file_was_saved() {
    let clean = format!("KafkaServer {{\n{PLAIN} user_a=\"1\";\n}};\nin.KafkaServer {{\n{PLAIN}\nuser_b=\"2\";\n}};\n");
    for text in [clean.clone(), format!("\u{feff}\r\n{}", clean.replace('\n', " \r\n\r\n\t"))] {
        assert_eq!(passwords(&with_jaas_file(&text).unwrap()), [("b", "2")]);
    }
}

#[test]
fn broken_jaas_text_is_named_by_its_line_and_never_quoted() {
    for (text, cause) in [
        (format!("KafkaServer {{\n{PLAIN}\nuser_a=\"hunter2;\n}};"), "closing quote is missing on line 3"),
        (format!("KafkaServer {{\n{PLAIN} user_a=\"hunter2\"\n}};"), "semicolon is missing on line 3"),
        (format!("KafkaServer {{ {PLAIN} user_a=my hunter2; }};"), "\"=\" is missing on line 1"),
        (format!("KafkaClient {{ {PLAIN} user_a=\"hunter2\"; }};"), "no section KafkaServer"),
        (format!("KafkaServer {{ {PLAIN} password=\"hunter2\"; }};"), "no user could log in"),
        ("KafkaServer { com.sun.security.auth.module.Krb5LoginModule required; };".into(), "Kerberos"),
        ("KafkaServer { com.example.Ldap required password=\"hunter2\"; };".into(), "plug-in"),
    ] {
        let line = with_jaas_file(&text).unwrap_err().to_string();
        assert_mentions(&line, &[cause]);
        assert!(!line.contains("hunter2"), "{line}");
    }
}

#[test]
fn protection_that_cannot_be_given_stops_the_start() {
    let users = format!("{JAAS}={PLAIN} user_a=b;");
    for (flag, cause) in [
        ("sasl.enabled.mechanisms=PLAIN,GSSAPI", "Kerberos"),
        ("sasl.enabled.mechanisms=OAUTHBEARER", "only signed tokens"),
        ("listener.name.in.plain.sasl.server.callback.handler.class=com.example.Ldap", "plug-in"),
        ("listener.name.in.ssl.engine.factory.class=com.example.Engine", "plug-in"),
        ("authorizer.class.name=com.example.Authorizer", "StandardAuthorizer"),
        ("delegation.token.secret.key=x", "delegation tokens"),
        ("listener.security.protocol.map=IN:PLAINTEXT,OUT:SSL", "name a key store"),
    ] {
        assert_stops(SASL_NODE, &[&users, flag], &[cause]);
    }
    let tls = "listeners=SSL://:1\nssl.keystore.location=x\n";
    assert_stops(tls, &["ssl.enabled.protocols=TLSv1.1"], &["TLSv1.2"]);
    for rules in ["RULE:a/b", "RULE:(/b/", "RULE:a/b/X", "default"] {
        assert_stops(tls, &[&format!("ssl.principal.mapping.rules={rules}")], &["ssl.principal.mapping.rules"]);
    }
}

#[test]
fn key_for_a_listener_comes_first_and_one_that_nothing_reads_is_named() {
    let file = "listeners=SSL://:1,SASL_SSL://:2\nsasl.enabled.mechanisms=SCRAM-SHA-256\nssl.client.auth=required\n\
        ssl.keystore.location=all\nlistener.name.SSL.ssl.keystore.location=own\nsasl.jaas.config=x\n";
    let loaded = load_all(file, &[], &[]).unwrap();
    let tls = |name: &str| loaded.config.security.channels[name].tls.clone().unwrap();
    let found = |name| (tls(name).stores.keys.unwrap().source, tls(name).client_auth);
    assert_eq!(found("SSL"), (StoreSource::File("own".into()), ClientAuth::Required));
    assert_eq!(found("SASL_SSL"), (StoreSource::File("all".into()), ClientAuth::None));
    assert!(text(notice_about(&loaded, "not in force")).ends_with(": sasl.jaas.config"));
}

#[test]
fn controller_listener_is_not_plaintext_by_default_beside_a_secured_one() {
    let flags =
        ["listeners=SSL://:9092,CONTROLLER://:9093", "security.inter.broker.protocol=SSL", "ssl.keystore.location=x"];
    assert_stops(ONE_NODE, &flags, &["CONTROLLER has no security protocol"]);
    let mapped = [&flags[..], &["listener.security.protocol.map=SSL:SSL,CONTROLLER:SSL"]].concat();
    assert_eq!(load_all(ONE_NODE, &[], &mapped).unwrap().config.inter_broker_listener.as_deref(), Some("SSL"));
}
