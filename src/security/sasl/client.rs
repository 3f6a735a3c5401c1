//! This node's login to another, by the requests that any Kafka client sends.

use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use bytes::{Buf, Bytes, BytesMut};
use jsonwebtoken::get_current_timestamp;
use kacrab_protocol::ProtocolError;
use kacrab_protocol::frame::{RequestFrameSpec, decode_response_envelope, encode_request_frame_body};
use kacrab_protocol::generated::{
    ApiKey, SaslAuthenticateRequestData, SaslAuthenticateResponseData, SaslHandshakeRequestData,
    SaslHandshakeResponseData,
};

use super::issuer::Endpoint;
use super::scram::{self, Prover};
use super::{Sasl, bearer, plain};
use crate::cluster::Credential;
use crate::config::{Login, Mechanism, Secret, TokenSource};
use crate::runtime::socket::Socket;
use crate::runtime::workers::Workers;
use crate::security::Unsecured;
use crate::wire::ScramHash;

const VERSION: i16 = 1;
const RESPONSE_MAX_BYTES: usize = 64 << 10;
const NOT_SASL: &str =
    "it does not answer as a SASL listener does; compare the two nodes' listener.security.protocol.map";

pub(super) enum OwnLogin {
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

pub(super) struct Tokens {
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

    pub fn credential(&self) -> Option<(&str, ScramHash, &Credential)> {
        if let Self::Scram { hash, user, credential, .. } = self { Some((user, *hash, credential)) } else { None }
    }
}

impl Tokens {
    fn get(&self) -> Result<String, Unsecured> {
        let (mut latest, now) = (self.latest.lock().unwrap_or_else(PoisonError::into_inner), get_current_timestamp());
        if now >= latest.1 || self.endpoint.is_file() {
            let token = self.endpoint.token(&self.source).map_err(|cause| {
                let cure = "check sasl.oauthbearer.token.endpoint.url, and this node's client id and secret";
                Unsecured::Refused(format!("cannot get a token from {}: {cause}; {cure}", self.endpoint))
            })?;
            let claims = jsonwebtoken::dangerous::insecure_decode::<serde_json::Value>(&token).map(|it| it.claims);
            let expiry = claims.ok().and_then(|claims| claims["exp"].as_u64()).unwrap_or(now);
            *latest = (token, now + expiry.saturating_sub(now) / 2);
        }
        Ok(latest.0.clone())
    }
}

impl Sasl {
    pub async fn log_in(&self, socket: &Socket, workers: &Workers) -> Result<(), Unsecured> {
        match self.own.as_ref().ok_or_else(|| refused("this node has no login for that listener"))? {
            OwnLogin::Plain { user, password } => {
                choose(socket, Mechanism::Plain).await?;
                say(socket, plain::message(user, password)).await.map(drop)
            }
            OwnLogin::Scram { hash, user, password, .. } => {
                choose(socket, Mechanism::Scram(*hash)).await?;
                let prover = Prover::new(*hash, user, password)?;
                let challenge = say(socket, prover.first_message()).await?;
                let (proof, expected) =
                    workers.run(move || Ok(prover.prove(&challenge))).await?.ok_or_else(|| refused(NOT_SASL))?;
                let answer = say(socket, proof).await?;
                verify_slices_are_equal(answer.as_bytes(), expected.as_bytes())
                    .map_err(|_| refused("it cannot show that it knows this node's SCRAM credential"))
            }
            OwnLogin::Bearer { tokens, fetcher } => {
                let tokens = Arc::clone(tokens);
                let token = fetcher.run(move || Ok(tokens.get())).await??;
                choose(socket, Mechanism::Bearer).await?;
                if say(socket, bearer::message(&token)).await?.is_empty() {
                    return Ok(());
                }
                say(socket, "\u{1}".into()).await.and(Err(refused("it refused this node's token")))
            }
        }
    }
}

fn refused(cause: &str) -> Unsecured {
    Unsecured::Refused(cause.into())
}

async fn choose(socket: &Socket, mechanism: Mechanism) -> Result<(), Unsecured> {
    let request = SaslHandshakeRequestData { mechanism: mechanism.name().to_owned().into(), ..Default::default() };
    let mut body = call(socket, ApiKey::SaslHandshake, |body| request.write(body, VERSION)).await?;
    match SaslHandshakeResponseData::read(&mut body, VERSION).map_err(|_| refused(NOT_SASL))?.error_code {
        0 => Ok(()),
        _ => Err(refused(&format!("it does not offer {}; compare the two nodes' SASL settings", mechanism.name()))),
    }
}

async fn say(socket: &Socket, message: String) -> Result<String, Unsecured> {
    let request = SaslAuthenticateRequestData { auth_bytes: message.into(), ..Default::default() };
    let mut body = call(socket, ApiKey::SaslAuthenticate, |body| request.write(body, VERSION)).await?;
    let response = SaslAuthenticateResponseData::read(&mut body, VERSION).map_err(|_| refused(NOT_SASL))?;
    match response.error_code {
        0 => Ok(String::from_utf8_lossy(&response.auth_bytes).into_owned()),
        _ => Err(refused("it refused this node's login, and its log says why; check this node's JAAS entry")),
    }
}

async fn call(
    socket: &Socket,
    api_key: ApiKey,
    write: impl FnOnce(&mut BytesMut) -> Result<(), ProtocolError>,
) -> Result<Bytes, Unsecured> {
    let spec =
        RequestFrameSpec { api_key, api_version: VERSION, correlation_id: 0, client_id: "penstock", capacity_hint: 0 };
    let mut body = BytesMut::new();
    let frame = write(&mut body).ok().and_then(|()| encode_request_frame_body(spec, &body).ok());
    socket.send(&mut [frame.ok_or_else(|| refused("this node's login is too long"))?.into()], false).await?;
    let size_bytes = socket.receive_exactly(4).await?.get_u32() as usize;
    if size_bytes > RESPONSE_MAX_BYTES {
        return Err(refused(NOT_SASL));
    }
    let envelope = decode_response_envelope(api_key, VERSION, socket.receive_exactly(size_bytes).await?);
    envelope.map(|envelope| envelope.body).map_err(|_| refused(NOT_SASL))
}
