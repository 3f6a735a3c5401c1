//! Checks and repairs a stopped node's data folders.

use super::ShardError;
use super::rescue::{Choice, MEMORY_BYTES, Rescue};
use crate::cluster::METADATA_TOPIC;
use crate::partition;
use crate::runtime::clock::Now;
use crate::runtime::disk::BlockingDisk;
use crate::storage::{Company, DataFolder, Finding, Limits, Survey};

pub struct Inspection(Vec<(DataFolder, Survey)>);

impl Inspection {
    /// It changes nothing. The partitions in `unaided`, by their folders' names, count as having no other replica.
    pub fn new(disk: &mut dyn BlockingDisk, folders: &[DataFolder], unaided: &[String]) -> Result<Self, ShardError> {
        let company =
            |replica, name: &str, state: &[u8], entries: &mut dyn Iterator<Item = &[u8]>| match partition::company(
                replica, state, entries,
            ) {
                Company::Peers if unaided.iter().any(|unaided| unaided == name) => Company::Unaided,
                company => company,
            };
        let survey = |folder: &DataFolder| Ok((folder.clone(), Survey::new(disk, folder, &company)?));
        Ok(Self(folders.iter().map(survey).collect::<Result<_, ShardError>>()?))
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter().flat_map(|(_, survey)| &survey.findings)
    }

    /// How many replicas it read, and how many bytes of their segments.
    pub fn checked(&self) -> (usize, u64) {
        self.0.iter().fold((0, 0), |(logs, bytes), (_, it)| (logs + it.checked_logs, bytes + it.checked_bytes))
    }

    pub fn has_remedy(&self) -> bool {
        self.0.iter().any(|(_, survey)| survey.has_remedy())
    }

    pub fn cuts_metadata(&self) -> bool {
        self.0.iter().any(|(_, survey)| survey.cuts_metadata())
    }

    pub fn repair(
        self,
        disk: &mut dyn BlockingDisk,
        random: &mut dyn FnMut() -> u64,
        now: Now,
    ) -> Result<(), ShardError> {
        let (cuts_metadata, limits) = (self.cuts_metadata(), Limits::for_memory(MEMORY_BYTES));
        let repair = |(folder, survey): (DataFolder, Survey)| match survey.has_remedy() {
            true => survey.repair(disk, &limits, random),
            false => Ok(folder),
        };
        let folders = self.0.into_iter().map(repair).collect::<Result<Vec<_>, _>>()?;
        if cuts_metadata {
            let choice = Choice { lost_nodes: Vec::new(), folders: vec![format!("{METADATA_TOPIC}-0")] };
            // The founding is already raised. Cut short here, the node serves, and skips ids again at each start.
            Rescue::plan(disk, &folders, &choice, now)?.force(disk, folders[0].identity(), &[], now)?;
        }
        Ok(())
    }
}
