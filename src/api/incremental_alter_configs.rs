//! IncrementalAlterConfigs: edits to the keys of topics, groups, one broker or all brokers. Any node takes them.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequestData,
};
use kacrab_protocol::generated::incremental_alter_configs_response::{
    AlterConfigsResourceResponse, IncrementalAlterConfigsResponseData,
};

use super::{Context, config_changes, mentions, topic_changes};
use crate::config::Edit;
use crate::controller::{REQUEST_MAX_TOPICS, ResourceEdits};

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub async fn handle(
    context: &Context,
    mut request: IncrementalAlterConfigsRequestData,
) -> IncrementalAlterConfigsResponseData {
    let length = mentions::check_length(&mut request.resources, REQUEST_MAX_TOPICS);
    let asked = mentions::distinct(&request.resources, |asked| (asked.resource_type, asked.resource_name.as_str()));
    let screen = |&(asked, is_repeated): &(&AlterConfigsResource, bool)| {
        length.clone()?;
        let resource = config_changes::resource(asked.resource_type, asked.resource_name.as_str(), is_repeated)?;
        let edits = config_changes::edits(&asked.configs, |config| &config.name, edit)?;
        Ok(ResourceEdits { resource, edits, is_replacement: false })
    };
    let results = config_changes::decide(context, asked.iter().map(screen).collect(), request.validate_only).await;
    let responses = asked.iter().zip(results).map(|((asked, _), result)| {
        let (error_code, error_message) = topic_changes::error_fields(&result);
        AlterConfigsResourceResponse {
            error_code,
            error_message,
            resource_type: asked.resource_type,
            resource_name: asked.resource_name.clone(),
            ..Default::default()
        }
    });
    IncrementalAlterConfigsResponseData { responses: responses.collect(), ..Default::default() }
}

fn edit(config: &AlterableConfig) -> Result<Edit, &'static str> {
    match (config.config_operation, config.value.as_ref().map(ToString::to_string)) {
        (DELETE, _) => Ok(Edit::Delete),
        (SET, Some(value)) => Ok(Edit::Set(value)),
        (APPEND, Some(value)) => Ok(Edit::Append(value)),
        (SUBTRACT, Some(value)) => Ok(Edit::Subtract(value)),
        (SET | APPEND | SUBTRACT, None) => Err("is null; give it a value, or delete it"),
        _ => Err("has an unknown operation; use SET, DELETE, APPEND or SUBTRACT"),
    }
}
