//! A client's side of a login, for a node that dials another and for the command line alike.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use bytes::{Bytes, BytesMut};
use jsonwebtoken::get_current_timestamp;
use kacrab_protocol::ProtocolError;
use kacrab_protocol::frame::{RequestFrameSpec, decode_response_envelope, encode_request_frame};
use kacrab_protocol::generated::{
    ApiKey, SaslAuthenticateRequestData, SaslAuthenticateResponseData, SaslHandshakeRequestData,
    SaslHandshakeResponseData,
};

use super::issuer::Endpoint;
use super::scram::{self, Prover};
use super::{bearer, plain};
use crate::cluster::Credential;
use crate::config::{Login, Mechanism, Secret, TokenSource};
use crate::runtime::workers::Workers;
use crate::wire::{ErrorCode, ScramHash};

const VERSION: i16 = 1;

/// Its text is for the user of a client; `link` words it for a node's log.
#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error("it does not answer as a SASL listener does; check security.protocol")]
    NotSasl,
    #[error("it does not offer {}; set sasl.mechanism to one of {offered:?}", mechanism.name())]
    NotOffered { mechanism: Mechanism, offered: Vec<String> },
    /// In the server's words.
    #[error("{0}; check sasl.jaas.config")]
    Refused(String),
    #[error("it cannot show that it knows the user's SCRAM credential")]
    Unproven,
    #[error("cannot get a token from {0}; check sasl.oauthbearer.token.endpoint.url, and the client id and secret")]
    NoToken(String),
    #[error("the login is too long")]
    TooLong,
}

pub(in crate::security) enum OwnLogin {
    Plain {
        user: String,
        password: Secret,
    },
    Scram {
        hash: ScramHash,
        user: String,
        password: Secret,
        credential: Credential,
    },
    /// With a thread of its own, so that a slow issuer holds up no client's login.
    Bearer {
        tokens: Arc<Tokens>,
        fetcher: Workers,
    },
}

pub(in crate::security) struct Tokens {
    source: TokenSource,
    endpoint: Endpoint,
    /// With the time at which it is replaced, in seconds since 1970.
    latest: Mutex<(String, u64)>,
}

impl OwnLogin {
    pub fn open(login: &Login) -> Result<Self, String> {
        Ok(match login.clone() {
            Login::Plain { user, password } => Self::Plain { user, password },
            Login::Scram { hash, user, password } => {
                let credential = scram::new_credential(hash, &password).map_err(|error| error.to_string())?;
                Self::Scram { hash, user, password, credential }
            }
            Login::Bearer(source) => {
                let endpoint = Endpoint::new(&source.url, source.trusted.as_ref())?;
                let fetcher = Workers::start_in_background("token", 1).map_err(|error| error.to_string())?;
                Self::Bearer { tokens: Arc::new(Tokens { source, endpoint, latest: Mutex::default() }), fetcher }
            }
        })
    }

    /// `exchange` sends a request's frame, and returns the response without its length. Returns how long the session
    /// lasts, if the server limits that.
    pub async fn log_in(
        &self,
        exchange: impl AsyncFnMut(Bytes) -> io::Result<Bytes>,
        workers: &Workers,
    ) -> Result<Option<Duration>, LoginError> {
        let mut talk = Talk { exchange, lifetime: None };
        match self {
            Self::Plain { user, password } => {
                talk.choose(Mechanism::Plain).await?;
                talk.say(plain::message(user, password)).await?;
            }
            Self::Scram { hash, user, password, .. } => {
                talk.choose(Mechanism::Scram(*hash)).await?;
                let prover = Prover::new(*hash, user, password)?;
                let challenge = talk.say(prover.first_message()).await?;
                let (proof, expected) =
                    workers.run(move || Ok(prover.prove(&challenge))).await?.ok_or(LoginError::NotSasl)?;
                let answer = talk.say(proof).await?;
                verify_slices_are_equal(answer.as_bytes(), expected.as_bytes()).or(Err(LoginError::Unproven))?;
            }
            Self::Bearer { tokens, fetcher } => {
                let tokens = Arc::clone(tokens);
                let token = fetcher.run(move || Ok(tokens.get())).await??;
                talk.choose(Mechanism::Bearer).await?;
                if !talk.say(bearer::message(&token)).await?.is_empty() {
                    talk.say("\u{1}".into()).await?;
                    return Err(LoginError::Refused("it refused the token".into()));
                }
            }
        }
        Ok(talk.lifetime)
    }

