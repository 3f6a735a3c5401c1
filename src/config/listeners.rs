//! Where the broker listens, and the address that it hands out on each listener.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use super::error::{ConfigError, Quoted};
use super::quorum::Roles;
use super::values::Values;

const ADVERTISED: &str = "advertised.listeners";
const CONTROLLER_NAMES: &str = "controller.listener.names";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";
pub(super) const PROTOCOLS: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
const HOST_MAX_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// An IPv6 address has no brackets here. Empty binds every interface.
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    /// Port 0 asks the kernel for a free one.
    pub bind: Endpoint,
    /// It always has a host. Port 0 stands for the port that was bound.
    pub advertised: Endpoint,
    pub is_controller: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Protocol {
    pub has_tls: bool,
    pub has_sasl: bool,
}

impl Endpoint {
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let host = host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(host);
        let without_zone = host.split_once('%').map_or(host, |(address, _)| address);
        let valid = host.len() <= HOST_MAX_BYTES
            && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:%".contains(&byte))
            && (!host.contains(':') || without_zone.parse::<Ipv6Addr>().is_ok());
        Some(Self { host: host.to_owned(), port: port.parse().ok().filter(|_| valid)? })
    }

    fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    /// One port serves two listeners only when one has an IPv4 address and the other an IPv6 address.
    fn collides_with(&self, other: &Self) -> bool {
        let families_differ =
            self.ip().zip(other.ip()).is_some_and(|(ours, theirs)| ours.is_ipv4() != theirs.is_ipv4());
        self.port != 0 && self.port == other.port && !families_differ
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(formatter, "[{}]:{}", self.host, self.port),
            false => write!(formatter, "{}:{}", self.host, self.port),
        }
    }
}

pub(super) fn resolve(values: &Values, roles: Roles, host_name: &str) -> Result<Vec<Listener>, ConfigError> {
    let derived = values.explicit("listeners").is_none() && values.text(ADVERTISED).is_some();
    let key = if derived { ADVERTISED } else { "listeners" };
    let controllers = controller_names(values);
    let mut to_advertise = BTreeMap::from_iter(parse_list(values, ADVERTISED)?);
    let mut listeners = Vec::new();
    for (name, mut bind) in parse_list(values, key)? {
        if derived {
            bind.host.clear();
        }
        let (is_controller, given) = (controllers.contains(&name), to_advertise.remove(&name));
        // As in Kafka, a listener that is left out of a given `advertised.listeners` may bind 0.0.0.0.
        let handed_out = given.is_some() || (!is_controller && values.text(ADVERTISED).is_none());
        let mut advertised = given.unwrap_or_else(|| bind.clone());
        if handed_out && advertised.host == "0.0.0.0" {
            return Err(unreachable_address(values, &name));
        }
        if advertised.host.is_empty() || advertised.ip().is_some_and(|ip| ip.is_unspecified()) {
            advertised.host = host_name.to_owned();
        }
        listeners.push(Listener { name, bind, advertised, is_controller });
    }
    if let Some(name) = to_advertise.keys().next() {
        return Err(values.error(ADVERTISED, format!("{name} is not in \"listeners\"; add it there or remove it here")));
    }
    check_ports(values, key, &listeners)?;
    check_protocols(values, key, &listeners)?;
    match roles.is_controller {
        true => check_controller_listeners(values, &listeners, &controllers)?,
        false => check_way_to_controllers(values, key, &listeners, &controllers)?,
    }
    check_broker_listeners(values, key, &listeners, roles)?;
    Ok(listeners)
}

pub(super) fn controller_names(values: &Values) -> Vec<String> {
    values.list(CONTROLLER_NAMES).into_iter().map(str::to_ascii_uppercase).collect()
}

fn unreachable_address(values: &Values, name: &str) -> ConfigError {
    let key = if values.text(ADVERTISED).is_some() { ADVERTISED } else { "listeners" };
    values.error(key, format!("no client can connect to 0.0.0.0; give {name} a reachable host in {ADVERTISED:?}"))
}

fn parse_list(values: &Values, key: &str) -> Result<Vec<(String, Endpoint)>, ConfigError> {
    let mut parsed: Vec<(String, Endpoint)> = Vec::new();
    for item in values.list(key) {
        let Some((name, endpoint)) = parse_item(item) else {
            let cure = "write NAME://host:port, with an IPv6 host in brackets and a port up to 65535";
            return Err(values.error(key, format!("{} is not a listener; {cure}", Quoted(item))));
        };
        if parsed.iter().any(|(earlier, _)| *earlier == name) {
            return Err(values.error(key, format!("two listeners are named {name}; give each its own name")));
        }
        parsed.push((name, endpoint));
    }
    Ok(parsed)
}

fn parse_item(item: &str) -> Option<(String, Endpoint)> {
    let (name, address) = item.split_once("://")?;
    let valid = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic());
    Some((name.to_ascii_uppercase(), Endpoint::parse(address).filter(|_| valid)?))
}

fn check_ports(values: &Values, key: &str, listeners: &[Listener]) -> Result<(), ConfigError> {
    for (index, Listener { name, bind, .. }) in listeners.iter().enumerate() {
        if let Some(earlier) = listeners[..index].iter().find(|earlier| earlier.bind.collides_with(bind)) {
            let problem = format!("{} and {name} both use port {}; give each its own", earlier.name, bind.port);
            return Err(values.error(key, problem));
        }
    }
    Ok(())
}

