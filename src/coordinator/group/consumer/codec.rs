//! Kafka's formats for the records of a consumer group. Keys have fixed-width lengths, and values compact ones.

use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use kacrab_protocol::bytes_io::{read_compact_bytes, write_compact_bytes};
use kacrab_protocol::primitives::{
    read_compact_array_length, read_i8, read_i16, read_i32, read_i64, read_unsigned_varint, write_compact_array_length,
    write_unsigned_varint,
};
use kacrab_protocol::string::{read_compact_nullable_string, read_compact_string, read_string};
use kacrab_protocol::tagged::{RawTaggedField, read_tagged_fields, write_tagged_fields};
use kacrab_protocol::uuid::{read_uuid, write_uuid};

use super::record::{
    ClassicTerms, ConsumerProfile, ConsumerRecord, Epoch, GroupEpoch, Holdings, Partitions, Progress, Stage,
    Subscription, TargetEpoch, by_topic,
};
use crate::config::Assignor;
use crate::coordinator::group::classic::Protocol;
use crate::coordinator::group::codec::{Coded, write_text, write_timeout};
use crate::coordinator::group::ids::{GroupId, InstanceId, MemberId, TopicName};
use crate::wire::{PartitionIndex, TopicId};

const EPOCH_KEY: i16 = 3;
const MEMBER_KEY: i16 = 5;
const TARGET_EPOCH_KEY: i16 = 6;
const TARGET_KEY: i16 = 7;
const PROGRESS_KEY: i16 = 8;

const VERSION: i16 = 0;

/// No structure here has more than one tagged field.
const TAG: u32 = 0;

/// In the order of their numbers in a record.
const STAGES: [Stage; 3] = [Stage::Stable, Stage::Revoking, Stage::Waiting];

/// Writes the key, and returns the value.
pub fn encode(key: &mut BytesMut, group_id: &GroupId, record: &ConsumerRecord) -> Coded<Option<BytesMut>> {
    let (kind, member_id, value) = match record {
        ConsumerRecord::Epoch(value) => (EPOCH_KEY, None, write_value(value, write_epoch)),
        ConsumerRecord::Member(id, value) => (MEMBER_KEY, Some(id), write_value(value, write_profile)),
        ConsumerRecord::TargetEpoch(value) => (TARGET_EPOCH_KEY, None, write_value(value, write_target_epoch)),
        ConsumerRecord::Target(id, value) => (TARGET_KEY, Some(id), write_value(value, write_target)),
        ConsumerRecord::Progress(id, value) => (PROGRESS_KEY, Some(id), write_value(value, write_progress)),
    };
    key.put_i16(kind);
    write_text(key, Some(group_id.as_str()))?;
    if let Some(id) = member_id {
        write_text(key, Some(id.as_str()))?;
    }
    value
}

/// `key` is what follows its kind.
pub fn decode(kind: i16, mut key: Bytes, value: Option<Bytes>) -> Coded<Option<(GroupId, ConsumerRecord)>> {
    if ![EPOCH_KEY, MEMBER_KEY, TARGET_EPOCH_KEY, TARGET_KEY, PROGRESS_KEY].contains(&kind) {
        return Ok(None);
    }
    let group_id = GroupId::from(&read_string(&mut key)?);
    let mut member_id = || read_string(&mut key).map(|id| MemberId::from(&id));
    let record = match kind {
        EPOCH_KEY => ConsumerRecord::Epoch(read_value(value, read_epoch)?),
        MEMBER_KEY => ConsumerRecord::Member(member_id()?, read_value(value, read_profile)?),
        TARGET_EPOCH_KEY => ConsumerRecord::TargetEpoch(read_value(value, read_target_epoch)?),
        TARGET_KEY => ConsumerRecord::Target(member_id()?, read_value(value, read_target)?),
        _ => ConsumerRecord::Progress(member_id()?, read_value(value, read_progress)?),
    };
    Ok(Some((group_id, record)))
}

fn write_value<T>(value: &Option<T>, write: fn(&mut BytesMut, &T) -> Coded<()>) -> Coded<Option<BytesMut>> {
    let Some(value) = value else { return Ok(None) };
    let mut buffer = BytesMut::new();
    buffer.put_i16(VERSION);
    write(&mut buffer, value)?;
    Ok(Some(buffer))
}

fn read_value<T>(value: Option<Bytes>, read: fn(&mut Bytes) -> Coded<T>) -> Coded<Option<T>> {
    let Some(mut value) = value else { return Ok(None) };
    match read_i16(&mut value)? {
        VERSION => read(&mut value).map(Some),
        version => Err(format!("a consumer group has version {version}, which this release does not read").into()),
    }
}

