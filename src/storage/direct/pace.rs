//! Whether large entries come fast enough to be worth writing once. The journal answers sooner: one write instead of three.
//!
//! How busy the journal is cannot tell, since the direct path is what relieves it.

use crate::runtime::clock::Moment;

/// Large entries may outrun the rate by this many milliseconds' worth.
const BURST_MS: u64 = 100;

/// A leaky bucket.
#[derive(Default)]
pub(super) struct Pace {
    level_bytes: u64,
    drained_at: Moment,
}

impl Pace {
    /// Counts an entry, and says whether they have lately come faster than the rate.
    pub fn exceeds(&mut self, size_bytes: u64, bytes_per_ms: u64, now: Moment) -> bool {
        let drained_bytes = now.since(self.drained_at).as_micros() * u128::from(bytes_per_ms) / 1000;
        let left_bytes = self.level_bytes.saturating_sub(drained_bytes.try_into().unwrap_or(u64::MAX));
        let burst_bytes = BURST_MS * bytes_per_ms;
        (self.level_bytes, self.drained_at) = ((left_bytes + size_bytes).min(2 * burst_bytes), now);
        left_bytes >= burst_bytes
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_a_lasting_excess_counts_and_a_pause_ends_it() {
        let mut pace = Pace::default();
        let mut exceeds =
            |size_bytes, ms| pace.exceeds(size_bytes, 1000, Moment::default() + Duration::from_millis(ms));
        assert!(!(0..1000).any(|ms| exceeds(1000, ms)));
        assert!(!(1000..1090).any(|ms| exceeds(2000, ms)));
        assert!((1090..9000).map(|ms| exceeds(2000, ms)).skip(20).all(|is_over| is_over));
        assert!(!exceeds(1 << 20, 9200));
    }
}
