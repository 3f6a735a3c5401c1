//! SCRAM (RFC 5802) as Kafka speaks it: with no channel binding, and with passwords taken as they are.

use std::io;
use std::num::NonZeroU32;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{LoginFailure, check_acts_for_itself, wrong_password};
use crate::cluster::{Credential, SCRAM_ITERATIONS};
use crate::config::Secret;
use crate::runtime::host;
use crate::wire::ScramHash;

const MALFORMED: &str = "its message is not of the SCRAM mechanism";
const MESSAGE_MAX_BYTES: usize = 4 << 10;

fn algorithms(hash: ScramHash) -> (hmac::Algorithm, pbkdf2::Algorithm) {
    match hash {
        ScramHash::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
        ScramHash::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
    }
}

fn sign(hash: ScramHash, key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(algorithms(hash).0, key), text.as_bytes()).as_ref().to_vec()
}

fn digest_of(hash: ScramHash, bytes: &[u8]) -> Vec<u8> {
    digest::digest(algorithms(hash).0.digest_algorithm(), bytes).as_ref().to_vec()
}

pub fn salted(hash: ScramHash, password: &Secret, salt: &[u8], iterations: u32) -> Vec<u8> {
    let (signing, deriving) = algorithms(hash);
    let mut salted = vec![0; signing.digest_algorithm().output_len()];
    let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
    pbkdf2::derive(deriving, iterations, salt, password.reveal().as_bytes(), &mut salted);
    salted
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}

fn nonce() -> io::Result<String> {
    host::random::<24>().map(|bytes| BASE64_STANDARD.encode(bytes))
}

/// From what AlterUserScramCredentials carries.
pub fn credential_from_salted(hash: ScramHash, salted: &[u8], salt: Vec<u8>, iterations: u32) -> Credential {
    let stored_key = digest_of(hash, &sign(hash, salted, "Client Key"));
    Credential { salt, iterations, stored_key, server_key: sign(hash, salted, "Server Key") }
}

pub(super) fn new_credential(hash: ScramHash, password: &Secret) -> io::Result<Credential> {
    let (salt, iterations) = (host::random::<32>()?, *SCRAM_ITERATIONS.start());
    Ok(credential_from_salted(hash, &salted(hash, password, &salt, iterations), salt.into(), iterations))
}

/// The next attribute's value, if it has this name.
fn attribute<'a>(attributes: &mut impl Iterator<Item = &'a str>, name: &str) -> Option<&'a str> {
    attributes.next()?.strip_prefix(name)?.strip_prefix('=')
}

pub(super) fn unescape(name: &str) -> String {
    name.replace("=2C", ",").replace("=3D", "=")
}

/// The server's side, after its first message.
pub(super) struct Challenge {
    hash: ScramHash,
    user: String,
    /// `None` for a user who does not exist, and learns that no sooner than one with a wrong password.
    credential: Option<Credential>,
    header: String,
    nonce: String,
    transcript: String,
}

impl Challenge {
    /// Also returns the reply.
    pub fn new(
        hash: ScramHash,
        message: &str,
        find: impl FnOnce(&str) -> Result<Option<Credential>, LoginFailure>,
        decoy_key: &[u8],
    ) -> Result<(String, Self), LoginFailure> {
        let (["n" | "y", acts_for, bare], ..=MESSAGE_MAX_BYTES) =
            (&message.splitn(3, ',').collect::<Vec<_>>()[..], message.len())
        else {
            return Err(MALFORMED.into());
        };
        let mut attributes = bare.split(',');
        let user = unescape(attribute(&mut attributes, "n").ok_or(MALFORMED)?);
        let their_nonce = attribute(&mut attributes, "r").ok_or(MALFORMED)?;
        if attributes.any(|extension| extension == "tokenauth=true") {
            return Err("it shows a delegation token, which Penstock does not support".into());
        }
        check_acts_for_itself(&user, &unescape(acts_for.trim_start_matches("a="))).map_err(LoginFailure::Refused)?;

        let (credential, decoy_salt) = (find(&user)?, sign(ScramHash::Sha256, decoy_key, &user));
        let (salt, iterations) =
            credential.as_ref().map_or((&decoy_salt, *SCRAM_ITERATIONS.start()), |it| (&it.salt, it.iterations));
        let nonce = format!("{their_nonce}{}", nonce().or(Err(LoginFailure::Unavailable))?);
        let reply = format!("r={nonce},s={},i={iterations}", BASE64_STANDARD.encode(salt));
        let header = BASE64_STANDARD.encode(&message[..message.len() - bare.len()]);
        Ok((reply.clone(), Self { hash, user, credential, header, nonce, transcript: format!("{bare},{reply}") }))
    }

