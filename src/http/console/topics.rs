//! The calls of the topics' pages.

use super::answer::{Answer, json};
use crate::admin::configs::{self, ConfigEdit};
use crate::admin::insight::growth;
use crate::admin::topic_changes::{self, NewTopic};
use crate::admin::topics;
use crate::client::Client;

pub async fn list(client: &Client) -> Answer {
    json(&topics::list(client, true).await?)
}

pub async fn create(client: &Client, topic: NewTopic) -> Answer {
    json(&topic_changes::create(client, &topic, false).await?)
}

pub async fn describe(client: &Client, name: &str) -> Answer {
    json(&topics::describe(client, name).await?)
}

pub async fn configure(client: &Client, name: &str, edit: ConfigEdit) -> Answer {
    json(&configs::edit_topic(client, name, &[edit], false).await?)
}

pub async fn plan_growth(client: &Client, name: &str, count: i32) -> Answer {
    json(&growth::preview(client, name, count).await?)
}

pub async fn grow(client: &Client, name: &str, count: i32) -> Answer {
    json(&topic_changes::grow(client, name, count, false).await?)
}
