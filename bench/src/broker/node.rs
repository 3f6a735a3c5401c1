//! The properties file that both brokers start from.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A single node on free loopback ports. It runs in `folder`, so the file needs no paths and no escaping.
pub struct Node {
    pub folder: PathBuf,
    pub address: String,
}

impl Node {
    pub const PROPERTIES_FILE: &str = "server.properties";

    pub fn configure(folder: &Path) -> Result<Self> {
        let reserve = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot find a free loopback port");
        let reserved = (reserve()?, reserve()?);
        let (clients, controller) = (reserved.0.local_addr()?, reserved.1.local_addr()?);
        let properties = format!(
            "node.id=1\n\
             process.roles=broker,controller\n\
             listeners=PLAINTEXT://{clients},CONTROLLER://{controller}\n\
             controller.listener.names=CONTROLLER\n\
             controller.quorum.voters=1@{controller}\n\
             log.dirs=data\n\
             offsets.topic.replication.factor=1\n\
             penstock.http.listener=\n"
        );
        let path = folder.join(Self::PROPERTIES_FILE);
        fs::write(&path, properties).with_context(|| format!("cannot write {path:?}"))?;
        Ok(Self { folder: folder.to_owned(), address: clients.to_string() })
    }
}
