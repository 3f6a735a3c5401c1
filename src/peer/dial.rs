//! Opens a connection to another node, and paces the attempts.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use super::stream::{Connection, HANDSHAKE_PATIENCE, LinkError, STALL_LIMIT};
use super::{Greeting, Hello, Lane, Transport, Verdict};
use crate::config::Endpoint;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::executor;
use crate::runtime::socket::Socket;
use crate::security::Unsecured;
use crate::wire::NodeId;

const LOOKUP_PATIENCE: Duration = Duration::from_secs(15);
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The pause between attempts, which grows until a link has lasted.
pub(super) struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(FIRST_PAUSE)
    }
}

impl Backoff {
    pub fn link_ended(&mut self, up_since: Moment) {
        if Now::read().moment.since(up_since) >= LONGEST_PAUSE {
            *self = Self::default();
        }
    }

    /// Whether attempts have failed for some seconds.
    pub fn is_at_longest(&self) -> bool {
        self.0 == LONGEST_PAUSE
    }

    pub async fn pause(&mut self) {
        executor::sleep(self.0).await;
        self.0 = (self.0 * 5 / 4).min(LONGEST_PAUSE);
    }
}

pub(super) fn wrong_node(meant: NodeId, found: NodeId) -> String {
    format!(
        "the address that was dialed for node {meant} leads to node {found}; \
         correct \"controller.quorum.voters\" or \"advertised.listeners\""
    )
}

impl Transport {
    /// A refusal by either side is logged here.
    pub(super) async fn dial(&self, to: &Endpoint, lane: Lane, meant: Option<NodeId>) -> Result<Connection, LinkError> {
        let (mut socket, address) = self.connect(to).await?;
        socket.give_up_after(STALL_LIMIT)?;
        let handshake = async {
            self.secure(&mut socket, to).await?;
            self.introduce(&socket, lane, meant).await
        };
        let handshake = executor::timeout(HANDSHAKE_PATIENCE, handshake).await;
        let peer = handshake.ok_or(LinkError::Silent)?.inspect_err(|error| match error {
            LinkError::Unwelcome { node, cause } => self.network.complaints.turned_away(address, Some(*node), cause),
            LinkError::RefusedUs(_) | LinkError::Nonsense(_) | LinkError::Insecure(_) => {
                let who = meant.map_or("the node".into(), |node| format!("node {node}"));
                self.network.complaints.warn(format!("no link to {who} at {address}: {error}"));
            }
            _ => {}
        })?;
        Ok(Connection { socket, address, peer })
    }

    /// A voter's address is a controller listener, and any other an inter-broker one.
    async fn secure(&self, socket: &mut Socket, to: &Endpoint) -> Result<(), LinkError> {
        let config = &self.network.config;
        let is_voter = config.quorum.iter().any(|voter| voter.endpoint == *to);
        let name = if is_voter { &config.security.to_controllers } else { &config.inter_broker_listener };
        let Some(channel) = name.as_ref().and_then(|name| self.network.security.channel(name)) else { return Ok(()) };
        Box::pin(channel.dial(socket, &to.host)).await.map_err(|error| match error {
            Unsecured::Socket(error) => error.into(),
            Unsecured::Refused(cause) => LinkError::Insecure(cause),
        })
    }

    async fn introduce(&self, socket: &Socket, lane: Lane, meant: Option<NodeId>) -> Result<Greeting, LinkError> {
        let hello = Hello { greeting: self.greeting().await, lane, shard: self.shard.0, meant };
        socket.send(&mut [hello.frame().into()], false).await?;
        let theirs = match Verdict::read(socket).await? {
            Verdict::Welcome(theirs) => theirs,
            Verdict::Refused(cause) => return Err(LinkError::RefusedUs(cause)),
        };
        let node = theirs.node;
        if let Some(meant) = meant.filter(|meant| *meant != node) {
            return Err(LinkError::Unwelcome { node, cause: wrong_node(meant, node) });
        }
        if (node, theirs.incarnation) == (hello.greeting.node, hello.greeting.incarnation) {
            return Err(LinkError::Ourselves);
        }
        self.host().check_greeting(theirs.clone()).await.map_err(|cause| LinkError::Unwelcome { node, cause })?;
        Ok(theirs)
    }

    async fn connect(&self, to: &Endpoint) -> Result<(Socket, SocketAddr), LinkError> {
        let mut failure = LinkError::Silent;
        for address in self.resolve(to).await? {
            match executor::timeout(CONNECT_PATIENCE, Socket::connect(address)).await {
                Some(Ok(socket)) => return Ok((socket, address)),
                Some(Err(error)) => failure = error.into(),
                None => {}
            }
        }
        Err(failure)
    }

    /// IPv4 addresses come first, since a listener with a name binds that one.
    async fn resolve(&self, endpoint: &Endpoint) -> io::Result<Vec<SocketAddr>> {
        if let Ok(address) = endpoint.host.parse::<IpAddr>() {
            return Ok(vec![(address, endpoint.port).into()]);
        }
        let name = (endpoint.host.clone(), endpoint.port);
        let lookup = async {
            let turn = self.network.lookups.acquire_arc().await;
            let look_up = move || {
                let _turn = turn;
                name.to_socket_addrs()
            };
            self.network.workers.run(look_up).await
        };
        let found = executor::timeout(LOOKUP_PATIENCE, lookup).await;
        let mut addresses: Vec<_> =
            found.ok_or_else(|| io::Error::new(ErrorKind::TimedOut, "the name server does not answer"))??.collect();
        addresses.sort_by_key(SocketAddr::is_ipv6);
        Ok(addresses)
    }
}
