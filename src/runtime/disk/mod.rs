//! File I/O as values. State machines emit [`DiskOp`]s; a reactor, start-up or the simulator carries them out.

mod blocking;
mod descriptors;
mod lock;
mod op;
mod reactor;
mod residency;
mod ring;

pub use blocking::{BlockingDisk, HostDisk};
pub use lock::FolderLock;
pub use op::{Access, DiskError, DiskOp, DiskReply, FileRange, FileRef, Space};
pub use reactor::{Disk, DiskSetup};
pub(super) use ring::probe as probe_ring;
