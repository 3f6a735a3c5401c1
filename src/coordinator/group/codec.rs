//! Kafka's formats for the records of `__consumer_offsets`, which lag exporters and console formatters read.
//!
//! A key opens with its type and a value with its version. The versions here are those that Kafka 4.3 writes.
//! Two types are our own, and Kafka's readers pass over them.

use std::error::Error;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use kacrab_protocol::bytes_io::{read_bytes, write_bytes};
use kacrab_protocol::primitives::{read_array_length, read_i16, read_i32, read_i64};
use kacrab_protocol::string::{
    read_compact_string, read_nullable_string, read_string, write_compact_string, write_nullable_string,
};
use kacrab_protocol::tagged::{RawTaggedField, read_tagged_fields, write_tagged_fields};
use kacrab_protocol::uuid::read_uuid;

use super::consumer;
use super::history::StoredRebalance;
use super::ids::{Generation, GroupId, InstanceId, MemberId};
use super::record::{CommittedOffset, GroupRecord, OffsetKey, StoredGroup, StoredMember};
use crate::wire::{LeaderEpoch, Offset, PartitionIndex, TopicId};

const OFFSET_KEY: i16 = 1;
const CLASSIC_GROUP_KEY: i16 = 2;
const REBALANCE_KEY: i16 = 19_644;
const GATES_KEY: i16 = 19_645;

const OFFSET_VERSION: i16 = 4;
const EXPIRING_OFFSET_VERSION: i16 = 1;
const CLASSIC_GROUP_VERSION: i16 = 3;
const OWN_VERSION: i16 = 0;

const TOPIC_ID_TAG: u32 = 0;

pub type Coded<T> = Result<T, Box<dyn Error>>;

/// Fails only for a text or a byte string that is too long for its length field.
pub fn encode(record: &GroupRecord) -> Coded<(Vec<u8>, Option<Vec<u8>>)> {
    let mut key = BytesMut::new();
    let value = match record {
        GroupRecord::Offset(OffsetKey { group_id, topic, partition }, value) => {
            key.put_i16(OFFSET_KEY);
            write_text(&mut key, Some(group_id.as_str()))?;
            write_text(&mut key, Some(topic.as_str()))?;
            key.put_i32(partition.0);
            value.as_ref().map(encode_offset)
        }
        GroupRecord::ClassicGroup(group_id, value) => {
            key.put_i16(CLASSIC_GROUP_KEY);
            write_text(&mut key, Some(group_id.as_str()))?;
            value.as_ref().map(encode_group)
        }
        GroupRecord::Consumer(group_id, record) => consumer::codec::encode(&mut key, group_id, record).transpose(),
        GroupRecord::Rebalance(group_id, slot, value) => {
            key.put_i16(REBALANCE_KEY);
            write_text(&mut key, Some(group_id.as_str()))?;
            key.put_i16(*slot);
            value.as_ref().map(|stored| Ok(encode_own(&[&stored.number.to_be_bytes(), &stored.json])))
        }
        GroupRecord::Gates(group_id, value) => {
            key.put_i16(GATES_KEY);
            write_text(&mut key, Some(group_id.as_str()))?;
            value.as_ref().map(|gates| Ok(encode_own(&[&serde_json::to_vec(gates)?])))
        }
    };
    Ok((key.into(), value.transpose()?.map(Vec::from)))
}

/// The record owns its bytes, so that it does not keep a piece of the log in memory.
pub fn decode(mut key: Bytes, value: Option<Bytes>) -> Coded<Option<GroupRecord>> {
    Ok(match read_i16(&mut key)? {
        OFFSET_KEY => {
            let key = OffsetKey {
                group_id: (&read_string(&mut key)?).into(),
                topic: (&read_string(&mut key)?).into(),
                partition: PartitionIndex(read_i32(&mut key)?),
            };
            Some(GroupRecord::Offset(key, value.map(decode_offset).transpose()?))
        }
        CLASSIC_GROUP_KEY => {
            let group_id = GroupId::from(&read_string(&mut key)?);
            Some(GroupRecord::ClassicGroup(group_id, value.map(decode_group).transpose()?))
        }
        REBALANCE_KEY => {
            let (group_id, slot) = (GroupId::from(&read_string(&mut key)?), read_i16(&mut key)?);
            Some(GroupRecord::Rebalance(group_id, slot, value.map(decode_rebalance).transpose()?))
        }
        GATES_KEY => {
            let gates = value.map(|value| Coded::Ok(serde_json::from_slice(&decode_own(value)?)?));
            Some(GroupRecord::Gates(GroupId::from(&read_string(&mut key)?), gates.transpose()?))
        }
        kind => consumer::codec::decode(kind, key, value)?.map(|(id, record)| GroupRecord::Consumer(id, record)),
    })
}

fn encode_own(fields: &[&[u8]]) -> BytesMut {
    OWN_VERSION.to_be_bytes().iter().chain(fields.iter().copied().flatten()).collect()
}

fn decode_own(mut value: Bytes) -> Coded<Bytes> {
    match read_i16(&mut value)? {
        OWN_VERSION => Ok(value),
        version => Err(format!("a group's record has version {version}, which this release does not read").into()),
    }
}

fn decode_rebalance(value: Bytes) -> Coded<StoredRebalance> {
    let mut fields = decode_own(value)?;
    Ok(StoredRebalance { number: read_i64(&mut fields)?.try_into()?, json: Bytes::copy_from_slice(&fields) })
}

