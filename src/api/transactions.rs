//! How the transaction APIs reach their coordinator, and what they share in their answers.

use std::sync::Arc;

use super::Context;
use super::routing::route;
use crate::cluster::{TRANSACTIONS_TOPIC, Topic, group_partition};
use crate::controller::NewProducerId;
use crate::coordinator::transaction::{Asker, Denial, Granted, Producer, TransactionOutcome, Transactions, Verdicts};
use crate::peer::Enlistment;
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::wire::{ErrorCode, PartitionIndex, ProducerId};

pub trait Handler<T>: FnOnce(&mut Transactions, Reply<T>, Now) -> TransactionOutcome + Send + 'static {}

impl<T, F: FnOnce(&mut Transactions, Reply<T>, Now) -> TransactionOutcome + Send + 'static> Handler<T> for F {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Is turned away while too few of the coordinator's replicas are in sync.
    Producer,
    Observer,
}

pub async fn ask<T: Send + 'static>(
    context: &Context,
    role: Role,
    id: &str,
    handler: impl Handler<T>,
) -> Result<T, ErrorCode> {
    let (topic, partition) = partition_of(context, id)?;
    ask_partition(context, role, &topic, partition, handler).await
}

fn partition_of(context: &Context, id: &str) -> Result<(Arc<Topic>, PartitionIndex), ErrorCode> {
    let topic = context.image().topic(TRANSACTIONS_TOPIC).cloned().ok_or(ErrorCode::NotCoordinator)?;
    let partition = group_partition(id, topic.partition_count());
    Ok((topic, partition))
}

/// Call it before passing a refusal on. One from a coordinator that is deposed and does not know it would stop a sound
/// producer for good.
async fn confirm(context: &Context, id: &str) -> Result<(), ErrorCode> {
    let (topic, partition) = partition_of(context, id)?;
    let (owner, replica) = route(&context.broker, &topic, partition).map_err(|_| ErrorCode::NotCoordinator)?;
    let asking = context.broker.shard.ask(owner, move |shard, reply, now| {
        shard.when_confirmed([replica], now, move |shard, _| reply.send(shard.takes_producers(replica)));
    });
    if asking.await.await == Ok(true) { Ok(()) } else { Err(ErrorCode::NotCoordinator) }
}

pub async fn ask_partition<T: Send + 'static>(
    context: &Context,
    role: Role,
    topic: &Topic,
    partition: PartitionIndex,
    handler: impl Handler<T>,
) -> Result<T, ErrorCode> {
    let (owner, replica) = route(&context.broker, topic, partition).map_err(|_| ErrorCode::NotCoordinator)?;
    let asking = context.broker.shard.ask(owner, move |shard, reply, now| {
        if role == Role::Observer || shard.takes_producers(replica) {
            shard.coordinate_transactions(replica, Box::new(move |all, now| handler(all, reply, now)), now);
        }
    });
    asking.await.await.map_err(|_| ErrorCode::NotCoordinator)
}

/// Troubles the controller only if the coordinator needs a fresh id, which `handler` is then given.
pub async fn ask_for_epoch<H: Handler<Granted>>(
    context: &Context,
    id: &str,
    handler: impl Fn(Option<ProducerId>) -> H,
) -> Result<Producer, ErrorCode> {
    let mut fresh_id = None;
    loop {
        match ask(context, Role::Producer, id, handler(fresh_id)).await? {
            Ok(producer) => return Ok(producer),
            Err(Denial::Error(code)) => return confirm(context, id).await.and(Err(code)),
            Err(Denial::NeedsFreshId) => fresh_id = Some(new_producer_id(context).await?),
        }
    }
}

pub async fn new_producer_id(context: &Context) -> Result<ProducerId, ErrorCode> {
    // Whatever went wrong, asking again is safe, and this is the code on which producers do so.
    context.ask_controller(NewProducerId).await.or(Err(ErrorCode::CoordinatorLoadInProgress))
}

pub async fn enlist(context: &Context, enlistment: Enlistment) -> Verdicts {
    let (id, count) = (enlistment.transactional_id.clone(), enlistment.partitions.len());
    let handler = |all: &mut Transactions, reply, now| all.enlist(enlistment, Asker::Client(reply), now);
    let verdicts = match ask(context, Role::Producer, &id, handler).await {
        Ok(verdicts) if verdicts.iter().any(Result::is_err) => confirm(context, &id).await.map(|()| verdicts),
        answer => answer,
    };
    verdicts.unwrap_or_else(|code| vec![Err(code); count])
}

/// A client that predates PRODUCER_FENCED stops on INVALID_PRODUCER_EPOCH.
pub fn error_code<T>(result: &Result<T, ErrorCode>, knows_fenced: bool) -> i16 {
    match result {
        Ok(_) => ErrorCode::None.code(),
        Err(ErrorCode::ProducerFenced) if !knows_fenced => ErrorCode::InvalidProducerEpoch.code(),
        Err(code) => code.code(),
    }
}

/// A producer's id and epoch for the wire.
pub fn producer_fields(producer: Option<Producer>) -> (i64, i16) {
    producer.map_or((-1, -1), |producer| (producer.id.0, producer.epoch))
}
