//! The checks of a start that need neither a port nor a write, so that they can run beside a live broker.

use std::io;
use std::path::Path;

use rustix::fs::{Access, access};

use super::resources::Resources;
use super::{ServeError, folders, listeners};
use crate::config::BrokerConfig;
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp, DiskReply, HostDisk};
use crate::runtime::host;
use crate::runtime::locked_memory::LockedMemory;
use crate::security::Security;
use crate::storage::DataFolders;

/// Fills in the shard count and the memory, which the configuration may leave to the host.
pub(super) fn fit_to_host(config: &mut BrokerConfig, cores: &[usize]) -> Result<(Resources, LockedMemory), ServeError> {
    let resources = Resources::plan(config, cores, host::memory_bytes()?, host::descriptor_limit())?;
    config.shards = Some(resources.shard_cores.len());
    config.memory_bytes = Some((resources.shard_cores.len() * resources.shard_memory_bytes) as u64);
    let locked_memory = LockedMemory::check(resources.shard_cores.len())?;
    host::check_io_uring(locked_memory)?;
    Ok((resources, locked_memory))
}

/// Each part of the start gives its warnings, or why it would refuse.
pub fn rehearse(config: &BrokerConfig) -> [Result<Vec<String>, ServeError>; 4] {
    let fitted = host::cores().map_err(Into::into).and_then(|cores| fit_to_host(&mut config.clone(), &cores));
    [
        fitted.map(|_| Vec::new()),
        Security::start(config).map(|security| security.warnings(config)).map_err(Into::into),
        listeners::check_hosts(config).map(|()| Vec::new()),
        check_folders(config),
    ]
}

/// Reads as the real disk does, and takes every change for done.
struct Rehearsal;

impl BlockingDisk for Rehearsal {
    fn run(&mut self, op: DiskOp) -> Result<DiskReply, DiskError> {
        match &op {
            DiskOp::List(folder) if !folder.exists() => Ok(DiskReply::default()),
            DiskOp::List(_) | DiskOp::Read { .. } | DiskOp::Measure(_) => { HostDisk::BUFFERED }.run(op),
            _ => Ok(DiskReply::default()),
        }
    }
}

fn check_folders(config: &BrokerConfig) -> Result<Vec<String>, ServeError> {
    let (mut roots, mut unusable) = (Vec::new(), Vec::new());
    for path in &config.log_dirs {
        match std::path::absolute(path).and_then(|root| check_writable(&root).map(|()| root)) {
            Ok(root) => roots.push(root),
            Err(cause) => unusable.push(ServeError::Folder { path: path.clone(), cause }),
        }
    }
    if let Some(error) = unusable.pop_if(|_| roots.is_empty()) {
        return Err(error);
    }
    let opened = DataFolders::open(&mut Rehearsal, roots, Vec::new(), config.node_id, &mut folders::random()?)?;
    opened.online().iter().try_for_each(|folder| folders::check_identity(folder, config))?;
    let causes = unusable.iter().map(ToString::to_string).chain(opened.offline().iter().map(|(_, it)| it.clone()));
    Ok(causes.map(|cause| format!("{cause}. That folder would be offline")).collect())
}

fn check_writable(root: &Path) -> io::Result<()> {
    let nearest = host::nearest_existing(root);
    if !nearest.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    Ok(access(nearest, Access::WRITE_OK | Access::EXEC_OK)?)
}
