//! Reads the subscription that a classic consumer packs into the bytes of its JoinGroup.

use bytes::Bytes;
use kacrab_protocol::generated::ConsumerProtocolSubscriptionData;
use kacrab_protocol::primitives::read_i32;

use crate::controller::CLUSTER_MAX_PARTITIONS;

/// `fields` is what follows the version. `None` if it is malformed, or names more topics than a cluster can have.
/// They are counted first, since a name of two bytes decodes to dozens.
pub fn read(mut fields: Bytes, version: i16) -> Option<ConsumerProtocolSubscriptionData> {
    usize::try_from(read_i32(&mut fields.clone()).ok()?).ok().filter(|&names| names <= CLUSTER_MAX_PARTITIONS)?;
    ConsumerProtocolSubscriptionData::read(&mut fields, version).ok()
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;

    use super::*;

    #[test]
    fn subscription_is_read_up_to_the_limit_on_names() {
        let is_read = |names| {
            let mut fields = BytesMut::new();
            let subscription = ConsumerProtocolSubscriptionData::default().with_topics(vec![Default::default(); names]);
            subscription.write(&mut fields, 0).unwrap();
            read(fields.freeze(), 0).is_some()
        };
        assert_eq!([0, CLUSTER_MAX_PARTITIONS, CLUSTER_MAX_PARTITIONS + 1].map(is_read), [true, true, false]);
    }
}
