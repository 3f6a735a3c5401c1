//! Which replica should be on which broker. It does no I/O, and the same cluster always gives the same plan.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::client::{Metadata, TopicPartition};
use crate::wire::NodeId;

pub(super) struct Placement {
    /// Of the brokers that are up. All that have no rack count as one.
    racks: BTreeMap<NodeId, Option<String>>,
    loads: BTreeMap<NodeId, usize>,
    /// By index before topic, so that a run of moves takes a little of each topic.
    entries: Vec<Entry>,
}

struct Entry {
    key: TopicPartition,
    before: Vec<NodeId>,
    replicas: Vec<NodeId>,
    has_leader: bool,
    is_moving: bool,
}

impl Entry {
    fn is_free(&self) -> bool {
        self.has_leader && !self.is_moving
    }
}

impl Placement {
    /// A partition that is `moving` counts where it will be.
    pub fn new(metadata: &Metadata, moving: &BTreeMap<TopicPartition, Vec<NodeId>>) -> Self {
        let entries = metadata.partitions().map(|(key, partition)| {
            let replicas = moving.get(&key).unwrap_or(&partition.replicas).clone();
            let (has_leader, is_moving) = (partition.leader.is_some(), moving.contains_key(&key));
            Entry { key, before: replicas.clone(), replicas, has_leader, is_moving }
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.key.partition);
        let mut loads: BTreeMap<_, _> = metadata.brokers.iter().map(|broker| (broker.id, 0)).collect();
        entries.iter().flat_map(|entry| &entry.replicas).for_each(|id| *loads.entry(*id).or_default() += 1);
        Self { racks: metadata.brokers.iter().map(|broker| (broker.id, broker.rack.clone())).collect(), loads, entries }
    }

    /// Each with its replicas before and after.
    pub fn changes(&self) -> impl Iterator<Item = (&TopicPartition, &[NodeId], &[NodeId])> {
        self.entries.iter().filter(|it| it.before != it.replicas).map(|it| (&it.key, &it.before[..], &it.replicas[..]))
    }

    /// Returns the partitions that must stay, and why.
    pub fn drain(&mut self, broker: NodeId) -> Vec<(TopicPartition, &'static str)> {
        let mut stuck = Vec::new();
        for index in 0..self.entries.len() {
            let entry = &self.entries[index];
            match self.best_successor(entry, broker) {
                _ if !entry.replicas.contains(&broker) => {}
                _ if !entry.has_leader => stuck.push((entry.key.clone(), "it has no leader; start its replicas")),
                None => stuck.push((entry.key.clone(), "every other broker that is up has a replica; add a broker")),
                Some(successor) => self.replace(index, broker, successor),
            }
        }
        stuck.sort();
        stuck
    }

    pub fn rebalance(&mut self) {
        for index in 0..self.entries.len() {
            while self.spread_over_racks(index) {}
        }
        while self.even_replicas() {}
        while self.even_leaders() {}
    }

    /// How many of the partition's replicas, `leaving` aside, are in the rack of `broker`.
    fn neighbours(&self, entry: &Entry, leaving: NodeId, broker: NodeId) -> usize {
        entry.replicas.iter().filter(|id| **id != leaving && self.racks.get(id) == self.racks.get(&broker)).count()
    }

    /// In the rack that has the fewest of the partition's replicas, the broker with the fewest of all.
    fn best_successor(&self, entry: &Entry, leaving: NodeId) -> Option<NodeId> {
        let candidates = self.racks.keys().copied().filter(|id| !entry.replicas.contains(id));
        candidates.min_by_key(|id| (self.neighbours(entry, leaving, *id), self.loads[id]))
    }

    fn replace(&mut self, index: usize, leaving: NodeId, successor: NodeId) {
        self.entries[index].replicas.iter_mut().filter(|id| **id == leaving).for_each(|id| *id = successor);
        self.loads.entry(leaving).and_modify(|load| *load -= 1);
        self.loads.entry(successor).and_modify(|load| *load += 1);
    }

    fn spread_over_racks(&mut self, index: usize) -> bool {
        let entry = &self.entries[index];
        let betters = entry.replicas.iter().filter(|_| entry.is_free()).filter_map(|&leaving| {
            let successor = self.best_successor(entry, leaving)?;
            let is_better = self.neighbours(entry, leaving, successor) < self.neighbours(entry, leaving, leaving);
            is_better.then_some((leaving, successor))
        });
        let best = betters.max_by_key(|(leaving, _)| self.loads[leaving]);
        best.map(|(leaving, successor)| self.replace(index, leaving, successor)).is_some()
    }

    /// One pass, which always takes from the fullest broker that has anything left to offer.
    fn even_replicas(&mut self) -> bool {
        let mut unseen: BTreeMap<_, _> = self.racks.keys().map(|id| (*id, 0..self.entries.len())).collect();
        let mut has_moved = false;
        while let Some(fullest) = unseen.keys().copied().min_by_key(|id| Reverse(self.loads[id])) {
            let movable = |index: usize| {
                let entry = Some(&self.entries[index]).filter(|it| it.is_free() && it.replicas.contains(&fullest))?;
                let successor = self.best_successor(entry, fullest)?;
                let keeps_spread =
                    self.neighbours(entry, fullest, successor) <= self.neighbours(entry, fullest, fullest);
                (keeps_spread && self.loads[&successor] + 1 < self.loads[&fullest]).then_some((index, successor))
            };
            match unseen.get_mut(&fullest).and_then(|indexes| indexes.find_map(movable)) {
                Some((index, successor)) => {
                    self.replace(index, fullest, successor);
                    has_moved = true;
                }
                None => drop(unseen.remove(&fullest)),
            }
        }
        has_moved
    }

    /// One pass. A change of order copies nothing.
    fn even_leaders(&mut self) -> bool {
        let mut led = BTreeMap::<NodeId, usize>::new();
        self.entries.iter().filter_map(|entry| entry.replicas.first()).for_each(|id| *led.entry(*id).or_default() += 1);
        let mut has_moved = false;
        for Entry { replicas, .. } in self.entries.iter_mut().filter(|entry| entry.is_free()) {
            let count = |place: usize| led.get(&replicas[place]).copied().unwrap_or(0);
            if let Some(place) =
                (0..replicas.len()).min_by_key(|place| count(*place)).filter(|it| count(*it) + 1 < count(0))
            {
                *led.entry(replicas[0]).or_default() -= 1;
                *led.entry(replicas[place]).or_default() += 1;
                replicas.swap(0, place);
                has_moved = true;
            }
        }
        has_moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::{Broker, Partition, Topic};
    use crate::wire::PartitionIndex;

    /// Broker N is in the Nth of `racks`.
    fn cluster(racks: &str, partitions: &[&[i32]]) -> Placement {
        let broker =
            |(id, rack): (i32, char)| Broker { id: NodeId(id), host: String::new(), port: 0, rack: Some(rack.into()) };
        let partition = |(index, ids): (i32, &&[i32])| {
            let replicas: Vec<_> = ids.iter().copied().map(NodeId).collect();
            let leader = replicas.iter().copied().find(|id| (id.0 as usize) < racks.len());
            Partition { partition: PartitionIndex(index), leader, isr: replicas.clone(), replicas, offline: Vec::new() }
        };
        let partitions = (0..).zip(partitions).map(partition).collect();
        let topics = vec![Topic { name: "t".into(), id: None, is_internal: false, partitions }];
        let brokers = (0..).zip(racks.chars()).map(broker).collect();
        Placement::new(
            &Metadata { cluster_id: None, controller: None, brokers, topics, refused: BTreeMap::new() },
            &BTreeMap::new(),
        )
    }

    fn loads(placement: &Placement) -> Vec<usize> {
        placement.loads.values().copied().collect()
    }

    #[test]
    fn new_brokers_get_their_share_and_no_more_is_copied() {
        let mut placement = cluster("aaaaaa", &[&[0, 1, 2][..]; 60]);
        placement.rebalance();
        assert_eq!(loads(&placement), [30; 6]);
        let copies = placement.changes().map(|(_, from, to)| to.iter().filter(|id| !from.contains(id)).count());
        assert_eq!(copies.sum::<usize>(), 90);
        for id in (0..6).map(NodeId) {
            assert!((9..=11).contains(&placement.entries.iter().filter(|it| it.replicas[0] == id).count()));
        }
    }

    #[test]
    fn racks_come_before_an_even_load() {
        let mut placement = cluster("aaab", &[&[0, 1][..]; 12]);
        placement.rebalance();
        assert_eq!(loads(&placement), [4, 4, 4, 12]);
    }

    #[test]
    fn even_cluster_needs_no_move() {
        let mut placement = cluster("abc", &[&[0, 1], &[1, 2], &[2, 0]]);
        placement.rebalance();
        assert_eq!(placement.changes().count(), 0);
    }

    #[test]
    fn drained_replica_goes_to_a_rack_that_has_none() {
        let mut placement = cluster("aabb", &[&[0, 2], &[0, 2], &[3], &[3], &[3]]);
        assert_eq!(placement.drain(NodeId(2)), []);
        assert_eq!(loads(&placement), [2, 0, 0, 5]);
    }

    #[test]
    fn drain_names_what_cannot_move() {
        let mut placement = cluster("aa", &[&[9], &[0, 1, 9], &[0, 9]]);
        let stuck: Vec<_> = placement.drain(NodeId(9)).into_iter().map(|(key, _)| key.partition.0).collect();
        assert_eq!((stuck, placement.changes().count()), (vec![0, 1], 1));
    }
}
