//! What AlterConfigs and IncrementalAlterConfigs share: naming a resource, asking the controller, and the log's lines.

use kacrab_protocol::KafkaString;

use super::{Context, mentions, topic_changes};
use crate::config::{Edit, Overrides, broker_keys_not_in_force, group_keys_not_in_force, topic_keys_not_in_force};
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
        let resource = resource(asked.key().0, asked.key().1.as_str(), is_repeated)?;
        Ok(ResourceEdits { resource, edits: asked.edits()?, is_replacement: R::IS_REPLACEMENT })
    };
    let results = decide(context, asked.iter().map(screen).collect(), is_dry_run).await;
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
    made.filter_map(|(summary, _)| summary).for_each(Summary::log);
    results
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
    edit_count: usize,
    set: Overrides,
}

impl Summary {
    fn of(asked: &ResourceEdits) -> Self {
        let kept = asked.edits.iter().filter(|(_, edit)| *edit != Edit::Delete);
        let set = kept.map(|(name, _)| (name.clone(), String::new())).collect();
        Self { resource: asked.resource.clone(), edit_count: asked.edits.len(), set }
    }

    fn log(self) {
        let (subject, idle_keys) = match &self.resource {
            Resource::Topic(name) => (format!("topic {name:?}"), topic_keys_not_in_force(&self.set)),
            Resource::Group(name) => (format!("group {name:?}"), group_keys_not_in_force(&self.set)),
            Resource::Broker(Some(id)) => (format!("broker {id}"), broker_keys_not_in_force(&self.set)),
            Resource::Broker(None) => ("every broker".into(), broker_keys_not_in_force(&self.set)),
        };
        tracing::info!("reconfigured {subject}: {} key(s) edited", self.edit_count);
        if !idle_keys.is_empty() {
            tracing::warn!("{subject} sets {idle_keys:?}: stored and described, but not in force");
        }
    }
}
