//! What the tests share: a broker process, librdkafka as its client, and a bare socket for what librdkafka will not send.
//!
//! Every wait is for a condition, and fails after `PATIENCE`.

mod browser;
mod client;
mod cluster;
mod connection;
mod fixtures;
mod java;
mod memory_watch;
mod process;
pub mod requests;

use std::time::{Duration, Instant};

pub use client::{Seen, Writer, poll_records};
pub use cluster::{COMBINED, Cluster, Discovery};
pub use connection::Connection;
pub use fixtures::Fixtures;
pub use java::kafka_classpath;
pub use process::{Broker, Port};

/// Long, since only a failing test waits it out and a busy machine must not fail one.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// A value that names its number, padded to `size_bytes`.
pub fn numbered(number: usize, size_bytes: usize) -> String {
    let digits = number.to_string();
    let padding = ".".repeat(size_bytes.saturating_sub(digits.len()));
    digits + &padding
}
