//! What the controller does unasked: rebuilding forced partitions, finishing assignments, adding witnesses and raising the format level.

use super::Controller;
use super::placement::Placement;
use super::revising::Draft;
use super::state::PartitionKey;
use crate::cluster::{Image, MetadataRecord, Reassignment};

/// The partitions that one call looks at for each of its jobs.
pub(super) const STEP_PARTITIONS: usize = 1000;

impl Controller {
    /// `view` is the published image, for who is live and what leaders announced. With nothing in progress, the cost
    /// does not depend on the size of the cluster.
    pub fn housekeeping(&mut self, view: &Image) -> Vec<MetadataRecord> {
        // A partition may be due for several, and a second record would be made from the same state as the first.
        let mut records = self.rebuild_forced(view);
        if records.is_empty() {
            records = self.add_witnesses(view);
        }
        if records.is_empty() {
            records = self.finish_settled(view);
        }
        records.extend(self.raise_format_level());
        records
    }

    fn rebuild_forced(&self, view: &Image) -> Vec<MetadataRecord> {
        if view.forced().next().is_none() {
            return Vec::new();
        }
        let mut placement = Placement::new(self, view);
        let rebuild = |((topic, partition), (survivor, epoch))| {
            let assignment = self.image.assignment(topic, partition)?;
            let is_due = assignment.awaits_rebuild_from(survivor, epoch);
            is_due.then(|| Draft::new((topic, partition), assignment, &mut placement).rebuild_from(survivor, epoch))
        };
        let records = view.forced().filter_map(rebuild).take(STEP_PARTITIONS).collect();
        placement.finish(records)
    }

    fn add_witnesses(&self, view: &Image) -> Vec<MetadataRecord> {
        if self.lacking_witness.is_empty() || self.image.brokers().nth(2).is_none() {
            return Vec::new();
        }
        let mut placement = Placement::new(self, view);
        let add = |&key: &PartitionKey| {
            Draft::new(key, self.image.assignment(key.0, key.1)?, &mut placement).fit_witness().into_record()
        };
        let records = self.lacking_witness.iter().take(STEP_PARTITIONS).filter_map(add).collect();
        placement.finish(records)
    }

    /// It goes round, so that partitions which never settle do not keep the others waiting.
    fn finish_settled(&mut self, view: &Image) -> Vec<MetadataRecord> {
        let Some(from) = self.next_unfinished.take().or(self.unfinished.first().copied()) else { return Vec::new() };
        let mut rest = self.unfinished.range(from..).copied();
        let records = rest.by_ref().take(STEP_PARTITIONS).filter_map(|key| self.finish(key, view)).collect();
        self.next_unfinished = rest.next();
        records
    }

    fn finish(&self, (topic, partition): PartitionKey, view: &Image) -> Option<MetadataRecord> {
        let (assignment, announced) = (self.image.assignment(topic, partition)?, view.leadership(topic, partition)?);
        if announced.leader.is_none() || announced.settled_epoch != Some(assignment.epoch()) {
            return None;
        }
        let mut revision = assignment.to_revision();
        let removed = revision.leaving.drain(..).map(|leaving| leaving.replica.id).collect();
        revision.original = None;
        Some(MetadataRecord::Reassigned(Reassignment { topic, partition, revision, removed }))
    }

    fn raise_format_level(&self) -> Option<MetadataRecord> {
        let level = self.readable_level.filter(|_| self.readable_level > self.image.format_level())?;
        // The first founder to register must not shut out the others.
        let have_all_spoken = || self.image.voters().all(|voter| self.image.broker(voter).is_some());
        (self.image.format_level().is_some() || have_all_spoken()).then_some(MetadataRecord::FormatLevelRaised(level))
    }
}
