//! The plumbing of a Kafka client: versions, connections, and the calls that set a topic up and watch it.
//! It may use `interrupt`.
//!
//! Responses are matched to requests in order, and every wait has a deadline.

mod api;
mod backoff;
mod cluster;
mod connection;
mod health;
mod stream;

pub use api::{Refusal, succeeded};
pub use backoff::Backoff;
pub use cluster::{Cluster, Leader, Topic, metadata_request};
pub use connection::{Connection, PATIENCE};
pub use health::{leader_epoch_sum, wait_until_healthy};
pub use stream::set_tls;
