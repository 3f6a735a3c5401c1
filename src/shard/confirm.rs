//! Holds back a read until its partitions' leaders have heard from a majority.
//!
//! A leader that has been deposed and does not know it yet would answer with an end offset that is too low, and a
//! consumer would take that for lost records.

use slab::Slab;

use super::Shard;
use super::hosted::Hosted;
use crate::runtime::clock::Now;
use crate::wire::ReplicaId;

type Read = Box<dyn FnOnce(&mut Shard, Now)>;

/// At most one for each connection.
#[derive(Default)]
pub(super) struct Confirmations {
    /// Each read, with how many replicas it still waits for.
    waiting: Slab<(Read, usize)>,
    pub due: Vec<Read>,
}

impl Confirmations {
    /// A replica that no longer leads is not waited for. The read finds that out by itself.
    pub fn review(&mut self, hosted: &mut Hosted) {
        let group = &hosted.partition.group;
        let is_over = |(round, _): &mut (u64, usize)| group.leading_term().is_none() || group.is_confirmed(*round);
        hosted.confirmations.extract_if(.., is_over).for_each(|(_, read)| self.count_down(read));
    }

    pub fn count_down(&mut self, read: usize) {
        self.waiting[read].1 -= 1;
        if self.waiting[read].1 == 0 {
            self.due.push(self.waiting.remove(read).0);
        }
    }
}

impl Shard {
    pub fn when_confirmed(
        &mut self,
        replicas: impl IntoIterator<Item = ReplicaId>,
        now: Now,
        read: impl FnOnce(&mut Shard, Now) + 'static,
    ) {
        let read = self.confirmations.waiting.insert((Box::new(read), 1));
        let mut replicas: Vec<_> = replicas.into_iter().collect();
        replicas.sort_unstable();
        replicas.dedup();
        for replica in replicas {
            if let Some(round) = self.run(replica, now, |partition, _| partition.group.confirm()).flatten()
                && let Some(hosted) = self.replicas.get_mut(replica)
            {
                hosted.confirmations.push((round, read));
                self.confirmations.waiting[read].1 += 1;
            }
        }
        self.confirmations.count_down(read);
    }
}
