//! Removing topics.

use std::collections::BTreeMap;
use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

use super::limits::{self, REQUEST_MAX_TOPICS};
use super::{Controller, Decision, Verdicts};
use crate::cluster::{MetadataRecord, Topic, TopicRemoval};
use crate::wire::{ErrorCode, Refusal, TopicId};

/// A topic that is meant twice, as by its name and its id, is kept.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct RemoveTopics(pub Vec<TopicRef>);

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub enum TopicRef {
    Name(String),
    Id(TopicId),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct RemovedTopic {
    pub id: TopicId,
    pub name: String,
}

impl Controller {
    pub(super) fn remove_topics(&self, references: &[TopicRef]) -> Decision<Verdicts<RemovedTopic>> {
        if let Err(refusal) = limits::check_request("topics", references.len(), REQUEST_MAX_TOPICS) {
            return Decision::without_records(vec![Err(refusal); references.len()]);
        }
        let found: Vec<_> = references.iter().map(|reference| self.find(reference)).collect();
        let mut mentions = BTreeMap::<TopicId, usize>::new();
        for topic in found.iter().flatten() {
            *mentions.entry(topic.id).or_default() += 1;
        }
        let mut records = Vec::new();
        let remove = |topic: Result<&Topic, Refusal>| {
            let topic = topic?;
            if mentions[&topic.id] > 1 {
                let message = format!("the request means topic {:?} twice; give its name or its id", topic.name);
                return Err(Refusal::new(ErrorCode::InvalidRequest, message));
            }
            records.push(MetadataRecord::TopicRemoved(removal(topic)));
            Ok(RemovedTopic { id: topic.id, name: topic.name.to_string() })
        };
        let reply = found.into_iter().map(remove).collect();
        Decision { records, reply }
    }

    fn find(&self, reference: &TopicRef) -> Result<&Topic, Refusal> {
        match reference {
            TopicRef::Name(name) => self.topic_named(name),
            TopicRef::Id(id) => self.image.topic_by_id(*id).map(Arc::as_ref).ok_or_else(|| {
                Refusal::new(ErrorCode::UnknownTopicId, format!("no topic has id {id}; list the topics to find it"))
            }),
        }
    }
}

fn removal(topic: &Topic) -> TopicRemoval {
    let replicas = topic
        .partitions()
        .flat_map(|(index, assignment)| assignment.hosted().map(move |(replica, _)| (index, replica)));
    TopicRemoval { id: topic.id, name: topic.name.to_string(), replicas: replicas.collect() }
}
