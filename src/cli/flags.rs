//! How the values of flags are written.

use std::time::Duration;

use jiff::SignedDuration;

use crate::wire::PartitionIndex;

/// The long help of a flag that takes a position.
pub const POSITIONS: &str = "A POSITION is start, end, an offset, -N for N before the end, or a time: \"2h ago\", \
    2026-03-01, \"2026-03-01 09:30\", 2026-03-01T09:30:00Z, or @ and milliseconds since 1970. A time without a zone is local.";

pub fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("write name=value")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

pub fn partition(text: &str) -> Result<PartitionIndex, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|index| *index >= 0)
        .map(PartitionIndex)
        .ok_or_else(|| "write a number from 0".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(365 * 86_400);
    let time = text.parse::<SignedDuration>().ok().and_then(|time| Duration::try_from(time).ok());
    time.filter(|time| !time.is_zero() && *time <= LONGEST)
        .ok_or_else(|| "write a time such as 500ms, 30s or 2h".into())
}
