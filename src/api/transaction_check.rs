//! The check that precedes a transaction's first write to a partition, so that no transaction opens which its
//! coordinator would never end.

use super::Broker;
use super::routing::{Scatter, route};
use crate::cluster::Topic;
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
    let Transaction { id, producer_id: producer, epoch, adds } = transaction;
    if unchecked.is_empty() || !(adds || broker.shard.published.image().config().transactions.verifies_partitions) {
        return passes;
    }
    let named = unchecked.iter().map(|place| partitions[*place]);
    let named = named.map(|(topic, index)| (topic.name.to_string(), topic.id, index));
    let enlistment = Enlistment { transactional_id: id.into(), producer, epoch, adds, partitions: named.collect() };
    let asking = broker
        .shard
        .ask(broker.shard.id, |shard, reply, now| shard.enlist(enlistment, now, |_, verdicts, _| reply.send(verdicts)));
    let mut verdicts = asking.await.await.unwrap_or_default().into_iter();
    for place in unchecked {
        passes[place] = verdicts.next().unwrap_or(Err(ErrorCode::CoordinatorNotAvailable)).and(passes[place]);
    }
    passes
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
