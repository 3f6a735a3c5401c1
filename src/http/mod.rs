//! The HTTP listener, on an unpinned thread of its own: the probes and the web console.
//!
//! It may use `admin` and the folders below. Nothing here runs on a shard but the probes' short jobs, and no probe
//! waits for the console.

mod console;
mod listener;
mod probes;
mod survey;

pub use console::Console;
pub use listener::start;
pub use probes::Probes;
pub use survey::Survey;
