//! Start-up, wiring, listeners, connections and orderly shutdown.
//!
//! It may use `http` and the folders below. No client is served before the node has joined its cluster, and a
//! start that cannot succeed ends with one line that names the cause and the cure.

mod acceptor;
mod addresses;
mod alarm;
mod check;
mod connection;
mod error;
mod folders;
mod frames;
mod gate;
mod listeners;
mod login;
mod node;
mod outbox;
mod pace;
mod peers;
mod reception;
mod relay;
mod request_budgets;
mod resources;
mod shard_thread;
mod signals;
mod upkeep;

pub use check::rehearse;
pub use error::ServeError;
pub use folders::{open_stopped, random};
pub use node::serve;
