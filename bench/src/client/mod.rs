//! The plumbing of a Kafka client: versions, connections, and the calls that set a topic up. It may use `interrupt`.
//!
//! Responses are matched to requests in order, and every wait has a deadline.

mod api;
mod backoff;
mod cluster;
mod connection;

pub use api::succeeded;
pub use backoff::Backoff;
pub use cluster::{Cluster, Leader, Topic};
pub use connection::{Connection, PATIENCE};
