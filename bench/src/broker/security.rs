//! Mutual TLS and ACLs for both brokers, with certificates that are made for the run.
//!
//! The load is no super user, so each of its requests is checked against ACLs.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use kacrab_protocol::generated::{AclCreation, CreateAclsRequestData, DescribeAclsRequestData};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use rustls::{ClientConfig, RootCertStore};

use crate::client::{Backoff, Connection, set_tls, succeeded};

const BROKER: &str = "broker";
const LOAD: &str = "load";

const ANY: i8 = 1;
const TOPIC: i8 = 2;
const LITERAL: i8 = 3;
const ALL_OPERATIONS: i8 = 2;
const ALLOW: i8 = 3;

pub struct Security {
    /// To add to a properties file.
    pub properties: String,
    admin: Arc<ClientConfig>,
    load: Arc<ClientConfig>,
}

impl Security {
    pub fn generate() -> Result<Self> {
        let mut params = named("authority")?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)?;
        let issue = |name| -> Result<_> {
            let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
            Ok((named(name)?.signed_by(&key, &authority)?, key))
        };
        let client = |(certificate, key): &(rcgen::Certificate, KeyPair)| -> Result<_> {
            let mut roots = RootCertStore::empty();
            roots.add(authority.der().clone())?;
            let key = key.serialize_der().try_into().map_err(|cause: &str| anyhow!("{cause}"))?;
            let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
            let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
            Ok(Arc::new(builder.with_client_auth_cert(vec![certificate.der().clone()], key)?))
        };
        let broker = issue(BROKER)?;
        let [chain, key, trusted] =
            [broker.0.pem(), broker.1.serialize_pem(), authority.pem()].map(|pem| pem.replace('\n', r"\n"));
        let properties = format!(
            "listener.security.protocol.map=CLIENTS:SSL,CONTROLLER:PLAINTEXT\n\
             ssl.client.auth=required\n\
             ssl.keystore.type=PEM\nssl.keystore.certificate.chain={chain}\nssl.keystore.key={key}\n\
             ssl.truststore.type=PEM\nssl.truststore.certificates={trusted}\n\
             authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
             super.users=User:ANONYMOUS;User:CN={BROKER}\n"
        );
        Ok(Self { properties, admin: client(&broker)?, load: client(&issue(LOAD)?)? })
    }

    /// Lets the load use every topic. Later connections to this address are the load's.
    pub fn admit_load(&self, address: &str) -> Result<()> {
        set_tls(address, Some(Arc::clone(&self.admin)));
        let backoff = Backoff::new();
        // Until it has joined its cluster, Penstock hangs up on a client of the listener that its peers use.
        let mut admin = loop {
            match Connection::open(address) {
                Ok(admin) => break admin,
                Err(error) => backoff.pause(error)?,
            }
        };
        let creation = AclCreation {
            resource_type: TOPIC,
            resource_name: "*".to_owned().into(),
            resource_pattern_type: LITERAL,
            principal: format!("User:CN={LOAD}").into(),
            host: "*".to_owned().into(),
            operation: ALL_OPERATIONS,
            permission_type: ALLOW,
            ..Default::default()
        };
        let created = admin.call(&CreateAclsRequestData::default().with_creations(vec![creation]))?;
        created.results.iter().try_for_each(|result| succeeded(result.error_code))?;
        let every_acl = DescribeAclsRequestData {
            resource_type_filter: ANY,
            resource_name_filter: None,
            pattern_type_filter: ANY,
            principal_filter: None,
            host_filter: None,
            operation: ANY,
            permission_type: ANY,
            ..Default::default()
        };
        while admin.call(&every_acl)?.resources.is_empty() {
            backoff.pause(anyhow!("the broker does not list the load's ACL"))?;
        }
        set_tls(address, Some(Arc::clone(&self.load)));
        Ok(())
    }
}

fn named(name: &str) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()])?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}