fn write_epoch(buffer: &mut BytesMut, value: &GroupEpoch) -> Coded<()> {
    buffer.put_i32(value.epoch.0);
    write_tagged_number(buffer, value.topics_hash)
}

fn read_epoch(value: &mut Bytes) -> Coded<GroupEpoch> {
    Ok(GroupEpoch { epoch: Epoch(read_i32(value)?), topics_hash: read_tagged_number(value)?.unwrap_or(0) })
}

fn write_target_epoch(buffer: &mut BytesMut, value: &TargetEpoch) -> Coded<()> {
    buffer.put_i32(value.epoch.0);
    write_tagged_number(buffer, value.assigned_at_ms.unwrap_or(0))
}

fn read_target_epoch(value: &mut Bytes) -> Coded<TargetEpoch> {
    Ok(TargetEpoch { epoch: Epoch(read_i32(value)?), assigned_at_ms: read_tagged_number(value)? })
}

fn write_profile(buffer: &mut BytesMut, profile: &ConsumerProfile) -> Coded<()> {
    write_compact(buffer, profile.instance_id.as_ref().map(InstanceId::as_str))?;
    write_compact(buffer, profile.rack.as_deref())?;
    write_compact(buffer, Some(&profile.client_id))?;
    write_compact(buffer, Some(&profile.client_host))?;
    write_list(buffer, profile.subscription.names.iter(), |buffer, name| write_compact(buffer, Some(name.as_str())))?;
    write_compact(buffer, Some(profile.subscription.pattern.as_deref().unwrap_or_default()))?;
    write_timeout(buffer, profile.rebalance_timeout);
    write_compact(buffer, profile.assignor.map(|assignor| assignor.name()))?;
    write_tagged(buffer, profile.classic.as_ref().map(encode_classic_terms).transpose()?)
}

fn read_profile(value: &mut Bytes) -> Coded<ConsumerProfile> {
    Ok(ConsumerProfile {
        instance_id: read_compact(value)?.as_deref().map(InstanceId::from),
        rack: read_compact(value)?,
        client_id: read_compact(value)?.unwrap_or_default(),
        client_host: read_compact(value)?.unwrap_or_default(),
        subscription: Subscription {
            names: Arc::new(read_list(value, |value| Ok(TopicName::from(&read_compact_string(value)?)))?),
            pattern: read_compact(value)?.filter(|pattern| !pattern.is_empty()),
        },
        rebalance_timeout: read_timeout(value)?,
        assignor: read_compact(value)?
            .and_then(|name| [Assignor::Uniform, Assignor::Range].into_iter().find(|known| known.name() == &*name)),
        classic: read_tagged(value)?.map(decode_classic_terms).transpose()?.flatten(),
    })
}

fn encode_classic_terms(terms: &ClassicTerms) -> Coded<BytesMut> {
    let mut field = BytesMut::new();
    // A structure that may be null opens with whether it is there.
    write_unsigned_varint(&mut field, 1);
    write_timeout(&mut field, terms.session_timeout);
    write_list(&mut field, terms.protocols.iter(), |field, protocol| {
        write_compact(field, Some(&protocol.name))?;
        write_compact_bytes(field, &protocol.metadata)?;
        write_tagged(field, None)
    })?;
    write_tagged(&mut field, None)?;
    Ok(field)
}

fn decode_classic_terms(mut field: Bytes) -> Coded<Option<ClassicTerms>> {
    if read_unsigned_varint(&mut field)? == 0 {
        return Ok(None);
    }
    let session_timeout = read_timeout(&mut field)?;
    let protocols = read_list(&mut field, |field| {
        let name = read_compact_string(field)?.to_string();
        let metadata = Bytes::copy_from_slice(&read_compact_bytes(field)?);
        read_tagged(field).map(|_| Protocol { name, metadata })
    })?;
    Ok(Some(ClassicTerms { session_timeout, protocols }))
}

fn write_target(buffer: &mut BytesMut, target: &Partitions) -> Coded<()> {
    write_list(buffer, by_topic(target).into_iter(), |buffer, (topic, indexes)| {
        write_uuid(buffer, &topic.to_wire());
        write_numbers(buffer, indexes)?;
        write_tagged(buffer, None)
    })?;
    write_tagged(buffer, None)
}

fn read_target(value: &mut Bytes) -> Coded<Partitions> {
    let target = read_holdings(value, Epoch::default())?.into_keys().collect();
    read_tagged(value).map(|_| target)
}

fn write_progress(buffer: &mut BytesMut, progress: &Progress) -> Coded<()> {
    buffer.put_i32(progress.epoch.map_or(Epoch::AWAY, |epoch| epoch.0));
    buffer.put_i32(progress.previous_epoch.0);
    buffer.put_i8(STAGES.iter().take_while(|stage| **stage != progress.stage).count() as i8);
    write_holdings(buffer, &progress.assigned)?;
    write_holdings(buffer, &progress.revoking)?;
    write_tagged(buffer, None)
}

