//! Builds and launches Penstock.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Node, Process, Program, REPOSITORY, target_dir};
use crate::host::Cores;

pub struct Penstock {
    binary: PathBuf,
    properties: Vec<String>,
}

impl Penstock {
    pub const NAME: &str = "Penstock";

    /// Uses the given binary, or else builds this checkout's.
    pub fn prepare(binary: Option<&Path>, properties: &[String]) -> Result<Self> {
        let binary = binary.map_or_else(build, |given| Ok(given.to_owned()))?;
        let binary = binary.canonicalize().with_context(|| format!("cannot find the Penstock binary {binary:?}"))?;
        Ok(Self { binary, properties: properties.to_vec() })
    }
}

impl Program for Penstock {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn warm_up(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn cache_age(&self) -> Duration {
        Duration::from_secs(65)
    }

    /// It formats an empty folder as it starts.
    fn format(&self, _: &Node, _: Cores, _: &mut Vec<String>) -> Result<()> {
        Ok(())
    }

    fn launch(&self, node: &Node, cores: Cores, caveats: &mut Vec<String>) -> Result<Process> {
        let mut command = Command::new(&self.binary);
        command.args(["serve", Node::PROPERTIES_FILE]);
        for property in &self.properties {
            command.args(["--override", property]);
            caveats.push(format!("Penstock ran with {property:?}."));
        }
        // These would override the file, and Kafka does not read them.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KAFKA_")) {
            command.env_remove(name);
        }
        Process::spawn(command, &node.folder, cores.of_broker(), node.descriptors)
    }
}

fn build() -> Result<PathBuf> {
    let target = std::path::absolute(target_dir())?;
    let status = Command::new("cargo")
        .args(["build", "--release", "--locked", "--package", "penstock", "--target-dir"])
        .arg(&target)
        .current_dir(REPOSITORY)
        .status()
        .context("cannot run cargo; put it in PATH, or pass --penstock-binary")?;
    ensure!(status.success(), "cannot build Penstock; Cargo's messages are above");
    Ok(target.join("release/penstock"))
}
