//! A node's roles, and the controllers that it founds a cluster with or joins.

use super::broker::BrokerConfig;
use super::error::{ConfigError, Quoted};
use super::listeners::Endpoint;
use super::review::Notice;
use super::values::Values;
use crate::wire::NodeId;

const ROLES: &str = "process.roles";
const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP: &str = "controller.quorum.bootstrap.servers";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Voter {
    /// `None` for an entry of `controller.quorum.bootstrap.servers`.
    pub id: Option<NodeId>,
    pub endpoint: Endpoint,
}

#[derive(Clone, Copy)]
pub(super) struct Roles {
    pub is_broker: bool,
    pub is_controller: bool,
}

pub(super) fn roles(values: &Values) -> Result<Roles, ConfigError> {
    let [is_broker, is_controller] = ["broker", "controller"].map(|role| values.list(ROLES).contains(&role));
    if !is_broker && !is_controller {
        return Err(values.error(ROLES, "the node has no role; set it to broker, controller or broker,controller"));
    }
    if is_broker != is_controller && !values.has_quorum() {
        let problem = format!("a node with one role needs others; list the controllers in {VOTERS:?} or {BOOTSTRAP:?}");
        return Err(values.error(ROLES, problem));
    }
    Ok(Roles { is_broker, is_controller })
}

pub(super) fn resolve(values: &Values, roles: Roles) -> Result<Vec<Voter>, ConfigError> {
    let key = if values.text(VOTERS).is_some() { VOTERS } else { BOOTSTRAP };
    if values.has_quorum() && values.text("controller.listener.names").is_none() {
        return Err(values.error(key, "a quorum needs a listener; name one in \"controller.listener.names\""));
    }
    let mut quorum: Vec<Voter> = Vec::new();
    for item in values.list(key) {
        let voter = parse(key, item).map_err(|form| values.error(key, format!("{} is not {form}", Quoted(item))))?;
        if quorum.iter().any(|earlier| earlier.endpoint == voter.endpoint || (key == VOTERS && earlier.id == voter.id))
        {
            let problem = format!("{} repeats an earlier id or address; give each controller its own", Quoted(item));
            return Err(values.error(key, problem));
        }
        quorum.push(voter);
    }
    if key == VOTERS {
        check_own_vote(values, roles, &quorum)?;
    }
    Ok(quorum)
}

fn parse(key: &str, item: &str) -> Result<Voter, &'static str> {
    let address = |text| Endpoint::parse(text).filter(|endpoint| !endpoint.host.is_empty());
    if key == BOOTSTRAP {
        return address(item).map(|endpoint| Voter { id: None, endpoint }).ok_or("an address; write host:port");
    }
    let parts = item.split_once('@').and_then(|(id, rest)| NodeId::from_wire(id.parse().ok()?).zip(address(rest)));
    parts.map(|(id, endpoint)| Voter { id: Some(id), endpoint }).ok_or("a voter; write id@host:port")
}

fn check_own_vote(values: &Values, roles: Roles, voters: &[Voter]) -> Result<(), ConfigError> {
    let id = NodeId(values.typed("node.id"));
    let problem = match (roles.is_controller, voters.iter().any(|voter| voter.id == Some(id))) {
        (true, false) => format!("node {id} is a controller and is not listed; list it, or correct \"node.id\""),
        (false, true) => format!("node {id} is listed and is no controller; add that role, or correct \"node.id\""),
        _ => return Ok(()),
    };
    Err(values.error(VOTERS, problem))
}

/// For a node that may be a whole cluster.
pub(super) fn too_many_replicas(config: &BrokerConfig) -> impl Iterator<Item = Notice> {
    let may_be_alone = config.is_broker && config.is_controller && config.quorum.len() <= 1;
    [
        ("offsets.topic.replication.factor", "committed offsets get a single replica"),
        ("default.replication.factor", "no topic can be created with the default"),
    ]
    .into_iter()
    .filter(move |(name, _)| may_be_alone && config.values.typed::<i16>(name) > 1)
    .map(|(name, harm)| {
        let key = config.values.cite(name);
        Notice::Warning(format!("{key}: {harm} while this is the only broker; add brokers, or set it to 1"))
    })
}
