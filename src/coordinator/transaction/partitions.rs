//! The partitions of one transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::wire::{PartitionIndex, TopicId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Partitions(pub BTreeMap<Arc<str>, OfTopic>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct OfTopic {
    /// `None` if the name has stood for more than one topic during the transaction.
    pub id: Option<TopicId>,
    pub indexes: BTreeSet<PartitionIndex>,
}

/// A partition that is owed a marker.
#[derive(Debug, PartialEq, Eq)]
pub struct Addressee {
    pub topic: Arc<str>,
    /// A node that knows the name under no id, or under another, may be behind with the metadata.
    pub topic_id: Option<TopicId>,
    pub partition: PartitionIndex,
}

impl Partitions {
    /// About what a partition costs while its marker is on its way.
    const PARTITION_BYTES: usize = 128;

    pub fn len(&self) -> usize {
        self.0.values().map(|topic| topic.indexes.len()).sum()
    }

    pub fn size_bytes(&self) -> usize {
        self.0.iter().map(|(name, topic)| name.len() + topic.indexes.len() * Self::PARTITION_BYTES).sum()
    }

    pub fn contains(&self, topic: &str, partition: PartitionIndex) -> bool {
        self.0.get(topic).is_some_and(|topic| topic.indexes.contains(&partition))
    }

    /// Whether the markers would go to a topic of this name that is not this one.
    pub fn mistakes(&self, topic: &str, id: TopicId) -> bool {
        self.0.get(topic).and_then(|topic| topic.id).is_some_and(|known| known != id)
    }

    pub fn insert(&mut self, name: &str, id: TopicId, partition: PartitionIndex) {
        match self.0.get_mut(name) {
            Some(topic) => {
                topic.id.take_if(|known| *known != id);
                topic.indexes.insert(partition);
            }
            None => drop(self.0.insert(name.into(), OfTopic { id: Some(id), indexes: BTreeSet::from([partition]) })),
        }
    }

    pub fn addressees(&self) -> impl Iterator<Item = Addressee> {
        self.0.iter().flat_map(|(name, OfTopic { id, indexes })| {
            indexes.iter().map(|index| Addressee { topic: Arc::clone(name), topic_id: *id, partition: *index })
        })
    }
}
