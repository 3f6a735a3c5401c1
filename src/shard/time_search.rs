//! Finds a record by its time, a batch at a time. A batch's greatest timestamp may be that of a deleted record, so the
//! first batch that storage gives need not hold the answer.

use std::ops::ControlFlow::{self, Break, Continue};

use bytes::Bytes;

use crate::storage::{Query, Seek};
use crate::wire::{self, BatchHeader, Offset, Refusal};

/// A record's offset and timestamp.
type Found = Option<(Offset, i64)>;

#[derive(Clone, Copy)]
pub(super) struct TimeSearch {
    /// `None` asks for the record with the greatest timestamp.
    timestamp_ms: Option<i64>,
    from: Offset,
    newest: Found,
    skips_markers: bool,
}

impl TimeSearch {
    pub fn new(timestamp_ms: Option<i64>, log_start: Offset) -> Self {
        Self { timestamp_ms, from: log_start, newest: None, skips_markers: false }
    }

    /// For the first record from this offset on that is no transaction's marker.
    pub fn first_from(from: Offset) -> Self {
        Self { skips_markers: true, ..Self::new(Some(i64::MIN), from) }
    }

    pub fn query(&self) -> Query {
        let from = self.from;
        let seek = self.timestamp_ms.map_or(Seek::Newest { from }, |timestamp_ms| Seek::Time { timestamp_ms, from });
        Query { seek, max_bytes: 0, at_least_one: true, in_memory: true, until: None }
    }

    /// Takes the answer to [`Self::query`]. The log's start may have moved since.
    pub fn take(self, batch: &Bytes, log_start: Offset) -> Result<ControlFlow<Found, Self>, Refusal> {
        if log_start > self.from || self.newest.is_some_and(|(offset, _)| offset < log_start) {
            return Ok(Continue(Self { from: log_start, newest: None, ..self }));
        }
        let Some(header) = BatchHeader::parse(batch) else { return Ok(Break(self.newest)) };
        let onward = Self { from: header.next_offset(), ..self };
        if self.skips_markers && header.is_control() {
            return Ok(Continue(onward));
        }
        if let Some(timestamp_ms) = self.timestamp_ms {
            let found = wire::find_timestamp(batch, timestamp_ms, self.from)?;
            return Ok(if found.is_some() { Break(found) } else { Continue(onward) });
        }
        let found = wire::find_newest(batch, log_start)?;
        let time = |found: Found| found.map(|(_, timestamp_ms)| timestamp_ms);
        let newest = if time(found) > time(self.newest) { found } else { self.newest };
        Ok(if time(newest) >= Some(header.max_timestamp_ms) {
            Break(newest)
        } else {
            Continue(Self { newest, ..onward })
        })
    }
}
