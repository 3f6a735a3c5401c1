//! The hosts, disks and processes under a trial. It may use `wait`.
//!
//! Every mount, link and firewall rule is in a namespace without a name, every loop device clears itself, and brokers
//! die with us. So the kernel undoes it all however this process ends, and nothing outside is changed.

mod broker;
mod disk;
mod drive;
mod namespace;
mod network;
mod tool;

pub use broker::Broker;
pub use disk::{Disk, FileSystem};
pub use drive::Drive;
pub use namespace::isolate;
pub use network::{CLIENTS, Host, Network};
