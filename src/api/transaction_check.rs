//! The check that precedes a transaction's first write to a partition, so that no transaction opens which its
//! coordinator would never end.

use super::Broker;
use super::routing::{Scatter, route};
use crate::cluster::Topic;
use crate::coordinator::transaction::{ID_MAX_BYTES, MAX_PARTITIONS, Verdicts};
use crate::partition::Pass;
use crate::peer::Enlistment;
use crate::wire::{ErrorCode, PartitionIndex, ProducerId};

#[derive(Clone, Copy)]
pub(super) struct Transaction<'a> {
    pub id: &'a str,
    pub producer_id: ProducerId,
    pub epoch: i16,
    /// Writing to a partition adds it to the transaction (KIP-890).
    pub adds: bool,
}

/// One outcome for each partition. Those in which the transaction is not open yet go to the coordinator together.
pub(super) async fn check(
    broker: &Broker,
    transaction: Transaction<'_>,
    partitions: &[(&Topic, PartitionIndex)],
) -> Vec<Result<Pass, ErrorCode>> {
    let mut passes = take_guards(broker, transaction, partitions).await;
    let unchecked: Vec<_> =
        (0..passes.len()).filter(|place| passes[*place].is_ok_and(|pass| pass.guard.is_some())).collect();
    let is_verified = || broker.shard.published.image().config().transactions.verifies_partitions;
    if unchecked.is_empty() || !(transaction.adds || is_verified()) {
        return passes;
    }
    let verdicts = enlist(broker, transaction, unchecked.iter().map(|place| partitions[*place])).await;
    for (number, place) in unchecked.into_iter().enumerate() {
        let verdict = verdicts.as_ref().map_or_else(|code| Err(*code), |verdicts| verdicts[number]);
        passes[place] = verdict.and(passes[place]);
    }
    passes
}

/// What no coordinator would take is refused here. A Produce request may be a hundred megabytes of it, which would
/// hold up the appends on the link to the coordinator's node.
async fn enlist(
    broker: &Broker,
    Transaction { id, producer_id: producer, epoch, adds }: Transaction<'_>,
    partitions: impl ExactSizeIterator<Item = (&Topic, PartitionIndex)>,
) -> Result<Verdicts, ErrorCode> {
    if id.len() > ID_MAX_BYTES {
        return Err(ErrorCode::InvalidRequest);
    }
    if partitions.len() > MAX_PARTITIONS {
        return Err(ErrorCode::TransactionAbortable);
    }
    let partitions = partitions.map(|(topic, index)| (topic.name.to_string(), topic.id, index)).collect();
    let enlistment = Enlistment { transactional_id: id.into(), producer, epoch, adds, partitions };
    let asking = broker
        .shard
        .ask(broker.shard.id, |shard, reply, now| shard.enlist(enlistment, now, |_, verdicts, _| reply.send(verdicts)));
    asking.await.await.or(Err(ErrorCode::CoordinatorNotAvailable))
}

async fn take_guards(
    broker: &Broker,
    Transaction { producer_id, epoch, adds, .. }: Transaction<'_>,
    partitions: &[(&Topic, PartitionIndex)],
) -> Vec<Result<Pass, ErrorCode>> {
    let (mut replicas, mut passes) = (Scatter::new(), Vec::with_capacity(partitions.len()));
    for (topic, partition) in partitions {
        let routed = route(broker, topic, *partition);
        routed.into_iter().for_each(|(shard, replica)| replicas.push(shard, passes.len(), replica, 0));
        passes.push(Err(routed.err().unwrap_or(ErrorCode::NotLeaderOrFollower)));
    }
    let sending = replicas.send(broker, move |shard, replicas, reply, _| {
        reply.send(replicas.into_iter().map(|replica| shard.guard(replica, producer_id, epoch)).collect())
    });
    let mut guards = sending.await;
    let collecting = guards.collect(|place, guard| {
        passes[place] = guard.map(|guard| Pass { guard, adds }).map_err(|refusal| refusal.code)
    });
    collecting.await;
    passes
}
