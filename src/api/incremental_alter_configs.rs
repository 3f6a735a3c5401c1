//! IncrementalAlterConfigs: edits to the keys of topics, groups, one broker or all brokers. Any node takes them.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequestData,
};
use kacrab_protocol::generated::incremental_alter_configs_response::{
    AlterConfigsResourceResponse, IncrementalAlterConfigsResponseData,
};

use super::Context;
use super::config_changes::{self, Altered};
use crate::config::Edit;
use crate::wire::Refusal;

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub async fn handle(
    context: &Context,
    request: IncrementalAlterConfigsRequestData,
) -> IncrementalAlterConfigsResponseData {
    let verdicts = config_changes::alter(context, request.resources, request.validate_only).await;
    let responses = verdicts.into_iter().map(|(error_code, error_message, resource_type, resource_name)| {
        AlterConfigsResourceResponse { error_code, error_message, resource_type, resource_name, ..Default::default() }
    });
    IncrementalAlterConfigsResponseData { responses: responses.collect(), ..Default::default() }
}

impl Altered for AlterConfigsResource {
    const IS_REPLACEMENT: bool = false;

    fn key(&self) -> (i8, &KafkaString) {
        (self.resource_type, &self.resource_name)
    }

    fn edits(&self) -> Result<Vec<(String, Edit)>, Refusal> {
        config_changes::edits(&self.configs, |config| &config.name, edit)
    }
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
