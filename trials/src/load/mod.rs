//! The clients. It may use `judge` and `wait`.
//!
//! A write enters its history before it is sent, so the history allows whatever the broker may have stored.

mod client;
mod crew;
mod health;
mod mixed;
mod payload;
mod reader;
mod round;
mod topic;
mod transactor;
mod writer;

pub use crew::Crew;
pub use health::wait_until_healthy;
pub use mixed::MixedLoad;
pub use round::Round;
pub use topic::Topic;
pub use writer::Pace;
