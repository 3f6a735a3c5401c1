//! One shard's data on disk: the journal, segments, indexes and the tail cache.
//!
//! It may use `cluster` and the folders below. Every byte that has been reported durable is in a flushed journal round, or in a
//! flushed segment that a durable checkpoint or reference names. Only `direct` writes bytes to a segment before they are committed.

mod aborted;
mod appends;
mod cache;
mod compaction;
mod direct;
mod error;
mod expiry;
mod flush;
mod flusher;
mod folder;
mod index;
mod io;
mod journal;
mod limits;
mod log;
mod lookup;
mod lookups;
mod manifest;
mod marks;
mod recovery;
mod removal;
mod replay;
mod retention;
mod segment;
mod store;
mod tail;

pub use appends::EntryBody;
pub use compaction::{Outcome, Report, Secret, Task, Terms, Worked};
pub use direct::{BytesByPath, Due, Released};
pub use error::StorageError;
pub use folder::{DataFolder, ShardKey, Sharding};
pub use io::Ticket;
pub use journal::record::{EntryId, LogName, Vote};
pub use journal::{FileNumber, RoundNumber};
pub use limits::Limits;
pub use log::{Log, Span};
pub use lookup::{Query, Records, Seek};
pub use lookups::{LookupId, Read};
pub use manifest::Identity;
pub use marks::{Command, Marks};
pub use recovery::{Recovered, RecoveredLog, RecoveredStep};
pub use store::Store;
