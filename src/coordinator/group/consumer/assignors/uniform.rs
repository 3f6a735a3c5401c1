//! `uniform`: members get as equal a number of partitions as their subscriptions allow, and keep what they can.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::{Candidate, Topics};
use crate::coordinator::group::consumer::record::{Partitions, TopicPartition};
use crate::wire::{PartitionIndex, TopicId};

/// Members that all subscribe alike are level after one pass. Otherwise a move in one pool can call for one in another.
const MAX_PASSES: usize = 10;

/// The partitions of all topics that have the same subscribers, each with its owner.
struct Pool<'a> {
    classes: &'a [usize],
    slots: Vec<(TopicPartition, Option<usize>)>,
}

/// `classes` lists the members of each class.
pub fn assign(
    topics: &Topics,
    withheld: &Partitions,
    members: &[Candidate],
    classes: &[Vec<usize>],
) -> Vec<(TopicPartition, usize)> {
    let mut pools = gather(topics, members);
    pools.iter_mut().for_each(|pool| pool.slots.retain(|(partition, _)| !withheld.contains(partition)));
    // Those with the fewest takers choose first.
    pools.sort_by_cached_key(|pool| pool.classes.iter().map(|&class| classes[class].len()).sum::<usize>());
    let mut loads = Loads::new(&pools, members, classes);
    pools.iter_mut().for_each(|pool| pool.fill(&mut loads));
    for _ in 0..MAX_PASSES {
        if pools.iter_mut().map(|pool| pool.level(&mut loads)).sum::<usize>() == 0 {
            break;
        }
    }
    pools.into_iter().flat_map(|pool| pool.slots).filter_map(|(partition, owner)| Some((partition, owner?))).collect()
}

/// A member keeps what it had, if that still exists and it still subscribes to it.
fn gather<'a>(topics: &'a Topics, members: &[Candidate]) -> Vec<Pool<'a>> {
    let mut owners: BTreeMap<TopicId, Vec<Option<usize>>> =
        topics.iter().map(|(id, topic)| (*id, vec![None; topic.partition_count])).collect();
    for (member, Candidate { class, previous }) in members.iter().enumerate() {
        for (id, index) in *previous {
            if topics.get(id).is_some_and(|topic| topic.classes.binary_search(class).is_ok())
                && let Some(owner) = owners.get_mut(id).and_then(|owners| owners.get_mut(index.0 as usize))
            {
                *owner = Some(member);
            }
        }
    }
    let mut pools = BTreeMap::<&[usize], Vec<_>>::new();
    for ((id, topic), owners) in topics.iter().zip(owners.into_values()) {
        pools.entry(&topic.classes).or_default().extend((0..).map(|index| (*id, PartitionIndex(index))).zip(owners));
    }
    pools.into_iter().map(|(classes, slots)| Pool { classes, slots }).collect()
}

impl Pool<'_> {
    fn fill(&mut self, loads: &mut Loads) {
        loads.focus(self.classes);
        for (_, owner) in self.slots.iter_mut().filter(|(_, owner)| owner.is_none()) {
            *owner = loads.lightest().map(|(_, member)| member);
            owner.iter().for_each(|&member| loads.shift(member, 1));
        }
    }

    /// Moves partitions from the heaviest owner to the lightest subscriber while that helps, and counts the moves.
    fn level(&mut self, loads: &mut Loads) -> usize {
        let mut owned = BTreeMap::<usize, Vec<usize>>::new();
        for (slot, (_, owner)) in self.slots.iter().enumerate() {
            owner.iter().for_each(|&member| owned.entry(member).or_default().push(slot));
        }
        // High partitions of every topic go first, so that no topic ends up with one member.
        owned.values_mut().for_each(|slots| slots.sort_by_key(|&slot| self.slots[slot].0.1));
        let mut givers: BinaryHeap<_> = owned.keys().map(|&member| (loads.counts[member], member)).collect();
        let mut moves = 0;
        loads.focus(self.classes);
        while let Some((load, giver)) = givers.pop()
            && let Some((_, taker)) = loads.lightest().filter(|(lightest, _)| lightest + 1 < load)
        {
            let Some(slot) = owned.get_mut(&giver).and_then(Vec::pop) else { continue };
            self.slots[slot].1 = Some(taker);
            loads.shift(giver, -1);
            loads.shift(taker, 1);
            givers.push((load - 1, giver));
            moves += 1;
        }
        moves
    }
}

/// How many partitions each member has, ranked so that the lightest subscriber of a pool is found in O(log n).
struct Loads<'a> {
    members: &'a [Candidate<'a>],
    counts: Vec<usize>,
    ranked_classes: Vec<BTreeSet<(usize, usize)>>,
    /// The lightest member of each class in focus.
    front: BTreeSet<(usize, usize)>,
}

impl<'a> Loads<'a> {
    fn new(pools: &[Pool], members: &'a [Candidate<'a>], classes: &[Vec<usize>]) -> Self {
        let mut counts = vec![0; members.len()];
        pools.iter().flat_map(|pool| &pool.slots).filter_map(|(_, owner)| *owner).for_each(|owner| counts[owner] += 1);
        let rank = |class: &Vec<usize>| class.iter().map(|&member| (counts[member], member)).collect();
        Self { members, ranked_classes: classes.iter().map(rank).collect(), counts, front: BTreeSet::new() }
    }

    fn focus(&mut self, classes: &[usize]) {
        self.front = classes.iter().filter_map(|&class| self.ranked_classes[class].first().copied()).collect();
    }

    /// Its load, and the member.
    fn lightest(&self) -> Option<(usize, usize)> {
        self.front.first().copied()
    }

    /// The member's class is in focus.
    fn shift(&mut self, member: usize, change: isize) {
        let (ranked, count) = (&mut self.ranked_classes[self.members[member].class], &mut self.counts[member]);
        if let Some(lightest) = ranked.first() {
            self.front.remove(lightest);
        }
        ranked.remove(&(*count, member));
        *count = count.saturating_add_signed(change);
        ranked.insert((*count, member));
        self.front.extend(ranked.first());
    }
}
