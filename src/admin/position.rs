//! A place in a partition, as a person names it.

use std::collections::BTreeMap;
use std::str::FromStr;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::client::{Bounds, Client, Result, TopicPartition, about};
use crate::wire::Offset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Start,
    End,
    Offset(Offset),
    /// This many offsets before the end.
    BeforeEnd(i64),
    /// The first record at or after it, or else the end.
    Time(Timestamp),
}

impl FromStr for Position {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let text = text.trim();
        match (text.to_ascii_lowercase().as_str(), text.parse::<i64>()) {
            ("start" | "earliest" | "beginning", _) => Ok(Self::Start),
            ("end" | "latest", _) => Ok(Self::End),
            (_, Ok(count)) if text.starts_with('-') => Ok(Self::BeforeEnd(count.saturating_neg())),
            (_, Ok(offset)) => Ok(Self::Offset(Offset(offset))),
            (lower, _) => time(text, lower).map(Self::Time).ok_or_else(|| {
                "not an offset or a time; write start, end, 1500, -10 (before the end), \"2h ago\", 2026-03-01, \
                 2026-03-01T09:30:00Z or @1772357400000 (milliseconds)"
                    .into()
            }),
        }
    }
}

/// One without an offset from UTC is in the local time zone.
fn time(text: &str, lower: &str) -> Option<Timestamp> {
    if let Some(milliseconds) = text.strip_prefix('@') {
        return Timestamp::from_millisecond(milliseconds.parse().ok()?).ok();
    }
    if lower.ends_with(" ago") {
        return Some(ZonedDateTime::now().checked_add(lower.parse::<Span>().ok()?).ok()?.timestamp());
    }
    let local = || Some(text.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok()?.timestamp());
    text.parse().ok().or_else(local)
}

/// The position in each partition, moved to the nearest of its bounds if it lies outside them.
pub async fn resolve(
    client: &Client,
    bounds: &BTreeMap<TopicPartition, Bounds>,
    position: Position,
) -> Result<BTreeMap<TopicPartition, Offset>> {
    let mut found = match position {
        Position::Time(time) => client.offsets_at(&Vec::from_iter(bounds.keys().cloned()), time.as_millisecond()).await,
        _ => BTreeMap::new(),
    };
    let resolve_one = |(key, bounds): (&TopicPartition, &Bounds)| {
        let offset = match position {
            Position::Start => bounds.start,
            Position::End => bounds.end,
            Position::Offset(offset) => offset,
            Position::BeforeEnd(count) => Offset(bounds.end.0.saturating_sub(count)),
            Position::Time(_) => found.remove(key).transpose().map_err(about(key))?.flatten().unwrap_or(bounds.end),
        };
        Ok((key.clone(), offset.clamp(bounds.start, bounds.end)))
    };
    bounds.iter().map(resolve_one).collect()
}
