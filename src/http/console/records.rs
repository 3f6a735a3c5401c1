//! The call of the record browser.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::answer::{Answer, Problem, json};
use crate::admin::records::{self, Query};
use crate::client::Client;
use crate::wire::{Offset, PartitionIndex};

#[derive(Deserialize)]
pub struct Search {
    from: String,
    #[serde(default)]
    partitions: Vec<PartitionIndex>,
    key: Option<String>,
    #[serde(default)]
    resume: BTreeMap<PartitionIndex, Offset>,
}

pub async fn browse(client: &Client, topic: &str, search: Search) -> Answer {
    let Search { from, partitions, key, resume } = search;
    let from = from.parse().map_err(Problem::invalid)?;
    json(
        &records::read(client, &Query { from, partitions, key: key.map(Into::into), resume, ..Query::new(topic) })
            .await?,
    )
}
