//! The transport between nodes, and its messages.
//!
//! It may use `storage` and the folders below. Every message is validated before it is used, and a slow peer costs a
//! bounded queue: what does not fit is dropped, and the sender's timers send it again.

mod admission;
mod call;
mod codec;
mod complaints;
mod control;
mod data;
mod dial;
mod directory;
mod handshake;
mod message;
mod metrics;
mod queue;
pub mod relay;
mod stream;
#[cfg(test)]
mod tests;
mod transport;

pub use call::{Call, CallId, Enlistment, Question};
pub use codec::{Nonsense, decode, encode, max_frame_bytes};
pub use complaints::Complaints;
pub use directory::KnownBroker;
pub use handshake::{Hello, Opening, Verdict};
pub use message::{
    Announcements, CommandId, EntryHeader, EntryKind, Greeting, GroupMessage, Header, Heartbeat, Incarnation, Lane,
    PeerMessage, Say,
};
pub use metrics::PeerMetrics;
pub use transport::{Errand, Host, Network, Pending, Transport};
