//! Reads and narrows the assignment that a classic group's leader packs for a member.

use bytes::{BufMut, Bytes, BytesMut};
use kacrab_protocol::generated::ConsumerProtocolAssignmentData;
use kacrab_protocol::primitives::{read_i16, read_i32};

use crate::cluster::{Image, Topic};
use crate::controller::CLUSTER_MAX_PARTITIONS;
use crate::wire::PartitionIndex;

pub struct Assignment {
    version: i16,
    pub fields: ConsumerProtocolAssignmentData,
    /// What a later version has added.
    rest: Bytes,
}

impl Assignment {
    /// `None` if it is malformed, or names more topics than a cluster can have.
    pub fn read(mut bytes: Bytes) -> Option<Self> {
        let version = read_i16(&mut bytes).ok().filter(|version| *version >= 0)?;
        usize::try_from(read_i32(&mut bytes.clone()).ok()?).ok().filter(|&names| names <= CLUSTER_MAX_PARTITIONS)?;
        let fields = ConsumerProtocolAssignmentData::read(&mut bytes, 0).ok()?;
        Some(Self { version, fields, rest: bytes })
    }

    pub fn known_topics<'a>(&self, image: &'a Image) -> impl Iterator<Item = (&'a Topic, &[i32])> {
        let topics = self.fields.assigned_partitions.iter();
        topics.filter_map(|it| Some((&**image.topic(it.topic.as_str())?, &it.partitions[..])))
    }

    /// The bytes without the partitions that are refused, if there are any.
    pub fn narrowed(mut self, image: &Image, mut admits: impl FnMut(&Topic, PartitionIndex) -> bool) -> Option<Bytes> {
        let mut is_narrowed = false;
        self.fields.assigned_partitions.retain_mut(|assigned| {
            let Some(topic) = image.topic(assigned.topic.as_str()) else { return true };
            let count = assigned.partitions.len();
            assigned.partitions.retain(|index| admits(topic, PartitionIndex(*index)));
            is_narrowed |= assigned.partitions.len() < count;
            !assigned.partitions.is_empty()
        });
        is_narrowed.then(|| {
            let mut bytes = BytesMut::new();
            bytes.put_i16(self.version);
            self.fields.write(&mut bytes, 0).expect("it was read in this version");
            [&bytes[..], &self.rest].concat().into()
        })
    }
}
