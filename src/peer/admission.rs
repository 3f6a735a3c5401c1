//! The handshake of a node that has dialed this one, and its connection's move to the shard that will read it.

use std::cell::Cell;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::rc::Rc;

use async_lock::SemaphoreGuardArc;

use super::stream::{Connection, HANDSHAKE_PATIENCE, LinkError, STALL_LIMIT};
use super::transport::Task;
use super::{Hello, Lane, Transport, Verdict};
use crate::runtime::executor;
use crate::runtime::mesh::ShardId;
use crate::runtime::socket::{Detached, Socket};

pub(super) struct Admitted {
    socket: Detached,
    address: SocketAddr,
    hello: Hello,
    _slot: SemaphoreGuardArc,
}

impl Transport {
    /// Takes over a connection whose `Opening` was a peer's. Returns when the handshake is over.
    /// `is_shared` says that its listener is also for clients.
    pub async fn admit(&self, socket: Socket, address: SocketAddr, body_bytes: usize, is_shared: bool) {
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        let handshake = executor::timeout(HANDSHAKE_PATIENCE, self.answer(&socket, body_bytes, is_shared)).await;
        match handshake.unwrap_or(Err(LinkError::Silent)) {
            Ok((hello, slot)) => {
                let shard = match hello.lane {
                    Lane::Control => ShardId::FIRST,
                    Lane::Data => ShardId((usize::from(hello.shard) % self.network.shards.shard_count()) as u16),
                };
                let admitted = Admitted { socket: socket.detach(), address, hello, _slot: slot };
                self.network.tell(shard, Task::Adopt(admitted)).await;
            }
            Err(LinkError::Unwelcome { node, cause }) => {
                self.network.complaints.turned_away(address, Some(node), &cause)
            }
            Err(LinkError::Nonsense(cause)) => self.network.complaints.turned_away(address, None, &cause),
            Err(cause) => tracing::debug!("no link with {address}: {cause}"),
        }
    }

    /// For one who has no right to be a peer. Its greeting is not parsed.
    pub async fn turn_away(socket: &Socket, body_bytes: usize, cause: String) {
        let refusing = async {
            // Unread bytes would turn the close into a reset, which may overtake the cause.
            socket.receive_exactly(body_bytes).await?;
            socket.send(&mut [Verdict::Refused(cause).frame().into()], false).await
        };
        executor::timeout(HANDSHAKE_PATIENCE, refusing).await;
    }

    async fn answer(
        &self,
        socket: &Socket,
        body_bytes: usize,
        is_shared: bool,
    ) -> Result<(Hello, SemaphoreGuardArc), LinkError> {
        let (hello, ours) = (Hello::read(socket, body_bytes).await?, self.greeting().await);
        if is_shared && ours.founding_id.is_none() {
            return Err(LinkError::Socket(ErrorKind::NotConnected.into()));
        }
        if (hello.greeting.node, hello.greeting.incarnation) == (ours.node, ours.incarnation) {
            socket.send(&mut [Verdict::Welcome(ours).frame().into()], false).await?;
            return Err(LinkError::Ourselves);
        }
        match self.judge(&hello, is_shared).await {
            Ok(slot) => {
                socket.give_up_after(STALL_LIMIT)?;
                socket.send(&mut [Verdict::Welcome(ours).frame().into()], false).await?;
                Ok((hello, slot))
            }
            Err(cause) => {
                // The log gets its line even if the peer has not waited for the reason.
                drop(socket.send(&mut [Verdict::Refused(cause.clone()).frame().into()], false).await);
                Err(LinkError::Unwelcome { node: hello.greeting.node, cause })
            }
        }
    }

    async fn judge(&self, hello: &Hello, is_shared: bool) -> Result<SemaphoreGuardArc, String> {
        // The founding's id is random, and only a controller listener gives it out. The next check compares it.
        if is_shared && hello.greeting.founding_id.is_none() {
            return Err(format!("node {} has not joined through a controller listener", hello.greeting.node));
        }
        self.host().check_greeting(hello.greeting.clone()).await?;
        let ours = self.network.config.node_id;
        if let Some(meant) = hello.meant.filter(|meant| *meant != ours) {
            return Err(super::dial::wrong_node(meant, ours));
        }
        self.network.inbound_slots.try_acquire_arc().ok_or_else(|| {
            format!("node {ours} has no descriptor left for peers; raise its limit with `ulimit -n` or LimitNOFILE")
        })
    }

    pub(super) async fn adopt(self: Rc<Self>, admitted: Admitted) {
        let Admitted { socket, address, hello, _slot } = admitted;
        let Ok(socket) = socket.attach() else { return };
        let connection = Connection { socket, address, peer: hello.greeting };
        match hello.lane {
            Lane::Control => drop(self.run_control_link(connection).await),
            Lane::Data => drop(self.metrics.count_link(self.read(&connection, &Cell::new(false))).await),
        }
    }
}
