//! DeleteTopics, by name or by id.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    DeletableTopicResult, DeleteTopicState, DeleteTopicsRequestData, DeleteTopicsResponseData,
};

use super::{Context, access, mentions, topic_changes};
use crate::cluster::Operation;
use crate::controller::{REQUEST_MAX_TOPICS, RemoveTopics, RemovedTopic, TopicRef};
use crate::wire::{ErrorCode, Refusal, TopicId};

pub const VERSIONS: RangeInclusive<i16> = 1..=6;

const FIRST_WITH_DELETION_DISABLED: i16 = 3;

pub async fn handle(context: &Context, request: DeleteTopicsRequestData) -> DeleteTopicsResponseData {
    // Each version has one of the two lists.
    let DeleteTopicsRequestData { mut topics, mut topic_names, .. } = request;
    let length = mentions::check_length(&mut topics, REQUEST_MAX_TOPICS)
        .and(mentions::check_length(&mut topic_names, REQUEST_MAX_TOPICS));
    topics.extend(topic_names.into_iter().map(|name| DeleteTopicState { name: Some(name), ..Default::default() }));

    let allowed = check_enabled(context).and(length);
    let asked = mentions::distinct(&topics, |topic| (topic.name.as_ref().map(|name| name.as_str()), topic.topic_id));
    let screened = asked.iter().map(|&(topic, is_repeated)| {
        allowed.clone()?;
        if is_repeated {
            Err(topic_changes::repeated())
        } else {
            reference(topic).and_then(|it| authorize(context, it))
        }
    });
    let results = topic_changes::decide(context, screened, RemoveTopics).await;
    for removed in results.iter().flatten() {
        tracing::info!("deleted topic {:?}", removed.name);
    }
    let responses = asked.iter().zip(results).map(|((topic, _), result)| answer(topic, result)).collect();
    DeleteTopicsResponseData { responses, ..Default::default() }
}

fn check_enabled(context: &Context) -> Result<(), Refusal> {
    if context.config().delete_topics {
        return Ok(());
    }
    let knows_code = context.version >= FIRST_WITH_DELETION_DISABLED;
    let code = if knows_code { ErrorCode::TopicDeletionDisabled } else { ErrorCode::InvalidRequest };
    Err(Refusal::new(code, "topic deletion is disabled on this broker; set \"delete.topic.enable\" to true"))
}

fn reference(topic: &DeleteTopicState) -> Result<TopicRef, Refusal> {
    match (&topic.name, TopicId::from_wire(topic.topic_id)) {
        (Some(name), None) => Ok(TopicRef::Name(name.to_string())),
        (None, Some(id)) => Ok(TopicRef::Id(id)),
        _ => Err(Refusal::new(ErrorCode::InvalidRequest, "a topic to delete needs a name or an id; give exactly one")),
    }
}

/// An id that this node does not know is refused here, unless its name could not matter.
fn authorize(context: &Context, topic: TopicRef) -> Result<TopicRef, Refusal> {
    let (image, rights) = (context.image(), &context.access);
    let name = match &topic {
        _ if rights.quietly().cluster(Operation::Delete).is_ok() => return Ok(topic),
        TopicRef::Name(name) => name.as_str(),
        TopicRef::Id(id) => {
            let unknown =
                || Refusal::new(ErrorCode::UnknownTopicId, "no topic has this id; list the topics to see theirs");
            &image.topic_by_id(*id).ok_or_else(unknown)?.name
        }
    };
    rights
        .topic(Operation::Delete, name)
        .and_then(|()| rights.topic(Operation::Describe, name))
        .map_err(access::denied)?;
    Ok(topic)
}

fn answer(asked: &DeleteTopicState, result: Result<RemovedTopic, Refusal>) -> DeletableTopicResult {
    let (error_code, error_message) = topic_changes::error_fields(&result);
    let (name, topic_id) = match result {
        Ok(removed) => (Some(removed.name.into()), removed.id.to_wire()),
        Err(_) => (asked.name.clone(), asked.topic_id),
    };
    DeletableTopicResult { name, topic_id, error_code, error_message, ..Default::default() }
}
