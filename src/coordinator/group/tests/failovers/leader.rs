//! How the leader of a classic group assigns.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::cluster::Image;
use crate::coordinator::group::tests::catalog::*;
use crate::coordinator::group::tests::rig::*;

pub fn partitions_of(image: &Image, is_wanted: impl Fn(TopicId) -> bool) -> Partitions {
    let topics = image.topics().filter(|topic| is_wanted(topic.id));
    topics.flat_map(|topic| (0..topic.partition_count()).map(|index| (topic.id, PartitionIndex(index)))).collect()
}

/// Round robin. A partition that another member says it owns is held back until the next round.
pub fn assign(members: &[JoinedMember], image: &Image) -> BTreeMap<MemberId, Bytes> {
    let said: Vec<_> = members.iter().map(|member| unpack_subscription(&member.metadata)).collect();
    let mut shares = vec![Partitions::new(); members.len()];
    for (turn, partition) in partitions_of(image, |_| true).into_iter().enumerate() {
        let takers: Vec<_> = (0..members.len()).filter(|&at| said[at].0.contains(&partition.0)).collect();
        if let Some(&taker) = takers.get(turn % takers.len().max(1))
            && (0..members.len()).all(|at| at == taker || !said[at].1.contains(&partition))
        {
            shares[taker].insert(partition);
        }
    }
    members.iter().zip(shares).map(|(member, share)| (member.id.clone(), pack_assignment(&share, ""))).collect()
}
