//! The growths that keep order. Each at least doubles its topic, so a topic has few.

use std::sync::Arc;

use super::{Change, Image};
use crate::cluster::{Barrier, Barriers, Split, Topic};
use crate::wire::TopicId;

impl Image {
    /// The oldest first. They are kept while `penstock.ordered.growth` is off, and then hold no group back.
    pub fn splits(&self, topic: TopicId) -> &[Split] {
        self.splits.get(&topic).map_or(&[], |splits| splits)
    }

    pub fn has_splits(&self) -> bool {
        !self.splits.is_empty()
    }

    pub fn split_topics(&self) -> impl Iterator<Item = (&Arc<Topic>, &[Split])> {
        self.splits.iter().filter_map(|(id, splits)| Some((self.topic_by_id(*id)?, &splits[..])))
    }

    pub(super) fn split(&mut self, topic: TopicId, from: i32, to: i32) -> Change {
        let is_grown = self.topic_by_id(topic).is_some_and(|topic| to <= topic.partition_count());
        if is_grown && self.splits(topic).last().is_none_or(|last| last.to <= from) {
            let split = Split { to, barriers: vec![Barrier::Unsettled; from as usize] };
            Arc::make_mut(self.splits.entry(topic).or_default()).push(split);
        }
        Change::ForGroups
    }

    pub(super) fn set_barriers(&mut self, Barriers { topic, from, parents }: &Barriers) -> Change {
        let mut splits = self.splits.get_mut(topic).into_iter().flat_map(Arc::make_mut);
        if let Some(split) = splits.find(|split| split.from() == *from) {
            for (parent, barrier) in parents {
                split.barriers.get_mut(parent.0 as usize).into_iter().for_each(|slot| *slot = *barrier);
            }
        }
        Change::ForGroups
    }
}
