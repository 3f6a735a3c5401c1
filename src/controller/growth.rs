//! Adding partitions to topics.

use std::collections::BTreeSet;

use rkyv::{Archive, Deserialize, Serialize};

use super::limits::{self, REQUEST_MAX_PARTITIONS, REQUEST_MAX_TOPICS};
use super::placement::{Placement, bad_assignment};
use super::{Controller, Decision, Verdicts};
use crate::cluster::{COORDINATOR_TOPICS, Image, MetadataRecord, Topic, TopicGrowth, key_prefix_of};
use crate::wire::{ErrorCode, NodeId, PartitionIndex, Refusal, TopicId};

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct GrowTopics {
    pub growths: Vec<NewPartitions>,
    pub is_dry_run: bool,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct NewPartitions {
    pub name: String,
    /// The topic's partitions afterwards, old and new together.
    pub count: i32,
    /// The brokers of each new partition. `None` lets the controller choose.
    pub assignment: Option<Vec<Vec<NodeId>>>,
}

impl Controller {
    pub(super) fn grow_topics(&self, command: &GrowTopics, view: &Image) -> Decision<Verdicts<TopicId>> {
        let growths = &command.growths;
        if let Err(refusal) = self.check_growth_size(growths) {
            return Decision::without_records(vec![Err(refusal); growths.len()]);
        }
        let (mut placement, mut seen, mut records) = (Placement::new(self, view), BTreeSet::new(), Vec::new());
        let grow = |growth: &NewPartitions| {
            let topic = self.topic_named(&growth.name)?;
            if !seen.insert(topic.id) {
                return Err(Refusal::new(
                    ErrorCode::InvalidRequest,
                    "the request names this topic twice; name it once",
                ));
            }
            let split = self.plan_split(topic, growth.count)?;
            records.push(MetadataRecord::TopicGrown(plan(topic, growth, &mut placement)?));
            records.extend(split);
            Ok(topic.id)
        };
        let reply = growths.iter().map(grow).collect();
        Decision { records: placement.finish(records), reply }.unless_dry_run(command.is_dry_run)
    }

    fn check_growth_size(&self, growths: &[NewPartitions]) -> Result<(), Refusal> {
        limits::check_request("topics", growths.len(), REQUEST_MAX_TOPICS)?;
        let added = growths.iter().filter_map(|growth| Some(partitions_added(self.image.topic(&growth.name)?, growth)));
        limits::check_request("new partitions", added.sum(), REQUEST_MAX_PARTITIONS)
    }
}

fn partitions_added(topic: &Topic, growth: &NewPartitions) -> usize {
    growth.count.saturating_sub(topic.partition_count()).max(0) as usize
}

fn plan(topic: &Topic, growth: &NewPartitions, placement: &mut Placement) -> Result<TopicGrowth, Refusal> {
    let (name, existing, added) = (&topic.name, topic.partition_count(), partitions_added(topic, growth));
    if added == 0 {
        let message = format!("topic {name:?} already has {existing} partition(s) and can only grow; ask for more");
        return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
    }
    if COORDINATOR_TOPICS.contains(&&**name) {
        let message = format!(
            "topic {name:?} cannot grow: its coordinators would lose their state; \
             set \"{}.num.partitions\" before a cluster first uses it",
            key_prefix_of(name)
        );
        return Err(Refusal::new(ErrorCode::InvalidRequest, message));
    }
    limits::check_folder_names(name, existing as usize + added)?;
    limits::check_cluster(placement.partition_count(), added)?;
    let replication_factor = topic.assignment(PartitionIndex(0)).map_or(0, |first| first.replicas().len());
    let partitions = match &growth.assignment {
        None => placement.spread(added, replication_factor)?,
        Some(lists) if lists.len() == added => {
            placement.assign(&lists.iter().map(Vec::as_slice).collect::<Vec<_>>(), replication_factor)?
        }
        Some(lists) => {
            let cause = format!("it has {} list(s) for {added} new partition(s); give one for each", lists.len());
            return Err(bad_assignment(&cause));
        }
    };
    Ok(TopicGrowth { id: topic.id, from: PartitionIndex(existing), partitions })
}
