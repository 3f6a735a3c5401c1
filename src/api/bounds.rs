//! Refuses a request that is too large before it is decoded, since an element of a few bytes decodes to a hundred.

use bytes::{Buf, Bytes};
use kacrab_protocol::ProtocolError;
use kacrab_protocol::generated::ApiKey;
use kacrab_protocol::primitives::{read_compact_array_length, read_i16, read_i32, read_unsigned_varint};
use kacrab_protocol::version::request_header_version;

use super::Hangup;
use crate::controller::CLUSTER_MAX_PARTITIONS;

/// The API's key and version, and the correlation id.
const FIXED_HEADER_BYTES: usize = 8;
const TOPIC_ID_BYTES: usize = 16;

/// `frame` is without its length.
pub(super) fn check(key: ApiKey, version: i16, frame: &Bytes) -> Result<(), Hangup> {
    let limit = max_frame_bytes(key);
    if frame.len() > limit {
        return Err(Hangup::TooLarge { key, limit, what: "bytes" });
    }
    check_elements(key, version, frame, CLUSTER_MAX_PARTITIONS)
}

fn max_frame_bytes(key: ApiKey) -> usize {
    match key {
        ApiKey::Produce => usize::MAX,
        // These can name every partition of the cluster, or carry a group's assignments.
        ApiKey::Fetch
        | ApiKey::ListOffsets
        | ApiKey::OffsetForLeaderEpoch
        | ApiKey::OffsetCommit
        | ApiKey::TxnOffsetCommit
        | ApiKey::SyncGroup
        | ApiKey::JoinGroup => 16 << 20,
        _ => 8 << 20,
    }
}

fn check_elements(key: ApiKey, version: i16, frame: &Bytes, limit: usize) -> Result<(), Hangup> {
    // An element takes a byte at least, so most requests need no walk.
    if frame.len() <= limit {
        return Ok(());
    }
    let is_flexible = request_header_version(key as i16, version) >= 2;
    let walk = Walk { key, rest: frame.clone(), is_flexible, limit, tagged_fields: 0 };
    match Shape::of(key, version) {
        Some(shape) => walk.request(&shape),
        // A request that is only somewhat too long is decoded, so that its answer can say why it is refused.
        None => Walk { limit: 2 * limit, ..walk }.name_lists(fields_of(key, version)),
    }
}

#[derive(Clone, Copy)]
enum Field {
    Fixed(usize),
    Text,
    Names,
}

/// The fields of a request about groups, up to its last list of bare names. A name may take a single byte.
fn fields_of(key: ApiKey, version: i16) -> &'static [Field] {
    use Field::{Fixed, Names, Text};
    match (key, version) {
        (ApiKey::DescribeGroups | ApiKey::DeleteGroups | ApiKey::ConsumerGroupDescribe, _)
        | (ApiKey::ListGroups, 4) => &[Names],
        (ApiKey::ListGroups, 5..) => &[Names, Names],
        (ApiKey::FindCoordinator, 4..) => &[Fixed(1), Names],
        (ApiKey::ConsumerGroupHeartbeat, _) => &[Text, Text, Fixed(4), Text, Text, Fixed(4), Names],
        _ => &[],
    }
}

/// The layout of a request that lists partitions by topic.
struct Shape {
    /// The fields before the topics, but for a transactional id.
    leading_bytes: usize,
    has_topic_ids: bool,
    /// A partition's fields, but for its records.
    partition_bytes: usize,
    has_forgotten_topics: bool,
}

impl Shape {
    fn of(key: ApiKey, version: i16) -> Option<Self> {
        let since = |first: i16, size_bytes: usize| if version >= first { size_bytes } else { 0 };
        let (leading_bytes, partition_bytes) = match key {
            ApiKey::Produce => (6, 4),
            ApiKey::Fetch => (17 + since(7, 8) - since(15, 4), 16 + since(5, 8) + since(9, 4) + since(12, 4)),
            ApiKey::ListOffsets => (4 + since(2, 1), 12 + since(4, 4)),
            ApiKey::OffsetForLeaderEpoch => (since(3, 4), 12),
            ApiKey::DeleteRecords => (0, 12),
            _ => return None,
        };
        Some(Self {
            leading_bytes,
            has_topic_ids: matches!(key, ApiKey::Produce | ApiKey::Fetch) && version >= 13,
            partition_bytes,
            has_forgotten_topics: key == ApiKey::Fetch && version >= 7,
        })
    }
}

/// Steps over a request and counts, without allocating.
struct Walk {
    key: ApiKey,
    rest: Bytes,
    is_flexible: bool,
    limit: usize,
    tagged_fields: usize,
}

