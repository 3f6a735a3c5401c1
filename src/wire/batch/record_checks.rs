//! The one walk over a producer's records.

use std::ops::RangeInclusive;

use super::header::NO_TIMESTAMP;
use super::record::RawRecord;
use super::{BatchHeader, BatchRefusal};
use crate::wire::{BatchRules, ErrorCode, Refusal, TimestampType};

/// A batch of tiny records, all wrong, must not earn an answer many times its size.
pub(super) const MAX_RECORD_ERRORS: usize = 100;

/// What the records say of themselves, whatever their header claims.
pub(super) struct Findings {
    pub max_timestamp_ms: i64,
    pub numbered_in_order: bool,
}

pub(super) fn check_records(
    mut payload: &[u8],
    header: &BatchHeader,
    rules: &BatchRules,
    now_ms: i64,
) -> Result<Findings, Box<BatchRefusal>> {
    let allowed_ms = allowed_timestamps_ms(rules, now_ms);
    let claims_our_clock = header.attributes.timestamp_type() == TimestampType::LogAppendTime;
    let mut findings = Findings { max_timestamp_ms: NO_TIMESTAMP, numbered_in_order: true };
    let mut faults = Faults::default();
    for index in 0..header.record_count {
        let Some(record) = RawRecord::take(&mut payload) else { return Err(malformed(index, header)) };
        let timestamp_ms = header.base_timestamp_ms.wrapping_add(record.timestamp_delta_ms);
        findings.max_timestamp_ms = findings.max_timestamp_ms.max(timestamp_ms);
        findings.numbered_in_order &= record.offset_delta == index;
        if rules.keys_required && record.key.is_none() {
            faults.add(index, Fault::NoKey);
        } else if !allowed_ms.contains(&timestamp_ms) && timestamp_ms != NO_TIMESTAMP {
            faults.add(index, Fault::OutOfRange { timestamp_ms, allowed_ms: allowed_ms.clone() });
        } else if claims_our_clock && rules.timestamp_type == TimestampType::LogAppendTime {
            faults.add(index, Fault::ClaimsOurClock);
        }
    }
    if !payload.is_empty() {
        let (extra, count) = (payload.len(), header.record_count);
        return Err(BatchRefusal::invalid(format!("{extra} bytes follow the {count} records that the batch declares")));
    }
    if faults.count == 0 { Ok(findings) } else { Err(faults.into_refusal()) }
}

fn allowed_timestamps_ms(rules: &BatchRules, now_ms: i64) -> RangeInclusive<i64> {
    match rules.timestamp_type {
        TimestampType::LogAppendTime => i64::MIN..=i64::MAX,
        TimestampType::CreateTime => {
            now_ms.saturating_sub(rules.timestamp_before_max_ms)..=now_ms.saturating_add(rules.timestamp_after_max_ms)
        }
    }
}

#[cold]
fn malformed(index: i32, header: &BatchHeader) -> Box<BatchRefusal> {
    BatchRefusal::invalid(format!("record {index} of {} is missing, cut short or malformed", header.record_count))
}

#[derive(thiserror::Error, Debug)]
enum Fault {
    #[error("it has no key, which a compacted topic needs; give it one")]
    NoKey,
    #[error(
        "its timestamp {timestamp_ms} is outside {allowed_ms:?}; correct the producer's clock, or raise the topic's \
         message.timestamp.before.max.ms or message.timestamp.after.max.ms"
    )]
    OutOfRange { timestamp_ms: i64, allowed_ms: RangeInclusive<i64> },
    #[error("it is marked LogAppendTime, which only a broker may do; send it as CreateTime")]
    ClaimsOurClock,
}

#[derive(Default)]
struct Faults {
    first: Vec<(i32, String)>,
    count: usize,
    any_about_time: bool,
}

impl Faults {
    #[cold]
    fn add(&mut self, index: i32, fault: Fault) {
        self.count += 1;
        self.any_about_time |= !matches!(fault, Fault::NoKey);
        if self.first.len() < MAX_RECORD_ERRORS {
            self.first.push((index, fault.to_string()));
        }
    }

    #[cold]
    fn into_refusal(self) -> Box<BatchRefusal> {
        let code = if self.any_about_time { ErrorCode::InvalidTimestamp } else { ErrorCode::InvalidRecord };
        let (index, reason) = &self.first[0];
        let message = format!("{} of the batch's records cannot be stored, first record {index}: {reason}", self.count);
        Box::new(BatchRefusal { refusal: Refusal::new(code, message), record_errors: self.first })
    }
}
