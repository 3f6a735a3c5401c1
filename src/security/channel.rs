//! One listener name's TLS and SASL, for the connections that come in on it and for those that are dialed to peers.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use super::sasl::{Admission, Credentials, Exchange, LoginFailure, Progress, Sasl};
use super::tls::Tls;
use crate::cluster::Credential;
use crate::config::{ChannelConfig, Mechanism, Secret};
use crate::runtime::socket::Socket;
use crate::runtime::workers::Workers;
use crate::wire::ScramHash;

pub struct Channel {
    pub(super) tls: Option<Tls>,
    sasl: Option<Arc<Sasl>>,
    /// For the connections that come in.
    workers: Workers,
    dialers: Workers,
}

/// Why a connection did not get through TLS or SASL.
#[derive(Debug, thiserror::Error)]
pub enum Unsecured {
    #[error(transparent)]
    Socket(io::Error),
    /// By either side.
    #[error("{0}")]
    Refused(String),
}

impl From<io::Error> for Unsecured {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidData => Self::Refused(error.to_string()),
            _ => Self::Socket(error),
        }
    }
}

impl Channel {
    pub(super) fn open(name: &str, config: &ChannelConfig, [workers, dialers]: [Workers; 2]) -> Result<Self, String> {
        let tls = config.tls.as_ref().map(|tls| Tls::open(name, tls)).transpose()?;
        let sasl = config.sasl.as_ref().map(Sasl::open).transpose()?.map(Arc::new);
        Ok(Self { tls, sasl, workers, dialers })
    }

    /// Shakes hands if the listener has TLS. Returns the user that a certificate names, unless SASL is to name one.
    pub async fn accept(&self, socket: &mut Socket) -> Result<Option<String>, Unsecured> {
        let Some(tls) = &self.tls else { return Ok(None) };
        let certificate = socket.start_tls(tls.accept()?, &self.workers).await.map_err(in_handshake)?;
        let Some(certificate) = certificate.filter(|_| self.sasl.is_none()) else { return Ok(None) };
        let names = Arc::clone(&tls.names);
        self.workers.run(move || Ok(names.user_of(&certificate))).await?.map(Some).map_err(Unsecured::Refused)
    }

    /// Secures a connection to another node, as a Kafka client would.
    pub async fn dial(&self, socket: &mut Socket, host: &str) -> Result<(), Unsecured> {
        if let Some(tls) = &self.tls {
            let connect = tls.connect(host);
            socket.start_tls(self.dialers.run(connect).await?, &self.dialers).await.map_err(in_handshake)?;
        }
        match &self.sasl {
            Some(sasl) => sasl.log_in(socket, &self.dialers).await,
            None => Ok(()),
        }
    }

    /// Whether it asks for certificates.
    pub fn checks_clients(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.checks_clients)
    }

    pub fn has_sasl(&self) -> bool {
        self.sasl.is_some()
    }

    pub fn mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        self.sasl.iter().flat_map(|sasl| sasl.mechanisms())
    }

    /// Of a request before the login.
    pub fn max_frame_bytes(&self) -> usize {
        self.sasl.as_ref().map_or(0, |sasl| sasl.max_frame_bytes)
    }

    pub fn failure_delay(&self) -> Duration {
        self.sasl.as_ref().map_or(Duration::ZERO, |sasl| sasl.failure_delay)
    }

    /// The SCRAM user as whom this node logs in to the others.
    pub fn own_credential(&self) -> Option<(&str, ScramHash, &Credential)> {
        self.sasl.as_ref()?.own_credential()
    }

    /// Judges a password, or a token, as it would a client's login with it.
    pub async fn check(
        &self,
        mechanism: Mechanism,
        user: &str,
        secret: &Secret,
        credentials: Credentials,
    ) -> Result<Admission, LoginFailure> {
        let (sasl, user, secret) =
            (self.sasl.clone().ok_or(LoginFailure::Unavailable)?, user.to_owned(), secret.clone());
        let check = self.workers.run(move || Ok(sasl.check(mechanism, (&user, &secret), &credentials)));
        check.await.unwrap_or(Err(LoginFailure::Unavailable))
    }

    /// Takes a client's next message.
    pub async fn step(
        &self,
        exchange: Exchange,
        message: Vec<u8>,
        credentials: Credentials,
    ) -> Result<Progress, LoginFailure> {
        let sasl = self.sasl.clone().ok_or(LoginFailure::Unavailable)?;
        let step = self.workers.run(move || Ok(sasl.step(exchange, &message, &credentials)));
        step.await.unwrap_or(Err(LoginFailure::Unavailable))
    }
}

fn in_handshake(error: io::Error) -> Unsecured {
    match error.into() {
        Unsecured::Refused(cause) => Unsecured::Refused(format!("the TLS handshake failed: {cause}")),
        other => other,
    }
}
