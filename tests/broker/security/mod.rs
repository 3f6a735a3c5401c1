//! TLS, SASL, ACLs and quotas. These tests also need kcat, OpenSSL and Java.

mod acls;
mod certificates;
mod clients;
mod cluster;
mod command_line;
mod console;
mod insight;
mod quotas;
mod sasl;
mod strangers;
mod tls;
mod tokens;

use kacrab_protocol::generated::{
    AclCreation, CreateAclsRequestData, SaslAuthenticateRequestData, SaslHandshakeRequestData,
};
use penstock::cluster::{Operation, PatternKind, Permission, ResourceKind};
use penstock::wire::ErrorCode;

use crate::rig::{Broker, Connection, wait_until};

const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const SCRAM_MODULE: &str = "org.apache.kafka.common.security.scram.ScramLoginModule required";

fn password(user: &str) -> String {
    format!("{user}-hunter2")
}

fn plain_users() -> String {
    let users = ["admin", "alice", "bob"].map(|user| format!("user_{user}={:?}", password(user)));
    format!("{PLAIN_MODULE} username=admin password={:?} {};", password("admin"), users.join(" "))
}

/// Not started. Its client listener keeps the name PLAINTEXT, whatever it speaks.
fn speaking(protocol: &str) -> Broker {
    let mut broker = Broker::prepare();
    broker.set("listener.security.protocol.map", format!("PLAINTEXT:{protocol},CONTROLLER:PLAINTEXT"));
    if protocol.starts_with("SASL") {
        broker.set("sasl.enabled.mechanisms", "PLAIN").set("sasl.mechanism.inter.broker.protocol", "PLAIN");
        broker.set("listener.name.plaintext.plain.sasl.jaas.config", plain_users());
    }
    broker
}

/// Running, with PLAIN and ACLs.
fn authorizing() -> Broker {
    let mut broker = speaking("SASL_PLAINTEXT");
    broker.set("authorizer.class.name", AUTHORIZER).set("super.users", "User:admin").start_secured();
    broker
}

impl Broker {
    /// The rig's usual probe cannot log in.
    fn start_secured(&mut self) {
        self.start_secured_with(self.command(&["serve"]));
    }

    fn start_secured_with(&mut self, command: std::process::Command) {
        let earlier = self.count_in_log("ready for clients");
        self.spawn(command);
        wait_until("the broker to be ready", || self.count_in_log("ready for clients") > earlier);
    }

    fn count_in_log(&self, part: &str) -> usize {
        self.log().matches(part).count()
    }

    fn log_in(&self, user: &str) -> Connection {
        let mut connection = self.connect();
        connection.log_in(user, &password(user)).unwrap();
        connection
    }

    fn grant(&self, user: &str, operation: Operation, kind: ResourceKind, prefix: &str) {
        let creation = AclCreation {
            resource_type: kind as i8,
            resource_name: prefix.to_owned().into(),
            resource_pattern_type: PatternKind::Prefixed as i8,
            principal: format!("User:{user}").into(),
            host: "127.0.0.1".to_owned().into(),
            operation: operation as i8,
            permission_type: Permission::Allow as i8,
            ..Default::default()
        };
        let created = self.log_in("admin").call(&CreateAclsRequestData::default().with_creations(vec![creation]));
        assert_eq!(created.results[0].error_code, 0);
    }
}

impl Connection {
    /// With PLAIN. Returns the session's lifetime in milliseconds.
    fn log_in(&mut self, user: &str, password: &str) -> Result<i64, ErrorCode> {
        let check = |code: i16| if code == 0 { Ok(()) } else { Err(ErrorCode::from(code)) };
        check(self.call(&SaslHandshakeRequestData::default().with_mechanism("PLAIN".to_owned().into())).error_code)?;
        let answer =
            self.call(&SaslAuthenticateRequestData::default().with_auth_bytes(format!("\0{user}\0{password}").into()));
        check(answer.error_code).map(|()| answer.session_lifetime_ms)
    }

    /// By its first use.
    fn make_topic(&mut self, name: &str) {
        use kacrab_protocol::generated::{MetadataRequestData, MetadataRequestTopic};
        let topic = MetadataRequestTopic::default().with_name(Some(name.to_owned().into()));
        let request =
            MetadataRequestData::default().with_topics(Some(vec![topic])).with_allow_auto_topic_creation(true);
        assert_eq!(self.call(&request).topics[0].error_code, 0);
    }
}
