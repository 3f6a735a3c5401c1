//! The second reading of a pass: what is left of each batch, from the log's start to the end of the survey.

use std::collections::BTreeSet;

use super::survey::Survey;
use crate::wire::{BatchHeader, BatchRules, IntactBatch, Keyed, Offset, ProducerId, Refusal, SiftBuffers, Sifted};

/// A clone marks a point in the log, from which it can be read again.
#[derive(Clone)]
pub(super) struct Sieve {
    /// Tombstones and markers below this offset may go.
    purge_below: Offset,
    /// The first tombstone or marker that stays only because of its age.
    pub first_purgeable: Option<Offset>,
    /// How many of the survey's records have passed.
    number: u32,
    /// The producers with a batch that stays in a transaction whose marker is yet to come.
    awaiting_marker: BTreeSet<ProducerId>,
}

impl Sieve {
    pub fn new(purge_below: Offset) -> Self {
        Self { purge_below, first_purgeable: None, number: 0, awaiting_marker: BTreeSet::new() }
    }

    /// Takes the log's batches in order.
    pub fn take<'b>(
        &mut self,
        batch: IntactBatch<'_>,
        survey: &Survey,
        rules: &BatchRules,
        buffers: &'b mut SiftBuffers,
    ) -> Result<Sifted<'b>, Refusal> {
        let header = batch.header();
        if header.base_offset >= survey.range.end {
            return Ok(Sifted::Whole);
        }
        if header.is_control() {
            return Ok(if self.keeps_marker(header) { Sifted::Whole } else { Sifted::Nothing });
        }
        let sifted = match self.judge_unopened(header, survey) {
            Some(sifted) => sifted,
            None => batch.sift(rules, buffers, |record| self.keeps(record, survey))?,
        };
        if header.is_transactional() && !matches!(sifted, Sifted::Nothing) {
            self.awaiting_marker.extend(header.producer.map(|producer| producer.id));
        }
        Ok(sifted)
    }

    fn keeps_marker(&mut self, marker: &BatchHeader) -> bool {
        marker.producer.is_some_and(|producer| self.awaiting_marker.remove(&producer.id))
            || self.is_too_young(marker.base_offset)
    }

    fn judge_unopened(&mut self, batch: &BatchHeader, survey: &Survey) -> Option<Sifted<'static>> {
        if batch.base_offset < survey.range.start || batch.next_offset() > survey.range.end {
            return None;
        }
        let numbers = self.number..self.number.checked_add_signed(batch.record_count)?;
        let first_stays = !numbers.is_empty() && survey.stays(numbers.start);
        numbers.clone().all(|number| survey.stays(number) == first_stays).then(|| {
            self.number = numbers.end;
            if first_stays { Sifted::Whole } else { Sifted::Nothing }
        })
    }

    fn keeps(&mut self, record: Keyed<'_>, survey: &Survey) -> bool {
        if record.offset >= survey.range.end {
            true
        } else if record.offset >= survey.range.start {
            self.number += 1;
            survey.stays(self.number - 1)
        } else {
            record.key.is_some_and(|key| !survey.has_key(key))
                && (!record.is_tombstone || self.is_too_young(record.offset))
        }
    }

    fn is_too_young(&mut self, offset: Offset) -> bool {
        if offset >= self.purge_below {
            self.first_purgeable.get_or_insert(offset);
        }
        offset >= self.purge_below
    }
}
