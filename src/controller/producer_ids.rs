//! Ids for idempotent producers, reserved in blocks so that few of them cost a write.

use rkyv::{Archive, Deserialize, Serialize};

use super::{Controller, Decision};
use crate::cluster::MetadataRecord;
use crate::wire::ProducerId;

const BLOCK_IDS: i64 = 1000;

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct NewProducerId;

impl Controller {
    pub(super) fn new_producer_id(&mut self) -> Decision<ProducerId> {
        let id = self.next_producer_id.unwrap_or(self.producer_ids_reserved_below);
        self.next_producer_id = Some(ProducerId(id.0.saturating_add(1)));
        let mut records = Vec::new();
        if id >= self.producer_ids_reserved_below {
            records.push(MetadataRecord::ProducerIdsReserved { below: ProducerId(id.0.saturating_add(BLOCK_IDS)) });
        }
        Decision { records, reply: id }
    }
}
