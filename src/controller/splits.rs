//! Growth that keeps order: when it is allowed, and the barriers that partitions' leaders report.

use std::collections::BTreeMap;

use rkyv::{Archive, Deserialize, Serialize};

use super::{Controller, Decision};
use crate::cluster::{Barrier, Barriers, MetadataRecord, Topic};
use crate::wire::{ErrorCode, PartitionIndex, Refusal, TopicId};

/// A topic, its count before the growth, and one of its old partitions.
pub type Parent = (TopicId, i32, PartitionIndex);

/// It does no harm late or twice: the first barrier of a parent stands.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct SetBarriers(pub Vec<(Parent, Barrier)>);

impl Controller {
    /// The record that goes with a growth to this count, if the topic keeps order.
    pub(super) fn plan_split(&self, topic: &Topic, to: i32) -> Result<Option<MetadataRecord>, Refusal> {
        let from = topic.partition_count();
        let (code, problem) = if !topic.config.keeps_order {
            return Ok(None);
        } else if topic.config.cleanup.compacts {
            let problem = "it is compacted, and a moved key's old value would stay in its old partition; \
                           copy it to a new topic";
            (ErrorCode::PolicyViolation, problem.into())
        } else if to > from && to % from != 0 {
            let problem = format!("{to} is no multiple of its {from} partitions; ask for {}", (to / from + 1) * from);
            (ErrorCode::InvalidPartitions, problem)
        } else if self.image.splits(topic.id).last().is_some_and(|last| !last.is_settled()) {
            let problem = "its last growth has not settled; wait for \"penstock.ordered.growth.settle.ms\", \
                           and for the transactions that were open then";
            (ErrorCode::PolicyViolation, problem.into())
        } else {
            return Ok(Some(MetadataRecord::TopicSplit { topic: topic.id, from, to }));
        };
        Err(Refusal::new(code, format!("topic {:?} cannot grow and keep its order: {problem}", topic.name)))
    }

    pub(super) fn set_barriers(&self, reported: Vec<(Parent, Barrier)>) -> Decision<()> {
        let mut by_split = BTreeMap::<_, Vec<_>>::new();
        for ((topic, from, parent), barrier) in BTreeMap::from_iter(reported) {
            let split = self.image.splits(topic).iter().find(|split| split.from() == from);
            if split.and_then(|split| split.barriers.get(parent.0 as usize)).is_some_and(|it| it.may_become(barrier)) {
                by_split.entry((topic, from)).or_default().push((parent, barrier));
            }
        }
        let record = |((topic, from), parents)| MetadataRecord::BarriersSet(Barriers { topic, from, parents });
        Decision { records: by_split.into_iter().map(record).collect(), reply: () }
    }
}