fn check_protocols(values: &Values, key: &str, listeners: &[Listener]) -> Result<(), ConfigError> {
    for Listener { name, .. } in listeners {
        if protocol_of(values, name)?.is_none() {
            let problem = format!("{name} has no security protocol; add {name}:PLAINTEXT to {PROTOCOL_MAP:?}");
            return Err(values.error(key, problem));
        }
    }
    Ok(())
}

/// As in Kafka, a controller's listener is PLAINTEXT by default only while no listener is named for a secured protocol.
pub(super) fn protocol_of(values: &Values, name: &str) -> Result<Option<Protocol>, ConfigError> {
    if let Some(protocol) = protocol_map(values)?.get(name) {
        return Ok(Some(Protocol { has_tls: protocol.ends_with("SSL"), has_sasl: protocol.starts_with("SASL") }));
    }
    let named = [parse_list(values, "listeners")?, parse_list(values, ADVERTISED)?].concat();
    let is_any_secured = named.iter().any(|(name, _)| PROTOCOLS[1..].contains(&name.as_str()));
    let has_default = values.explicit(PROTOCOL_MAP).is_none() && controller_names(values).iter().any(|it| it == name);
    Ok((has_default && !is_any_secured).then(Protocol::default))
}

fn protocol_map(values: &Values) -> Result<BTreeMap<String, &'static str>, ConfigError> {
    let entry = |item: &str| {
        let (name, protocol) = item.rsplit_once(':')?;
        let protocol = PROTOCOLS.into_iter().find(|known| known.eq_ignore_ascii_case(protocol.trim()))?;
        Some((name.trim().to_ascii_uppercase(), protocol))
    };
    let mut map = BTreeMap::new();
    for item in values.list(PROTOCOL_MAP).into_iter().filter(|item| !item.is_empty()) {
        let Some((name, protocol)) = entry(item) else {
            let cure = format!("write NAME:PROTOCOL with one of {}", PROTOCOLS.join(", "));
            return Err(values.error(PROTOCOL_MAP, format!("{} names no known protocol; {cure}", Quoted(item))));
        };
        if map.insert(name, protocol).is_some_and(|earlier| earlier != protocol) {
            let problem = format!("{} contradicts an earlier entry; remove one of them", Quoted(item));
            return Err(values.error(PROTOCOL_MAP, problem));
        }
    }
    Ok(map)
}

fn check_controller_listeners(values: &Values, listeners: &[Listener], names: &[String]) -> Result<(), ConfigError> {
    if let Some(name) = names.iter().find(|name| listeners.iter().all(|listener| listener.name != **name)) {
        let problem = format!("{} is not in \"listeners\"; add it there or remove it here", Quoted(name));
        return Err(values.error(CONTROLLER_NAMES, problem));
    }
    Ok(())
}

/// A node that is only a broker has no controller listener. The first name says how it is to speak to the controllers.
fn check_way_to_controllers(
    values: &Values,
    key: &str,
    listeners: &[Listener],
    names: &[String],
) -> Result<(), ConfigError> {
    if let Some(Listener { name, .. }) = listeners.iter().find(|listener| listener.is_controller) {
        let problem = format!("{name} is a controller's listener and this node is only a broker; remove it");
        return Err(values.error(key, problem));
    }
    let Some(name) = names.first() else { return Ok(()) };
    if protocol_of(values, name)?.is_some() {
        return Ok(());
    }
    let problem = format!("{} has no security protocol; give it one in {PROTOCOL_MAP:?}", Quoted(name));
    Err(values.error(CONTROLLER_NAMES, problem))
}

fn check_broker_listeners(values: &Values, key: &str, listeners: &[Listener], roles: Roles) -> Result<(), ConfigError> {
    let problem = match listeners.iter().find(|listener| !listener.is_controller) {
        None if roles.is_broker => "no listener serves clients; add one such as PLAINTEXT://:9092".into(),
        Some(Listener { name, .. }) if !roles.is_broker => {
            format!("{name} is not in {CONTROLLER_NAMES:?} and this node is only a controller; remove it")
        }
        _ => return Ok(()),
    };
    Err(values.error(key, problem))
}

/// The name of the listener on which other nodes reach this broker.
pub(super) fn inter_broker(values: &Values, listeners: &[Listener]) -> Result<Option<String>, ConfigError> {
    const INTER_BROKER: &str = "inter.broker.listener.name";
    const BY_PROTOCOL: &str = "security.inter.broker.protocol";
    let names: Vec<&str> = listeners.iter().filter(|it| !it.is_controller).map(|it| it.name.as_str()).collect();
    let Some(&first) = names.first() else { return Ok(None) };
    let (by_name, by_protocol) = (values.text(INTER_BROKER), values.explicit(BY_PROTOCOL));
    if by_name.zip(by_protocol).is_some_and(|(name, protocol)| !name.eq_ignore_ascii_case(protocol)) {
        return Err(values.error(BY_PROTOCOL, format!("{} says otherwise; remove one", values.cite(INTER_BROKER))));
    }
    let (key, given) = if by_protocol.is_some() { (BY_PROTOCOL, by_protocol) } else { (INTER_BROKER, by_name) };
    let wanted = given.unwrap_or("PLAINTEXT").to_ascii_uppercase();
    let cause = match given {
        _ if names.contains(&wanted.as_str()) => return Ok(Some(wanted)),
        // No other node can join this one, so the choice does not matter.
        None if !values.has_quorum() => return Ok(Some(first.to_owned())),
        None => "no broker listener is named PLAINTEXT",
        Some(_) => "not a broker listener",
    };
    Err(values.error(key, format!("{cause}; set {INTER_BROKER} to one of {}", names.join(", "))))
}
