//! Bounded queues that carry work to a shard from any other.

use std::fmt;
use std::sync::Arc;

/// A shard's number on this node, from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShardId(pub u16);

impl ShardId {
    pub const FIRST: Self = Self(0);

    pub fn all(count: usize) -> impl Iterator<Item = Self> {
        (0..count).map(|index| Self(index as u16))
    }

    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

impl fmt::Display for ShardId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

const QUEUE_DEPTH: usize = 1024;

pub type Inbox<M> = async_channel::Receiver<M>;

/// The sending side of every shard's queue. What one task sends to one shard arrives in order.
pub struct Mesh<M>(Arc<[async_channel::Sender<M>]>);

impl<M> Clone for Mesh<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<M> Mesh<M> {
    pub fn new(shard_count: usize) -> (Self, Vec<Inbox<M>>) {
        let (senders, inboxes): (Vec<_>, _) = (0..shard_count).map(|_| async_channel::bounded(QUEUE_DEPTH)).unzip();
        (Self(senders.into()), inboxes)
    }

    pub fn shard_count(&self) -> usize {
        self.0.len()
    }

    /// Waits while the queue is full. A message to a shard that has stopped is dropped, and any reply in it with it.
    pub async fn send(&self, shard: ShardId, message: M) {
        drop(self.0[shard.index()].send(message).await);
    }
}
