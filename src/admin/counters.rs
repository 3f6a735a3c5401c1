//! How hard each broker's cores work. Only Penstock can say.

use futures_util::future::join_all;
use kacrab_protocol::generated::DescribeClusterRequestData;
use serde::Serialize;

use super::Gaps;
use crate::api::NodeSnapshot;
use crate::client::{Client, Node, Result, about, check, is_denied, unanswered};
use crate::runtime::latencies::LatencyCounts;
use crate::wire::{NodeId, extension};

#[derive(Clone, Debug, Serialize)]
pub struct Load {
    /// Of all buckets of latency but the last, which has none.
    pub bucket_bounds_seconds: Vec<f64>,
    /// Those that answered.
    pub brokers: Vec<BrokerLoad>,
    pub gaps: Gaps,
}

#[derive(Clone, Debug, Serialize)]
pub struct BrokerLoad {
    pub id: NodeId,
    pub totals: NodeSnapshot,
}

/// Since each broker started. Rates come from the difference between two calls.
pub async fn totals(client: &Client) -> Result<Load> {
    let (live, client) = (client.metadata(Some(&[])).await?.brokers, client.briefly());
    let (mut brokers, mut gaps) = (Vec::new(), Gaps::default());
    for (broker, answer) in live.iter().zip(join_all(live.iter().map(|it| totals_of(&client, it.id))).await) {
        match answer {
            Err(error) if is_denied(&error) => return Err(about("cannot get the brokers' load")(error)),
            answer => brokers.extend(gaps.note(&format!("the load of broker {}", broker.id), answer)),
        }
    }
    let bucket_bounds_seconds = (0..).map(LatencyCounts::bound_seconds).take_while(|it| it.is_finite()).collect();
    Ok(Load { bucket_bounds_seconds, brokers, gaps })
}

async fn totals_of(client: &Client, id: NodeId) -> Result<BrokerLoad> {
    let request = DescribeClusterRequestData { _unknown_tagged_fields: extension::attach(&()), ..Default::default() };
    let response = client.send(Node::Broker(id), &request).await?;
    check(response.error_code, response.error_message.as_ref())?;
    Ok(BrokerLoad { id, totals: extension::read(&response._unknown_tagged_fields).ok_or_else(unanswered)? })
}
