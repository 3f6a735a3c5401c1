//! From a request's topics and partitions to the shards that own them, in one hop to each.

use std::sync::Arc;

use kacrab_protocol::{KafkaString, KafkaUuid};
use smallvec::SmallVec;

use super::Broker;
use super::access::Access;
use crate::cluster::{Image, Operation, Topic};
use crate::runtime::clock::Now;
use crate::runtime::mesh::ShardId;
use crate::runtime::reply::{Answer, Reply};
use crate::shard::Shard;
use crate::wire::{ErrorCode, LeaderEpoch, NodeId, PartitionIndex, ReplicaId, TopicId};

/// A topic as a request names it. It keeps no frame alive.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TopicKey {
    Name(Arc<str>),
    Id(Option<TopicId>),
}

impl TopicKey {
    pub fn new(by_id: bool, name: &KafkaString, id: KafkaUuid) -> Self {
        if by_id { Self::Id(TopicId::from_wire(id)) } else { Self::Name(name.as_str().into()) }
    }

    pub fn find<'a>(&self, image: &'a Image) -> Result<&'a Arc<Topic>, ErrorCode> {
        match self {
            Self::Name(name) => image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition),
            Self::Id(id) => id.and_then(|id| image.topic_by_id(id)).ok_or(ErrorCode::UnknownTopicId),
        }
    }

    /// A name is refused whether or not a topic has it. An id cannot be guessed, so it may be called unknown.
    pub fn find_for<'a>(
        &self,
        image: &'a Image,
        access: &Access,
        operation: Operation,
    ) -> Result<&'a Arc<Topic>, ErrorCode> {
        match self {
            Self::Name(name) => access.topic(operation, name).and_then(|()| self.find(image)),
            Self::Id(_) => self.find(image).and_then(|topic| access.topic(operation, &topic.name).and(Ok(topic))),
        }
    }
}

pub(super) fn route(
    broker: &Broker,
    topic: &Topic,
    partition: PartitionIndex,
) -> Result<(ShardId, ReplicaId), ErrorCode> {
    let (local, assignment) = (&broker.shard, topic.assignment(partition).ok_or(ErrorCode::UnknownTopicOrPartition)?);
    let leads = |replica| {
        local
            .published
            .image()
            .leadership(topic.id, partition)
            .is_some_and(|it| it.leader.is_some() && it.replica == replica)
    };
    let replica = assignment.data_replica_on(local.node, leads).ok_or(ErrorCode::NotLeaderOrFollower)?;
    Ok((local.sharding.owner(&topic.name, partition), replica.id))
}

pub(super) fn route_by_name(
    broker: &Broker,
    image: &Image,
    name: &str,
    partition: i32,
) -> Result<(ShardId, ReplicaId), ErrorCode> {
    route(broker, image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition)?, PartitionIndex(partition))
}

/// The leader to name beside an error that tells a client to look for another.
pub(super) fn leader_hint(
    image: &Image,
    topic: &TopicKey,
    partition: PartitionIndex,
    code: ErrorCode,
) -> Option<(NodeId, LeaderEpoch)> {
    matches!(code, ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch).then_some(())?;
    image.live_leader(topic.find(image).ok()?.id, partition)
}

/// Items for the shards, each with the place in the response that its outcome belongs in.
pub(super) struct Scatter<Place, Item>(SmallVec<[Share<Place, Item>; 1]>);

type Share<Place, Item> = (ShardId, Vec<Place>, Vec<Item>);

impl<Place, Item: Send + 'static> Scatter<Place, Item> {
    pub fn new() -> Self {
        Self(SmallVec::new())
    }

    /// `expected` is about how many items there will be for one shard.
    pub fn push(&mut self, shard: ShardId, place: Place, item: Item, expected: usize) {
        let slot = self.0.binary_search_by_key(&shard, |(shard, ..)| *shard).unwrap_or_else(|slot| {
            self.0.insert(slot, (shard, Vec::with_capacity(expected), Vec::with_capacity(expected)));
            slot
        });
        self.0[slot].1.push(place);
        self.0[slot].2.push(item);
    }

    /// `work` must answer with one outcome for each item, in their order.
    pub async fn send<T: Send + 'static>(
        self,
        broker: &Broker,
        work: impl FnOnce(&mut Shard, Vec<Item>, Reply<Vec<T>>, Now) + Clone + Send + 'static,
    ) -> Gather<Place, T> {
        let mut answers = SmallVec::new();
        for (shard, places, items) in self.0 {
            let work = work.clone();
            answers
                .push((places, broker.shard.ask(shard, move |shard, reply, now| work(shard, items, reply, now)).await));
        }
        Gather(answers)
    }
}

type Awaited<Place, T> = (Vec<Place>, Answer<Vec<T>>);

pub(super) struct Gather<Place, T>(SmallVec<[Awaited<Place, T>; 1]>);

impl<Place, T> Gather<Place, T> {
    /// The places of a shard that has stopped are left as they were, so they should start as timeouts.
    pub async fn collect(&mut self, mut take: impl FnMut(Place, T)) {
        while let Some((_, answer)) = self.0.last_mut() {
            let outcomes = answer.await.unwrap_or_default();
            let places = self.0.pop().map(|(places, _)| places).unwrap_or_default();
            places.into_iter().zip(outcomes).for_each(|(place, outcome)| take(place, outcome));
        }
    }
}
