//! The TLS handshake. Its bytes pass through the reactor, and its arithmetic runs on a worker thread.

use std::cell::RefCell;
use std::io::{self, ErrorKind};

use bytes::{Buf, Bytes, BytesMut};
use rustls::AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA, UnsupportedCertificate};
use rustls::Connection;
use rustls::pki_types::CertificateDer;

use super::Socket;
use super::tls::Session;
use crate::runtime::workers::Workers;

const READ_BYTES: usize = 8 << 10;

struct Step {
    connection: Connection,
    unread: BytesMut,
    /// The next flight, or the alert that goes with a failure.
    to_send: Vec<u8>,
    outcome: io::Result<()>,
}

impl Socket {
    /// From here on, all that is read and written is encrypted. Returns the other side's own certificate, if it showed
    /// one. A handshake that is refused is `InvalidData`.
    pub async fn start_tls(
        &mut self,
        mut connection: Connection,
        workers: &Workers,
    ) -> io::Result<Option<CertificateDer<'static>>> {
        let mut unread = BytesMut::new();
        loop {
            let step = workers.run(move || Ok(advance(connection, unread))).await?;
            let sent = self.send(&mut [Bytes::from(step.to_send)], false).await;
            step.outcome.and(sent)?;
            (connection, unread) = (step.connection, step.unread);
            if !connection.is_handshaking() {
                break;
            }
            while unread.is_empty() {
                self.readable().await?;
                unread.reserve(READ_BYTES);
                self.try_receive(&mut unread)?;
            }
        }
        let certificate = connection.peer_certificates().and_then(<[_]>::first).cloned();
        self.tls = Some(Box::new(RefCell::new(Session::new(connection, &unread))));
        Ok(certificate)
    }
}

fn advance(mut connection: Connection, mut unread: BytesMut) -> Step {
    let (mut outcome, mut to_send) = (Ok(()), Vec::new());
    while outcome.is_ok() && connection.is_handshaking() && !unread.is_empty() {
        outcome = take_some(&mut connection, &mut unread);
    }
    while connection.wants_write() && connection.write_tls(&mut to_send).is_ok() {}
    Step { connection, unread, to_send, outcome }
}

fn take_some(connection: &mut Connection, unread: &mut BytesMut) -> io::Result<()> {
    let invalid = |cause: String| io::Error::new(ErrorKind::InvalidData, cause);
    match connection.read_tls(&mut &unread[..]).map_err(|error| invalid(error.to_string()))? {
        0 => return Err(ErrorKind::UnexpectedEof.into()),
        count => unread.advance(count),
    }
    connection.process_new_packets().map(drop).map_err(|error| match error {
        rustls::Error::InvalidMessage(_) => invalid("it does not speak TLS; check its security.protocol".into()),
        rustls::Error::InvalidCertificate(rustls::CertificateError::Other(cause)) => invalid(cause.to_string()),
        rustls::Error::AlertReceived(
            alert @ (BadCertificate | CertificateUnknown | UnknownCA | UnsupportedCertificate),
        ) => invalid(format!("it refused this node's certificate ({alert:?}), and its own log says why")),
        error => invalid(error.to_string()),
    })
}
