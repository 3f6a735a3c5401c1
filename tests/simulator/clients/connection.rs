//! A client's way to the shards, as `api` finds it: one broker's metadata, and the lives of the nodes that it names.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use penstock::cluster::{Image, Topic};
use penstock::controller::Command;
use penstock::runtime::clock::Now;
use penstock::runtime::disk::{BlockingDisk, DiskOp, FileRange};
use penstock::runtime::mesh::ShardId;
use penstock::runtime::reply::{Answer, Reply};
use penstock::shard::{ConnectionId, Shard};
use penstock::wire::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionIndex, ReplicaId};

use super::is_transactional;
use crate::history::{Fate, PartitionId};
use crate::node::Life;
use crate::world::World;

/// In a cluster. A lone node must answer every request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

pub type Place = (Life, ShardId);

/// Where a replica of a partition that has a leader is.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub partition: PartitionId,
    pub place: Place,
    pub replica: ReplicaId,
    pub epoch: LeaderEpoch,
    pub is_follower: bool,
}

pub struct Connection {
    pub world: Rc<World>,
    pub id: ConnectionId,
    /// The broker that gave the image, and takes the commands.
    pub life: Life,
    /// As it was when the connection opened.
    pub image: Arc<Image>,
    /// To the leaders of every topic that [`is_plain`].
    pub routes: Vec<Route>,
}

impl Connection {
    pub async fn open(world: &Rc<World>) -> Self {
        Self::through(world, world.enter().await)
    }

    pub fn through(world: &Rc<World>, life: Life) -> Self {
        let image = Arc::clone(world.node(life.node).published(life).expect("the node serves"));
        let (world, id) = (Rc::clone(world), world.new_connection_id());
        let mut connection = Self { world, id, life, image: Arc::clone(&image), routes: Vec::new() };
        for topic in image.topics().filter(|topic| is_plain(topic)) {
            let routes: Vec<_> = topic.partitions().filter_map(|(index, _)| connection.route(topic, index)).collect();
            connection.routes.extend(routes);
        }
        connection
    }

    /// The history takes note of the leader's epoch, so call it only on a connection that has just opened.
    pub fn route(&self, topic: &Topic, index: PartitionIndex) -> Option<Route> {
        let (leader, epoch) = self.image.live_leader(topic.id, index)?;
        self.world.history.borrow_mut().log((topic.id, index)).start.config = Some(topic.config.cleanup);
        if !self.world.is_cluster() {
            self.world.history.borrow_mut().log((topic.id, index)).note_newest_epoch(epoch);
        }
        self.route_on(leader, (topic.id, index), epoch)
    }

    /// The same for a topic whose batches the history does not follow.
    pub fn leader_of(&self, topic: &Topic, index: PartitionIndex) -> Option<Route> {
        let (leader, epoch) = self.image.live_leader(topic.id, index)?;
        self.route_on(leader, (topic.id, index), epoch)
    }

    /// A node finds the replica in its own image.
    pub fn route_on(&self, id: NodeId, partition @ (topic, index): PartitionId, epoch: LeaderEpoch) -> Option<Route> {
        let is_follower = self.image.live_leader(topic, index)?.0 != id;
        let node = self.world.node(id);
        let life = node.serving()?;
        let image = node.published(life)?;
        let leads =
            |replica| image.leadership(topic, index).is_some_and(|it| it.leader.is_some() && it.replica == replica);
        let topic = image.topic_by_id(topic)?;
        let (replica, shard) =
            (topic.assignment(index)?.data_replica_on(id, leads)?.id, node.sharding().owner(&topic.name, index));
        Some(Route { partition, place: (life, shard), replica, epoch, is_follower })
    }

    pub fn route_to(&self, partition: PartitionId) -> Option<Route> {
        self.routes.iter().find(|route| route.partition == partition).copied()
    }

    pub fn is_open(&self, (life, _): Place) -> bool {
        self.world.node(life.node).life() == Some(life)
    }

    /// How far a fetch that leaves now must find the log committed. In a cluster it may meet a replica that is behind.
    pub fn visible_end(&self, partition: PartitionId) -> Offset {
        if self.world.is_cluster() { Offset(0) } else { self.world.history.borrow_mut().log(partition).committed_end() }
    }

    pub fn known_start(&self, route: &Route) -> Offset {
        self.world.history.borrow_mut().log(route.partition).start.known
    }

    pub fn may_start_at(&self, route: &Route, start: Offset) -> bool {
        self.world.history.borrow_mut().log(route.partition).may_start_at(start, self.world.latest_wall_ms())
    }

