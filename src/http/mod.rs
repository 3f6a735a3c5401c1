//! Health and metrics over HTTP, on an unpinned thread of its own.
//!
//! It may use `api` and the folders below. Nothing here runs on a shard but the probes' short jobs.

mod listener;
mod probes;
mod routes;

pub use listener::start;
pub use probes::Probes;
