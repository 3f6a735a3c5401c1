//! TLS and SASL for a client that is no node, and has its own sockets.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::sasl::{LoginError, OwnLogin};
use super::tls;
use crate::config::ClientConfig;
use crate::runtime::workers::Workers;

pub struct Dialer {
    tls: Option<Arc<rustls::ClientConfig>>,
    login: Option<(OwnLogin, Workers)>,
}

impl Dialer {
    /// Reads the stores. It blocks.
    pub fn open(config: &ClientConfig) -> Result<Self, String> {
        let open = |login| {
            let workers = Workers::start_in_background("login", 1).map_err(|error| error.to_string())?;
            OwnLogin::open(login).map(|login| (login, workers))
        };
        let tls = config.tls.as_ref().map(tls::client_config).transpose()?.flatten();
        Ok(Self { tls, login: config.login.as_ref().map(open).transpose()? })
    }

    pub fn tls(&self) -> Option<Arc<rustls::ClientConfig>> {
        self.tls.clone()
    }

    /// Does nothing without SASL. Returns how long the session lasts, if the server limits that.
    pub async fn log_in(
        &self,
        exchange: impl AsyncFnMut(Bytes) -> io::Result<Bytes>,
    ) -> Result<Option<Duration>, LoginError> {
        match &self.login {
            Some((login, workers)) => login.log_in(exchange, workers).await,
            None => Ok(None),
        }
    }
}
