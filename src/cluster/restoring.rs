//! Reading the metadata log from a snapshot on.
//!
//! A snapshot holds the state as of its first record. It is written in steps while other changes go on, so those lie
//! between its parts, and come after it.

use super::MetadataRecord;

/// For a reader that starts with nothing, where the log starts with a snapshot.
#[derive(Default)]
pub struct Restoring {
    /// Bounded by what the controller could decide while it wrote the snapshot.
    later: Vec<MetadataRecord>,
}

pub enum Restored {
    /// To be applied now.
    Part(MetadataRecord),
    Nothing,
    /// The snapshot has ended. Once these are applied, every record is applied as it comes.
    Whole(Vec<MetadataRecord>),
}

impl Restoring {
    pub fn take(&mut self, record: MetadataRecord) -> Restored {
        match record {
            MetadataRecord::SnapshotPart(part) => Restored::Part(*part),
            MetadataRecord::SnapshotEnded { .. } => Restored::Whole(std::mem::take(&mut self.later)),
            record => {
                self.later.push(record);
                Restored::Nothing
            }
        }
    }
}
