//! Broker keys for TLS, SASL, ACLs and quotas.

use super::{Table, boolean, class, double, int, list, long, password, short, string};
use crate::config::key::Allowed::OneOfInAnyCase;
use crate::config::key::{Class, Key};

pub const TABLES: &[Table] = &[
    (Class::InForce, SWITCHES),
    (Class::Security, STORES),
    (Class::Security, TLS),
    (Class::Security, SASL),
    (Class::Security, TOKENS),
    (Class::Security, ACLS),
    (Class::NotBuilt("login by JWT assertion"), ASSERTIONS),
    (Class::NoMeaning, JAVA_AND_KERBEROS),
];

const STORE_TYPES: &[&str] = &["JKS", "PKCS12", "PEM"];

const SWITCHES: &[Key] = &[
    string("authorizer.class.name")
        .or("")
        .one_of(&["", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"])
        .help("Turns ACLs on."),
    list("config.providers").or("").help("The names of the providers that fill in `${name:path:key}` at the start."),
    string("security.inter.broker.protocol")
        .or("PLAINTEXT")
        .only(OneOfInAnyCase(&["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]))
        .help("The listener of this name is the inter-broker one, when `inter.broker.listener.name` is not set."),
    int("quota.window.num")
        .or("11")
        .min(1)
        .help("A client may save up its quota for one window fewer than this, and for one at least."),
    int("quota.window.size.seconds").or("1").min(1).help("The length of a window."),
];

/// For one listener, these may be set at run time.
pub const STORES: &[Key] = &[
    password("ssl.key.password").help("Of the private key. Unset, it is the key store's."),
    password("ssl.keystore.certificate.chain").help("The node's certificate and its issuers, as PEM."),
    password("ssl.keystore.key").help("The node's private key, as PEM. It comes before `ssl.keystore.location`."),
    string("ssl.keystore.location").help("The file with the node's key and certificate."),
    password("ssl.keystore.password").help("Of that file."),
    string("ssl.keystore.type").or("JKS").only(OneOfInAnyCase(STORE_TYPES)).help("The format of that file."),
    password("ssl.truststore.certificates").help("The trusted certificates, as PEM. They come before a file."),
    string("ssl.truststore.location").help("The file with the trusted certificates. Unset, they are the host's."),
    password("ssl.truststore.password").help("Of that file."),
    string("ssl.truststore.type").or("JKS").only(OneOfInAnyCase(STORE_TYPES)).help("The format of that file."),
];

const TLS: &[Key] = &[
    list("ssl.cipher.suites").or("").help("The suites that may be used. Unset, all that Penstock has."),
    string("ssl.client.auth")
        .or("none")
        .only(OneOfInAnyCase(&["required", "requested", "none"]))
        .help("Whether clients show a certificate. A SASL_SSL listener reads it only under its own prefix."),
    list("ssl.enabled.protocols").or("TLSv1.2,TLSv1.3").help("The versions of TLS. No older one is served."),
    string("ssl.endpoint.identification.algorithm")
        .or("https")
        .help("Unless it is empty, a dialed node's certificate must name the host that was dialed."),
    string("ssl.principal.mapping.rules").or("DEFAULT").help("How a certificate's subject becomes a user's name."),
];

const SASL: &[Key] = &[
    int("connection.failed.authentication.delay.ms")
        .or("100")
        .min(0)
        .help("How long a refused login waits to be told."),
    long("connections.max.reauth.ms").or("0").help("A client must log in again within this time. 0 sets no limit."),
    list("sasl.enabled.mechanisms").or("GSSAPI").help("Any of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER."),
    password("sasl.jaas.config").help("A login module. It counts only under the prefix of a listener and a mechanism."),
    class("sasl.login.callback.handler.class").help("Only Kafka's own, for OAUTHBEARER."),
    string("sasl.mechanism.controller.protocol").or("GSSAPI").help("How this node logs in to the controllers."),
    string("sasl.mechanism.inter.broker.protocol").or("GSSAPI").help("How this node logs in to other brokers."),
    class("sasl.server.callback.handler.class").help("Only Kafka's own, for PLAIN and OAUTHBEARER."),
    int("sasl.server.max.receive.size").or("65536").min(1).help("The largest request before a login, in bytes."),
];

const TOKENS: &[Key] = &[
    string("sasl.oauthbearer.client.credentials.client.id")
        .help("For this node's own token. Unset, JAAS's `clientId`."),
    password("sasl.oauthbearer.client.credentials.client.secret").help("Unset, JAAS's `clientSecret`."),
    int("sasl.oauthbearer.clock.skew.seconds").or("30").between(0, 86_400).help("The leeway on a token's times."),
    list("sasl.oauthbearer.expected.audience").or("").help("A token must name one of these. Unset, it must name none."),
    string("sasl.oauthbearer.expected.issuer").help("A token must name this issuer."),
    long("sasl.oauthbearer.jwks.endpoint.refresh.ms").or("3600000").min(0).help("How often the keys are fetched."),
    string("sasl.oauthbearer.jwks.endpoint.url").help("The `file:`, `http:` or `https:` address of the issuer's keys."),
    class("sasl.oauthbearer.jwt.retriever.class")
        .or("org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever")
        .help("Only Kafka's own, for client credentials or a file."),
    class("sasl.oauthbearer.jwt.validator.class")
        .or("org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator")
        .help("Only Kafka's own."),
    string("sasl.oauthbearer.scope").help("For this node's own token. Unset, JAAS's `scope`."),
    string("sasl.oauthbearer.sub.claim.name").or("sub").help("The claim that names the user."),
    string("sasl.oauthbearer.token.endpoint.url")
        .help("Where this node gets its own token, or a `file:` that holds it."),
];

const ACLS: &[Key] = &[
    boolean("allow.everyone.if.no.acl.found").or("false").hidden().help("Opens to all what no ACL names."),
    string("super.users").hidden().help("Principals to which no ACL applies, with semicolons between."),
];

const ASSERTIONS: &[Key] = &[
    string("sasl.oauthbearer.assertion.algorithm").or("RS256").only(OneOfInAnyCase(&["ES256", "RS256"])),
    string("sasl.oauthbearer.assertion.claim.aud"),
    int("sasl.oauthbearer.assertion.claim.exp.seconds").or("300").between(0, 86_400),
    string("sasl.oauthbearer.assertion.claim.iss"),
    boolean("sasl.oauthbearer.assertion.claim.jti.include").or("false"),
    int("sasl.oauthbearer.assertion.claim.nbf.seconds").or("60").between(0, 3600),
    string("sasl.oauthbearer.assertion.claim.sub"),
    string("sasl.oauthbearer.assertion.file"),
    string("sasl.oauthbearer.assertion.private.key.file"),
    password("sasl.oauthbearer.assertion.private.key.passphrase"),
    string("sasl.oauthbearer.assertion.template.file"),
];

const JAVA_AND_KERBEROS: &[Key] = &[
    long("delegation.token.expiry.check.interval.ms").or("3600000").min(1),
    long("delegation.token.expiry.time.ms").or("86400000").min(1),
    long("delegation.token.max.lifetime.ms").or("604800000").min(1),
    list("early.start.listeners"),
    string("sasl.kerberos.kinit.cmd").or("/usr/bin/kinit"),
    long("sasl.kerberos.min.time.before.relogin").or("60000"),
    list("sasl.kerberos.principal.to.local.rules").or("DEFAULT"),
    string("sasl.kerberos.service.name"),
    double("sasl.kerberos.ticket.renew.jitter").or("0.05"),
    double("sasl.kerberos.ticket.renew.window.factor").or("0.8"),
    int("sasl.login.connect.timeout.ms"),
    int("sasl.login.read.timeout.ms"),
    short("sasl.login.refresh.buffer.seconds").or("300"),
    short("sasl.login.refresh.min.period.seconds").or("60"),
    double("sasl.login.refresh.window.factor").or("0.8"),
    double("sasl.login.refresh.window.jitter").or("0.05"),
    long("sasl.login.retry.backoff.max.ms").or("10000"),
    long("sasl.login.retry.backoff.ms").or("100"),
    long("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms").or("10000"),
    long("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms").or("100"),
    string("sasl.oauthbearer.scope.claim.name").or("scope"),
    boolean("ssl.allow.dn.changes").or("false"),
    boolean("ssl.allow.san.changes").or("false"),
    string("ssl.keymanager.algorithm").or("SunX509"),
    string("ssl.protocol").or("TLSv1.3"),
    string("ssl.secure.random.implementation"),
    string("ssl.trustmanager.algorithm").or("PKIX"),
];
