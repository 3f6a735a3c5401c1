//! The transport between nodes, and its messages.
//!
//! It may use `storage` and the folders below. Every message is validated before it is used, and a slow peer costs a
//! bounded queue: what does not fit is dropped, and the sender's timers send it again.

mod message;

pub use message::{
    Announcements, CommandId, EntryHeader, Greeting, GroupMessage, Header, Heartbeat, Incarnation, Lane, PeerMessage, Say,
};
