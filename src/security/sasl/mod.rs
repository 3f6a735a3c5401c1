//! One listener's SASL: the mechanisms that clients log in with, and this node's own login to its peers.
//!
//! It may use `tls` and the folders below. A client is told only that its login failed; the cause is for the log.

mod bearer;
mod client;
mod issuer;
mod key_set;
mod link;
mod plain;
mod proxy;
mod scram;

use std::sync::Arc;
use std::time::Duration;

use bearer::TokenJudge;
pub use client::LoginError;
pub(super) use client::OwnLogin;
pub use scram::{credential_from_salted, salted};

use crate::cluster::{Credential, Image};
use crate::config::{Check, Mechanism, Offer, SaslConfig};
use crate::runtime::host;
use crate::wire::ScramHash;

pub(super) struct Sasl {
    offers: Vec<Offer>,
    tokens: Option<TokenJudge>,
    own: Option<OwnLogin>,
    /// Gives a user who does not exist the same salt each time, as one who does has.
    decoy_key: [u8; 32],
    pub max_frame_bytes: usize,
    pub failure_delay: Duration,
}

/// Where SCRAM finds its users.
pub enum Credentials {
    Stored(Arc<Image>),
    /// While the metadata is not yet current, only the user as whom this node itself logs in.
    OwnOnly,
}

/// A login that is under way.
pub struct Exchange {
    pub mechanism: Mechanism,
    stage: Stage,
}

enum Stage {
    First,
    ScramProof(Box<scram::Challenge>),
    /// OAUTHBEARER has the client acknowledge an error before the login fails.
    Doomed(String),
}

pub enum Progress {
    Continues { reply: Vec<u8>, exchange: Exchange },
    Admitted { reply: Vec<u8>, admission: Admission },
}

pub struct Admission {
    pub user: String,
    /// `None` lasts as long as the connection.
    pub lifetime: Option<Duration>,
}

#[derive(Debug)]
pub enum LoginFailure {
    /// With the cause, in which users' text is escaped.
    Refused(String),
    /// It cannot be judged just now.
    Unavailable,
}

impl From<&str> for LoginFailure {
    fn from(cause: &str) -> Self {
        Self::Refused(cause.into())
    }
}

impl Exchange {
    pub fn begin(mechanism: Mechanism) -> Self {
        Self { mechanism, stage: Stage::First }
    }
}

impl Sasl {
    pub fn open(config: &SaslConfig) -> Result<Self, String> {
        let mut checks = config.offers.iter().map(|offer| &offer.check);
        let tokens = checks.find_map(|check| if let Check::Token(check) = check { Some(check) } else { None });
        Ok(Self {
            offers: config.offers.clone(),
            tokens: tokens.map(|check| TokenJudge::open(check)).transpose()?,
            own: config.login.as_ref().map(OwnLogin::open).transpose()?,
            decoy_key: host::random().map_err(|error| error.to_string())?,
            max_frame_bytes: config.max_frame_bytes,
            failure_delay: config.failure_delay,
        })
    }

    pub fn mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        self.offers.iter().map(|offer| offer.mechanism)
    }

    pub fn own_credential(&self) -> Option<(&str, ScramHash, &Credential)> {
        self.own.as_ref()?.credential()
    }

    pub fn step(&self, exchange: Exchange, message: &[u8], known: &Credentials) -> Result<Progress, LoginFailure> {
        let Exchange { mechanism, stage } = exchange;
        let offer = self.offers.iter().find(|offer| offer.mechanism == mechanism).ok_or(LoginFailure::Unavailable)?;
        let message = str::from_utf8(message).or(Err("its message is not UTF-8"))?;
        let continues = |reply: String, stage| {
            Ok(Progress::Continues { reply: reply.into(), exchange: Exchange { mechanism, stage } })
        };
        let (reply, user, lifetime) = match (stage, &offer.check) {
            (Stage::Doomed(cause), _) => return Err(LoginFailure::Refused(cause)),
            (Stage::ScramProof(challenge), _) => challenge.check(message).map(|(reply, user)| (reply, user, None))?,
            (Stage::First, Check::Passwords(users)) => (String::new(), plain::check(users, message)?, None),
            (Stage::First, Check::Scram(hash)) => {
                let find = |user: &str| self.find_credential(known, user, *hash);
                let (reply, challenge) = scram::Challenge::new(*hash, message, find, &self.decoy_key)?;
                return continues(reply, Stage::ScramProof(Box::new(challenge)));
            }
            (Stage::First, Check::Token(_)) => {
                match self.tokens.as_ref().ok_or(LoginFailure::Unavailable)?.check(message) {
                    Ok((user, lifetime)) => (String::new(), user, Some(lifetime)),
                    Err(cause) => return continues(bearer::REFUSAL.into(), Stage::Doomed(cause)),
                }
            }
        };
        let lifetime = lifetime.into_iter().chain(offer.max_session).min();
        Ok(Progress::Admitted { reply: reply.into(), admission: Admission { user, lifetime } })
    }

    fn find_credential(
        &self,
        known: &Credentials,
        user: &str,
        hash: ScramHash,
    ) -> Result<Option<Credential>, LoginFailure> {
        match (known, self.own_credential()) {
            (Credentials::Stored(image), _) => Ok(image.credential(user, hash).cloned()),
            (Credentials::OwnOnly, Some((name, own_hash, own))) if (name, own_hash) == (user, hash) => {
                Ok(Some(own.clone()))
            }
            (Credentials::OwnOnly, _) => Err(LoginFailure::Unavailable),
        }
    }
}

/// A client may name whom it acts for, and that must be itself.
fn check_acts_for_itself(user: &str, acts_for: &str) -> Result<(), String> {
    if acts_for.is_empty() || acts_for == user {
        return Ok(());
    }
    Err(format!("user {:?} asks to act for another", super::audit::cut(user)))
}

fn wrong_password(user: &str, is_known: bool) -> LoginFailure {
    let problem = if is_known { "gave a wrong password" } else { "does not exist for this mechanism" };
    LoginFailure::Refused(format!("user {:?} {problem}", super::audit::cut(user)))
}

#[cfg(test)]
mod tests;
