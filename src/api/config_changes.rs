//! What AlterConfigs and IncrementalAlterConfigs share: naming a resource, asking the controller, and the log's lines.

use std::sync::Arc;

use kacrab_protocol::KafkaString;

use super::{Context, access, mentions, topic_changes};
use crate::cluster::Operation;
use crate::config::{
    Edit, Overrides, broker_keys_not_in_force, edit_broker, group_keys_not_in_force, is_of_a_store,
    topic_keys_not_in_force,
};
use crate::controller::{REQUEST_MAX_TOPICS, Reconfigure, Resource, ResourceEdits, Verdicts};
use crate::wire::{ErrorCode, NodeId, Refusal};

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const BROKER_LOGGER: i8 = 8;
pub const CLIENT_METRICS: i8 = 16;
pub const GROUP: i8 = 32;

/// More than there are keys.
const RESOURCE_MAX_EDITS: usize = 1000;

/// A resource as one of the two requests names it.
pub trait Altered {
    const IS_REPLACEMENT: bool;

    /// Its type and its name.
    fn key(&self) -> (i8, &KafkaString);
    fn edits(&self) -> Result<Vec<(String, Edit)>, Refusal>;
}

/// The fields that the two responses have for each resource.
pub type Verdict = (i16, Option<KafkaString>, i8, KafkaString);

pub async fn alter<R: Altered>(context: &Context, mut resources: Vec<R>, is_dry_run: bool) -> Vec<Verdict> {
    let length = mentions::check_length(&mut resources, REQUEST_MAX_TOPICS);
    let asked = mentions::distinct(&resources, |asked| (asked.key().0, asked.key().1.as_str()));
    let screen = |&(asked, is_repeated): &(&R, bool)| {
        length.clone()?;
        authorize(context, Operation::AlterConfigs, asked.key().0, asked.key().1.as_str())?;
        let resource = resource(asked.key().0, asked.key().1.as_str(), is_repeated)?;
        Ok(ResourceEdits { resource, edits: asked.edits()?, is_replacement: R::IS_REPLACEMENT })
    };
    let mut screened: Vec<_> = asked.iter().map(screen).collect();
    for edits in &mut screened {
        if let Ok(asked) = edits
            && let Err(refusal) = check_stores(context, asked).await
        {
            *edits = Err(refusal);
        }
    }
    let results = decide(context, screened, is_dry_run).await;
    let verdicts = asked.iter().zip(results).map(|((asked, _), result)| {
        let ((code, message), (kind, name)) = (topic_changes::error_fields(&result), asked.key());
        (code, message, kind, name.clone())
    });
    verdicts.collect()
}

/// Gives one result for each of `screened`, in order.
async fn decide(context: &Context, screened: Vec<Result<ResourceEdits, Refusal>>, is_dry_run: bool) -> Verdicts<()> {
    let summaries: Vec<_> = screened.iter().map(|asked| asked.as_ref().ok().map(Summary::of)).collect();
    let results = topic_changes::decide(context, screened, |resources| Reconfigure { resources, is_dry_run }).await;
    let made = summaries.into_iter().zip(&results).filter(|(_, result)| result.is_ok() && !is_dry_run);
    made.filter_map(|(summary, _)| summary).for_each(|summary| summary.log(context));
    results
}

/// Whatever is neither a topic nor a group belongs to the cluster.
pub fn authorize(context: &Context, operation: Operation, kind: i8, name: &str) -> Result<(), Refusal> {
    let allowed = match kind {
        TOPIC => context.access.topic(operation, name),
        GROUP => context.access.group(operation, name),
        _ => context.access.cluster(operation),
    };
    allowed.map_err(access::denied)
}

