//! The real `DataFolder`, `Shard` and `Store`, driven by a seeded schedule on a virtual clock and a simulated disk.
//!
//! | Variable | Effect |
//! |---|---|
//! | `PENSTOCK_SEED` | The first seed. On its own, it runs just that one. |
//! | `PENSTOCK_SEEDS` | How many seeds each scenario runs. |
//! | `PENSTOCK_TRACE` | If set, prints every start, crash and disk operation. |
//!
//! Each module uses only those after it: `scenarios`, `simulation`, `audit`, `clients`, `world`, `history`, `node`, `disk`.
//! Nothing here reads a clock or draws from an unseeded generator, so a seed replays exactly.

mod audit;
mod chance;
mod clients;
mod disk;
mod history;
mod node;
mod scenarios;
mod seeds;
mod simulation;
mod tally;
mod tasks;
mod world;
