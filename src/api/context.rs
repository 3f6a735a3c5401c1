//! What a handler knows of its request, and how it reaches the metadata and the coordinators.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;

use super::Broker;
use super::access::Access;
use super::routing::route;
use crate::cluster::{Image, OFFSETS_TOPIC, Topic, group_partition};
use crate::config::{BrokerConfig, Listener};
use crate::controller::Command;
use crate::coordinator::Outcome;
use crate::coordinator::group::{GroupRecord, Groups};
use crate::runtime::budget::Claim;
use crate::runtime::clock::Now;
use crate::runtime::executor;
use crate::runtime::reply::Reply;
use crate::storage::ShardKey;
use crate::wire::{ErrorCode, PartitionIndex};

pub(super) struct Context {
    pub broker: Rc<Broker>,
    listener: usize,
    pub version: i16,
    pub client_id: String,
    pub access: Access,
    /// For the request's frame and its elements.
    claims: Cell<[Option<Claim>; 2]>,
}

impl Context {
    pub fn new(
        broker: Rc<Broker>,
        listener: usize,
        version: i16,
        client_id: String,
        access: Access,
        claims: [Option<Claim>; 2],
    ) -> Self {
        Self { broker, listener, version, client_id, access, claims: claims.into() }
    }

    /// The one that the request came in on.
    pub fn listener(&self) -> &Listener {
        &self.broker.config.listeners[self.listener]
    }

    pub fn config(&self) -> &Arc<BrokerConfig> {
        &self.broker.config
    }

    pub fn image(&self) -> Arc<Image> {
        self.broker.shard.published.image()
    }

    /// Returns false if the time passes first.
    pub async fn wait_for_image(&self, timeout: Duration, is_ready: impl Fn(&Image) -> bool) -> bool {
        executor::timeout(timeout, self.broker.shard.published.wait_until(is_ready)).await.is_some()
    }

    /// Returns once the command has committed and [`Self::image`] shows it. An unknown outcome is a timeout.
    pub async fn ask_controller<C: Command>(&self, command: C) -> Result<C::Answer, ErrorCode> {
        self.broker.shard.ask_controller(command).await.ok_or(ErrorCode::RequestTimedOut)
    }

    /// Asks the announced leader to hand over to the partition's first replica.
    pub async fn prefer_leader(&self, topic: &Topic, partition: PartitionIndex) {
        let image = self.image();
        let replica = image.leadership(topic.id, partition).map(|leadership| leadership.replica);
        if let Some(((node, _), replica)) = image.live_leader(topic.id, partition).zip(replica) {
            self.broker.shard.prefer(node, ShardKey::new(&topic.name, partition), replica).await;
        }
    }

    pub async fn ask_group<T: Send + 'static>(
        &self,
        group_id: &str,
        handler: impl FnOnce(&mut Groups, Now, Reply<T>) -> Outcome<GroupRecord> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        let (topic, partition) = self.offsets_partition(group_id)?;
        self.ask_groups_of(&topic, partition, handler).await
    }

    /// For a response that the group may hold back for minutes. What its coordinator keeps of the request counts against
    /// the groups' memory, so the request's own is given back then. Or held joins could keep out the one that they wait for.
    pub async fn wait_in_group<T: Send + 'static>(
        &self,
        group_id: &str,
        handler: impl FnOnce(&mut Groups, Now, Reply<T>) -> Outcome<GroupRecord> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        let (taking, taken) = Reply::pair();
        let asking = self.ask_group(group_id, move |groups, now, reply| {
            taking.send(());
            handler(groups, now, reply)
        });
        let giving_back = async {
            let _ = taken.await;
            self.claims.take();
            future::pending().await
        };
        future::or(asking, giving_back).await
    }

    /// Returns once a majority has confirmed the group's coordinator, or it has found that it no longer is one. A
    /// deposed coordinator would otherwise answer with offsets that are out of date.
    pub async fn confirm_coordinator(&self, group_id: &str) -> Result<(), ErrorCode> {
        let (topic, partition) = self.offsets_partition(group_id)?;
        let (owner, replica) = route(&self.broker, &topic, partition).map_err(|_| ErrorCode::NotCoordinator)?;
        let asking = self
            .broker
            .shard
            .ask(owner, move |shard, reply, now| shard.when_confirmed([replica], now, |_, _| reply.send(())));
        asking.await.await.map_err(|_| ErrorCode::NotCoordinator)
    }

    pub fn offsets_partition(&self, group_id: &str) -> Result<(Arc<Topic>, PartitionIndex), ErrorCode> {
        let topic = self.image().topic(OFFSETS_TOPIC).cloned().ok_or(ErrorCode::NotCoordinator)?;
        let partition = group_partition(group_id, topic.partition_count());
        Ok((topic, partition))
    }

    /// Asks the coordinator of each partition of `__consumer_offsets` that is led here.
    pub async fn ask_all_groups<T: Send + 'static>(
        &self,
        handler: impl FnOnce(&mut Groups, Now, Reply<T>) -> Outcome<GroupRecord> + Clone + Send + 'static,
    ) -> Vec<Result<T, ErrorCode>> {
        let (image, mut answers) = (self.image(), Vec::new());
        let Some(topic) = image.topic(OFFSETS_TOPIC) else { return answers };
        for partition in (0..topic.partition_count()).map(PartitionIndex) {
            if image.leadership(topic.id, partition).is_some_and(|led| led.leader == Some(self.config().node_id)) {
                answers.push(self.ask_groups_of(topic, partition, handler.clone()).await);
            }
        }
        answers
    }

    async fn ask_groups_of<T: Send + 'static>(
        &self,
        topic: &Topic,
        partition: PartitionIndex,
        handler: impl FnOnce(&mut Groups, Now, Reply<T>) -> Outcome<GroupRecord> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        let (owner, replica) = route(&self.broker, topic, partition).map_err(|_| ErrorCode::NotCoordinator)?;
        let asking = self.broker.shard.ask(owner, move |shard, reply, now| {
            shard.coordinate(replica, Box::new(move |groups, now| handler(groups, now, reply)), now);
        });
        asking.await.await.map_err(|_| ErrorCode::NotCoordinator)
    }
}