    pub fn credential(&self) -> Option<(&str, ScramHash, &Credential)> {
        if let Self::Scram { hash, user, credential, .. } = self { Some((user, *hash, credential)) } else { None }
    }
}

impl Tokens {
    fn get(&self) -> Result<String, LoginError> {
        let (mut latest, now) = (self.latest.lock().unwrap_or_else(PoisonError::into_inner), get_current_timestamp());
        if now >= latest.1 || self.endpoint.is_file() {
            let token = self
                .endpoint
                .token(&self.source)
                .map_err(|cause| LoginError::NoToken(format!("{}: {cause}", self.endpoint)))?;
            let claims = jsonwebtoken::dangerous::insecure_decode::<serde_json::Value>(&token).map(|it| it.claims);
            let expiry = claims.ok().and_then(|claims| claims["exp"].as_u64()).unwrap_or(now);
            *latest = (token, now + expiry.saturating_sub(now) / 2);
        }
        Ok(latest.0.clone())
    }
}

struct Talk<E> {
    exchange: E,
    lifetime: Option<Duration>,
}

impl<E: AsyncFnMut(Bytes) -> io::Result<Bytes>> Talk<E> {
    async fn choose(&mut self, mechanism: Mechanism) -> Result<(), LoginError> {
        let request = SaslHandshakeRequestData { mechanism: mechanism.name().to_owned().into(), ..Default::default() };
        let mut body = self.call(ApiKey::SaslHandshake, |body| request.write(body, VERSION)).await?;
        let response = SaslHandshakeResponseData::read(&mut body, VERSION).or(Err(LoginError::NotSasl))?;
        let offered = response.mechanisms.iter().map(ToString::to_string).collect();
        match ErrorCode::from(response.error_code) {
            ErrorCode::None => Ok(()),
            ErrorCode::IllegalSaslState => Err(LoginError::NotSasl),
            _ => Err(LoginError::NotOffered { mechanism, offered }),
        }
    }

    async fn say(&mut self, message: String) -> Result<String, LoginError> {
        let request = SaslAuthenticateRequestData { auth_bytes: message.into(), ..Default::default() };
        let mut body = self.call(ApiKey::SaslAuthenticate, |body| request.write(body, VERSION)).await?;
        let response = SaslAuthenticateResponseData::read(&mut body, VERSION).or(Err(LoginError::NotSasl))?;
        if response.error_code != 0 {
            let words = response.error_message.map(|words| words.to_string());
            return Err(LoginError::Refused(words.unwrap_or_else(|| "it refused the login".into())));
        }
        self.lifetime =
            u64::try_from(response.session_lifetime_ms).ok().filter(|ms| *ms > 0).map(Duration::from_millis);
        Ok(String::from_utf8_lossy(&response.auth_bytes).into_owned())
    }

    async fn call(
        &mut self,
        api_key: ApiKey,
        write: impl FnOnce(&mut BytesMut) -> Result<(), ProtocolError>,
    ) -> Result<Bytes, LoginError> {
        let spec = RequestFrameSpec {
            api_key,
            api_version: VERSION,
            correlation_id: 0,
            client_id: "penstock",
            capacity_hint: 0,
        };
        let frame = encode_request_frame(spec, write).or(Err(LoginError::TooLong))?;
        let envelope = decode_response_envelope(api_key, VERSION, (self.exchange)(frame.freeze()).await?);
        envelope.map(|envelope| envelope.body).or(Err(LoginError::NotSasl))
    }
}
