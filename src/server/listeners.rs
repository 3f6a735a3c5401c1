//! Binds the configured addresses.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use super::ServeError;
use crate::config::{BrokerConfig, Endpoint};
use crate::runtime::socket::{self, ListenOptions};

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

/// Whether each listener's host is this one. Its port is left alone, since a running broker may have it.
pub(super) fn check_hosts(config: &BrokerConfig) -> Result<(), ServeError> {
    let options = ListenOptions { backlog: 1, send_buffer_bytes: None, receive_buffer_bytes: None };
    let kafka = config.listeners.iter().map(|listener| (&listener.bind, "listeners"));
    kafka.chain(config.http_listener.iter().map(|it| (it, "penstock.http.listener"))).try_for_each(|(endpoint, key)| {
        let bound = resolve_and_bind(&Endpoint { port: 0, ..endpoint.clone() }, &options);
        bound.map(drop).map_err(|cause| ServeError::Listen { endpoint: endpoint.clone(), key, cause })
    })
}

fn bind(endpoint: &mut Endpoint, key: &'static str, options: &ListenOptions) -> Result<TcpListener, ServeError> {
    let bound = resolve_and_bind(endpoint, options).and_then(|listener| Ok((listener.local_addr()?.port(), listener)));
    let (port, listener) = bound.map_err(|cause| ServeError::Listen { endpoint: endpoint.clone(), key, cause })?;
    endpoint.port = port;
    Ok(listener)
}

/// As in Kafka, no host means every interface of both families, and a name means its IPv4 address if it has one.
fn resolve_and_bind(endpoint: &Endpoint, options: &ListenOptions) -> io::Result<TcpListener> {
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
