//! The running nodes of one trial.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::security::Security;
use super::{Node, Process, Program, Target};
use crate::client::{Cluster, set_tls};
use crate::host::{Cores, Device};
use crate::workload::Setup;

/// One node or a cluster, killed on drop.
pub struct Fleet<'a> {
    pub launched_at: Instant,
    /// Whatever makes the comparison unfair.
    pub caveats: Vec<String>,
    program: &'a dyn Program,
    cores: Cores,
    folder: PathBuf,
    device: Option<Device>,
    security: Option<Security>,
    members: Vec<(Node, Process)>,
}

impl<'a> Fleet<'a> {
    /// Formats and starts the nodes in an empty folder, without waiting for them to listen.
    pub fn launch(program: &'a dyn Program, folder: &Path, setup: &Setup, cores: Cores) -> Result<Self> {
        let security = setup.is_secured.then(Security::generate).transpose()?;
        let nodes = Node::configure(folder, setup, security.as_ref())?;
        // An earlier trial may have had the same port.
        nodes.iter().for_each(|node| set_tls(&node.address, None));
        let device = Device::under(folder)?;
        let (launched_at, mut caveats, mut members) = (Instant::now(), Vec::new(), Vec::new());
        nodes.iter().try_for_each(|node| program.format(node, cores, &mut caveats))?;
        for node in nodes {
            let process = program.launch(&node, cores, &mut caveats)?;
            members.push((node, process));
        }
        Ok(Self { launched_at, caveats, program, cores, folder: folder.to_owned(), device, security, members })
    }

    /// Waits until every node listens and, in a cluster, knows of all the others.
    pub fn wait_until_up(&mut self) -> Result<()> {
        self.members.iter_mut().try_for_each(|(node, process)| process.wait_until_listening(&node.address))?;
        if let Some(security) = &self.security {
            self.nodes().try_for_each(|(_, address)| security.admit_load(address))?;
        }
        if self.members.len() > 1 {
            self.nodes()
                .try_for_each(|(_, address)| Cluster::connect(address)?.wait_for_brokers(self.members.len()))?;
        }
        Ok(())
    }

    /// Each node's id and address.
    pub fn nodes(&self) -> impl Iterator<Item = (i32, &str)> {
        self.members.iter().map(|(node, _)| (node.id, node.address.as_str()))
    }

    /// Good until a node is restarted.
    pub fn target(&self) -> Target {
        Target {
            addresses: self.nodes().map(|(_, address)| address.to_owned()).collect(),
            pids: self.members.iter().map(|(_, process)| process.pid()).collect(),
            folder: Some(self.folder.clone()),
            device: self.device.clone(),
        }
    }

    pub fn signal(&mut self, id: i32, signal: Signal) -> Result<()> {
        let index = self.index_of(id)?;
        self.members[index].1.signal(signal)
    }

    /// Starts a node that was killed, on the folder that it left.
    pub fn restart(&mut self, id: i32) -> Result<()> {
        let index = self.index_of(id)?;
        let (node, process) = &mut self.members[index];
        process.wait_for_exit()?;
        *process = self.program.launch(node, self.cores, &mut self.caveats)?;
        Ok(())
    }

    /// Kills every node and starts it again. Returns once they are up, with the time at which the last had died.
    pub fn crash(&mut self) -> Result<Instant> {
        for (_, process) in &mut self.members {
            process.signal(Signal::KILL)?;
            process.wait_for_exit()?;
        }
        let died_at = Instant::now();
        for (node, process) in &mut self.members {
            *process = self.program.launch(node, self.cores, &mut self.caveats)?;
        }
        self.wait_until_up().map(|()| died_at)
    }

    /// The first node's warnings about keys that it does not know.
    pub fn ignored_keys(&self) -> Vec<String> {
        let output = self.members.first().map(|(_, process)| process.output()).unwrap_or_default();
        output.lines().filter_map(|line| Some(line[line.find("unknown key")?..].to_owned())).collect()
    }

    /// Adds the end of each node's output to an error.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        self.members.iter().fold(error, |error, (node, process)| process.explain(&format!("node {}", node.id), error))
    }

    fn index_of(&self, id: i32) -> Result<usize> {
        self.members.iter().position(|(node, _)| node.id == id).with_context(|| format!("the cluster has no node {id}"))
    }
}