impl Walk {
    fn skip_header(&mut self) -> Result<(), Hangup> {
        self.skip(FIXED_HEADER_BYTES)?;
        self.skip_plain_string()?;
        self.skip_tagged_fields()
    }

    fn name_lists(mut self, fields: &[Field]) -> Result<(), Hangup> {
        if !fields.is_empty() {
            self.skip_header()?;
        }
        fields.iter().try_for_each(|field| match *field {
            Field::Fixed(size_bytes) => self.skip(size_bytes),
            Field::Text => self.skip_string(),
            Field::Names => {
                let count = self.length()?;
                self.check_count(count, "names")?;
                (0..count).try_for_each(|_| self.skip_string())
            }
        })
    }

    fn request(mut self, shape: &Shape) -> Result<(), Hangup> {
        self.skip_header()?;
        if self.key == ApiKey::Produce {
            self.skip_string()?;
        }
        self.skip(shape.leading_bytes)?;
        self.topics(shape, |walk| {
            walk.skip(shape.partition_bytes)?;
            if walk.key == ApiKey::Produce {
                let records_bytes = walk.length()?;
                walk.skip(records_bytes)?;
            }
            walk.skip_tagged_fields()
        })?;
        if shape.has_forgotten_topics {
            self.topics(shape, |walk| walk.skip(size_of::<i32>()))?;
        }
        self.check_count(self.rest.len(), "bytes after its topics")
    }

    fn topics(
        &mut self,
        shape: &Shape,
        skip_partition: impl Fn(&mut Self) -> Result<(), Hangup>,
    ) -> Result<(), Hangup> {
        let (topics, mut all_partitions) = (self.length()?, 0);
        self.check_count(topics, "topics")?;
        for _ in 0..topics {
            if shape.has_topic_ids {
                self.skip(TOPIC_ID_BYTES)?
            } else {
                self.skip_string()?
            }
            let partitions = self.length()?;
            all_partitions += partitions;
            self.check_count(all_partitions, "partitions")?;
            (0..partitions).try_for_each(|_| skip_partition(self))?;
            self.skip_tagged_fields()?;
        }
        Ok(())
    }

    fn skip_tagged_fields(&mut self) -> Result<(), Hangup> {
        let count = if self.is_flexible { self.varint()? } else { 0 };
        self.tagged_fields += count;
        self.check_count(self.tagged_fields, "tagged fields")?;
        for _ in 0..count {
            let (_tag, size_bytes) = (self.varint()?, self.varint()?);
            self.skip(size_bytes)?;
        }
        Ok(())
    }

    fn skip_string(&mut self) -> Result<(), Hangup> {
        if !self.is_flexible {
            return self.skip_plain_string();
        }
        let size_bytes = self.length()?;
        self.skip(size_bytes)
    }

    fn skip_plain_string(&mut self) -> Result<(), Hangup> {
        let size_bytes = read_i16(&mut self.rest).map_err(ProtocolError::from)?;
        self.skip(size_bytes.max(0) as usize)
    }

    /// Of an array or of bytes. Null counts as empty.
    fn length(&mut self) -> Result<usize, ProtocolError> {
        let length =
            if self.is_flexible { read_compact_array_length(&mut self.rest) } else { read_i32(&mut self.rest) };
        Ok(length?.max(0) as usize)
    }

    fn varint(&mut self) -> Result<usize, ProtocolError> {
        Ok(read_unsigned_varint(&mut self.rest)? as usize)
    }

    fn skip(&mut self, size_bytes: usize) -> Result<(), Hangup> {
        (size_bytes <= self.rest.len()).then(|| self.rest.advance(size_bytes)).ok_or(Hangup::CutShort)
    }

    fn check_count(&self, count: usize, what: &'static str) -> Result<(), Hangup> {
        if count <= self.limit { Ok(()) } else { Err(Hangup::TooLarge { key: self.key, limit: self.limit, what }) }
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use kacrab_protocol::generated::fetch_request::{FetchTopic, ForgottenTopic};
    use kacrab_protocol::generated::list_offsets_request::ListOffsetsTopic;
    use kacrab_protocol::generated::offset_for_leader_epoch_request::OffsetForLeaderTopic;
    use kacrab_protocol::generated::produce_request::{PartitionProduceData, TopicProduceData};
    use kacrab_protocol::generated::{
        FetchRequestData, ListOffsetsRequestData, OffsetForLeaderEpochRequestData, ProduceRequestData,
        RequestHeaderData,
    };
    use kacrab_protocol::tagged::RawTaggedField;

    use super::*;
    use crate::api::{fetch, list_offsets, offset_for_leader_epoch, produce};

    const LIMIT: usize = 12;

    /// What there is too much of.
    fn excess(
        key: ApiKey,
        version: i16,
        write: impl Fn(&mut BytesMut) -> Result<(), ProtocolError>,
    ) -> Option<&'static str> {
        let mut frame = BytesMut::new();
        let header = RequestHeaderData { client_id: Some("tests".to_owned().into()), ..Default::default() };
        header.write(&mut frame, request_header_version(key as i16, version)).unwrap();
        write(&mut frame).unwrap();
        match check_elements(key, version, &frame.freeze(), LIMIT) {
            Ok(()) => None,
            Err(Hangup::TooLarge { what, .. }) => Some(what),
            Err(error) => panic!("{key:?} version {version}: {error}"),
        }
    }