fn encode_offset(committed: &CommittedOffset) -> Coded<BytesMut> {
    let mut value = BytesMut::new();
    if let Some(expires_at_ms) = committed.expires_at_ms {
        value.put_i16(EXPIRING_OFFSET_VERSION);
        value.put_i64(committed.offset.0);
        write_text(&mut value, Some(&committed.metadata))?;
        value.put_i64(committed.committed_at_ms);
        value.put_i64(expires_at_ms);
    } else {
        value.put_i16(OFFSET_VERSION);
        value.put_i64(committed.offset.0);
        value.put_i32(LeaderEpoch::to_wire(committed.leader_epoch));
        write_compact_string(&mut value, &committed.metadata.to_string().into())?;
        value.put_i64(committed.committed_at_ms);
        let tagged = |id: TopicId| RawTaggedField { tag: TOPIC_ID_TAG, data: id.to_wire().to_bytes().to_vec().into() };
        write_tagged_fields(&mut value, committed.topic_id.map(tagged).as_slice())?;
    }
    Ok(value)
}

fn decode_offset(mut value: Bytes) -> Coded<CommittedOffset> {
    let value = &mut value;
    match read_i16(value)? {
        EXPIRING_OFFSET_VERSION => Ok(CommittedOffset {
            offset: Offset(read_i64(value)?),
            leader_epoch: None,
            metadata: read_string(value)?.as_str().into(),
            committed_at_ms: read_i64(value)?,
            expires_at_ms: Some(read_i64(value)?),
            topic_id: None,
        }),
        OFFSET_VERSION => Ok(CommittedOffset {
            offset: Offset(read_i64(value)?),
            leader_epoch: LeaderEpoch::from_wire(read_i32(value)?),
            metadata: read_compact_string(value)?.as_str().into(),
            committed_at_ms: read_i64(value)?,
            expires_at_ms: None,
            topic_id: read_topic_id(value)?,
        }),
        version => Err(format!("a committed offset has version {version}, which this release does not read").into()),
    }
}

fn read_topic_id(value: &mut Bytes) -> Coded<Option<TopicId>> {
    let field = read_tagged_fields(value)?.into_iter().find(|field| field.tag == TOPIC_ID_TAG);
    Ok(field.map(|mut field| read_uuid(&mut field.data)).transpose()?.and_then(TopicId::from_wire))
}

fn encode_group(group: &StoredGroup) -> Coded<BytesMut> {
    let mut value = BytesMut::new();
    value.put_i16(CLASSIC_GROUP_VERSION);
    write_text(&mut value, Some(group.protocol_type.as_deref().unwrap_or_default()))?;
    value.put_i32(group.generation.0);
    write_text(&mut value, group.protocol.as_deref())?;
    write_text(&mut value, group.leader.as_ref().map(MemberId::as_str))?;
    value.put_i64(group.state_changed_at_ms);
    value.put_i32(group.members.len().try_into()?);
    for member in &group.members {
        write_text(&mut value, Some(member.id.as_str()))?;
        write_text(&mut value, member.instance_id.as_ref().map(InstanceId::as_str))?;
        write_text(&mut value, Some(&member.client_id))?;
        write_text(&mut value, Some(&member.client_host))?;
        write_timeout(&mut value, member.rebalance_timeout);
        write_timeout(&mut value, member.session_timeout);
        write_bytes(&mut value, &member.subscription)?;
        write_bytes(&mut value, &member.assignment)?;
    }
    Ok(value)
}

fn decode_group(mut value: Bytes) -> Coded<StoredGroup> {
    let value = &mut value;
    match read_i16(value)? {
        CLASSIC_GROUP_VERSION => Ok(StoredGroup {
            protocol_type: Some(read_string(value)?.to_string()).filter(|name| !name.is_empty()),
            generation: Generation(read_i32(value)?),
            protocol: read_nullable_string(value)?.map(|name| name.to_string()),
            leader: read_nullable_string(value)?.as_ref().map(MemberId::from),
            state_changed_at_ms: read_i64(value)?,
            members: (0..read_array_length(value)?).map(|_| read_member(value)).collect::<Coded<_>>()?,
        }),
        version => Err(format!("a group has version {version}, which this release does not read").into()),
    }
}

fn read_member(value: &mut Bytes) -> Coded<StoredMember> {
    Ok(StoredMember {
        id: (&read_string(value)?).into(),
        instance_id: read_nullable_string(value)?.as_ref().map(InstanceId::from),
        client_id: read_string(value)?.to_string(),
        client_host: read_string(value)?.to_string(),
        rebalance_timeout: Duration::from_millis(read_i32(value)?.try_into()?),
        session_timeout: Duration::from_millis(read_i32(value)?.try_into()?),
        subscription: Bytes::copy_from_slice(&read_bytes(value)?),
        assignment: Bytes::copy_from_slice(&read_bytes(value)?),
    })
}

pub fn write_text(buffer: &mut BytesMut, text: Option<&str>) -> Coded<()> {
    Ok(write_nullable_string(buffer, text.map(|text| text.to_owned().into()).as_ref())?)
}

pub fn write_timeout(buffer: &mut BytesMut, timeout: Duration) {
    buffer.put_i32(timeout.as_millis().try_into().unwrap_or(i32::MAX));
}
