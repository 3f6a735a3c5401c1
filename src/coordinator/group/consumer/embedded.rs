//! The subscriptions and assignments that classic consumers pack into the bytes of JoinGroup and SyncGroup.

use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::ConsumerProtocolAssignmentData;
use kacrab_protocol::generated::consumer_protocol_assignment::TopicPartition as AssignedTopic;
use kacrab_protocol::primitives::read_i16;

use super::record::{ClassicTerms, ConsumerProfile, Holdings, Partitions, Subscription, TopicPartition, by_topic};
use crate::cluster::Image;
use crate::coordinator::group::assignment::Assignment;
use crate::coordinator::group::classic::Profile;
use crate::coordinator::group::ids::TopicName;
use crate::coordinator::group::subscription;
use crate::wire::PartitionIndex;

pub const PROTOCOL_TYPE: &str = "consumer";

/// Its members read no data from an assignment, though librdkafka's leader hands each its own data back there.
const COOPERATIVE_STICKY: &str = "cooperative-sticky";

/// Later versions only add fields, so they can be read as this one.
const LAST_VERSION: i16 = 3;

/// The partitions that a classic member names, by their topics' ids.
#[derive(Default)]
pub struct Named {
    pub known: Partitions,
    /// It names others too. They are gone, or else newer than the metadata.
    pub has_unknown: bool,
}

impl Named {
    fn resolve<'a>(topics: impl Iterator<Item = (&'a KafkaString, &'a Vec<i32>)>, image: &Image) -> Self {
        let mut named = Self::default();
        for (name, indexes) in topics {
            let topic = image.topic(name.as_str());
            for &index in indexes {
                match topic.filter(|topic| (0..topic.partition_count()).contains(&index)) {
                    Some(topic) => _ = named.known.insert((topic.id, PartitionIndex(index))),
                    None => named.has_unknown = true,
                }
            }
        }
        named
    }
}

pub fn is_known((topic, index): &TopicPartition, image: &Image) -> bool {
    image.topic_by_id(*topic).is_some_and(|topic| index.0 < topic.partition_count())
}

/// The member in a consumer group's terms, and the partitions that it says it owns.
pub fn read_member(profile: &Profile, image: &Image) -> Option<(ConsumerProfile, Named)> {
    let mut metadata = profile.protocols.first()?.metadata.clone();
    let version = read_version(&mut metadata)?;
    let said = subscription::read(metadata, version)?;
    let names = Arc::new(said.topics.iter().map(TopicName::from).collect());
    let profile = ConsumerProfile {
        instance_id: profile.instance_id.clone(),
        rack: said.rack_id.filter(|rack| !rack.is_empty()).map(|rack| rack.as_str().into()),
        client_id: profile.client_id.as_str().into(),
        client_host: profile.client_host.as_str().into(),
        subscription: Subscription { names, pattern: None },
        rebalance_timeout: profile.rebalance_timeout,
        assignor: None,
        classic: Some(ClassicTerms {
            session_timeout: profile.session_timeout,
            protocols: profile.protocols[..].into(),
        }),
    };
    let owned = said.owned_partitions.iter().map(|topic| (&topic.topic, &topic.partitions));
    Some((profile, Named::resolve(owned, image)))
}

/// `None` if it is malformed, or holds data of the client's own assignor, which the coordinator's would lose.
pub fn read_assignment(bytes: Bytes, protocol: Option<&str>, image: &Image) -> Option<Named> {
    if bytes.is_empty() {
        return Some(Named::default());
    }
    let assignment = Assignment::read(bytes)?.fields;
    let topics = assignment.assigned_partitions.iter().map(|topic| (&topic.topic, &topic.partitions));
    let loses_nothing = protocol == Some(COOPERATIVE_STICKY) || assignment.user_data.is_none_or(|data| data.is_empty());
    loses_nothing.then(|| Named::resolve(topics, image))
}

/// In the version of the member's subscription. A topic that is unknown has no name, and is left out.
pub fn write_assignment(assigned: &Holdings, terms: &ClassicTerms, image: &Image) -> Bytes {
    let version = terms.protocols.first().and_then(|first| read_version(&mut first.metadata.clone())).unwrap_or(0);
    let topics = by_topic(assigned.keys()).into_iter().filter_map(|(id, partitions)| {
        Some(AssignedTopic { topic: image.topic_by_id(id)?.name.to_string().into(), partitions, ..Default::default() })
    });
    let mut bytes = BytesMut::new();
    bytes.put_i16(version);
    ConsumerProtocolAssignmentData { assigned_partitions: topics.collect(), user_data: None, ..Default::default() }
        .write(&mut bytes, version)
        .expect("every version has these fields, and a topic's name is short");
    bytes.freeze()
}

fn read_version(bytes: &mut Bytes) -> Option<i16> {
    read_i16(bytes).ok().filter(|version| *version >= 0).map(|version| version.min(LAST_VERSION))
}