fn read_progress(value: &mut Bytes) -> Coded<Progress> {
    let epoch = Some(Epoch(read_i32(value)?)).filter(|epoch| epoch.0 >= 0);
    let progress = Progress {
        epoch,
        previous_epoch: Epoch(read_i32(value)?),
        stage: *STAGES.get(read_i8(value)? as usize).ok_or("a member is in a state that this release does not know")?,
        assigned: read_holdings(value, epoch.unwrap_or_default())?,
        revoking: read_holdings(value, epoch.unwrap_or_default())?,
    };
    read_tagged(value).map(|_| progress)
}

fn write_holdings(buffer: &mut BytesMut, holdings: &Holdings) -> Coded<()> {
    let mut epochs = holdings.values().map(|epoch| epoch.0);
    write_list(buffer, by_topic(holdings.keys()).into_iter(), |buffer, (topic, indexes)| {
        let mut field = BytesMut::new();
        write_numbers(&mut field, epochs.by_ref().take(indexes.len()).collect())?;
        write_uuid(buffer, &topic.to_wire());
        write_numbers(buffer, indexes)?;
        write_tagged(buffer, Some(field))
    })
}

/// A partition that is listed without an epoch has `otherwise`.
fn read_holdings(value: &mut Bytes, otherwise: Epoch) -> Coded<Holdings> {
    let topics: Vec<_> = read_list(value, |value| {
        let topic = TopicId::from_wire(read_uuid(value)?).ok_or("an assignment names a topic without an id")?;
        let indexes = read_numbers(value)?;
        let epochs = read_tagged(value)?.map(|mut field| read_numbers(&mut field)).transpose()?;
        let epochs = epochs.into_iter().flatten().map(Epoch).chain(std::iter::repeat(otherwise));
        Ok(indexes.into_iter().map(move |index| (topic, PartitionIndex(index))).zip(epochs))
    })?;
    Ok(topics.into_iter().flatten().collect())
}

fn write_list<T>(
    buffer: &mut BytesMut,
    mut items: impl ExactSizeIterator<Item = T>,
    mut write: impl FnMut(&mut BytesMut, T) -> Coded<()>,
) -> Coded<()> {
    write_compact_array_length(buffer, items.len().try_into()?);
    items.try_for_each(|item| write(buffer, item))
}

fn read_list<T, C: FromIterator<T>>(value: &mut Bytes, read: impl Fn(&mut Bytes) -> Coded<T>) -> Coded<C> {
    (0..read_compact_array_length(value)?).map(|_| read(value)).collect()
}

fn write_numbers(buffer: &mut BytesMut, numbers: Vec<i32>) -> Coded<()> {
    write_compact_array_length(buffer, numbers.len().try_into()?);
    numbers.into_iter().for_each(|number| buffer.put_i32(number));
    Ok(())
}

fn read_numbers(value: &mut Bytes) -> Coded<Vec<i32>> {
    read_list(value, |value| Ok(read_i32(value)?))
}

fn write_compact(buffer: &mut BytesMut, text: Option<&str>) -> Coded<()> {
    write_unsigned_varint(buffer, text.map_or(0, |text| text.len() + 1).try_into()?);
    buffer.put_slice(text.unwrap_or_default().as_bytes());
    Ok(())
}

fn read_compact(value: &mut Bytes) -> Coded<Option<Arc<str>>> {
    Ok(read_compact_nullable_string(value)?.map(|text| text.as_str().into()))
}

fn read_timeout(value: &mut Bytes) -> Coded<Duration> {
    Ok(Duration::from_millis(read_i32(value)?.try_into()?))
}

fn write_tagged(buffer: &mut BytesMut, field: Option<BytesMut>) -> Coded<()> {
    Ok(write_tagged_fields(buffer, field.map(|data| RawTaggedField { tag: TAG, data: data.freeze() }).as_slice())?)
}

fn read_tagged(value: &mut Bytes) -> Coded<Option<Bytes>> {
    Ok(read_tagged_fields(value)?.into_iter().find(|field| field.tag == TAG).map(|field| field.data))
}

/// Zero is the field's default, and is left out.
fn write_tagged_number(buffer: &mut BytesMut, number: i64) -> Coded<()> {
    write_tagged(buffer, (number != 0).then(|| number.to_be_bytes()[..].into()))
}

fn read_tagged_number(value: &mut Bytes) -> Coded<Option<i64>> {
    Ok(read_tagged(value)?.map(|mut field| read_i64(&mut field)).transpose()?)
}
