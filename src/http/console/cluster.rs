//! The calls of the overview and the brokers' page.

use super::answer::{Answer, json};
use crate::admin::{cluster, counters};
use crate::client::Client;

/// The pages list no more. The problems give the whole counts.
const LISTED_PARTITIONS: usize = 1000;

pub async fn status(client: &Client) -> Answer {
    let mut status = cluster::status(client).await?;
    status.leaderless.truncate(LISTED_PARTITIONS);
    status.under_replicated.truncate(LISTED_PARTITIONS);
    json(&status)
}

pub async fn load(client: &Client) -> Answer {
    json(&counters::totals(client).await?)
}
