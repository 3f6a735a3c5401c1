//! The brokers that a load is aimed at, whoever launched them.

use std::path::PathBuf;

use anyhow::Result;

use crate::client::Cluster;
use crate::host::Device;

/// Of a cluster that was already running, only one address is known.
#[derive(Default)]
pub struct Target {
    pub addresses: Vec<String>,
    pub pids: Vec<u32>,
    pub folder: Option<PathBuf>,
    pub device: Option<Device>,
}

impl Target {
    pub fn running_at(address: &str) -> Self {
        Self { addresses: vec![address.to_owned()], ..Self::default() }
    }

    pub fn is_launched(&self) -> bool {
        !self.pids.is_empty()
    }

    pub fn bootstrap(&self) -> &str {
        &self.addresses[0]
    }

    pub fn connect(&self) -> Result<Cluster> {
        Cluster::connect(self.bootstrap())
    }
}
