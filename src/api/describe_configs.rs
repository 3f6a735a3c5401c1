//! DescribeConfigs: the keys of topics, of groups and of this broker, with where each value comes from.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{
    DescribeConfigsRequestData, DescribeConfigsResource, DescribeConfigsResourceResult, DescribeConfigsResponseData,
    DescribeConfigsResult, DescribeConfigsSynonym,
};

use super::bounds::ELEMENT_BYTES;
use super::config_changes::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC, authorize, unknown_resource_type};
use super::mentions::{self, READ_MAX_MENTIONS};
use super::{Context, topic_changes};
use crate::cluster::{Image, Operation, check_topic_name, unknown_topic};
use crate::config::{Described, Synonym, describe_broker, describe_group, describe_shared, describe_topic};
use crate::wire::{ErrorCode, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 1..=4;

/// The keys that one request may have looked up: those of about 30,000 topics.
const REQUEST_MAX_KEYS: usize = 1_000_000;

pub async fn handle(context: &Context, mut request: DescribeConfigsRequestData) -> DescribeConfigsResponseData {
    let mut allowed = mentions::check_length(&mut request.resources, READ_MAX_MENTIONS);
    let asked = mentions::distinct(&request.resources, |asked| (asked.resource_type, asked.resource_name.as_str()));
    let (image, mut results) = (context.image(), Vec::new());
    let (mut key_count, mut size_bytes, max_bytes) = (0, 0, context.broker.budgets.element_limit * ELEMENT_BYTES);
    for (resource, _) in asked {
        let (kind, name) = (resource.resource_type, resource.resource_name.as_str());
        let may_see = allowed.clone().and_then(|()| authorize(context, Operation::DescribeConfigs, kind, name));
        let described = may_see.and_then(|()| describe(&image, resource));
        key_count += described.as_ref().map_or(0, Vec::len);
        let result = answer(&request, resource, described);
        size_bytes += result.configs.iter().map(entry_bytes).sum::<usize>();
        results.push(result);
        if (key_count >= REQUEST_MAX_KEYS || size_bytes >= max_bytes) && allowed.is_ok() {
            let message = format!("the request covers more than {key_count} keys; ask about fewer resources");
            allowed = Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
    }
    DescribeConfigsResponseData { results, ..Default::default() }
}

fn describe(image: &Image, asked: &DescribeConfigsResource) -> Result<Vec<Described>, Refusal> {
    let invalid = |message| Err(Refusal::new(ErrorCode::InvalidRequest, message));
    let config = image.config();
    let (name, node_id) = (asked.resource_name.as_str(), config.node_id);
    match asked.resource_type {
        TOPIC => {
            check_topic_name(name)?;
            Ok(describe_topic(config, &image.topic(name).ok_or_else(|| unknown_topic(name))?.overrides))
        }
        // No name means the cluster-wide defaults that were set at run time.
        BROKER if name.is_empty() => Ok(describe_shared(image.broker_overrides(None))),
        BROKER | BROKER_LOGGER if name.parse() != Ok(node_id.0) => {
            invalid(format!("this is broker {node_id}, and each describes only itself; ask the broker named {name:?}"))
        }
        BROKER => Ok(describe_broker(config)),
        CLIENT_METRICS | GROUP if name.is_empty() => invalid("the resource's name is empty; give one".into()),
        GROUP => Ok(describe_group(config, image.group_overrides(name))),
        // These have no keys in Penstock.
        BROKER_LOGGER | CLIENT_METRICS => Ok(Vec::new()),
        other => Err(unknown_resource_type(other)),
    }
}

fn answer(
    request: &DescribeConfigsRequestData,
    resource: &DescribeConfigsResource,
    described: Result<Vec<Described>, Refusal>,
) -> DescribeConfigsResult {
    let (error_code, error_message) = topic_changes::error_fields(&described);
    let keys: BTreeSet<_> = resource.configuration_keys.iter().flatten().map(|key| key.as_str()).collect();
    let wanted = described.into_iter().flatten().filter(|key| keys.is_empty() || keys.contains(key.name.as_str()));
    DescribeConfigsResult {
        error_code,
        error_message,
        resource_type: resource.resource_type,
        resource_name: resource.resource_name.clone(),
        configs: wanted.map(|key| entry(request, key)).collect(),
        ..Default::default()
    }
}

fn entry(request: &DescribeConfigsRequestData, key: Described) -> DescribeConfigsResourceResult {
    let synonym = |synonym: Synonym| DescribeConfigsSynonym {
        name: synonym.name.into(),
        value: synonym.value.map(Into::into),
        source: synonym.source as i8,
        ..Default::default()
    };
    DescribeConfigsResourceResult {
        name: key.name.into(),
        value: key.value.map(Into::into),
        read_only: key.read_only,
        config_source: key.source as i8,
        is_sensitive: key.sensitive,
        synonyms: if request.include_synonyms { key.synonyms.into_iter().map(synonym).collect() } else { Vec::new() },
        config_type: key.kind as i8,
        documentation: request.include_documentation.then(|| key.help.into()),
        ..Default::default()
    }
}

/// Its texts count twice, since they are encoded while it is still there.
fn entry_bytes(entry: &DescribeConfigsResourceResult) -> usize {
    let synonyms = entry.synonyms.iter().flat_map(|synonym| [Some(&synonym.name), synonym.value.as_ref()]);
    let texts = [Some(&entry.name), entry.value.as_ref(), entry.documentation.as_ref()].into_iter().chain(synonyms);
    size_of_val(entry) + size_of_val(&entry.synonyms[..]) + 2 * texts.flatten().map(KafkaString::len).sum::<usize>()
}
