//! Binds the configured addresses.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use super::ServeError;
use crate::config::{BrokerConfig, Endpoint};
use crate::runtime::socket::{self, ListenOptions};

/// The kernel frees an ended broker's ports a moment after the process, once its rings are torn down.
const PATIENCE: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(5);

pub(super) struct Bound {
    /// One for each configured listener.
    pub kafka: Vec<TcpListener>,
    pub http: Option<TcpListener>,
}

/// A port of 0 in the configuration is replaced by the one that the kernel chose.
pub(super) fn bind_all(config: &mut BrokerConfig) -> Result<Bound, ServeError> {
    let options = ListenOptions {
        backlog: config.listen_backlog,
        send_buffer_bytes: config.socket_send_buffer_bytes,
        receive_buffer_bytes: config.socket_receive_buffer_bytes,
    };
    let mut kafka = Vec::new();
    for listener in &mut config.listeners {
        kafka.push(bind(&mut listener.bind, "listeners", &options)?);
        if listener.advertised.port == 0 {
            listener.advertised.port = listener.bind.port;
        }
    }
    let http =
        config.http_listener.as_mut().map(|endpoint| bind(endpoint, "penstock.http.listener", &options)).transpose()?;
    Ok(Bound { kafka, http })
}

fn bind(endpoint: &mut Endpoint, key: &'static str, options: &ListenOptions) -> Result<TcpListener, ServeError> {
    let start = Instant::now();
    loop {
        match bind_once(endpoint, options).and_then(|listener| Ok((listener.local_addr()?.port(), listener))) {
            Ok((port, listener)) => {
                endpoint.port = port;
                return Ok(listener);
            }
            Err(cause) if cause.kind() == ErrorKind::AddrInUse && start.elapsed() < PATIENCE => {
                thread::sleep(RETRY_INTERVAL)
            }
            Err(cause) => return Err(ServeError::Listen { endpoint: endpoint.clone(), key, cause }),
        }
    }
}

/// As in Kafka, no host means every interface of both families, and a name means its IPv4 address if it has one.
fn bind_once(endpoint: &Endpoint, options: &ListenOptions) -> io::Result<TcpListener> {
    if endpoint.host.is_empty() {
        return match socket::listen((Ipv6Addr::UNSPECIFIED, endpoint.port).into(), options) {
            Err(error) if error.kind() != ErrorKind::AddrInUse => {
                socket::listen((Ipv4Addr::UNSPECIFIED, endpoint.port).into(), options)
            }
            bound => bound,
        };
    }
    let address = (endpoint.host.as_str(), endpoint.port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    socket::listen(address.ok_or(ErrorKind::AddrNotAvailable)?, options)
}
