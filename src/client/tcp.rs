//! The transport over sockets, with TLS and SASL. A connection carries one request at a time, and is then kept.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use kacrab_protocol::generated::ApiKey;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use super::{Broker, Error, Node, Result, Transport};
use crate::config::{ClientConfig, Endpoint};
use crate::security::{Dialer, LoginError};
use crate::wire::{ErrorCode, NodeId};

const RESPONSE_MAX_BYTES: u32 = 256 << 20;
const IDLE_MAX_CONNECTIONS: usize = 256;
/// Brokers close a connection that has been idle for ten minutes.
const IDLE_MAX: Duration = Duration::from_secs(240);
const PROTOCOL_HINT: &str = "compare the listener's protocol with security.protocol in the --command-config file";

trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

struct Connection {
    address: Endpoint,
    stream: BufReader<Box<dyn Stream>>,
    used_at: Instant,
    /// Shortly before the broker would demand a new login.
    expires_at: Option<Instant>,
}

pub struct Tcp {
    dialer: Dialer,
    connect_timeout: Duration,
    /// The bootstrap servers, then the brokers that were learnt. One that fails goes to the back.
    candidates: RefCell<Vec<Endpoint>>,
    brokers: RefCell<BTreeMap<NodeId, Endpoint>>,
    idle: RefCell<Vec<Connection>>,
    has_been_answered: Cell<bool>,
}

/// Sends a candidate to the back, also when the client drops an exchange with a node that hangs.
struct Attempt<'a> {
    candidates: &'a RefCell<Vec<Endpoint>>,
    address: &'a Endpoint,
    has_failed: bool,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.candidates.borrow_mut().sort_by_key(|it| self.has_failed && it == self.address);
    }
}

impl Tcp {
    /// Reads the key store and the trust store, and connects to nothing yet.
    pub fn new(bootstrap: Vec<Endpoint>, config: &ClientConfig) -> Result<Self> {
        let dialer = Dialer::open(config).map_err(|problem| Error::new(ErrorCode::InvalidConfig, problem))?;
        let (candidates, (brokers, idle, has_been_answered)) = (RefCell::new(bootstrap), Default::default());
        Ok(Self { dialer, connect_timeout: config.connect_timeout, candidates, brokers, idle, has_been_answered })
    }

    async fn exchange_with_any(&self, frame: Bytes) -> Result<Bytes> {
        let (candidates, mut causes) = (self.candidates.borrow().clone(), Vec::new());
        for address in candidates {
            let mut attempt = Attempt { candidates: &self.candidates, address: &address, has_failed: true };
            match self.exchange_with(&address, &frame).await {
                Err(error) if error.code == ErrorCode::NetworkException => causes.push(error.message),
                outcome => {
                    attempt.has_failed = false;
                    return outcome;
                }
            }
        }
        // A cluster that was never reached is more likely misnamed than restarting, so the user hears at once.
        Err(match self.has_been_answered.get() {
            true => Error::new(ErrorCode::NetworkException, causes.join("; ")),
            false => Error::new(ErrorCode::BrokerNotAvailable, causes.join("; ")),
        })
    }

    async fn exchange_with(&self, address: &Endpoint, frame: &[u8]) -> Result<Bytes> {
        let mut connection = match self.take_idle(address) {
            Some(connection) => connection,
            None => timeout(self.connect_timeout, self.connect(address))
                .await
                .unwrap_or_else(|_| Err(self.unreachable(address, &ErrorKind::TimedOut.into())))?,
        };
        // The kernel accepts connections for a broker that hangs, so its first answer counts as part of connecting.
        let is_greeting = frame.get(4..6) == Some(&(ApiKey::ApiVersions as i16).to_be_bytes());
        let response =
            timeout(if is_greeting { self.connect_timeout } else { Duration::MAX }, connection.exchange(frame));
        let response = response.await.map_err(|_| self.unreachable(address, &ErrorKind::TimedOut.into()))?;
        let response = response.map_err(|cause| self.broken(address, &cause))?;
        // A listener that wants a login answers the greeting, and hangs up on the next request.
        self.has_been_answered.set(self.has_been_answered.get() || !is_greeting);
        let mut idle = self.idle.borrow_mut();
        if idle.len() < IDLE_MAX_CONNECTIONS {
            idle.push(connection);
        }
        Ok(response)
    }

