//! IncrementalAlterConfigs: edits to the keys of topics, of one broker, or of all brokers. Any node takes them.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequestData,
};
use kacrab_protocol::generated::incremental_alter_configs_response::{
    AlterConfigsResourceResponse, IncrementalAlterConfigsResponseData,
};

use super::describe_configs::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC, unknown_resource_type};
use super::{Context, mentions, topic_changes};
use crate::config::{Edit, Overrides, broker_keys_not_in_force, topic_keys_not_in_force};
use crate::controller::{REQUEST_MAX_TOPICS, Reconfigure, Resource, ResourceEdits};
use crate::wire::{ErrorCode, NodeId, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// More than there are keys.
const RESOURCE_MAX_EDITS: usize = 1000;

pub async fn handle(
    context: &Context,
    mut request: IncrementalAlterConfigsRequestData,
) -> IncrementalAlterConfigsResponseData {
    let length = mentions::check_length(&mut request.resources, REQUEST_MAX_TOPICS);
    let asked = mentions::distinct(&request.resources, |asked| (asked.resource_type, asked.resource_name.as_str()));
    let screened = asked.iter().map(|&(asked, is_repeated)| {
        length.clone()?;
        if is_repeated {
            return Err(invalid("the request names this resource more than once; name it once"));
        }
        Ok(ResourceEdits { resource: resource(asked)?, edits: edits(&asked.configs)? })
    });
    let is_dry_run = request.validate_only;
    let results = topic_changes::decide(context, screened, |resources| Reconfigure { resources, is_dry_run }).await;

    let mut responses = Vec::with_capacity(asked.len());
    for ((asked, _), result) in asked.iter().zip(results) {
        if let (Ok(()), Ok(resource), false) = (&result, resource(asked), is_dry_run) {
            log_change(&resource, &asked.configs);
        }
        let (error_code, error_message) = topic_changes::error_fields(&result);
        responses.push(AlterConfigsResourceResponse {
            error_code,
            error_message,
            resource_type: asked.resource_type,
            resource_name: asked.resource_name.clone(),
            ..Default::default()
        });
    }
    IncrementalAlterConfigsResponseData { responses, ..Default::default() }
}

fn resource(asked: &AlterConfigsResource) -> Result<Resource, Refusal> {
    let name = asked.resource_name.as_str();
    match asked.resource_type {
        TOPIC => Ok(Resource::Topic(name.to_owned())),
        BROKER if name.is_empty() => Ok(Resource::Broker(None)),
        BROKER => match name.parse() {
            Ok(id) => Ok(Resource::Broker(Some(NodeId(id)))),
            Err(_) => Err(invalid("a broker's name is its node id; give one, or no name for all brokers")),
        },
        BROKER_LOGGER | CLIENT_METRICS | GROUP => {
            Err(invalid("loggers, client metrics and groups have no keys in Penstock; alter a topic or a broker"))
        }
        other => Err(unknown_resource_type(other)),
    }
}

fn edits(configs: &[AlterableConfig]) -> Result<Vec<(String, Edit)>, Refusal> {
    if configs.len() > RESOURCE_MAX_EDITS {
        return Err(invalid(format!("a resource may have {RESOURCE_MAX_EDITS} edits; send fewer")));
    }
    let edit = |(config, is_repeated): (&AlterableConfig, bool)| {
        let name = config.name.as_str();
        let refuse = |problem: &str| Err(invalid(format!("config {name:?} {problem}")));
        let edit = match (config.config_operation, config.value.as_ref().map(ToString::to_string)) {
            _ if is_repeated => return refuse("is edited more than once; edit it once"),
            (DELETE, _) => Edit::Delete,
            (SET, Some(value)) => Edit::Set(value),
            (APPEND, Some(value)) => Edit::Append(value),
            (SUBTRACT, Some(value)) => Edit::Subtract(value),
            (SET | APPEND | SUBTRACT, None) => return refuse("is null; give it a value, or delete it"),
            _ => return refuse("has an unknown operation; use SET, DELETE, APPEND or SUBTRACT"),
        };
        Ok((name.to_owned(), edit))
    };
    mentions::distinct(configs, |config| config.name.as_str()).into_iter().map(edit).collect()
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}

fn log_change(resource: &Resource, configs: &[AlterableConfig]) {
    let kept = configs.iter().filter(|config| config.config_operation != DELETE);
    let set: Overrides = kept.map(|config| (config.name.to_string(), String::new())).collect();
    let (subject, idle_keys) = match resource {
        Resource::Topic(name) => (format!("topic {name:?}"), topic_keys_not_in_force(&set)),
        Resource::Broker(Some(id)) => (format!("broker {id}"), broker_keys_not_in_force(&set)),
        Resource::Broker(None) => ("every broker".into(), broker_keys_not_in_force(&set)),
    };
    tracing::info!("reconfigured {subject}: {} key(s) edited", configs.len());
    if !idle_keys.is_empty() {
        tracing::warn!("{subject} sets {idle_keys:?}: stored and described, but not in force");
    }
}
