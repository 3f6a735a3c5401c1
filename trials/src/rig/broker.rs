//! One node's process, through all its restarts.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use penstock_bench::{Cores, Node, Process, Program};
use rustix::process::Signal;

use super::{Host, Network};
use crate::wait::PATIENCE;

const HTTP_LISTENER: &str = "127.0.0.1:9644";
/// The output of the processes that have ended.
const EARLIER_OUTPUT: &str = "earlier.log";

/// Killed on drop. Start it from the main thread only, since it dies with the thread that started it.
pub struct Broker<'a> {
    host: Host,
    node: Node,
    cores: Cores,
    program: &'a dyn Program,
    network: &'a Network,
    process: Option<Process>,
}

impl<'a> Broker<'a> {
    /// Where a node's disk is to be mounted.
    pub fn mount_point(scratch: &Path, host: Host) -> PathBuf {
        scratch.join(format!("node-{host}/disk"))
    }

    /// The value of `bootstrap.servers`.
    pub fn bootstrap(network: &Network) -> String {
        network.nodes().map(client_address).collect::<Vec<_>>().join(",")
    }

    /// Configures and starts a node whose disk is mounted, without waiting for it to listen.
    pub fn launch(program: &'a dyn Program, network: &'a Network, scratch: &Path, host: Host) -> Result<Self> {
        let folder = scratch.join(format!("node-{host}"));
        fs::write(folder.join(Node::PROPERTIES_FILE), properties(network, host))?;
        let node = Node { id: host.try_into()?, folder, address: client_address(host), descriptors: None };
        let cores = Cores::pick()?.shared();
        network.on(host, || program.format(&node, cores, &mut Vec::new()))?;
        let mut broker = Self { host, node, cores, program, network, process: None };
        broker.start()?;
        Ok(broker)
    }

    pub fn pid(&self) -> Result<u32> {
        self.process.as_ref().map(Process::pid).with_context(|| format!("node {} is down", self.host))
    }

    /// Does nothing to a node that is up.
    pub fn start(&mut self) -> Result<()> {
        if self.process.is_none() {
            let launch = || self.program.launch(&self.node, self.cores, &mut Vec::new());
            self.process = Some(self.network.on(self.host, launch)?);
        }
        Ok(())
    }

    /// Does nothing to a node that is down.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.ensure_alive()?;
        self.process.as_mut().map_or(Ok(()), |process| process.signal(signal))
    }

    /// Waits for a node that was sent SIGKILL.
    pub fn bury(&mut self) -> Result<()> {
        let Some(mut process) = self.process.take() else { return Ok(()) };
        let status = process.wait_for_exit()?;
        let mut log = File::options().create(true).append(true).open(self.node.folder.join(EARLIER_OUTPUT))?;
        Ok(writeln!(log, "{}-- {status}", process.output())?)
    }

    /// Fails if the process has ended and was not buried.
    pub fn ensure_alive(&mut self) -> Result<()> {
        let Some(process) = &mut self.process else { return Ok(()) };
        let Some(status) = process.exit_status()? else { return Ok(()) };
        let name = format!("node {}", self.host);
        Err(process.explain(&name, anyhow!("{name} ended unasked, with {status}")))
    }

    /// The sum over a Penstock node's shards of one of its metrics.
    pub fn metric(&self, name: &str) -> Result<f64> {
        let mut socket = self.network.on(self.host, || Ok(TcpStream::connect(HTTP_LISTENER)?))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        let mut page = String::new();
        socket.read_to_string(&mut page)?;
        let series = page.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{'));
        let values = series.filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok());
        values.reduce(|sum, value| sum + value).with_context(|| format!("node {} has no metric {name}", self.host))
    }
}

fn client_address(host: Host) -> String {
    format!("{}:9092", Network::address(host))
}

/// No more than a cluster of this size needs, so that Kafka runs with its defaults.
fn properties(network: &Network, host: Host) -> String {
    let voters: Vec<_> = network.nodes().map(|node| format!("{node}@{}:9093", Network::address(node))).collect();
    let (replicas, voters) = (voters.len(), voters.join(","));
    let majority = replicas / 2 + 1;
    let (clients, address) = (client_address(host), Network::address(host));
    format!(
        "node.id={host}\n\
         process.roles=broker,controller\n\
         listeners=PLAINTEXT://{clients},CONTROLLER://{address}:9093\n\
         controller.listener.names=CONTROLLER\n\
         controller.quorum.voters={voters}\n\
         log.dirs=disk/data\n\
         default.replication.factor={replicas}\n\
         min.insync.replicas={majority}\n\
         offsets.topic.replication.factor={replicas}\n\
         transaction.state.log.replication.factor={replicas}\n\
         transaction.state.log.min.isr={majority}\n\
         penstock.http.listener={HTTP_LISTENER}\n"
    )
}