    fn take_idle(&self, address: &Endpoint) -> Option<Connection> {
        let (mut idle, now) = (self.idle.borrow_mut(), Instant::now());
        idle.retain(|it| now < it.used_at + IDLE_MAX && it.expires_at.is_none_or(|expiry| now < expiry));
        let place = idle.iter().rposition(|it| it.address == *address)?;
        Some(idle.remove(place))
    }

    async fn connect(&self, address: &Endpoint) -> Result<Connection> {
        let socket = TcpStream::connect((address.host.as_str(), address.port)).await;
        let socket = socket.and_then(|socket| socket.set_nodelay(true).map(|()| socket));
        let socket = socket.map_err(|cause| self.unreachable(address, &cause))?;
        let stream: Box<dyn Stream> = match self.dialer.tls() {
            None => Box::new(socket),
            Some(config) => {
                let name = ServerName::try_from(address.host.clone());
                let name =
                    name.map_err(|cause| self.broken(address, &io::Error::new(ErrorKind::InvalidData, cause)))?;
                let stream = TlsConnector::from(config).connect(name, socket).await;
                Box::new(stream.map_err(|cause| self.broken(address, &cause))?)
            }
        };
        let (stream, used_at) = (BufReader::new(stream), Instant::now());
        let mut connection = Connection { address: address.clone(), stream, used_at, expires_at: None };
        let lifetime = self.dialer.log_in(async |frame: Bytes| connection.exchange(&frame).await).await;
        let lifetime = lifetime.map_err(|error| match error {
            LoginError::Socket(cause) => self.broken(address, &cause),
            error => Error::new(ErrorCode::SaslAuthenticationFailed, format!("cannot log in to {address}: {error}")),
        })?;
        connection.expires_at = lifetime.and_then(|lifetime| used_at.checked_add(lifetime.mul_f32(0.8)));
        Ok(connection)
    }

    fn unreachable(&self, address: &Endpoint, cause: &io::Error) -> Error {
        let cure = match self.has_been_answered.get() {
            true => "the broker is down, or its advertised.listeners cannot be reached from here",
            false => "start a broker there, or name one with --bootstrap-server",
        };
        Error::new(ErrorCode::NetworkException, format!("cannot connect to {address}: {cause}; {cure}"))
    }

    fn broken(&self, address: &Endpoint, cause: &io::Error) -> Error {
        // The others to this node are likely to be dead too.
        self.idle.borrow_mut().retain(|it| it.address != *address);
        if cause.kind() == ErrorKind::InvalidData {
            let message = format!("cannot talk to {address}: {cause}; {PROTOCOL_HINT}, and check its ssl.* keys");
            return Error::new(ErrorCode::SaslAuthenticationFailed, message);
        }
        let cause = if cause.kind() == ErrorKind::UnexpectedEof { "it hung up".into() } else { cause.to_string() };
        let hint = if self.brokers.borrow().is_empty() { format!("; {PROTOCOL_HINT}") } else { String::new() };
        Error::new(ErrorCode::NetworkException, format!("lost the connection to {address}: {cause}{hint}"))
    }
}

impl Connection {
    async fn exchange(&mut self, frame: &[u8]) -> io::Result<Bytes> {
        self.stream.write_all(frame).await?;
        self.stream.flush().await?;
        let size_bytes = self.stream.read_u32().await?;
        if size_bytes > RESPONSE_MAX_BYTES {
            return Err(io::Error::new(ErrorKind::InvalidData, "its answer is not in Kafka's protocol"));
        }
        let mut response = vec![0; size_bytes as usize];
        self.stream.read_exact(&mut response).await?;
        self.used_at = Instant::now();
        Ok(response.into())
    }
}

impl Transport for Tcp {
    fn exchange(&self, to: Node, frame: Bytes) -> LocalBoxFuture<'_, Result<Bytes>> {
        let Node::Broker(id) = to else { return self.exchange_with_any(frame).boxed_local() };
        let address = self.brokers.borrow().get(&id).cloned();
        let down = move || Error::new(ErrorCode::NetworkException, format!("broker {id} is down"));
        async move { self.exchange_with(&address.ok_or_else(down)?, &frame).await }.boxed_local()
    }

    fn learn(&self, broker: &Broker) {
        let address = Endpoint { host: broker.host.clone(), port: broker.port };
        let mut candidates = self.candidates.borrow_mut();
        if !candidates.contains(&address) {
            candidates.push(address.clone());
        }
        self.brokers.borrow_mut().insert(broker.id, address);
    }
}
