//! Penstock, a drop-in replacement for Apache Kafka.
//!
//! These modules are internal: they are public only for the project's own binary and tests, and change without notice.
//! The stable interfaces are the Kafka protocol, the command line, the configuration keys and the HTTP routes.
//!
//! `docs/architecture.md` gives the order of the folders. Each uses only those below it.

pub mod admin;
pub mod api;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod config;
pub mod controller;
pub mod coordinator;
pub mod http;
#[cfg(test)]
mod manual;
pub mod partition;
pub mod peer;
pub mod replication;
pub mod runtime;
pub mod security;
pub mod server;
pub mod shard;
pub mod storage;
pub mod tune;
pub mod wire;
