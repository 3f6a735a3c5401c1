//! This node's login to another, by the requests that any Kafka client sends.

use std::io::{self, ErrorKind};

use bytes::{Buf, Bytes};

use super::{LoginError, Sasl};
use crate::runtime::socket::Socket;
use crate::runtime::workers::Workers;
use crate::security::Unsecured;

const RESPONSE_MAX_BYTES: usize = 64 << 10;
const NOT_SASL: &str =
    "it does not answer as a SASL listener does; compare the two nodes' listener.security.protocol.map";

impl Sasl {
    pub async fn log_in(&self, socket: &Socket, workers: &Workers) -> Result<(), Unsecured> {
        let no_login = || Unsecured::Refused("this node has no login for that listener".into());
        let exchange = async |frame: Bytes| {
            socket.send(&mut [frame], false).await?;
            match socket.receive_exactly(4).await?.get_u32() as usize {
                size_bytes @ ..=RESPONSE_MAX_BYTES => socket.receive_exactly(size_bytes).await,
                _ => Err(io::Error::new(ErrorKind::InvalidData, NOT_SASL)),
            }
        };
        let Err(error) = self.own.as_ref().ok_or_else(no_login)?.log_in(exchange, workers).await else { return Ok(()) };
        Err(Unsecured::Refused(match error {
            LoginError::Socket(error) => return Err(error.into()),
            LoginError::NotSasl => NOT_SASL.into(),
            LoginError::NotOffered { mechanism, .. } => {
                format!("it does not offer {}; compare the two nodes' SASL settings", mechanism.name())
            }
            LoginError::Refused(_) => {
                "it refused this node's login, and its log says why; check this node's JAAS entry".into()
            }
            LoginError::Unproven | LoginError::NoToken(_) | LoginError::TooLong => error.to_string(),
        }))
    }
}
