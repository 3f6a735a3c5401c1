//! The controller, as a state machine on the metadata log.

use std::convert::Infallible;

use bytes::Bytes;

use super::{StateMachine, UnreadableRecord};
use crate::cluster::MetadataRecord;
use crate::controller::Controller;

impl StateMachine for Controller {
    type Record = MetadataRecord;
    type Effect = Infallible;

    fn encode(record: &MetadataRecord) -> (Vec<u8>, Option<Vec<u8>>) {
        record.encode()
    }

    fn decode(key: Bytes, value: Option<Bytes>) -> Result<Option<MetadataRecord>, UnreadableRecord> {
        MetadataRecord::decode(&key, value.as_deref()).map(Some).map_err(|error| UnreadableRecord(error.to_string()))
    }

    fn replay(&mut self, record: MetadataRecord) {
        Controller::replay(self, &record);
    }
}
