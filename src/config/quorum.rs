//! Checks that the configured cluster is this one node, as broker and controller.
//!
//! A node that was meant to join others, and started alone, would found a second cluster and take writes for it.

use super::broker::BrokerConfig;
use super::error::{ConfigError, Quoted};
use super::listeners::Endpoint;
use super::review::Notice;
use super::values::Values;
use crate::wire::NodeId;

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP: &str = "controller.quorum.bootstrap.servers";
const ONE_NODE: &str = "a cluster of several nodes is not supported yet";

/// It goes before the listeners' checks, which would blame a node of one role for lacking the other's listener.
pub(super) fn check_roles(values: &Values) -> Result<(), ConfigError> {
    if !["broker", "controller"].iter().all(|role| values.list("process.roles").contains(role)) {
        return Err(values.error("process.roles", format!("{ONE_NODE}; set it to broker,controller")));
    }
    Ok(())
}

pub(super) fn check(config: &BrokerConfig, host_name: &str) -> Result<Vec<Notice>, ConfigError> {
    let values = &config.values;
    if values.has_quorum() && !config.listeners.iter().any(|listener| listener.is_controller) {
        let key = if values.text(VOTERS).is_some() { VOTERS } else { BOOTSTRAP };
        return Err(values.error(key, "a quorum needs a listener; name one in \"controller.listener.names\""));
    }
    let mut notices = Vec::new();
    match values.text(VOTERS) {
        Some(_) => check_voters(config)?,
        None => notices.extend(check_bootstrap_servers(config, host_name)?),
    }
    notices.extend(too_many_replicas(config));
    Ok(notices)
}

fn check_voters(config: &BrokerConfig) -> Result<(), ConfigError> {
    let BrokerConfig { values, node_id, .. } = config;
    let voter_id = |voter: &str| {
        let (id, address) = voter.split_once('@')?;
        Endpoint::parse(address).and(id.parse().ok().map(NodeId))
    };
    let problem = match values.list(VOTERS)[..] {
        [voter] => match voter_id(voter) {
            Some(id) if id == *node_id => return Ok(()),
            Some(id) => format!("voter {id} is not this node, and {ONE_NODE}; make it match \"node.id\" ({node_id})"),
            None => format!("{} is not a voter; write id@host:port", Quoted(voter)),
        },
        _ => format!("{ONE_NODE}; list node {node_id} alone"),
    };
    Err(values.error(VOTERS, problem))
}

/// An entry carries no node id. Its port can show that it is another node; its host may be any name for this one.
fn check_bootstrap_servers(config: &BrokerConfig, host_name: &str) -> Result<Option<Notice>, ConfigError> {
    let values = &config.values;
    let server = match values.list(BOOTSTRAP)[..] {
        [] => return Ok(None),
        [text] => Endpoint::parse(text).ok_or_else(|| values.error(BOOTSTRAP, "not an address; write host:port"))?,
        _ => return Err(values.error(BOOTSTRAP, format!("{ONE_NODE}; list this node alone"))),
    };
    let mut controllers = config.listeners.iter().filter(|listener| listener.is_controller);
    if !controllers.any(|listener| [listener.bind.port, listener.advertised.port].contains(&server.port)) {
        let problem = format!("no controller listener here has that port, and {ONE_NODE}; give this node's address");
        return Err(values.error(BOOTSTRAP, problem));
    }
    let hosts = config.listeners.iter().flat_map(|listener| [&*listener.bind.host, &*listener.advertised.host]);
    let is_ours = hosts.chain(["localhost", host_name]).any(|host| host.eq_ignore_ascii_case(&server.host))
        || server.ip().is_some_and(|ip| ip.is_loopback());
    let doubt = || format!("{}: taken to be this node, since {ONE_NODE}", values.cite(BOOTSTRAP));
    Ok((!is_ours).then(|| Notice::Warning(doubt())))
}

fn too_many_replicas(config: &BrokerConfig) -> impl Iterator<Item = Notice> {
    [
        ("offsets.topic.replication.factor", "committed offsets get a single replica"),
        ("default.replication.factor", "no topic can be created with the default"),
    ]
    .into_iter()
    .filter(|(name, _)| config.values.typed::<i16>(name) > 1)
    .map(|(name, harm)| Notice::Warning(format!("{}: {harm} on one node; set it to 1", config.values.cite(name))))
}
