//! Keys and certificates from PEM, PKCS12 and JKS stores. Each message names the store, the cause and the cure.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::sign::CertifiedKey;

use super::{names, trust};
use crate::config::{Secret, Store, StoreSource, Stores};

/// Far above any real store: it guards against being handed a segment or a device by mistake.
const FILE_MAX_BYTES: u64 = 16 << 20;
const JKS_MAGIC: [u8; 4] = [0xFE, 0xED, 0xFE, 0xED];
const ENCRYPTED_KEY_LABELS: [&str; 2] =
    ["-----BEGIN ENCRYPTED PRIVATE KEY-----", "-----END ENCRYPTED PRIVATE KEY-----"];

type Chain = Vec<CertificateDer<'static>>;

/// The bytes of a listener's stores, or why they cannot be read.
#[derive(PartialEq, Eq)]
pub(super) struct Contents {
    keys: Option<Result<Vec<u8>, String>>,
    pub trusted: Option<Result<Vec<u8>, String>>,
}

impl Contents {
    pub fn read(stores: &Stores) -> Self {
        Self { keys: stores.keys.as_ref().map(read), trusted: stores.trusted.as_ref().map(read) }
    }
}

/// The node's own key and certificate.
pub(super) struct Identity {
    pub key: Arc<CertifiedKey>,
    pub summary: String,
}

impl Identity {
    pub fn load(stores: &Stores, contents: &Contents, provider: &CryptoProvider) -> Result<Option<Self>, String> {
        let Some((store, bytes)) = stores.keys.as_ref().zip(contents.keys.clone()) else { return Ok(None) };
        let key_password = stores.key_password.as_ref().or(store.password.as_ref());
        let identity =
            bytes.and_then(|bytes| own_key(store, &bytes, key_password)).and_then(|it| Self::check(it, provider));
        identity.map(Some).map_err(|problem| blame("key store", store, problem))
    }

