//! Health and metrics over HTTP, on an unpinned thread of its own.
//!
//! It may use `api` and the folders below. Nothing here runs on a shard but the health check's empty job.

mod listener;
mod routes;

pub use listener::start;
