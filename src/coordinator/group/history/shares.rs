//! Who had which partition at one time, and what moved between two such times.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::round::clipped;
use crate::cluster::Image;
use crate::coordinator::group::assignment::Assignment;
use crate::coordinator::group::consumer::TopicPartition;
use crate::coordinator::group::ids::MemberId;
use crate::wire::PartitionIndex;
use crate::wire::insight::Move;

const KEPT_MOVES: usize = 16;
const KEPT_PARTITIONS_PER_MOVE: usize = 32;

pub enum Shares {
    /// Each member's assignment, as its leader packed it.
    Packed(Vec<(MemberId, Bytes)>),
    Listed(Vec<(TopicPartition, MemberId)>),
    /// The members are no consumers, or comparing so much would hold up the shard.
    Unknown,
}

pub(super) struct Compared {
    pub moves: Vec<Move>,
    pub moved_count: usize,
    pub assigned_count: usize,
    /// Of the topics that are assigned afterwards.
    pub partitions: usize,
}

impl Shares {
    pub const MAX_PARTITIONS: usize = 20_000;
    pub const MAX_PACKED_BYTES: usize = 256 << 10;

    /// Topics that are gone are left out.
    pub(super) fn compare(&self, after: &Self, image: &Image) -> Option<Compared> {
        let (before, after) = (self.owners(image)?, after.owners(image)?);
        let unowned = before.keys().filter(|partition| !after.contains_key(partition));
        let (mut moves, mut moved_count) = (BTreeMap::<_, Vec<i32>>::new(), 0);
        for partition @ (topic, index) in after.keys().chain(unowned) {
            let (from, to) = (before.get(partition), after.get(partition));
            let Some(topic) = image.topic_by_id(*topic).filter(|_| from != to) else { continue };
            moved_count += 1;
            let key = (&*topic.name, from, to);
            if moves.len() < KEPT_MOVES || moves.contains_key(&key) {
                let listed = moves.entry(key).or_default();
                listed.extend((listed.len() < KEPT_PARTITIONS_PER_MOVE).then_some(index.0));
            }
        }
        let name = |member: Option<&&MemberId>| member.map(|id| clipped(id.as_str()));
        let moves = moves.into_iter().map(|((topic, from, to), partitions)| Move {
            topic: topic.to_owned(),
            partitions,
            from: name(from),
            to: name(to),
        });
        let topics: BTreeSet<_> = after.keys().map(|(topic, _)| *topic).collect();
        let counts = topics.into_iter().filter_map(|id| Some(image.topic_by_id(id)?.partition_count() as usize));
        Some(Compared { moves: moves.collect(), moved_count, assigned_count: after.len(), partitions: counts.sum() })
    }

    fn owners(&self, image: &Image) -> Option<BTreeMap<TopicPartition, &MemberId>> {
        let packed = match self {
            Self::Packed(packed) => packed,
            Self::Listed(listed) => return Some(listed.iter().map(|(partition, id)| (*partition, id)).collect()),
            Self::Unknown => return None,
        };
        let mut owners = Vec::new();
        for (id, bytes) in packed.iter().filter(|(_, bytes)| !bytes.is_empty()) {
            for (topic, indexes) in Assignment::read(bytes.clone())?.known_topics(image) {
                owners.extend(indexes.iter().map(|index| ((topic.id, PartitionIndex(*index)), id)));
            }
        }
        (owners.len() <= Self::MAX_PARTITIONS).then(|| owners.into_iter().collect())
    }
}
