//! Each request's fields, as far as it takes to step over them.

use Field::{Blob, Fixed, List, Optional, Since, Text, Until, Values};
use kacrab_protocol::generated::ApiKey;

pub(super) enum Field {
    /// Numbers, flags and ids, of so many bytes together.
    Fixed(usize),
    Text,
    Blob,
    /// An array of bare values.
    Values(&'static Field),
    /// An array of structures.
    List(&'static [Field]),
    /// A structure that may be null.
    Optional(&'static [Field]),
    /// Fields that come with this version.
    Since(i16, &'static [Field]),
    /// Fields that go after this version.
    Until(i16, &'static [Field]),
}

const ID: Field = Fixed(16);
const NAMES: Field = Values(&Text);
const NUMBERS: Field = Values(&Fixed(4));
/// Topics by name, each with its partitions' numbers.
const PARTITIONS: Field = List(&[Text, NUMBERS]);
const NAME_OR_ID_FROM_10: Field = Since(0, &[Until(9, &[Text]), Since(10, &[ID])]);
const NAME_OR_ID_FROM_13: Field = Since(0, &[Until(12, &[Text]), Since(13, &[ID])]);

const ACL: &[Field] = &[Fixed(1), Text, Fixed(1), Text, Text, Fixed(2)];
const FETCHED_PARTITION: &[Field] = &[Fixed(16), Since(5, &[Fixed(8)]), Since(9, &[Fixed(4)]), Since(12, &[Fixed(4)])];
const FETCH: &[Field] = &[
    Until(14, &[Fixed(4)]),
    Fixed(13),
    Since(7, &[Fixed(8)]),
    List(&[NAME_OR_ID_FROM_13, List(FETCHED_PARTITION)]),
    Since(7, &[List(&[NAME_OR_ID_FROM_13, NUMBERS])]),
    Since(11, &[Text]),
];

#[rustfmt::skip]
pub(super) fn of(key: ApiKey) -> Option<&'static [Field]> {
    Some(match key {
        ApiKey::AddOffsetsToTxn => &[Text, Fixed(10), Text],
        ApiKey::AddPartitionsToTxn => &[Since(4, &[List(&[Text, Fixed(11), PARTITIONS])]), Until(3, &[Text, Fixed(10), PARTITIONS])],
        ApiKey::AlterClientQuotas => &[List(&[List(&[Text, Text]), List(&[Text, Fixed(9)])]), Fixed(1)],
        ApiKey::AlterConfigs => &[List(&[Fixed(1), Text, List(&[Text, Text])]), Fixed(1)],
        ApiKey::AlterPartitionReassignments => &[Fixed(4), Since(1, &[Fixed(1)]), List(&[Text, List(&[Fixed(4), NUMBERS])])],
        ApiKey::AlterReplicaLogDirs => &[List(&[Text, PARTITIONS])],
        ApiKey::AlterUserScramCredentials => &[List(&[Text, Fixed(1)]), List(&[Text, Fixed(5), Blob, Blob])],
        ApiKey::ApiVersions => &[Since(3, &[Text, Text])],
        ApiKey::ConsumerGroupDescribe => &[NAMES, Fixed(1)],
        ApiKey::ConsumerGroupHeartbeat => &[Text, Text, Fixed(4), Text, Text, Fixed(4), NAMES, Since(1, &[Text]), Text, List(&[ID, NUMBERS])],
        ApiKey::CreateAcls | ApiKey::DeleteAcls => &[List(ACL)],
        ApiKey::CreatePartitions => &[List(&[Text, Fixed(4), List(&[NUMBERS])]), Fixed(5)],
        ApiKey::CreateTopics => &[List(&[Text, Fixed(6), List(&[Fixed(4), NUMBERS]), List(&[Text, Text])]), Fixed(5)],
        ApiKey::DeleteGroups | ApiKey::DescribeTransactions => &[NAMES],
        ApiKey::DeleteRecords => &[List(&[Text, List(&[Fixed(12)])]), Fixed(4)],
        ApiKey::DeleteTopics => &[Since(6, &[List(&[Text, ID])]), Until(5, &[NAMES]), Fixed(4)],
        ApiKey::DescribeAcls => ACL,
        ApiKey::DescribeClientQuotas => &[List(&[Text, Fixed(1), Text]), Fixed(1)],
        ApiKey::DescribeCluster => &[Fixed(1), Since(1, &[Fixed(1)]), Since(2, &[Fixed(1)])],
        ApiKey::DescribeConfigs => &[List(&[Fixed(1), Text, NAMES]), Fixed(1), Since(3, &[Fixed(1)])],
        ApiKey::DescribeGroups => &[NAMES, Since(3, &[Fixed(1)])],
        ApiKey::DescribeLogDirs | ApiKey::DescribeProducers => &[PARTITIONS],
        ApiKey::DescribeQuorum => &[List(&[Text, List(&[Fixed(4)])])],
        ApiKey::DescribeTopicPartitions => &[List(&[Text]), Fixed(4), Optional(&[Text, Fixed(4)])],
        ApiKey::DescribeUserScramCredentials => &[List(&[Text])],
        ApiKey::ElectLeaders => &[Since(1, &[Fixed(1)]), PARTITIONS, Fixed(4)],
        ApiKey::EndTxn => &[Text, Fixed(11)],
        ApiKey::Fetch => FETCH,
        ApiKey::FindCoordinator => &[Until(3, &[Text]), Since(1, &[Fixed(1)]), Since(4, &[NAMES])],
        ApiKey::Heartbeat => &[Text, Fixed(4), Text, Since(3, &[Text])],
        ApiKey::IncrementalAlterConfigs => &[List(&[Fixed(1), Text, List(&[Text, Fixed(1), Text])]), Fixed(1)],
        ApiKey::InitProducerId => &[Text, Fixed(4), Since(3, &[Fixed(10)]), Since(6, &[Fixed(2)])],
        ApiKey::JoinGroup => &[Text, Fixed(4), Since(1, &[Fixed(4)]), Text, Since(5, &[Text]), Text, List(&[Text, Blob]), Since(8, &[Text])],
        ApiKey::LeaveGroup => &[Text, Until(2, &[Text]), Since(3, &[List(&[Text, Text, Since(5, &[Text])])])],
        ApiKey::ListConfigResources => &[Since(1, &[Values(&Fixed(1))])],
        ApiKey::ListGroups => &[Since(4, &[NAMES]), Since(5, &[NAMES])],
        ApiKey::ListOffsets => &[Fixed(4), Since(2, &[Fixed(1)]), List(&[Text, List(&[Fixed(12), Since(4, &[Fixed(4)])])]), Since(10, &[Fixed(4)])],
        ApiKey::ListPartitionReassignments => &[Fixed(4), PARTITIONS],
        ApiKey::ListTransactions => &[NAMES, Values(&Fixed(8)), Since(1, &[Fixed(8)]), Since(2, &[Text])],
        ApiKey::Metadata => &[List(&[Since(10, &[ID]), Text]), Since(4, &[Fixed(1)]), Since(8, &[Fixed(1), Until(10, &[Fixed(1)])])],
        ApiKey::OffsetCommit => &[Text, Fixed(4), Text, Since(7, &[Text]), Until(4, &[Fixed(8)]), List(&[NAME_OR_ID_FROM_10, List(&[Fixed(12), Since(6, &[Fixed(4)]), Text])])],
        ApiKey::OffsetDelete => &[Text, List(&[Text, List(&[Fixed(4)])])],
        ApiKey::OffsetFetch => &[Until(7, &[Text, PARTITIONS]), Since(8, &[List(&[Text, Since(9, &[Text, Fixed(4)]), List(&[NAME_OR_ID_FROM_10, NUMBERS])])]), Since(7, &[Fixed(1)])],
        ApiKey::OffsetForLeaderEpoch => &[Since(3, &[Fixed(4)]), List(&[Text, List(&[Fixed(12)])])],
        ApiKey::Produce => &[Text, Fixed(6), List(&[NAME_OR_ID_FROM_13, List(&[Fixed(4), Blob])])],
        ApiKey::SaslAuthenticate => &[Blob],
        ApiKey::SaslHandshake => &[Text],
        ApiKey::SyncGroup => &[Text, Fixed(4), Text, Since(3, &[Text]), Since(5, &[Text, Text]), List(&[Text, Blob])],
        ApiKey::TxnOffsetCommit => &[Text, Text, Fixed(10), Since(3, &[Fixed(4), Text, Text]), List(&[Text, List(&[Fixed(12), Since(2, &[Fixed(4)]), Text])])],
        ApiKey::UnregisterBroker => &[Fixed(4)],
        ApiKey::WriteTxnMarkers => &[List(&[Fixed(11), PARTITIONS, Fixed(4), Since(2, &[Fixed(1)])])],
        _ => return None,
    })
}
