//! What only Penstock can tell: skew and hot keys, lag in time, why groups rebalanced, and what a growth would do.
//!
//! It may use the rest of `admin`. Kafka leaves the questions unanswered, and each answer is then `None`.

pub mod growth;
pub mod lag;
pub mod rebalances;
pub mod traffic;

use std::collections::BTreeMap;

use kacrab_protocol::generated::{
    DescribeGroupsRequestData, ListOffsetsPartition, ListOffsetsRequestData, ListOffsetsResponseData, ListOffsetsTopic,
};

use super::Gaps;
use crate::client::{Client, Result, TopicPartition, by_topic, check, text};
use crate::wire::extension;
use crate::wire::insight::{GroupInsight, GroupQuestion, PartitionInsight, PartitionQuestion};

const LATEST: i64 = -1;

/// With the offset in each answer. A partition that does not answer is left out.
async fn ask_leaders(
    client: &Client,
    questions: &BTreeMap<TopicPartition, PartitionQuestion>,
    gaps: &mut Gaps,
) -> BTreeMap<TopicPartition, (i64, PartitionInsight)> {
    let entry = |key: &TopicPartition| ListOffsetsPartition {
        partition_index: key.partition.0,
        timestamp: LATEST,
        _unknown_tagged_fields: extension::attach(&questions[key]),
        ..Default::default()
    };
    let build = |keys: &[TopicPartition]| ListOffsetsRequestData {
        replica_id: -1,
        topics: by_topic(keys, entry, |name, partitions| ListOffsetsTopic { name, partitions, ..Default::default() }),
        ..Default::default()
    };
    let read = |response: ListOffsetsResponseData| {
        let all = response.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it)));
        all.map(|(topic, it)| {
            let insight = extension::read(&it._unknown_tagged_fields).map(|insight| (it.offset, insight));
            (TopicPartition::new(topic.name.as_str(), it.partition_index), check(it.error_code, None).map(|()| insight))
        })
        .collect()
    };
    let answers = client.briefly().on_leaders(questions.keys().cloned(), build, read).await.into_iter();
    answers.filter_map(|(key, answer)| Some((key, gaps.note("the traffic of a partition", answer)??))).collect()
}

async fn ask_coordinators(
    client: &Client,
    groups: impl IntoIterator<Item = String>,
    question: GroupQuestion,
) -> BTreeMap<String, Result<Option<GroupInsight>>> {
    let call = async |node, names: &[String]| {
        let request = DescribeGroupsRequestData {
            groups: names.iter().map(|name| text(name)).collect(),
            _unknown_tagged_fields: extension::attach(&question),
            ..Default::default()
        };
        let answers = client.send(node, &request).await?.groups.into_iter().map(|group| {
            let insight = check(group.error_code, None).map(|()| extension::read(&group._unknown_tagged_fields));
            (group.group_id.to_string(), insight)
        });
        Ok(answers.collect())
    };
    client.on_coordinators(groups, call).await
}
