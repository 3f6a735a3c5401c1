//! State machines that keep their state in a partition, and the runtime that hosts them.
//!
//! It may use `controller` and the folders below. No reply leaves before all that was proposed ahead of it has committed.

mod deadlines;
mod driven;
pub mod group;
mod load;
mod machine;
mod metadata;
mod room;
mod runtime;
pub mod transaction;

pub(crate) use deadlines::Deadlines;
pub use driven::Driven;
pub use machine::{Outcome, StateMachine, UnreadableRecord};
use room::Charge;
pub use room::Room;
pub use runtime::{Backing, Coordinator, Handler};
