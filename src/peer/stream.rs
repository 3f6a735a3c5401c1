//! Moves frames between a socket and a queue or the host.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use bytes::BytesMut;

use super::codec::{self, Nonsense, Sizes};
use super::queue::{Batch, Queue};
use super::{Greeting, PeerMessage, PeerMetrics, Transport};
use crate::runtime::bell::Bell;
use crate::runtime::executor;
use crate::runtime::socket::Socket;
use crate::wire::NodeId;

pub(super) const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);
/// The kernel ends a link whose peer has taken nothing for this long.
pub(super) const STALL_LIMIT: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 256 << 10;
const LEAST_READ_BYTES: usize = 16 << 10;

/// Why a link did not come up, or ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum LinkError {
    #[error("{}", if .0.kind() == ErrorKind::UnexpectedEof { "it closed the connection".into() } else { .0.to_string() })]
    Socket(#[from] io::Error),
    #[error("it does not answer")]
    Silent,
    #[error(transparent)]
    Nonsense(#[from] Nonsense),
    #[error("it turned this node away: {0:?}")]
    RefusedUs(String),
    #[error("{cause}")]
    Unwelcome { node: NodeId, cause: String },
    /// TLS or SASL failed.
    #[error("{0}")]
    Insecure(String),
    #[error("it is this node")]
    Ourselves,
    #[error("another process has linked with its node id")]
    Displaced,
}

/// A connection that has passed the handshake.
pub(super) struct Connection {
    pub socket: Socket,
    pub address: SocketAddr,
    pub peer: Greeting,
}

/// A queue that wakes its writer.
pub(super) struct Outlet {
    queue: RefCell<Queue>,
    filled: Bell,
    metrics: PeerMetrics,
}

/// Frames on their way out. However that ends, their room is given back.
pub(super) struct Taken<'a> {
    pub batch: Batch,
    outlet: &'a Outlet,
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.outlet.queue.borrow_mut().release(&self.batch);
    }
}

impl Outlet {
    pub fn new(transport: &Transport) -> Self {
        let queue = Queue::new(transport.network.queue_bytes, transport.network.max_frame_bytes);
        Self { queue: queue.into(), filled: Bell::default(), metrics: transport.metrics.clone() }
    }

    pub fn push(&self, message: PeerMessage) {
        if self.queue.borrow_mut().push(message) {
            self.filled.ring();
        } else {
            self.metrics.dropped_messages.inc();
        }
    }

    pub fn push_keepalive(&self) {
        self.queue.borrow_mut().push_keepalive();
        self.filled.ring();
    }

    pub fn is_empty(&self) -> bool {
        self.queue.borrow().is_empty()
    }

    pub fn has_room_to_spare(&self) -> bool {
        self.queue.borrow().has_room_to_spare()
    }

    pub fn clear(&self) {
        self.metrics.dropped_messages.inc_by(self.queue.borrow_mut().clear());
    }

    pub async fn wait(&self) {
        while self.is_empty() {
            self.filled.wait().await;
        }
    }

    pub fn take(&self) -> Option<Taken<'_>> {
        self.queue.borrow_mut().take().map(|batch| Taken { batch, outlet: self })
    }

    /// Writes until the link fails.
    pub async fn write(&self, socket: &Socket) -> LinkError {
        loop {
            while let Some(mut taken) = self.take() {
                if let Err(error) = socket.send(&mut taken.batch.parts, false).await {
                    return error.into();
                }
                self.metrics.sent_bytes.inc_by(taken.batch.size_bytes() as u64);
                executor::yield_if_needed().await;
            }
            self.wait().await;
        }
    }
}

impl Transport {
    /// Delivers what arrives until the link ends, and sets `has_heard` at every read.
    pub(super) async fn read(&self, connection: &Connection, has_heard: &Cell<bool>) -> LinkError {
        let mut reader = Reader { buffer: BytesMut::new(), is_drained: false, is_oversized: false };
        let error = loop {
            match reader.next(self, &connection.socket).await {
                Ok(messages) if messages.is_empty() => {}
                Ok(mut messages) => {
                    self.network.relay.intercept(connection.peer.node, &mut messages);
                    self.host().deliver(connection.peer.node, messages).await;
                }
                Err(error) => break error,
            }
            has_heard.set(true);
            executor::yield_if_needed().await;
        };
        if let LinkError::Nonsense(cause) = &error {
            self.network.complaints.turned_away(connection.address, Some(connection.peer.node), cause);
        }
        error
    }
}

struct Reader {
    buffer: BytesMut,
    /// The last read emptied the socket, so another would only fail.
    is_drained: bool,
    /// The buffer was made for one large frame.
    is_oversized: bool,
}

impl Reader {
    /// The messages that one system call completes.
    async fn next(&mut self, transport: &Transport, socket: &Socket) -> Result<Vec<PeerMessage>, LinkError> {
        let limit_bytes = transport.network.max_frame_bytes;
        if self.is_drained {
            socket.readable().await?;
        }
        self.make_room(Sizes::read(&self.buffer, limit_bytes)?.map_or(0, |sizes| sizes.frame_bytes));
        transport.metrics.received_bytes.inc_by(socket.try_receive(&mut self.buffer)? as u64);
        self.is_drained = self.buffer.len() < self.buffer.capacity();

        let mut messages = Vec::new();
        while let Some(message) = codec::decode(&mut self.buffer, limit_bytes)? {
            messages.push(message);
        }
        if self.is_oversized && !messages.is_empty() {
            self.move_to_buffer_of(0);
        }
        Ok(messages)
    }

    /// A large frame gets a buffer that ends soon after it, so that little of the next has to be moved.
    fn make_room(&mut self, frame_bytes: usize) {
        let missing_bytes = frame_bytes.saturating_sub(self.buffer.len());
        if !self.buffer.try_reclaim(if missing_bytes > 0 { missing_bytes } else { LEAST_READ_BYTES }) {
            self.move_to_buffer_of(BUFFER_BYTES.max(frame_bytes + LEAST_READ_BYTES));
        }
    }

    fn move_to_buffer_of(&mut self, capacity_bytes: usize) {
        let unread = std::mem::replace(&mut self.buffer, BytesMut::with_capacity(capacity_bytes));
        self.buffer.extend_from_slice(&unread);
        self.is_oversized = capacity_bytes > BUFFER_BYTES;
    }
}
