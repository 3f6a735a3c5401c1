//! Whether another side's certificate is trusted.
//!
//! webpki builds and checks the chains. Java takes three things more, and clusters have been set up with each: a
//! certificate that is itself in the trust store, one of X.509 version 1, and a host that only the common name gives.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::SignatureVerificationAlgorithm;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, TrustAnchor, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, SignatureScheme};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity};
use x509_parser::prelude::{GeneralName, X509Certificate, X509Version};

use super::names;
use super::stores::{self, Contents};
use crate::config::{ClientAuth, TlsConfig};

/// A longer list of authorities would make the handshake larger than Java reads, so then none is named.
const HINTS_MAX_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(super) struct Trust {
    stored: Vec<CertificateDer<'static>>,
    /// Those of them that may issue others.
    anchors: Vec<TrustAnchor<'static>>,
    /// Tell a client which of its certificates to show.
    hints: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
    is_required: bool,
    checks_host_name: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Distrust(String);

impl Trust {
    pub fn load(config: &TlsConfig, contents: &Contents, provider: &CryptoProvider) -> Result<Self, String> {
        let stored = stores::trusted_in(config.stores.trusted.as_ref(), contents.trusted.clone())?;
        let (mut anchors, mut hints) = (Vec::new(), Vec::new());
        for (der, certificate) in stored.iter().filter_map(|der| Some((der, parse(der).ok()?))) {
            let may_issue = certificate.is_ca() || certificate.version() == X509Version::V1;
            anchors.extend(webpki::anchor_from_trusted_cert(der).ok().filter(|_| may_issue).map(|it| it.to_owned()));
            let name = if may_issue { certificate.subject() } else { certificate.issuer() };
            hints.push(DistinguishedName::from(name.as_raw().to_vec()));
        }
        if hints.iter().map(|hint| hint.as_ref().len()).sum::<usize>() > HINTS_MAX_BYTES {
            hints.clear();
        }
        let (algorithms, checks_host_name) = (provider.signature_verification_algorithms, config.checks_host_name);
        let is_required = config.client_auth == ClientAuth::Required;
        Ok(Self { stored, anchors, hints, algorithms, is_required, checks_host_name })
    }

    /// Whether nodes that all had this chain could dial each other, whatever their hosts.
    pub fn check_own(&self, chain: &[CertificateDer]) -> Result<(), String> {
        let (own, issuers) = chain.split_first().ok_or("there is no certificate")?;
        let mut usages = [KeyUsage::server_auth()].into_iter().chain(self.is_required.then(KeyUsage::client_auth));
        usages.try_for_each(|usage| self.verify(own, issuers, usage, UnixTime::now()).map(drop)).map_err(explain)
    }

    fn verify<'a>(
        &self,
        der: &'a CertificateDer,
        issuers: &[CertificateDer],
        usage: KeyUsage,
        now: UnixTime,
    ) -> Result<X509Certificate<'a>, Error> {
        let certificate = parse(der).map_err(distrust)?;
        check_dates(&certificate, now).map_err(distrust)?;
        let chain = match certificate.version() {
            _ if self.stored.iter().any(|stored| stored[..] == der[..]) => Ok(()),
            X509Version::V1 if self.has_issued(&certificate) => Ok(()),
            X509Version::V1 => Err(webpki::Error::UnknownIssuer),
            _ => EndEntityCert::try_from(der).and_then(|end| {
                end.verify_for_usage(self.algorithms.all, &self.anchors, issuers, now, usage, None, None).map(drop)
            }),
        };
        let subject = || names::brief(&certificate);
        match chain {
            Ok(()) => Ok(certificate),
            Err(webpki::Error::UnknownIssuer) => {
                Err(distrust(format!("the certificate {:?} has no issuer in the trust store", subject())))
            }
            Err(webpki::Error::RequiredEkuNotFoundContext(_)) => {
                let wanted = if usage == KeyUsage::client_auth() { "clientAuth" } else { "serverAuth" };
                Err(distrust(format!("the certificate {:?} lacks the extended key usage {wanted}", subject())))
            }
            Err(cause) => Err(distrust(format!("the certificate {:?} is not trusted: {cause:?}", subject()))),
        }
    }

    /// Directly, and with no constraint on names, since nothing here would check one.
    fn has_issued(&self, certificate: &X509Certificate) -> bool {
        let is_signed_by = |anchor: &TrustAnchor| {
            let (message, signature) = (certificate.tbs_certificate.as_ref(), &certificate.signature_value.data);
            verifies(&webpki::spki_for_anchor(anchor), self.algorithms.all, message, signature)
        };
        // An anchor has its subject without the header of the sequence.
        let named = self.anchors.iter().filter(|anchor| certificate.issuer().as_raw().ends_with(&anchor.subject));
        named.filter(|anchor| anchor.name_constraints.is_none()).any(is_signed_by)
    }

    fn verify_tls12(&self, message: &[u8], der: &CertificateDer, signed: &DigitallySignedStruct) -> Signature {
        let mut schemes = self.algorithms.mapping.iter();
        let algorithms = schemes.find(|(scheme, _)| *scheme == signed.scheme).map_or(&[][..], |(_, found)| found);
        match verifies(&public_key(der)?, algorithms, message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13(&self, message: &[u8], der: &CertificateDer, signed: &DigitallySignedStruct) -> Signature {
        verify_tls13_signature_with_raw_key(message, &public_key(der)?, signed, &self.algorithms)
    }
}

type Signature = Result<HandshakeSignatureValid, Error>;

pub(super) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, String> {
    match x509_parser::parse_x509_certificate(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err("a certificate is not valid X.509".into()),
    }
}

pub(super) fn check_dates(certificate: &X509Certificate, now: UnixTime) -> Result<(), String> {
    let (validity, now) = (certificate.validity(), now.as_secs() as i64);
    let problem = match now {
        _ if now > validity.not_after.timestamp() => format!("expired on {}", validity.not_after),
        _ if now < validity.not_before.timestamp() => format!("is not valid before {}", validity.not_before),
        _ => return Ok(()),
    };
    Err(format!("the certificate {:?} {problem}", names::brief(certificate)))
}

fn distrust(cause: String) -> Error {
    CertificateError::Other(OtherError(Arc::new(Distrust(cause)))).into()
}

fn explain(error: Error) -> String {
    match error {
        Error::InvalidCertificate(CertificateError::Other(cause)) => cause.to_string(),
        error => error.to_string(),
    }
}

pub(super) fn is_for_host(der: &CertificateDer, host: &str) -> bool {
    parse(der).ok().zip(ServerName::try_from(host).ok()).is_some_and(|(parsed, host)| names_host(der, &parsed, &host))
}

fn public_key<'a>(der: &'a CertificateDer) -> Result<SubjectPublicKeyInfoDer<'a>, Error> {
    Ok(parse(der).map_err(distrust)?.tbs_certificate.subject_pki.raw.into())
}