    /// Returns the reply and the user.
    pub fn check(self, message: &str) -> Result<(String, String), LoginFailure> {
        let (signed, proof) = message.rsplit_once(",p=").ok_or(MALFORMED)?;
        let (proof, mut attributes) = (BASE64_STANDARD.decode(proof).or(Err(MALFORMED))?, signed.split(','));
        // librdkafka before 2.6.1 puts its own nonce in front once more.
        if attribute(&mut attributes, "c") != Some(&self.header)
            || !attribute(&mut attributes, "r").is_some_and(|nonce| nonce.ends_with(&self.nonce))
        {
            return Err("its proof is for another exchange".into());
        }
        let (hash, transcript) = (self.hash, format!("{},{signed}", self.transcript));
        let stored_key = self.credential.as_ref().map_or(&[][..], |credential| &credential.stored_key);
        let signature = sign(hash, stored_key, &transcript);
        let is_right = verify_slices_are_equal(&digest_of(hash, &xor(&proof, &signature)), stored_key).is_ok();
        match &self.credential {
            Some(credential) if is_right && proof.len() == signature.len() => Ok((
                format!("v={}", BASE64_STANDARD.encode(sign(hash, &credential.server_key, &transcript))),
                self.user,
            )),
            credential => Err(wrong_password(&self.user, credential.is_some())),
        }
    }
}

/// The client's side, after its first message.
pub(super) struct Prover {
    pub hash: ScramHash,
    pub user: String,
    pub password: Secret,
    pub nonce: String,
}

impl Prover {
    pub fn new(hash: ScramHash, user: &str, password: &Secret) -> io::Result<Self> {
        Ok(Self { hash, user: user.into(), password: password.clone(), nonce: nonce()? })
    }

    pub fn first_message(&self) -> String {
        format!("n,,{}", self.bare())
    }

    fn bare(&self) -> String {
        format!("n={},r={}", self.user.replace('=', "=3D").replace(',', "=2C"), self.nonce)
    }

    /// The proof, and what the server must answer to show that it knows the credential. It hashes the password.
    pub fn prove(&self, challenge: &str) -> Option<(String, String)> {
        let (hash, mut attributes) = (self.hash, challenge.split(','));
        let nonce = attribute(&mut attributes, "r").filter(|nonce| nonce.starts_with(&self.nonce))?;
        let salt = BASE64_STANDARD.decode(attribute(&mut attributes, "s")?).ok()?;
        let iterations = attribute(&mut attributes, "i")?.parse().ok().filter(|it| SCRAM_ITERATIONS.contains(it))?;
        let salted = salted(hash, &self.password, &salt, iterations);
        let credential = credential_from_salted(hash, &salted, salt, iterations);
        let signed = format!("c={},r={nonce}", BASE64_STANDARD.encode("n,,"));
        let transcript = format!("{},{challenge},{signed}", self.bare());
        let proof = xor(&sign(hash, &salted, "Client Key"), &sign(hash, &credential.stored_key, &transcript));
        let answer = BASE64_STANDARD.encode(sign(hash, &credential.server_key, &transcript));
        Some((format!("{signed},p={}", BASE64_STANDARD.encode(proof)), format!("v={answer}")))
    }
}
