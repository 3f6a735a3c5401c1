//! What only Penstock knows, as JSON in a tagged field of the nearest Kafka message.
//!
//! Kafka passes over a tag that it does not know, so one client works on both. A broker sends the field only in answer
//! to a request that has it. A field's JSON may gain keys, and never loses one.

use kacrab_protocol::RawTaggedField;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Far above any of Kafka's.
const TAG: u32 = 19_644;

/// The tagged fields of a message that carries `value`.
pub fn attach(value: &impl Serialize) -> Vec<RawTaggedField> {
    serde_json::to_vec(value).map(|json| RawTaggedField { tag: TAG, data: json.into() }).into_iter().collect()
}

pub fn is_attached(fields: &[RawTaggedField]) -> bool {
    fields.iter().any(|field| field.tag == TAG)
}

/// `None` if the field is absent, or is no `T`.
pub fn read<T: DeserializeOwned>(fields: &[RawTaggedField]) -> Option<T> {
    serde_json::from_slice(&fields.iter().find(|field| field.tag == TAG)?.data).ok()
}
