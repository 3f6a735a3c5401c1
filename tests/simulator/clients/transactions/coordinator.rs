//! The ways to a transaction's coordinator and its group's, as `api` takes them.

use penstock::cluster::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC, group_partition};
use penstock::controller::{CreateTopics, NewProducerId, NewTopic};
use penstock::coordinator::transaction::{Denial, Granted, Producer, TransactionOutcome, Transactions};
use penstock::runtime::clock::Now;
use penstock::runtime::reply::Reply;
use penstock::wire::{ErrorCode, ProducerId};

use crate::clients::connection::{Connection, Route};

/// The errors after which a client asks again. No answer counts as the last of them.
pub const PASSING: [ErrorCode; 8] = [
    ErrorCode::ConcurrentTransactions,
    ErrorCode::CoordinatorNotAvailable,
    ErrorCode::NotCoordinator,
    ErrorCode::NotEnoughReplicas,
    ErrorCode::NotEnoughReplicasAfterAppend,
    ErrorCode::NotLeaderOrFollower,
    ErrorCode::UnknownTopicOrPartition,
    ErrorCode::RequestTimedOut,
];

pub async fn of_group(connection: &Connection, group: &str) -> Result<Route, ErrorCode> {
    find(connection, OFFSETS_TOPIC, group).await
}

async fn find(connection: &Connection, topic: &str, key: &str) -> Result<Route, ErrorCode> {
    let Some(topic) = connection.image.topic(topic) else {
        let topics = vec![NewTopic::on_first_use(connection.image.config(), topic.into())];
        connection.ask_controller(CreateTopics { topics, is_dry_run: false }).await;
        return Err(ErrorCode::CoordinatorNotAvailable);
    };
    connection.leader_of(topic, group_partition(key, topic.partition_count())).ok_or(ErrorCode::CoordinatorNotAvailable)
}

pub async fn ask<T: 'static>(
    connection: &Connection,
    transactional_id: &str,
    handler: impl FnOnce(&mut Transactions, Reply<T>, Now) -> TransactionOutcome + 'static,
) -> Result<T, ErrorCode> {
    let route = find(connection, TRANSACTIONS_TOPIC, transactional_id).await?;
    let asking = connection.ask(route.place, move |shard, reply, now| {
        shard.coordinate_transactions(route.replica, Box::new(|all, now| handler(all, reply, now)), now);
    });
    asking.await.ok_or(ErrorCode::RequestTimedOut)
}

/// Brings a fresh producer id if the coordinator asks for one.
pub async fn ask_for_epoch<H: FnOnce(&mut Transactions, Reply<Granted>, Now) -> TransactionOutcome + 'static>(
    connection: &Connection,
    transactional_id: &str,
    handler: impl Fn(Option<ProducerId>) -> H,
) -> Result<Producer, ErrorCode> {
    let mut fresh_id = None;
    loop {
        match ask(connection, transactional_id, handler(fresh_id)).await? {
            Ok(producer) => return Ok(producer),
            Err(Denial::Error(code)) => return Err(code),
            Err(Denial::NeedsFreshId) => {
                fresh_id = Some(connection.ask_controller(NewProducerId).await.ok_or(ErrorCode::RequestTimedOut)?);
            }
        }
    }
}
