//! The configs of topics and brokers.

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kacrab_protocol::generated::{
    DescribeConfigsRequestData, DescribeConfigsResource, DescribeConfigsResourceResult,
    IncrementalAlterConfigsRequestData,
};
use serde::{Deserialize, Serialize};

use crate::client::{Client, Node, Result, about, check, text, unanswered};
use crate::wire::NodeId;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const SET: i8 = 0;
const DELETE: i8 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct Config {
    pub name: String,
    /// `None` if it has none, or is a secret.
    pub value: Option<String>,
    /// `topic`, `dynamic_broker`, `dynamic_default`, `static_broker`, `default` or `unknown`.
    pub source: &'static str,
    pub is_read_only: bool,
    pub is_sensitive: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConfigEdit {
    pub name: String,
    /// `None` goes back to the default.
    pub value: Option<String>,
}

/// By name.
pub async fn of_topic(client: &Client, topic: &str) -> Result<Vec<Config>> {
    describe(client, Node::Any, TOPIC, topic).await
}

pub async fn of_broker(client: &Client, broker: NodeId) -> Result<Vec<Config>> {
    describe(client, Node::Broker(broker), BROKER, &broker.to_string()).await
}

fn edit_request(topic: &str, edits: &[ConfigEdit], validate_only: bool) -> IncrementalAlterConfigsRequestData {
    let config = |edit: &ConfigEdit| AlterableConfig {
        name: text(&edit.name),
        config_operation: if edit.value.is_some() { SET } else { DELETE },
        value: edit.value.as_deref().map(text),
        ..Default::default()
    };
    let configs = edits.iter().map(config).collect();
    let resource =
        AlterConfigsResource { resource_type: TOPIC, resource_name: text(topic), configs, ..Default::default() };
    IncrementalAlterConfigsRequestData { resources: vec![resource], validate_only, ..Default::default() }
}

/// All edits are made, or none.
pub async fn edit_topic(client: &Client, topic: &str, edits: &[ConfigEdit], validate_only: bool) -> Result<()> {
    let response = client.ask(Node::Any, &edit_request(topic, edits, validate_only)).await?;
    let result = response.responses.first().ok_or_else(unanswered)?;
    check(result.error_code, result.error_message.as_ref()).map_err(about(format!("cannot configure topic {topic:?}")))
}

async fn describe(client: &Client, node: Node, resource_type: i8, name: &str) -> Result<Vec<Config>> {
    let resource = DescribeConfigsResource {
        resource_type,
        resource_name: text(name),
        configuration_keys: None,
        ..Default::default()
    };
    let response =
        client.ask(node, &DescribeConfigsRequestData { resources: vec![resource], ..Default::default() }).await?;
    let result = response.results.first().ok_or_else(unanswered)?;
    check(result.error_code, result.error_message.as_ref())?;
    let mut configs: Vec<_> = result.configs.iter().map(config).collect();
    configs.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(configs)
}

fn config(described: &DescribeConfigsResourceResult) -> Config {
    Config {
        name: described.name.to_string(),
        value: described.value.as_ref().map(KafkaString::to_string),
        source: match described.config_source {
            1 => "topic",
            2 => "dynamic_broker",
            3 => "dynamic_default",
            4 => "static_broker",
            5 => "default",
            _ => "unknown",
        },
        is_read_only: described.read_only,
        is_sensitive: described.is_sensitive,
    }
}
