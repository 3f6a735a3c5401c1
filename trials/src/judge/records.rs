//! Finds the anomalies in a history.

use std::collections::{BTreeMap, BTreeSet};

use super::anomaly::{Anomalies, Anomaly};
use super::{Ending, History, Isolation, Outcome, Place, Reading, RecordId};

pub fn judge(history: &History) -> Anomalies {
    let mut judge = Judge {
        history,
        places: vec![None; history.writes.len()],
        occupants: BTreeMap::new(),
        copies: BTreeSet::new(),
        has_committed: history.transactions.iter().map(|&ending| ending == Ending::Committed).collect(),
        found: Anomalies::default(),
    };
    for (record, write) in history.writes.iter().enumerate() {
        if let Outcome::Acknowledged(Some(offset)) = write.outcome {
            judge.locate(record, Place { partition: write.partition, offset });
        }
    }
    history.readings.iter().enumerate().for_each(|(reader, reading)| judge.take_in(reader, reading));
    judge.check_order();
    history.readings.iter().enumerate().for_each(|(reader, reading)| judge.check_for_gaps(reader, reading));
    judge.found
}

struct Judge<'a> {
    history: &'a History,
    /// Where each record was first acknowledged or seen.
    places: Vec<Option<Place>>,
    occupants: BTreeMap<Place, RecordId>,
    /// Every place of the records that are allowed several, and have them.
    copies: BTreeSet<(RecordId, Place)>,
    /// For each transaction, whether its producer or a `read_committed` consumer was told so.
    has_committed: Vec<bool>,
    found: Anomalies,
}

impl Judge<'_> {
    /// Acknowledgements and reads must all agree on one place for a record, and one record for a place.
    fn locate(&mut self, record: RecordId, place: Place) {
        let first = *self.places[record].get_or_insert(place);
        if first != place && self.history.writes[record].session.is_none() {
            self.copies.extend([(record, first), (record, place)]);
        } else if first != place {
            self.found.add(Anomaly::Duplicated, record, format!("record {record} is at {first} and at {place}"));
        }
        let occupant = *self.occupants.entry(place).or_insert(record);
        if occupant != record {
            self.found.add(Anomaly::TwoValues, occupant, format!("{place} held record {occupant} and record {record}"));
        }
    }

    fn take_in(&mut self, reader: usize, reading: &Reading) {
        if let Some(words) = &reading.lost_position {
            self.found.add(Anomaly::LostPosition, reader, format!("reader {reader}: {words}"));
        }
        let mut last_offsets = BTreeMap::new();
        for (nth, &(place, record)) in reading.seen.iter().enumerate() {
            let Some(record) = record.filter(|&record| self.was_sent_to(record, place.partition)) else {
                self.found.add(Anomaly::NeverWritten, nth, format!("reader {reader} was given one at {place}"));
                continue;
            };
            self.locate(record, place);
            if let Some(last) = last_offsets.insert(place.partition, place.offset).filter(|&last| last >= place.offset)
            {
                let example = format!("reader {reader} was given {place} after offset {last}");
                self.found.add(Anomaly::Reordered, record, example);
            }
            match (reading.isolation, self.history.writes[record].transaction) {
                (Isolation::Committed, Some(id)) if self.history.transactions[id] == Ending::Aborted => {
                    let example = format!("reader {reader} was given record {record} of transaction {id} at {place}");
                    self.found.add(Anomaly::AbortedRead, record, example);
                }
                (Isolation::Committed, Some(id)) => self.has_committed[id] = true,
                _ => {}
            }
        }
    }

    fn was_sent_to(&self, record: RecordId, partition: i32) -> bool {
        let write = self.history.writes.get(record);
        write.is_some_and(|write| write.partition == partition && write.outcome != Outcome::Unsent)
    }

    /// Those of an idempotent producer's records that reached a partition are there in the order of sending.
    fn check_order(&mut self) {
        let mut latest = BTreeMap::new();
        for (record, write) in self.history.writes.iter().enumerate() {
            let (Some(session), Some(place)) = (write.session, self.places[record]) else { continue };
            if let Some((earlier, its_place)) = latest.insert((session, write.partition), (record, place))
                && its_place > place
            {
                let example = format!("record {record} at {place} was sent after record {earlier} at {its_place}");
                self.found.add(Anomaly::Reordered, record, example);
            }
        }
    }

    /// A reader is owed every record that is known to be stored and that its isolation shows, as far as it read.
    fn check_for_gaps(&mut self, reader: usize, reading: &Reading) {
        let writes = &self.history.writes;
        let mut was_seen = vec![false; writes.len()];
        let mut saw_part_of = vec![false; self.history.transactions.len()];
        let mut reach = BTreeMap::new();
        for &(place, record) in &reading.seen {
            reach.insert(place.partition, place.offset);
            let Some(record) = record.filter(|&record| record < writes.len()) else { continue };
            was_seen[record] = true;
            writes[record].transaction.into_iter().for_each(|id| saw_part_of[id] = true);
        }
        for &(record, place) in &self.copies {
            let is_owed = reading.is_complete || reach.get(&place.partition) >= Some(&place.offset);
            was_seen[record] &= !is_owed || reading.seen.contains(&(place, Some(record)));
        }
        let missed = writes.iter().enumerate().filter(|&(id, write)| !was_seen[id] && write.outcome != Outcome::Unsent);
        for (record, write) in missed {
            let place = self.places[record];
            let is_stored = place.is_some()
                || matches!(write.outcome, Outcome::Acknowledged(_))
                || write.transaction.is_some_and(|id| self.has_committed[id]);
            let deciding = write.transaction.filter(|_| reading.isolation == Isolation::Committed);
            if !is_stored || deciding.is_some_and(|id| !self.has_committed[id]) {
                continue;
            }
            let was_passed = place.is_some_and(|place| reach.get(&place.partition) >= Some(&place.offset));
            if !reading.is_complete && !was_passed {
                continue;
            }
            let at = place.map_or_else(|| format!("partition {}", write.partition), |place| place.to_string());
            let example = format!("reader {reader} ({}) lacks record {record} of {at}", reading.isolation.name());
            match deciding {
                Some(id) if saw_part_of[id] => {
                    self.found.add(Anomaly::PartlyVisible, id, format!("{example}, in transaction {id}"));
                }
                _ if reading.is_complete => self.found.add(Anomaly::Lost, record, example),
                _ => self.found.add(Anomaly::Skipped, record, example),
            }
        }
    }
}
