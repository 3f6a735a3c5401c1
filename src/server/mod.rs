//! Start-up, wiring, listeners, connections and orderly shutdown.
//!
//! It may use `http` and the folders below. No client is served before the node has joined its cluster, and a
//! start that cannot succeed ends with one line that names the cause and the cure.

mod acceptor;
mod connection;
mod error;
mod frames;
mod gate;
mod listeners;
mod node;
mod peers;
mod reception;
mod request_budgets;
mod resources;
mod shard_thread;
mod signals;
mod stopped;

pub use error::ServeError;
pub use node::serve;
pub use stopped::open_stopped;