    macro_rules! check_counts {
        ($key:ident, $versions:expr, $request:ident.$topics:ident, $topic:ident.$partitions:ident, $partition:expr) => {
            for version in $versions {
                for (topics, each, expected) in
                    [(3, 4, None), (12, 1, None), (2, 7, Some("partitions")), (13, 0, Some("topics"))]
                {
                    let topic = $topic { $partitions: vec![$partition; each], ..Default::default() };
                    let request = $request { $topics: vec![topic; topics], ..Default::default() };
                    assert_eq!(
                        excess(ApiKey::$key, version, |frame| request.write(frame, version)),
                        expected,
                        "version {version}"
                    );
                }
            }
        };
    }

    #[test]
    fn topics_and_partitions_are_counted_at_every_version() {
        let batch = PartitionProduceData { records: Some(vec![0xFF; 200].into()), ..Default::default() };
        check_counts!(
            Produce,
            3..=*produce::VERSIONS.end(),
            ProduceRequestData.topic_data,
            TopicProduceData.partition_data,
            batch.clone()
        );
        check_counts!(Fetch, fetch::VERSIONS, FetchRequestData.topics, FetchTopic.partitions, Default::default());
        check_counts!(
            Fetch,
            7..=*fetch::VERSIONS.end(),
            FetchRequestData.forgotten_topics_data,
            ForgottenTopic.partitions,
            -1
        );
        check_counts!(
            ListOffsets,
            list_offsets::VERSIONS,
            ListOffsetsRequestData.topics,
            ListOffsetsTopic.partitions,
            Default::default()
        );
        check_counts!(
            OffsetForLeaderEpoch,
            offset_for_leader_epoch::VERSIONS,
            OffsetForLeaderEpochRequestData.topics,
            OffsetForLeaderTopic.partitions,
            Default::default()
        );
    }

    #[test]
    fn names_of_groups_and_subscriptions_are_counted_at_every_version() {
        use kacrab_protocol::generated as kafka;
        macro_rules! check_names {
            ($key:ident, $versions:expr, $request:ident.$names:ident) => {
                for version in $versions {
                    for (count, expected) in [(2 * LIMIT, None), (2 * LIMIT + 1, Some("names"))] {
                        let request =
                            kafka::$request { $names: vec!["a".to_owned().into(); count].into(), ..Default::default() };
                        assert_eq!(excess(ApiKey::$key, version, |frame| request.write(frame, version)), expected);
                    }
                }
            };
        }
        check_names!(DescribeGroups, 0..=6, DescribeGroupsRequestData.groups);
        check_names!(DeleteGroups, 0..=2, DeleteGroupsRequestData.groups_names);
        check_names!(ListGroups, 4..=5, ListGroupsRequestData.states_filter);
        check_names!(ListGroups, 5..=5, ListGroupsRequestData.types_filter);
        check_names!(FindCoordinator, 4..=6, FindCoordinatorRequestData.coordinator_keys);
        check_names!(ConsumerGroupDescribe, 0..=1, ConsumerGroupDescribeRequestData.group_ids);
        check_names!(ConsumerGroupHeartbeat, 0..=1, ConsumerGroupHeartbeatRequestData.subscribed_topic_names);
    }

    #[test]
    fn tagged_fields_are_counted_too() {
        for (count, expected) in [(12, None), (13, Some("tagged fields"))] {
            let fields = (0..count).map(|tag| RawTaggedField { tag, data: "unknown".into() }).collect();
            let topic = TopicProduceData { _unknown_tagged_fields: fields, ..Default::default() };
            let request = ProduceRequestData { topic_data: vec![topic], ..Default::default() };
            assert_eq!(excess(ApiKey::Produce, 9, |frame| request.write(frame, 9)), expected);
        }
    }

    #[test]
    fn frame_limit_depends_on_the_api() {
        let frame = Bytes::from(vec![0; (8 << 20) + 1]);
        assert!(matches!(check(ApiKey::Metadata, 1, &frame), Err(Hangup::TooLarge { what: "bytes", .. })));
        assert!(check(ApiKey::SyncGroup, 1, &frame).is_ok());
    }
}
