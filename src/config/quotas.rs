//! The windows over which quotas are held. The quotas themselves are in the metadata.

use std::time::Duration;

use super::values::Values;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuotaConfig {
    /// The longest that `request_percentage` holds a client back at a time.
    pub window: Duration,
    /// For how long a client may save up its rate.
    pub burst: Duration,
}

impl QuotaConfig {
    pub(super) fn build(values: &Values) -> Self {
        let window = Duration::from_secs(values.typed("quota.window.size.seconds"));
        Self { window, burst: window.saturating_mul((values.typed::<u32>("quota.window.num") - 1).max(1)) }
    }
}
