//! What the cluster keeps of a SCRAM user's password. It is enough to check a login, and not to make one.

use std::fmt;
use std::ops::RangeInclusive;

/// Kafka's bounds.
pub const SCRAM_ITERATIONS: RangeInclusive<u32> = 4096..=16_384;

#[derive(Clone, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}