    /// The work is queued at once, so requests may be pipelined. The future gives `None` if no answer comes.
    pub fn ask<T: 'static, W: FnOnce(&mut Shard, Reply<T>, Now) + 'static>(
        &self,
        (life, shard): Place,
        work: W,
    ) -> impl Future<Output = Option<T>> + use<'_, T, W> {
        let (reply, answer) = Reply::pair();
        let job = Box::new(move |shard: &mut Shard, now| work(shard, reply, now));
        self.world.node(life.node).tell(life, shard, job, self.world.now());
        self.receive(life, answer)
    }

    async fn receive<T>(&self, life: Life, answer: Answer<T>) -> Option<T> {
        if self.world.is_cluster() {
            let timeout = async {
                self.world.sleep(REQUEST_TIMEOUT).await;
                self.world.tally.count("requests timed out");
                None
            };
            return future::or(async { answer.await.ok() }, timeout).await;
        }
        let received = answer.await.ok();
        // A coordinator whose load fails sends its clients away, and begins again.
        let is_explained = || !self.is_serving(life) || self.world.node(life.node).disk.has_failed_a_read();
        assert!(received.is_some() || is_explained(), "a node that serves has dropped a request");
        received
    }

    /// Returns once the command's records have committed and the published image shows them. `None` if that is unknown.
    pub async fn ask_controller<C: Command>(&self, command: C) -> Option<C::Answer> {
        let command = command.encode().into();
        let answer = self.ask((self.life, ShardId::FIRST), |shard, reply, now| shard.command(command, reply, now));
        Some(C::decode_answer(&answer.await?).expect("the answer is that of the command"))
    }

    /// The bytes that the socket would be sent. `None` if the connection would break.
    pub fn read_range(&self, route: &Route, offset: Offset, range: FileRange) -> Option<Vec<u8>> {
        if !self.is_open(route.place) {
            return None;
        }
        let (position, size_bytes) = (range.bytes.start, (range.bytes.end - range.bytes.start) as usize);
        // A node that closes on a full disk gives up its files.
        let is_closing = self.world.node(route.place.0.node).is_stopping();
        let is_removed = range.file.is_retired()
            && (is_closing
                || self.is_condemned(route)
                || self.world.is_cluster()
                || self.may_start_at(route, offset + 1));
        let read = self.world.node(route.place.0.node).disk.run(DiskOp::Read {
            file: range.file.clone(),
            position,
            size_bytes,
        });
        if self.is_spoilt(route) && !read.as_ref().is_ok_and(|reply| reply.bytes.len() == size_bytes) {
            range.file.suspect();
            return None;
        }
        let Ok(reply) = read else {
            assert!(is_removed || self.disk_has_failed(route), "{route:?}: {read:?}");
            return None;
        };
        assert_eq!(reply.bytes.len(), size_bytes, "{route:?} was given a range past its file's end");
        Some(reply.bytes.into())
    }

    /// Fails unless something has happened that explains the error.
    pub fn check_refusal(&self, route: &Route, code: ErrorCode) {
        let is_cluster = self.world.is_cluster();
        let is_explained = match code {
            ErrorCode::NotLeaderOrFollower => is_cluster || self.is_condemned(route) || !self.is_serving(route.place.0),
            ErrorCode::UnknownTopicOrPartition => self.is_condemned(route),
            ErrorCode::KafkaStorageError => {
                let is_full = self.world.nodes.ids().any(|id| self.world.node(id).disk.has_been_full);
                self.world.tally.add("refusals for a full disk", is_full.into());
                is_full || self.disk_has_failed(route) || self.is_spoilt(route)
            }
            // A deposed leader lacks what its successor took. Real clients never go back to one.
            ErrorCode::OutOfOrderSequenceNumber => self.world.history.borrow().is_past(route.partition, route.epoch),
            // A node that closes on a full disk cannot say whether the write will be stored.
            ErrorCode::RequestTimedOut => is_cluster || !self.is_serving(route.place.0),
            ErrorCode::FencedLeaderEpoch
            | ErrorCode::UnknownLeaderEpoch
            | ErrorCode::OffsetNotAvailable
            | ErrorCode::NotEnoughReplicas
            | ErrorCode::NotEnoughReplicasAfterAppend => is_cluster,
            _ => false,
        };
        assert!(is_explained, "{route:?} was refused with {code:?} for no reason");
        self.world.tally.count(if code == ErrorCode::NotEnoughReplicas {
            "refusals for too few in sync"
        } else {
            "refusals"
        });
    }

    pub fn is_condemned(&self, route: &Route) -> bool {
        self.world.history.borrow().fate(route.partition.0) != Fate::Kept
    }

    pub fn is_spoilt(&self, route: &Route) -> bool {
        self.world.node(route.place.0.node).disk.is_spoilt
    }

    fn is_serving(&self, life: Life) -> bool {
        self.world.node(life.node).serving() == Some(life)
    }

    /// It may have been mended since, if the node has been started again.
    fn disk_has_failed(&self, route: &Route) -> bool {
        !self.is_open(route.place) || self.world.node(route.place.0.node).disk.has_failed()
    }
}

/// Whether any client may write to it.
pub fn is_plain(topic: &Topic) -> bool {
    !topic.is_internal() && !is_transactional(&topic.name)
}

/// A request makes one hop to each shard.
pub fn by_place<T>(items: impl IntoIterator<Item = (Route, T)>) -> BTreeMap<Place, Vec<(Route, T)>> {
    let mut shares = BTreeMap::<_, Vec<_>>::new();
    items.into_iter().for_each(|item| shares.entry(item.0.place).or_default().push(item));
    shares
}