/// Only a node itself can try the key stores that it is told to use.
async fn check_stores(context: &Context, asked: &ResourceEdits) -> Result<(), Refusal> {
    let (image, own) = (context.image(), Some(context.config().node_id));
    match asked.resource {
        Resource::Broker(node) if asked.edits.iter().any(|(name, _)| is_of_a_store(name)) && node != own => {
            return Err(invalid(
                "a key store or trust store is one node's; name that node, and send the request to it",
            ));
        }
        Resource::Broker(node) if node == own => {}
        _ => return Ok(()),
    }
    let kept = if asked.is_replacement { Overrides::new() } else { image.broker_overrides(own).clone() };
    let edited = edit_broker(&kept, &asked.edits)?;
    let is_idle = |name: &str| is_of_a_store(name) && !context.config().security.has_tls_for(name);
    if let Some((name, _)) = asked.edits.iter().find(|(name, _)| edited.contains_key(name) && is_idle(name)) {
        return Err(invalid(format!(
            "{name:?} is for no listener of this node that speaks TLS; check the listener's name"
        )));
    }
    let config = context.config().with_dynamic(&edited, image.broker_overrides(None));
    let security = Arc::clone(&context.broker.security);
    let check = move || security.check_stores(&config.security).map_err(std::io::Error::other);
    context.broker.shard.disk.workers.run(check).await.map_err(|problem| invalid(problem.to_string()))
}

fn resource(kind: i8, name: &str, is_repeated: bool) -> Result<Resource, Refusal> {
    match kind {
        _ if is_repeated => Err(invalid("the request names this resource more than once; name it once")),
        TOPIC | GROUP if name.is_empty() => Err(invalid("the resource's name is empty; give one")),
        TOPIC => Ok(Resource::Topic(name.to_owned())),
        GROUP => Ok(Resource::Group(name.to_owned())),
        BROKER if name.is_empty() => Ok(Resource::Broker(None)),
        BROKER => match name.parse() {
            Ok(id @ 0..) => Ok(Resource::Broker(Some(NodeId(id)))),
            _ => Err(invalid("a broker's name is its node id; give one, or no name for all brokers")),
        },
        BROKER_LOGGER | CLIENT_METRICS => {
            Err(invalid("loggers and client metrics have no keys in Penstock; alter a topic, a group or a broker"))
        }
        other => Err(unknown_resource_type(other)),
    }
}

/// `edit` refuses with words that follow the key's name.
pub fn edits<T>(
    configs: &[T],
    name: impl Fn(&T) -> &KafkaString,
    edit: impl Fn(&T) -> Result<Edit, &'static str>,
) -> Result<Vec<(String, Edit)>, Refusal> {
    if configs.len() > RESOURCE_MAX_EDITS {
        return Err(invalid(format!("a resource may have {RESOURCE_MAX_EDITS} edits; send fewer")));
    }
    let named = |(config, is_repeated): (&T, bool)| {
        let name = name(config).as_str();
        let edit = if is_repeated { Err("is named more than once; name it once") } else { edit(config) };
        Ok((name.to_owned(), edit.map_err(|problem| invalid(format!("config {name:?} {problem}")))?))
    };
    mentions::distinct(configs, |config| name(config).as_str()).into_iter().map(named).collect()
}

pub fn unknown_resource_type(kind: i8) -> Refusal {
    invalid(format!(
        "resource type {kind} is unknown; use {TOPIC} for a topic, {BROKER} for a broker or {GROUP} for a group"
    ))
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}

/// What the log says of a change. It holds no values.
struct Summary {
    resource: Resource,
    names: Vec<String>,
    set: Overrides,
}

impl Summary {
    fn of(asked: &ResourceEdits) -> Self {
        let kept = asked.edits.iter().filter(|(_, edit)| *edit != Edit::Delete);
        let set = kept.map(|(name, _)| (name.clone(), String::new())).collect();
        Self {
            resource: asked.resource.clone(),
            names: asked.edits.iter().map(|(name, _)| name.clone()).collect(),
            set,
        }
    }

    fn log(self, context: &Context) {
        let (subject, idle_keys) = match &self.resource {
            Resource::Topic(name) => (format!("topic {name:?}"), topic_keys_not_in_force(&self.set)),
            Resource::Group(name) => (format!("group {name:?}"), group_keys_not_in_force(&self.set)),
            Resource::Broker(Some(id)) => (format!("broker {id}"), broker_keys_not_in_force(&self.set)),
            Resource::Broker(None) => ("every broker".into(), broker_keys_not_in_force(&self.set)),
        };
        tracing::info!("{:?} reconfigured {subject}: {:?}", context.access.requester.principal(), self.names);
        if !idle_keys.is_empty() {
            tracing::warn!("{subject} sets {idle_keys:?}: stored and described, but not in force");
        }
    }
}
