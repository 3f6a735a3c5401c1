//! `range`: each topic is cut into runs, one for each subscriber in order. Topics of one size are cut alike.

use super::Topics;
use crate::coordinator::group::consumer::record::TopicPartition;
use crate::wire::PartitionIndex;

/// `classes` lists the members of each class, in order.
pub fn assign(topics: &Topics, classes: &[Vec<usize>]) -> Vec<(TopicPartition, usize)> {
    let mut owners = Vec::new();
    for (&id, topic) in topics {
        // Subscribers beyond the number of partitions get none, and need not be looked at.
        let firsts = topic.classes.iter().flat_map(|&class| classes[class].iter().take(topic.partition_count));
        let mut members: Vec<usize> = firsts.copied().collect();
        members.sort_unstable();
        let mut partitions = (0..).map(|index| (id, PartitionIndex(index)));
        for (place, &member) in members.iter().enumerate() {
            let is_longer = place < topic.partition_count % members.len();
            let length = topic.partition_count / members.len() + usize::from(is_longer);
            owners.extend(partitions.by_ref().take(length).map(|partition| (partition, member)));
        }
    }
    owners
}
