//! What ListOffsets adds for a partition whose request has Penstock's tagged field.

use kacrab_protocol::generated::ListOffsetsTopicResponse;

use super::Context;
use super::routing::Scatter;
use crate::cluster::Operation;
use crate::runtime::clock::Now;
use crate::runtime::mesh::ShardId;
use crate::wire::insight::{KEYED_PARTITIONS_PER_REQUEST, PartitionInsight, PartitionQuestion};
use crate::wire::{ErrorCode, ReplicaId, extension};

/// A topic of the response, and a partition of that.
type Place = (usize, usize);

pub(super) struct Inspections {
    questions: Scatter<Place, (ReplicaId, PartitionQuestion)>,
    keyed_count: usize,
}

impl Inspections {
    pub fn new() -> Self {
        Self { questions: Scatter::new(), keyed_count: 0 }
    }

    pub fn push(
        &mut self,
        context: &Context,
        topic: &str,
        (shard, replica): (ShardId, ReplicaId),
        place: Place,
        mut question: PartitionQuestion,
    ) {
        question.wants_keys = question.wants_keys
            && self.keyed_count < KEYED_PARTITIONS_PER_REQUEST
            && context.access.quietly().topic(Operation::Read, topic).is_ok();
        self.keyed_count += usize::from(question.wants_keys);
        self.questions.push(shard, place, (replica, question), 0);
    }

    /// The response must have its offsets already.
    pub async fn attach_to(self, context: &Context, topics: &mut [ListOffsetsTopicResponse]) {
        let sending = self.questions.send(&context.broker, |shard, questions, reply, now| {
            reply.send(questions.into_iter().map(|(replica, question)| shard.inspect(replica, question, now)).collect())
        });
        let (mut insights, wall_ms) = (sending.await, Now::read().wall_ms);
        let collecting = insights.collect(|(topic, partition), insight: PartitionInsight| {
            let response = &mut topics[topic].partitions[partition];
            if response.error_code == ErrorCode::None.code() {
                let unread_age_ms = (response.timestamp >= 0).then(|| (wall_ms - response.timestamp).max(0));
                let unread_kept_ms = insight.unread_kept_ms.filter(|_| response.offset >= 0);
                response._unknown_tagged_fields =
                    extension::attach(&PartitionInsight { unread_age_ms, unread_kept_ms, ..insight });
            }
        });
        collecting.await;
    }
}
