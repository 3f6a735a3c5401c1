//! A client's way to the shards, as `api` finds it. It is good for one life of the node.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use penstock::cluster::{Image, Topic};
use penstock::controller::{Controller, Decision};
use penstock::runtime::clock::Now;
use penstock::runtime::disk::{BlockingDisk, DiskOp, FileRange};
use penstock::runtime::mesh::ShardId;
use penstock::runtime::reply::{Answer, Reply};
use penstock::shard::Shard;
use penstock::wire::{ErrorCode, LeaderEpoch, PartitionIndex, ReplicaId};

use crate::history::{Fate, PartitionId};
use crate::node::Life;
use crate::world::World;

const IMAGE_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Where a partition that has a leader is.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub partition: PartitionId,
    pub shard: ShardId,
    pub replica: ReplicaId,
    pub epoch: LeaderEpoch,
}

pub struct Connection {
    pub world: Rc<World>,
    /// As it was when the connection opened.
    pub image: Arc<Image>,
    /// To the partitions of every topic that is not internal.
    pub routes: Vec<Route>,
    life: Life,
}

impl Connection {
    pub async fn open(world: &Rc<World>) -> Self {
        let life = world.enter().await;
        let image = Arc::clone(&world.node.borrow().published(life).expect("the node serves").0);
        let mut connection = Self { world: Rc::clone(world), image: Arc::clone(&image), routes: Vec::new(), life };
        for topic in image.topics().filter(|topic| !topic.is_internal()) {
            let routes: Vec<_> = topic.partitions().filter_map(|(index, _)| connection.route(topic, index)).collect();
            connection.routes.extend(routes);
        }
        connection
    }

    /// The history takes note of the leader's epoch, so call it only on a connection that has just opened.
    pub fn route(&self, topic: &Topic, index: PartitionIndex) -> Option<Route> {
        let (node, partition) = (self.world.node.borrow(), (topic.id, index));
        let (epoch, replica) = (self.image.leadership(topic.id, index)?.epoch, topic.replica_on(index, node.id())?);
        self.world.history.borrow_mut().log(partition).note_leader(epoch);
        Some(Route { partition, shard: node.sharding().owner(&topic.name, index), replica, epoch })
    }

    pub fn route_to(&self, partition: PartitionId) -> Option<Route> {
        self.routes.iter().find(|route| route.partition == partition).copied()
    }

    pub fn is_open(&self) -> bool {
        self.world.node.borrow().published(self.life).is_some()
    }

    /// The work is queued at once, so requests may be pipelined. The future gives `None` if the node stops first.
    pub fn ask<T: 'static, W: FnOnce(&mut Shard, Reply<T>, Now) + 'static>(
        &self,
        shard: ShardId,
        work: W,
    ) -> impl Future<Output = Option<T>> + use<'_, T, W> {
        let (reply, answer) = Reply::pair();
        let job = Box::new(move |shard: &mut Shard, now| work(shard, reply, now));
        self.world.node.borrow_mut().tell(self.life, shard, job, self.world.now());
        self.receive(answer)
    }

    async fn receive<T>(&self, answer: Answer<T>) -> Option<T> {
        let received = answer.await.ok();
        assert!(received.is_some() || !self.is_serving(), "a node that serves has dropped a request");
        received
    }

    /// Returns once the decision has committed and the published image shows it. `None` if that is unknown.
    pub async fn ask_controller<T: 'static>(
        &self,
        decide: impl FnOnce(&mut Controller) -> Decision<T> + 'static,
    ) -> Option<T> {
        let decided = self.ask(ShardId::FIRST, |shard, reply, now| shard.decide(decide, reply, now)).await?;
        let end = self.ask(ShardId::FIRST, |shard, reply, _| reply.send(shard.metadata_end())).await??;
        while self.world.node.borrow().published(self.life)?.1 < end {
            self.world.sleep(IMAGE_POLL_INTERVAL).await;
        }
        Some(decided)
    }

    /// The bytes that the socket would be sent. `None` if the connection would break.
    pub fn read_range(&self, route: &Route, range: FileRange) -> Option<Vec<u8>> {
        if !self.is_open() {
            return None;
        }
        let (position, size_bytes) = (range.bytes.start, (range.bytes.end - range.bytes.start) as usize);
        let read = self.world.node.borrow_mut().disk.run(DiskOp::Read { file: range.file, position, size_bytes });
        let Ok(reply) = read else {
            assert!(self.is_condemned(route) || self.disk_has_failed(), "{route:?}: {read:?}");
            return None;
        };
        assert_eq!(reply.bytes.len(), size_bytes, "{route:?} was given a range past its file's end");
        Some(reply.bytes.into())
    }

    /// Fails unless something has happened that explains the error.
    pub fn check_refusal(&self, route: &Route, code: ErrorCode) {
        let is_explained = match code {
            ErrorCode::NotLeaderOrFollower => self.is_condemned(route) || !self.is_serving(),
            ErrorCode::UnknownTopicOrPartition => self.is_condemned(route),
            ErrorCode::KafkaStorageError => self.disk_has_failed(),
            _ => false,
        };
        assert!(is_explained, "{route:?} was refused with {code:?} for no reason");
        self.world.tally.count("refusals");
    }

    pub fn is_condemned(&self, route: &Route) -> bool {
        self.world.history.borrow().fate(route.partition.0) != Fate::Kept
    }

    fn is_serving(&self) -> bool {
        self.world.node.borrow().serving() == Some(self.life)
    }

    fn disk_has_failed(&self) -> bool {
        self.world.node.borrow().disk.has_failed()
    }
}

/// A request makes one hop to each shard.
pub fn by_shard<T>(items: impl IntoIterator<Item = (Route, T)>) -> BTreeMap<ShardId, Vec<(Route, T)>> {
    let mut shares = BTreeMap::<_, Vec<_>>::new();
    items.into_iter().for_each(|item| shares.entry(item.0.shard).or_default().push(item));
    shares
}
