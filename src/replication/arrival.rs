//! What a replica needs, besides the batches, to be as of one entry of its leader's.

use rkyv::rancor::Error;
use rkyv::{Archive, Deserialize, Serialize};

use super::members::Members;
use crate::storage::Marks;

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct Arrival {
    pub members: Members,
    pub marks: Marks,
    /// The owner's. A witness gets none, and a replica that is forced keeps its own.
    pub state: Option<Vec<u8>>,
}

impl Arrival {
    pub fn encode(&self) -> Vec<u8> {
        rkyv::to_bytes::<Error>(self).expect("writing to memory cannot fail").to_vec()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let arrival = rkyv::from_bytes::<Self, Error>(bytes).ok()?;
        (arrival.members.is_valid() && !arrival.members.list.is_empty()).then_some(arrival)
    }
}
