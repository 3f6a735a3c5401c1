//! AlterConfigs: replaces all the keys of topics, groups, one broker or all brokers. Any node takes it.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::alter_configs_request::{
    AlterConfigsRequestData, AlterConfigsResource, AlterableConfig,
};
use kacrab_protocol::generated::alter_configs_response::{AlterConfigsResourceResponse, AlterConfigsResponseData};

use super::{Context, config_changes, mentions, topic_changes};
use crate::config::Edit;
use crate::controller::{REQUEST_MAX_TOPICS, ResourceEdits};

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

pub async fn handle(context: &Context, mut request: AlterConfigsRequestData) -> AlterConfigsResponseData {
    let length = mentions::check_length(&mut request.resources, REQUEST_MAX_TOPICS);
    let asked = mentions::distinct(&request.resources, |asked| (asked.resource_type, asked.resource_name.as_str()));
    let screen = |&(asked, is_repeated): &(&AlterConfigsResource, bool)| {
        length.clone()?;
        let resource = config_changes::resource(asked.resource_type, asked.resource_name.as_str(), is_repeated)?;
        let edits = config_changes::edits(&asked.configs, |config| &config.name, edit)?;
        Ok(ResourceEdits { resource, edits, is_replacement: true })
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
    AlterConfigsResponseData { responses: responses.collect(), ..Default::default() }
}

fn edit(config: &AlterableConfig) -> Result<Edit, &'static str> {
    config.value.as_ref().map(|value| Edit::Set(value.to_string())).ok_or("is null; give it a value, or leave it out")
}
