//! The properties files that both brokers start from.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::security::Security;
use crate::workload::Setup;

/// A broker and controller on free loopback ports. It runs in `folder`, so the file needs no paths and no escaping.
pub struct Node {
    pub id: i32,
    pub folder: PathBuf,
    pub address: String,
    pub descriptors: Option<u64>,
}

struct Ports {
    id: i32,
    clients: SocketAddr,
    controller: SocketAddr,
}

impl Node {
    pub const PROPERTIES_FILE: &str = "server.properties";

    /// Gives each node a folder in `parent`. Every topic has a replica on each.
    pub fn configure(parent: &Path, setup: &Setup, security: Option<&Security>) -> Result<Vec<Self>> {
        let all = free_ports(setup.nodes)?;
        let configure = |own: &Ports| {
            let folder = parent.join(format!("node-{}", own.id));
            let path = folder.join(Self::PROPERTIES_FILE);
            fs::create_dir(&folder)
                .and_then(|()| fs::write(&path, properties(own, &all, security) + setup.properties))
                .with_context(|| format!("cannot write {path:?}"))?;
            Ok(Self { id: own.id, folder, address: own.clients.to_string(), descriptors: setup.descriptors })
        };
        all.iter().map(configure).collect()
    }
}

fn free_ports(nodes: usize) -> Result<Vec<Ports>> {
    // All are held at once, so that none is handed out twice.
    let reserved: Result<Vec<_>, _> = (0..2 * nodes).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).collect();
    let reserved = reserved.context("cannot find a free loopback port")?;
    let ports = |(id, pair): (i32, &[TcpListener])| {
        Ok(Ports { id, clients: pair[0].local_addr()?, controller: pair[1].local_addr()? })
    };
    (1..).zip(reserved.chunks(2)).map(ports).collect()
}

fn properties(Ports { id, clients, controller }: &Ports, all: &[Ports], security: Option<&Security>) -> String {
    let voters = all.iter().map(|node| format!("{}@{}", node.id, node.controller)).collect::<Vec<_>>().join(",");
    let replicas = all.len();
    let (listener, secured) = security.map_or(("PLAINTEXT", ""), |security| ("CLIENTS", &security.properties));
    format!(
        "node.id={id}\n\
         process.roles=broker,controller\n\
         listeners={listener}://{clients},CONTROLLER://{controller}\n\
         inter.broker.listener.name={listener}\n\
         controller.listener.names=CONTROLLER\n\
         controller.quorum.voters={voters}\n\
         log.dirs=data\n\
         default.replication.factor={replicas}\n\
         offsets.topic.replication.factor={replicas}\n\
         penstock.http.listener=\n\
         {secured}"
    )
}
