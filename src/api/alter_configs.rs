//! AlterConfigs: replaces all the keys of topics, groups, one broker or all brokers. Any node takes it.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::alter_configs_request::{
    AlterConfigsRequestData, AlterConfigsResource, AlterableConfig,
};
use kacrab_protocol::generated::alter_configs_response::{AlterConfigsResourceResponse, AlterConfigsResponseData};

use super::Context;
use super::config_changes::{self, Altered};
use crate::config::Edit;
use crate::wire::Refusal;

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

pub async fn handle(context: &Context, request: AlterConfigsRequestData) -> AlterConfigsResponseData {
    let verdicts = config_changes::alter(context, request.resources, request.validate_only).await;
    let responses = verdicts.into_iter().map(|(error_code, error_message, resource_type, resource_name)| {
        AlterConfigsResourceResponse { error_code, error_message, resource_type, resource_name, ..Default::default() }
    });
    AlterConfigsResponseData { responses: responses.collect(), ..Default::default() }
}

impl Altered for AlterConfigsResource {
    const IS_REPLACEMENT: bool = true;

    fn key(&self) -> (i8, &KafkaString) {
        (self.resource_type, &self.resource_name)
    }

    fn edits(&self) -> Result<Vec<(String, Edit)>, Refusal> {
        config_changes::edits(&self.configs, |config| &config.name, edit)
    }
}

fn edit(config: &AlterableConfig) -> Result<Edit, &'static str> {
    config.value.as_ref().map(|value| Edit::Set(value.to_string())).ok_or("is null; give it a value, or leave it out")
}
