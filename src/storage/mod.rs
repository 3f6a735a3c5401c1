//! A shard's data in one data folder: the journal, segments, indexes and the tail cache.
//!
//! It may use `cluster` and the folders below. Every byte that has been reported durable is in a flushed journal round, or in a
//! flushed segment that a durable checkpoint or reference names. Only `direct` writes bytes to a segment before they are committed.

mod aborted;
mod appends;
mod bad_blocks;
mod cache;
mod check;
mod compaction;
mod damage;
mod direct;
mod error;
mod expiry;
mod flush;
mod flusher;
mod folder;
mod folders;
mod generation;
mod index;
mod io;
mod journal;
mod limits;
mod log;
mod lookup;
mod lookups;
mod loss;
mod manifest;
mod marks;
mod recovery;
mod removal;
mod repair;
mod replay;
mod retention;
mod room;
mod scrub;
mod sealed;
mod segment;
mod sharding;
mod store;
mod tail;

pub use appends::EntryBody;
pub use compaction::{Outcome, Report, Secret, Task, Terms, Worked};
pub use direct::{BytesByPath, Due, Released};
pub use error::StorageError;
pub use folder::DataFolder;
pub use folders::{DataFolders, Slot};
pub use io::Ticket;
pub use journal::record::{EntryId, LogName, Vote};
pub use journal::{FileNumber, RoundNumber};
pub use limits::Limits;
pub use log::{Log, Span};
pub use lookup::{Query, Records, Seek};
pub use lookups::{LookupId, Read};
pub use loss::{Harm, Scope};
pub use manifest::Identity;
pub use marks::{Command, Marks};
pub use recovery::{Recovered, RecoveredLog, RecoveredStep};
pub use repair::{Company, Finding, Remedy, Survey};
pub use room::Room;
pub use sharding::{ShardKey, Sharding};
pub use store::Store;
