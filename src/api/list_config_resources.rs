//! ListConfigResources: the topics, the live brokers, and the groups that have keys of their own.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::list_config_resources_response::ConfigResource;
use kacrab_protocol::generated::{ListConfigResourcesRequestData, ListConfigResourcesResponseData};

use super::Context;
use super::config_changes::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use crate::cluster::{Image, Operation};
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

const KINDS: [i8; 5] = [GROUP, CLIENT_METRICS, BROKER_LOGGER, BROKER, TOPIC];

pub async fn handle(context: &Context, request: ListConfigResourcesRequestData) -> ListConfigResourcesResponseData {
    if let Err(code) = context.access.cluster(Operation::DescribeConfigs) {
        return ListConfigResourcesResponseData { error_code: code.code(), ..Default::default() };
    }
    // Version 0 was ListClientMetricsResources.
    let asked = if context.version == 0 { vec![CLIENT_METRICS] } else { request.resource_types };
    if !asked.iter().all(|kind| KINDS.contains(kind)) {
        return ListConfigResourcesResponseData {
            error_code: ErrorCode::UnsupportedVersion.code(),
            ..Default::default()
        };
    }
    let image = context.image();
    let of_kind = |resource_type| {
        let resource =
            move |name: String| ConfigResource { resource_name: name.into(), resource_type, ..Default::default() };
        names(&image, resource_type).into_iter().map(resource)
    };
    let kinds = KINDS.into_iter().filter(|kind| asked.is_empty() || asked.contains(kind));
    ListConfigResourcesResponseData { config_resources: kinds.flat_map(of_kind).collect(), ..Default::default() }
}

fn names(image: &Image, kind: i8) -> Vec<String> {
    match kind {
        GROUP => image.configured_groups().map(str::to_owned).collect(),
        BROKER => image.live_brokers().map(|broker| broker.id.to_string()).collect(),
        TOPIC => image.topics().map(|topic| topic.name.to_string()).collect(),
        // Loggers and client metrics have no keys in Penstock.
        _ => Vec::new(),
    }
}
