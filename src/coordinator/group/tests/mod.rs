//! The machine driven as its runtime drives it, over a virtual clock and a log in memory.

mod admin;
mod bounds;
mod catalog;
mod consumer;
mod crowd;
mod expiry;
mod failovers;
mod formats;
mod gates;
mod history;
mod joining;
mod offsets;
mod restart;
mod rig;
mod room;
mod staging;
mod static_members;
mod timeouts;
