//! The real `DataFolder`, `Shard` and `Store`, driven by a seeded schedule on a virtual clock, with simulated disks
//! and a simulated network.
//!
//! | Variable | Effect |
//! |---|---|
//! | `PENSTOCK_SEED` | The first seed. On its own, it runs just that one. |
//! | `PENSTOCK_SEEDS` | How many seeds each scenario runs. |
//! | `PENSTOCK_TRACE` | If set, prints every fault, message between nodes and disk operation. |
//!
//! Each module uses only those after it: `scenarios`, `simulation`, `audit`, `health`, `clients`, `world`, `history`,
//! `network`, `node`, `disk`. Nothing here reads a clock or draws from an unseeded generator, so a seed replays exactly.

mod agenda;
mod audit;
mod chance;
mod clients;
mod disk;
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
