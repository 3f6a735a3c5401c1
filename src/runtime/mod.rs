//! The machine: executors, clocks, channels between shards, the file ring, sockets and budgets.
//!
//! It uses no other folder, and is the only one that names glommio or io_uring. Nothing here blocks a reactor.

pub mod bell;
pub mod budget;
pub mod chunk;
pub mod clock;
pub mod disk;
pub mod executor;
pub mod host;
pub mod latencies;
pub mod load;
pub mod locked_memory;
pub mod mesh;
mod nudge;
pub mod pool;
pub mod reply;
pub mod socket;
mod timers;
pub mod workers;