    fn check((key, chain): (PrivateKeyDer<'static>, Chain), provider: &CryptoProvider) -> Result<Self, String> {
        let key = provider.key_provider.load_private_key(key).map_err(|_| {
            "its key is of a kind that cannot be used; use RSA of 2048 bits or more, ECDSA or Ed25519".to_owned()
        })?;
        let own = trust::parse(chain.first().ok_or("it has no certificate for its key; add one")?)?;
        trust::check_dates(&own, UnixTime::now()).map_err(|cause| format!("{cause}; replace it"))?;
        if key.public_key().is_some_and(|public| *public != *own.public_key().raw) {
            return Err("its first certificate is not that of its key; put that one first, then its issuers".into());
        }
        let summary = format!("certificate {:?}, valid until {}", names::subject(&own), own.validity().not_after);
        Ok(Self { key: Arc::new(CertifiedKey::new(chain.clone(), key)), summary })
    }
}

/// With no store, those that the host trusts.
pub(in crate::security) fn trusted_certificates(store: Option<&Store>) -> Result<Chain, String> {
    trusted_in(store, store.map(read))
}

pub(super) fn trusted_in(store: Option<&Store>, bytes: Option<Result<Vec<u8>, String>>) -> Result<Chain, String> {
    let not_empty = |found: Chain| Some(found).filter(|found| !found.is_empty());
    let Some((store, bytes)) = store.zip(bytes) else {
        let problem = "no trust store is set, and this host trusts no authority; set ssl.truststore.location";
        return not_empty(rustls_native_certs::load_native_certs().certs).ok_or(problem.into());
    };
    let lacking = match store.is_pem {
        true => "it holds no certificate as PEM; add one, or correct ssl.truststore.type",
        false => "no certificate in it is marked as trusted; add one with `keytool -importcert`, or use PEM",
    };
    let found = bytes.and_then(|bytes| certificates(store, &bytes));
    let found = found.and_then(|found| not_empty(found).ok_or_else(|| lacking.into()));
    found.map_err(|problem| blame("trust store", store, problem))
}

fn blame(kind: &str, store: &Store, problem: String) -> String {
    match &store.source {
        StoreSource::File(path) => format!("cannot use the {kind} {path:?}: {problem}"),
        StoreSource::Text(_) => format!("cannot use the {kind} that is given as PEM in the configuration: {problem}"),
    }
}

fn read(store: &Store) -> Result<Vec<u8>, String> {
    let path = match &store.source {
        StoreSource::Text(text) => return Ok(text.reveal().into()),
        StoreSource::File(path) => path,
    };
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(FILE_MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(size_bytes) if size_bytes as u64 <= FILE_MAX_BYTES => Ok(bytes),
        Ok(_) => Err(format!("it is larger than {FILE_MAX_BYTES} bytes; name another file")),
        Err(cause) => Err(format!("{cause}; name a file that this user may read")),
    }
}

fn own_key(store: &Store, bytes: &[u8], password: Option<&Secret>) -> Result<(PrivateKeyDer<'static>, Chain), String> {
    const NO_KEY: &str = "it holds no private key; add the node's key, or name another store";
    let pkcs8 = |der: &[u8]| PrivateKeyDer::Pkcs8(der.to_vec().into());
    if store.is_pem {
        let text = tidy_pem(bytes);
        let key = match encrypted_key(&text) {
            Some(block) => pkcs8(decrypt(block, password)?.as_bytes()),
            None if text.contains("ENCRYPTED") => {
                return Err("its key is encrypted in OpenSSL's old way; convert it with `openssl pkcs8 -topk8`".into());
            }
            None if !text.contains("-----BEGIN") => return Err("it is not PEM; correct ssl.keystore.type".into()),
            None if text.matches("-----BEGIN").count() > text.matches("-----END").count() => {
                return Err(r"it is cut short; in a properties file, end each line of ssl.keystore.key with \".into());
            }
            None => PrivateKeyDer::from_pem_slice(text.as_bytes()).or(Err(NO_KEY))?,
        };
        return Ok((key, certificates(store, bytes)?));
    }
    if bytes.starts_with(&JKS_MAGIC) {
        let jks = open_jks(store, bytes, "ssl.keystore.password")?;
        let alias = jks.aliases().into_iter().filter(|alias| jks.is_private_key_entry(alias)).min().ok_or(NO_KEY)?;
        let entry = jks.get_private_key_entry(&alias, &latin1(password));
        let entry = entry.or(Err("the password of its key is wrong; correct ssl.key.password"))?;
        return Ok((
            pkcs8(&entry.private_key),
            entry.certificate_chain.into_iter().map(|it| it.content.into()).collect(),
        ));
    }
    let archive = open_pkcs12(store, bytes, Pkcs12ImportPolicy::Strict, "ssl.keystore")?;
    let (_, entry) = archive.private_key_chain().ok_or(NO_KEY)?;
    Ok((pkcs8(entry.key().as_der()), entry.certs().iter().map(|it| it.as_der().to_vec().into()).collect()))
}

/// As in Java, a store that has keys also vouches for the certificate of each.
fn certificates(store: &Store, bytes: &[u8]) -> Result<Chain, String> {
    if store.is_pem {
        let found: Result<_, _> = CertificateDer::pem_slice_iter(tidy_pem(bytes).as_bytes()).collect();
        return found.map_err(|_| "its PEM is damaged; copy it again, whole".into());
    }
    if bytes.starts_with(&JKS_MAGIC) {
        let jks = open_jks(store, bytes, "ssl.truststore.password")?;
        let of_key = |alias: &str| jks.get_private_key_entry_certificate_chain(alias).ok()?.into_iter().next();
        let find =
            |alias: String| jks.get_trusted_certificate_entry(&alias).ok().map(|it| it.certificate).or(of_key(&alias));
        return Ok(jks.aliases().into_iter().filter_map(find).map(|it| it.content.into()).collect());
    }
    let archive = open_pkcs12(store, bytes, Pkcs12ImportPolicy::Strict, "ssl.truststore")?;
    let found = archive.entries().filter_map(|(_, entry)| match entry {
        KeyStoreEntry::Certificate(certificate) => Some(certificate),
        KeyStoreEntry::PrivateKeyChain(chain) => chain.certs().first(),
        KeyStoreEntry::Secret(_) => None,
    });
    Ok(found.map(|certificate| certificate.as_der().to_vec().into()).collect())
}

fn open_jks(store: &Store, bytes: &[u8], password_key: &str) -> Result<jks::KeyStore, String> {
    let mut jks = jks::KeyStore::new();
    match jks.load(bytes, &latin1(store.password.as_ref())) {
        Ok(()) => Ok(jks),
        // As in Java, a store that is given no password is read without its checksum, which comes last.
        Err(jks::KeyStoreError::InvalidDigest) if store.password.is_none() => Ok(jks),
        Err(jks::KeyStoreError::InvalidDigest) => Err(format!("its password is wrong; correct {password_key}")),
        Err(_) => Err("it is damaged; copy it again, whole".into()),
    }
}

fn open_pkcs12(
    store: &Store,
    bytes: &[u8],
    policy: Pkcs12ImportPolicy,
    keys: &str,
) -> Result<p12_keystore::KeyStore, String> {
    let password = store.password.as_ref().map_or("", Secret::reveal);
    p12_keystore::KeyStore::from_pkcs12(bytes, password, policy).map_err(|error| match error {
        p12_keystore::error::Error::MacError(_) => format!("its password is wrong; correct {keys}.password"),
        _ if String::from_utf8_lossy(bytes).contains("-----BEGIN") => format!("it is PEM; set {keys}.type to PEM"),
        error => {
            format!("it is neither JKS nor a PKCS12 that can be read ({error}); check the file, and {keys}.password")
        }
    })
}

/// JKS hashes a password's UTF-16, and the library widens each byte that it is given.
fn latin1(password: Option<&Secret>) -> Vec<u8> {
    password.map_or("", Secret::reveal).chars().map(|letter| letter as u8).collect()
}

/// A properties file joins a value's lines, so the markers and the Base64 may have spaces or nothing between them.
fn tidy_pem(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let lines = text.split("-----").map(|piece| match piece.starts_with("BEGIN ") || piece.starts_with("END ") {
        true => format!("-----{piece}-----\n"),
        false => {
            let letters: Vec<_> = piece.chars().filter(|letter| !letter.is_whitespace()).collect();
            letters.chunks(64).flat_map(|line| line.iter().chain(&['\n'])).collect()
        }
    });
    lines.collect()
}

fn encrypted_key(text: &str) -> Option<&str> {
    let [begin, end] = ENCRYPTED_KEY_LABELS;
    let block = &text[text.find(begin)?..];
    Some(&block[..block.find(end)? + end.len()])
}

fn decrypt(block: &str, password: Option<&Secret>) -> Result<pkcs8::SecretDocument, String> {
    let unknown =
        "its key is encrypted in a way that cannot be read; convert it with `openssl pkcs8 -topk8 -v2 aes256`";
    let (_, document) = pkcs8::SecretDocument::from_pem(block).or(Err(unknown))?;
    let sealed = pkcs8::EncryptedPrivateKeyInfoRef::try_from(document.as_bytes()).or(Err(unknown))?;
    sealed.encryption_algorithm.pbes2().ok_or(unknown)?;
    let password = password.ok_or("its key is encrypted; set ssl.key.password")?;
    sealed.decrypt(password.reveal()).map_err(|_| "the password of its key is wrong; correct ssl.key.password".into())
}
