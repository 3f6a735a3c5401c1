//! A replica's state at one applied entry, as a checkpoint stores it.

use rkyv::rancor::Error;
use rkyv::{Archive, Deserialize, Serialize};

use super::epochs::Epochs;
use super::producer::Producer;
use crate::replication::GroupState;
use crate::storage::Company;
use crate::wire::{ProducerId, ReplicaId};

const VERSION: u8 = 1;

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct State {
    pub group: GroupState,
    pub ledger: Ledger,
}

/// What the committed batches add up to. It outlives them, so it is sent to a replica at the end of its catch-up.
#[derive(Default, Archive, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub epochs: Epochs,
    pub producers: Vec<(ProducerId, Producer)>,
}

impl Ledger {
    pub fn encode(&self) -> Vec<u8> {
        rkyv::to_bytes::<Error>(self).expect("writing to memory cannot fail").to_vec()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        rkyv::from_bytes::<Self, Error>(bytes).ok()
    }
}

impl State {
    pub fn encode(&self) -> Vec<u8> {
        [&[VERSION], &rkyv::to_bytes::<Error>(self).expect("writing to memory cannot fail")[..]].concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        match bytes {
            [VERSION, fields @ ..] => rkyv::from_bytes::<Self, Error>(fields).map_err(|error| error.to_string()),
            [version, ..] => Err(format!("its format version {version} needs a newer Penstock")),
            [] => Err("it is empty".into()),
        }
    }
}

/// Whether a stopped replica has peers, by its checkpoint's state and its later entries' own bytes.
pub fn company<'a>(replica: ReplicaId, state: &[u8], entries: impl Iterator<Item = &'a [u8]>) -> Company {
    State::decode(state).map_or(Company::Peers, |state| state.group.company(replica, entries))
}
