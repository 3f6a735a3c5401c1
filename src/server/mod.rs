//! Start-up, wiring, listeners, connections and orderly shutdown.
//!
//! It may use `http` and the folders below. No client is served before every stored partition has its leader, and a
//! start that cannot succeed ends with one line that names the cause and the cure.

mod acceptor;
mod connection;
mod error;
mod frames;
mod listeners;
mod node;
mod resources;
mod shard_thread;

pub use error::ServeError;
pub use node::serve;
