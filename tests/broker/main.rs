//! The real binary, driven as its users drive it. Each test has its own broker, data folder and ports.

mod bad_input;
mod bulk;
mod cli;
mod cluster;
mod compaction;
mod configs;
mod connections;
mod consumer_groups;
mod coordinating;
mod disks;
mod durability;
mod fetch;
mod groups;
mod http;
mod isolation;
mod memory;
mod monitoring;
mod offsets;
mod pressure;
mod produce;
mod retention;
mod rig;
mod security;
mod staged_offsets;
mod start;
mod topics;
