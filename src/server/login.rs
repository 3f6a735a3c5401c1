//! Takes a new connection through its listener's TLS and SASL. Until then it is a stranger's, and gets little time
//! and memory.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Buf;

use super::connection::Services;
use crate::api::{Client, Hangup};
use crate::runtime::executor;
use crate::runtime::socket::Socket;
use crate::security::{Channel, Unsecured};

/// For the handshake and the login together. Java's clients give up no later.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// A larger frame draws on the budget for bytes that may never come.
const FREE_FRAME_BYTES: usize = 4 << 10;
/// How a TLS handshake begins.
const TLS_START: [u8; 2] = [22, 3];

/// `None` if it is to be closed. A refusal has been logged by then.
pub(super) async fn admit(
    services: &Services,
    socket: &mut Socket,
    (peer, listener): (SocketAddr, usize),
    patience: Duration,
) -> Option<Rc<Client>> {
    let (broker, host) = (&services.broker, peer.ip().to_canonical());
    let client = |user: Option<&str>| Rc::new(Client::new(Rc::clone(broker), listener, host, user));
    let Some(channel) = broker.channel(listener) else { return Some(client(None)) };
    let securing = async {
        let client = client(channel.accept(socket).await?.as_deref());
        log_in(services, socket, channel, &client).await.map(|()| client)
    };
    let patience = services.max_idle.map_or(patience, |max_idle| max_idle.min(patience));
    match executor::timeout(patience, Box::pin(securing)).await {
        Some(Ok(client)) => return Some(client),
        Some(Err(Unsecured::Socket(error))) => tracing::debug!("{peer} is gone before its login: {error}"),
        Some(Err(Unsecured::Refused(cause))) => broker.report_refused_login(listener, host, &cause),
        None => broker.report_refused_login(listener, host, &format_args!("it did not finish within {patience:?}")),
    }
    None
}

async fn log_in(services: &Services, socket: &Socket, channel: &Channel, client: &Client) -> Result<(), Unsecured> {
    while !client.session.is_open() {
        let mut length = socket.receive_exactly(4).await?;
        if length.starts_with(&TLS_START) {
            return Err(Unsecured::Refused(
                "it speaks TLS, and the listener does not; check its security.protocol".into(),
            ));
        }
        let (size_bytes, limit) = (length.get_u32() as usize, channel.max_frame_bytes());
        if size_bytes > limit {
            let cause = format!("a frame of {size_bytes} bytes is not within sasl.server.max.receive.size, {limit}");
            return Err(Unsecured::Refused(cause));
        }
        let no_room = || Unsecured::Refused(format!("there is no room now for its frame of {size_bytes} bytes"));
        let _claim = (size_bytes > FREE_FRAME_BYTES)
            .then(|| services.budgets.try_advance(size_bytes).ok_or_else(no_room))
            .transpose()?;
        let reply = client.answer_stranger(socket.receive_exactly(size_bytes).await?).await.map_err(blame)?;
        socket.send(&mut [reply], false).await?;
        client.session.check_not_refused().map_err(blame)?;
        executor::yield_if_needed().await;
    }
    Ok(())
}

fn blame(hangup: Hangup) -> Unsecured {
    match hangup {
        Hangup::LoginRefused => Unsecured::Socket(ErrorKind::PermissionDenied.into()),
        // A decoder's message could quote a password.
        Hangup::Malformed(_) => Unsecured::Refused("its request is malformed".into()),
        hangup => Unsecured::Refused(hangup.to_string()),
    }
}
