//! The real `DataFolder`, `Shard` and `Store`, driven by a seeded schedule on a virtual clock, with simulated disks
//! and a simulated network.
//!
//! `docs/simulator.md` says how to run it, and which scenario reaches which rule.
//!
//! Each module uses only those after it: `scenarios`, `simulation`, `audit`, `health`, `clients`, `world`, `history`,
//! `network`, `follower`, `node`, `disk`. Nothing here reads a real clock or draws from an unseeded generator, so a seed
//! replays exactly.

mod agenda;
mod audit;
mod chance;
mod clients;
mod clock;
mod disk;
mod follower;
mod health;
mod history;
mod layout;
mod network;
mod node;
mod scenarios;
mod seeds;
mod simulation;
mod tally;
mod tasks;
mod world;
