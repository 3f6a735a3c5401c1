//! Kafka's format for the records of `__transaction_state`, which its console formatter reads.

use std::error::Error;
use std::rc::Rc;

use bytes::{BufMut, Bytes, BytesMut};
use kacrab_protocol::primitives::{
    read_compact_array_length, read_i8, read_i16, read_i32, read_i64, write_unsigned_varint,
};
use kacrab_protocol::string::{read_compact_string, read_string, write_compact_string, write_string};
use kacrab_protocol::tagged::{RawTaggedField, read_tagged_fields, write_tagged_fields};

use super::partitions::{OfTopic, Partitions};
use super::record::{Producer, State, Transaction, TransactionRecord};
use crate::wire::{PartitionIndex, ProducerId, TopicId};

const KEY_TYPE: i16 = 0;
const VERSION: i16 = 1;

const PREVIOUS_ID_TAG: u32 = 0;
const NEXT_ID_TAG: u32 = 1;
const PROTOCOL_TAG: u32 = 2;
/// Ours, far from those that Kafka will take. With it a retry is known as one after a failover too.
const PREVIOUS_EPOCH_TAG: u32 = 100;
/// Ours too, among a topic's fields.
const TOPIC_ID_TAG: u32 = 100;

/// The level of `transaction.version` that raises the epoch with each transaction.
const RAISING_PROTOCOL: i16 = 2;

type Coded<T> = Result<T, Box<dyn Error>>;

/// Fails only for a text that is too long for its length field.
pub fn encode(TransactionRecord(id, transaction): &TransactionRecord) -> Coded<(Vec<u8>, Option<Vec<u8>>)> {
    let mut key = BytesMut::new();
    key.put_i16(KEY_TYPE);
    write_string(&mut key, &id.to_string().into())?;
    Ok((key.into(), transaction.as_deref().map(encode_value).transpose()?.map(Vec::from)))
}

pub fn decode(mut key: Bytes, value: Option<Bytes>) -> Coded<Option<TransactionRecord>> {
    if read_i16(&mut key)? != KEY_TYPE {
        return Ok(None);
    }
    let id = read_string(&mut key)?.as_str().into();
    Ok(Some(TransactionRecord(id, value.map(decode_value).transpose()?.map(Rc::new))))
}

fn encode_value(transaction: &Transaction) -> Coded<BytesMut> {
    let mut value = BytesMut::with_capacity(128);
    let field = |tag, data: &[u8]| RawTaggedField { tag, data: Bytes::copy_from_slice(data) };
    value.put_i16(VERSION);
    value.put_i64(transaction.producer.id.0);
    value.put_i16(transaction.producer.epoch);
    value.put_i32(transaction.timeout_ms);
    value.put_i8(transaction.state as i8);
    let topic_count = transaction.partitions.0.len();
    write_length(&mut value, Some(topic_count).filter(|count| *count > 0 || transaction.state != State::Empty));
    for (topic, OfTopic { id, indexes }) in &transaction.partitions.0 {
        write_compact_string(&mut value, &topic.to_string().into())?;
        write_length(&mut value, Some(indexes.len()));
        indexes.iter().for_each(|index| value.put_i32(index.0));
        write_tagged_fields(&mut value, id.map(|id| field(TOPIC_ID_TAG, &id.0.to_be_bytes())).as_slice())?;
    }
    value.put_i64(transaction.updated_ms);
    value.put_i64(transaction.started_ms.unwrap_or(-1));
    let fields = [
        transaction.predecessor.map(|before| field(PREVIOUS_ID_TAG, &before.id.0.to_be_bytes())),
        transaction.next_id.map(|id| field(NEXT_ID_TAG, &id.0.to_be_bytes())),
        transaction.raises_epoch.then(|| field(PROTOCOL_TAG, &RAISING_PROTOCOL.to_be_bytes())),
        transaction.predecessor.map(|before| field(PREVIOUS_EPOCH_TAG, &before.epoch.to_be_bytes())),
    ];
    write_tagged_fields(&mut value, &fields.into_iter().flatten().collect::<Vec<_>>())?;
    Ok(value)
}

fn write_length(value: &mut BytesMut, length: Option<usize>) {
    write_unsigned_varint(value, length.map_or(0, |length| length as u32 + 1));
}

fn decode_value(mut value: Bytes) -> Coded<Transaction> {
    let value = &mut value;
    let version = read_i16(value)?;
    if version != VERSION {
        return Err(format!("a transaction has version {version}, which this release does not read").into());
    }
    let producer = Producer { id: ProducerId(read_i64(value)?), epoch: read_i16(value)? };
    let (timeout_ms, state, partitions) = (read_i32(value)?, read_state(value)?, read_partitions(value)?);
    let (updated_ms, started_ms) = (read_i64(value)?, Some(read_i64(value)?).filter(|ms| *ms >= 0));
    let fields = read_tagged_fields(value)?;
    let field = |tag| fields.iter().find(|field| field.tag == tag).map(|field| field.data.clone());
    let short = |tag| field(tag).map(|mut data| read_i16(&mut data)).transpose();
    let id = |tag| field(tag).map(|mut data| read_i64(&mut data).map(ProducerId)).transpose();
    Ok(Transaction {
        producer,
        predecessor: id(PREVIOUS_ID_TAG)?.zip(short(PREVIOUS_EPOCH_TAG)?).map(|(id, epoch)| Producer { id, epoch }),
        next_id: id(NEXT_ID_TAG)?,
        timeout_ms,
        state,
        partitions,
        updated_ms,
        started_ms,
        raises_epoch: short(PROTOCOL_TAG)? >= Some(RAISING_PROTOCOL),
    })
}

fn read_state(value: &mut Bytes) -> Coded<State> {
    let number = read_i8(value)?;
    let state = State::ALL.into_iter().find(|state| *state as i8 == number);
    state.ok_or_else(|| format!("a transaction has state {number}, which this release does not read").into())
}

fn read_partitions(value: &mut Bytes) -> Coded<Partitions> {
    let mut partitions = Partitions::default();
    for _ in 0..read_compact_array_length(value)? {
        let topic = read_compact_string(value)?;
        let indexes = (0..read_compact_array_length(value)?).map(|_| read_i32(value).map(PartitionIndex));
        let indexes = indexes.collect::<Result<_, _>>()?;
        let id = read_tagged_fields(value)?.into_iter().find(|field| field.tag == TOPIC_ID_TAG);
        let id = id.map(|field| field.data[..].try_into().map(u128::from_be_bytes).map(TopicId)).transpose()?;
        partitions.0.insert(topic.as_str().into(), OfTopic { id, indexes });
    }
    Ok(partitions)
}