fn verifies(
    key: &SubjectPublicKeyInfoDer,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
    })
}

fn names_host(der: &CertificateDer, certificate: &X509Certificate, host: &ServerName) -> bool {
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    let mut alternatives = alternatives.iter().flat_map(|names| &names.value.general_names);
    let (ServerName::DnsName(host), false) = (host, alternatives.any(|it| matches!(it, GeneralName::DNSName(_))))
    else {
        return EndEntityCert::try_from(der).is_ok_and(|end| end.verify_is_valid_for_subject_name(host).is_ok());
    };
    let common_name = certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
    common_name.is_some_and(|name| match (name.strip_prefix("*."), host.as_ref().split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => name.eq_ignore_ascii_case(host.as_ref()),
    })
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }

    fn verify_client_cert(
        &self,
        der: &CertificateDer,
        issuers: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(der, issuers, KeyUsage::client_auth(), now).map(|_| ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signature {
        self.verify_tls12(message, der, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signature {
        self.verify_tls13(message, der, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        issuers: &[CertificateDer],
        host: &ServerName,
        _stapled: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = self.verify(der, issuers, KeyUsage::server_auth(), now)?;
        if self.checks_host_name && !names_host(der, &certificate, host) {
            return Err(distrust(format!(
                "the certificate {:?} is not for the host {}; issue one that is, or empty \
                 ssl.endpoint.identification.algorithm",
                names::brief(&certificate),
                host.to_str()
            )));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signature {
        self.verify_tls12(message, der, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signature {
        self.verify_tls13(message, der, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
